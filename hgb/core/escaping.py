"""Users' text, made safe for a terminal, a spreadsheet or Markdown."""

import re

# Leading apostrophes count, so that `=a` and `'=a` stay apart. A signed number is no formula.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?\Z)'*\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_MARKUP = re.compile(
    r"""[\\`*\[\]<>|&~$\#]                              # emphasis, links, HTML, cells, entities, maths
    | (?<!\w)_++ | (?<!_)_++(?!\w)                       # within a word, as in simple_hgn, _ is plain
    | :(?=//|[\w+-]+:) | (?<=www)\. | (?<!\w)@ | @(?=[\w-]+\.)  # bare addresses, emoji and mentions
    | \A[-+](?=[ -]|\Z)                                  # a list or a rule
    """,
    re.IGNORECASE | re.VERBOSE,
)


def printable(text: str) -> str:
    """Users' names may hold line ends and terminal escapes."""
    return "".join(each if each.isprintable() else " " for each in text)


def markdown(text: str) -> str:
    """Text that GitHub's Markdown shows as it is, in a heading, a cell or a list item."""
    text = _MARKUP.sub(lambda found: "".join(f"\\{each}" for each in found[0]), printable(text).lstrip())
    return re.sub(r"\A(\d+)([.)](?: |\Z))", r"\1\\\2", text)  # or it would start a numbered list


def no_formula(text: str) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return f"'{text}" if _FORMULA.match(text) else text


def csv_cell(text: str) -> str:
    text = no_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
