"""Checking a text's quotes. pyarrow lets a stray one swallow the rows after it, without a word."""

import re
from dataclasses import dataclass

OVER_ROWS = (
    "a quoted cell runs over lines that each look like a row. Under format, set `quotes: false` if quotes "
    "are ordinary characters in this file, or else `quotes: true`."
)
_CONTENT = r'[^"]*+(?:""[^"]*+)*+'


@dataclass
class StrayQuoteError(Exception):
    before: str  # the sound text up to the quote
    cause: str
    may_close_later: bool = False


class Quotes:
    def __init__(self, separator: str) -> None:
        self.separator = separator
        mark = re.escape(separator)
        ends = rf'"(?= *+(?:[{mark}\n]|\Z))'
        one_line = rf'(?<![^{mark}\n])"[^"\n]*+(?:""[^"\n]*+)*+{ends}'
        self._harmless = re.compile(rf'(?:[^"]++|(?<=[^{mark}\n ])"|{one_line})*+')
        self._cell = re.compile(f'"{_CONTENT}{ends}')
        self.cells = re.compile(rf'((?<![^{mark}\n])"{_CONTENT}")')  # in a text that was checked
        self._open = re.compile(rf'"{_CONTENT}\Z')
        self._row = re.compile(rf'(?:[^"\n]++|(?<=[^{mark}\n])"|"{_CONTENT}{ends})*+(?:\n|\Z)')

    def row_end(self, text: str, start: int) -> int:
        """A row with a stray quote, as a title may have, ends with its line."""
        row = self._row.match(text, start)
        return row.end() if row else text.find("\n", start) + 1 or len(text)

    def checked(self, text: str, width: int | None) -> str:
        """Without the spaces before quoted cells, which pyarrow would take for unquoted ones.

        With a `width`, a cell is refused whose lines would each be a row of that many cells.
        """
        pieces, done, at = list[str](), 0, 0
        while (at := self._harmless.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            start = at
            while start and text[start - 1] == " " != self.separator:
                start -= 1
            cell = self._cell.match(text, at)
            if start < at and (not cell or (start and text[start - 1] not in (self.separator, "\n"))):
                at += 1  # an ordinary character
                continue
            if not cell:
                cause = (
                    "a quote is not closed at the end of its cell. Correct it. If quotes are ordinary "
                    "characters in this file, set `quotes: false` under format."
                )
                before = "".join(pieces) + text[done:at]
                raise StrayQuoteError(before, cause, bool(self._open.match(text, at)))
            if width and "\n" in cell[0] and self._holds_rows(text, cell, width):
                raise StrayQuoteError("".join(pieces) + text[done:at], OVER_ROWS)
            pieces.append(text[done:start])
            done, at = at, cell.end()
        return "".join(pieces) + text[done:]

    def _holds_rows(self, text: str, cell: re.Match[str], width: int) -> bool:
        end = text.find("\n", cell.end()) + 1 or len(text)
        lines = text[text.rfind("\n", 0, cell.start()) + 1 : end].split("\n")
        return all(line.count(self.separator) == width - 1 for line in lines if line)
