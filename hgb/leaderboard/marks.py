"""What the marks mean and whether a lead is real, in the words that the site and a comparison share."""

from collections.abc import Sequence
from typing import NamedTuple

from hgb.evaluation.significance import FEWEST_RUNS, LEVEL, p_text

REAL, PARTLY_REAL = "is real", "is real among the tested rows"
NOT_SHOWN, NOT_JUDGED = "is not shown to be real", "cannot be judged"

LEVEL_MEANS = (
    f"is level with the best: not shown to be worse at {LEVEL}, over seeds and test items, and above every "
    f"row that is. Both rows need {FEWEST_RUNS} seeds."
)
P_MEANS = "p tests whether a row could be the best, and is corrected for the number of rows."


class Contender(NamedTuple):
    best: bool
    p_value: float | None
    level: bool | None  # None if that cannot be judged
    seeds: int
    why_untested: str  # a clause, or empty if the row has all that a test needs


class Lead(NamedTuple):
    """As text, it ends a sentence that begins with "The lead of the best row"."""

    finding: str
    reason: str
    p_value: float | None = None  # the largest of any row

    @property
    def grounds(self) -> str:
        return self.reason + ("" if self.p_value is None else f" (largest {p_stated(self.p_value)})")

    def __str__(self) -> str:
        return f"{self.finding}: {self.grounds}."


def lead_of(rows: Sequence[Contender]) -> Lead:
    """`rows` are in order, with the best first. That no row is level does not make a lead real."""
    best, *others = rows
    if not others:
        return Lead(NOT_JUDGED, "there is no other row")
    if tied := sum(each.best for each in others):
        more = sum(bool(each.level) and not each.best for each in others)
        also = f", and {_rows(more)} level with it" * bool(more)
        return Lead(NOT_SHOWN, f"{_rows(tied, 'has', 'have')} the same mean{also}")
    if best.why_untested:
        return Lead(NOT_JUDGED, best.why_untested)
    p = max((each.p_value for each in others if each.p_value is not None), default=None)
    if level := sum(bool(each.level) for each in others):
        return Lead(NOT_SHOWN, f"{_rows(level)} level with it", p)
    near = [each for each in others if each.p_value is not None and each.p_value >= LEVEL]
    not_worse, too_few = f"{_rows(len(near))} not shown to be worse", "too few to call a row level"
    if near and best.seeds < FEWEST_RUNS:
        return Lead(NOT_JUDGED, f"its {best.seeds} seeds are {too_few}, and {not_worse}", p)
    if near and all(each.level is None for each in near):
        return Lead(NOT_JUDGED, f"{not_worse}, but {near[0].seeds} seeds are {too_few}", p)
    if near:
        return Lead(NOT_SHOWN, not_worse, p)
    if others[0].p_value is None:
        return Lead(NOT_JUDGED, f"the second row is untested, as {others[0].why_untested}")
    if untested := sum(each.p_value is None for each in others):
        return Lead(PARTLY_REAL, f"each is shown to be worse, and {_rows(untested)} untested", p)
    return Lead(REAL, "every other row is shown to be worse", p)


def why_untested(seeds: int) -> str:
    """For a row without a test, although its data is at hand."""
    return "it has only one seed" if seeds == 1 else "the test items are too few"


def p_stated(p: float) -> str:
    return f"p = {p_text(p)}".replace("= <", "< ").replace(" ", "\N{NO-BREAK SPACE}")


def _rows(count: int, one: str = "is", several: str = "are") -> str:
    return f"1 other row {one}" if count == 1 else f"{count} other rows {several}"
