"""Write the pages that follow from the board: reproduction, findings with its figure, and the README's table.

With --check, only name those that are out of date.
"""

import argparse
import re
import sys

import findings
import reproduction
from board_rows import ROOT
from tuned_tables import PLANS

TABLE = re.compile(r"^\| model .*\n(?:\|.*\n)+", re.MULTILINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (table,) = TABLE.findall(readme)
    pages = {
        "README.md": readme.replace(table, findings.headline()),
        "docs/reproduction.md": reproduction.page(),
        "docs/findings.md": findings.page(),
    }
    if parser.parse_args().check:
        stale = [name for name, text in pages.items() if (ROOT / name).read_bytes() != text.encode()]
        sys.exit(f"Out of date: {', '.join(stale)}. Run `make board`." if stale else 0)
    from findings_figure import draw  # matplotlib is slow to import

    for name, text in pages.items():
        (ROOT / name).write_bytes(text.encode())
    draw(*PLANS[:2]).savefig(ROOT / "docs/findings.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
