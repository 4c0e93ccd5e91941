"""What the LaTeX tables of a comparison and of the site have in common."""

NEEDS = r"% Needs \usepackage{booktabs,graphicx}."
MOST_ROWS = 36  # of one tabular, so that it fits a page
SHRINK_IF_WIDE = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def deviation(text: str, is_known: bool) -> str:
    """To follow a mean. An unknown one takes the same room, so that the means stand below each other."""
    shown = rf"{{\scriptsize\,$\pm$\,{text}}}"
    return shown if is_known else rf"\phantom{{{shown}}}"
