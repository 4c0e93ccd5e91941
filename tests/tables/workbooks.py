"""Small xlsx files, written as Excel does."""

import zipfile
from datetime import date
from xml.sax.saxutils import escape, quoteattr

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
RELATED = f"{SCHEMAS}/officeDocument/2006/relationships"


def _cell(place, value):
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    if isinstance(value, bool):
        return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
    if not isinstance(value, str):
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def _relations(kind, targets):
    each = (f'<Relationship Id="r{i}" Type="{RELATED}/{kind}" Target="{t}"/>' for i, t in enumerate(targets))
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'


def write_workbook(path, sheets, merged=None, more=""):
    """`sheets` maps names to rows. A text that starts with # is an error. `more` is XML of further rows."""
    with zipfile.ZipFile(path, "w") as book:
        names = "".join(
            f'<sheet name={quoteattr(n)} sheetId="{i + 1}" r:id="r{i}"/>' for i, n in enumerate(sheets)
        )
        book.writestr(
            "xl/workbook.xml", f'<workbook {MAIN} xmlns:r="{RELATED}"><sheets>{names}</sheets></workbook>'
        )
        book.writestr("_rels/.rels", _relations("officeDocument", ["xl/workbook.xml"]))
        files = [f"worksheets/sheet{i}.xml" for i in range(len(sheets))]
        book.writestr("xl/_rels/workbook.xml.rels", _relations("worksheet", files))
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{styles}</styleSheet>")
        merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
        for file, rows in zip(files, sheets.values(), strict=True):
            data = ""
            for number, row in enumerate(rows, 1):
                cells = "".join(_cell(f"{chr(65 + at)}{number}", value) for at, value in enumerate(row))
                data += f'<row r="{number}">{cells}</row>'
            book.writestr(
                f"xl/{file}", f"<worksheet {MAIN}><sheetData>{data}{more}</sheetData>{merges}</worksheet>"
            )
    return path
