"""A score with its direction, range and title."""

from collections.abc import Callable
from dataclasses import dataclass
from math import floor, inf, isfinite, log10
from typing import Any, Self


@dataclass(frozen=True)
class Metric:
    """One way to score predictions. Tuning, significance tests, tables and the board all follow it.

    Args:
        name: Its key in results, such as `macro_f1`.
        title: Its heading on the board, such as `Macro-F1`.
        function: `function(truth, predicted)` returns the score. `truth` is an `Examples`, with `queries`
            and `targets`, and `predicted` has one row for each of them. It is None for a metric that was
            read from a result.
        higher_is_better: False for an error.
        bounds: The least and the greatest possible score. Either may be infinite.
        percent: Whether scores are fractions to be shown in percent. Files always hold the plain number.
    """

    name: str
    title: str
    function: Callable[[Any, Any], float] | None
    higher_is_better: bool = True
    bounds: tuple[float, float] = (-inf, inf)
    percent: bool = False

    @property
    def sign(self) -> int:
        """1 or -1, so that a higher `sign * score` is always better."""
        return 1 if self.higher_is_better else -1

    @property
    def scale(self) -> int:
        """The factor from a stored score to the one that people see."""
        return 100 if self.percent else 1

    @property
    def unit(self) -> str:
        """How scores are shown, in words for a caption."""
        unit = "percent" if self.percent else "the target's unit"
        return unit if self.higher_is_better else f"{unit} (lower is better)"

    def format(self, value: float, like: float | None = None) -> str:
        """Return a score in percent with two decimals, or else with at least four significant digits.

        Args:
            value: A score as results store it.
            like: Another score, whose number of decimals to take. A deviation takes its mean's.
        """
        size = abs(value if like is None else like)
        is_small = not self.percent and 0 < size < 10
        return f"{self.scale * value:.{3 - floor(log10(size)) if is_small else 2}f}"

    def signed(self, value: float) -> str:
        """Return a difference as `format` does, with its sign.

        Args:
            value: One stored score less another.
        """
        return "+" * (value >= 0) + self.format(value + 0.0)

    def to_json(self) -> dict[str, Any]:
        """Return what a result records, so that showing it needs no task's code. Null is no bound."""
        facts = {key: getattr(self, key) for key in ("name", "title", "higher_is_better", "percent")}
        return facts | {"bounds": [end if isfinite(end) else None for end in self.bounds]}

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> Self:
        """Return the metric that `to_json` described, without its function.

        Args:
            facts: One item of a result's `metric_info`.
        """
        low, high = facts["bounds"]
        bounds = -inf if low is None else low, inf if high is None else high
        return cls(facts["name"], facts["title"], None, facts["higher_is_better"], bounds, facts["percent"])
