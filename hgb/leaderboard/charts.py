"""The geometry of a page's two charts: scores with their intervals, and scores against cost."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import ceil, floor, log10
from statistics import median, quantiles
from typing import NamedTuple

from hgb.leaderboard.groups import Group, Placed

CHART_ROWS, MOST_TICKS = 25, 6
FAR = 3  # interquartile ranges below the lower quartile, which is Tukey's "far out"
FEW_ROWS = 4  # so few have no quartiles to speak of
WIDEST = 3  # times the median interval; two seeds can give one that would squeeze all the others
LEAST_SECONDS = 0.01
FONT, LONGEST_LABEL, DOT = 12, 24, 5  # FONT is site.css's, in the plot's own units

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Point(NamedTuple):
    at: int  # the row's place in its group
    placed: Placed
    x: float
    y: float
    label: str = ""  # empty where there is no room for one
    box: Box = (0, 0, 0, 0)  # the label's


class Plot(NamedTuple):
    width: int
    height: int
    frame: Box
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[Point]


class Chart:
    """A group's best rows and its floors, on an axis that is fitted to the contenders."""

    def __init__(self, group: Group) -> None:
        self.metric = metric = group.metric
        self.rows = {at: each for at, each in enumerate(group.rows) if at < CHART_ROWS or each.row.floor}
        contenders = self._contenders()
        reach, ends = WIDEST * _usual_width(contenders) / 2, []
        for each in contenders:
            mean = self.mean(each)
            ends += [mean, *(min(max(end, mean - reach), mean + reach) for end in each.interval or ())]
        low, high = min(ends), max(ends)
        quoted = (e.row.published[metric.name].mean for e in contenders if metric.name in e.row.published)
        ends += [each for each in quoted if low - (high - low) / 2 <= each <= high + (high - low) / 2]
        self.ticks = ticks_over(metric.scale * min(ends), metric.scale * max(ends))
        on_axis = {at: each for at, each in self.rows.items() if self.spans(self.mean(each))}
        self.off_axis = len(self.rows) - len(on_axis)
        timed = {at: each for at, each in on_axis.items() if each.row.costs["seconds"] is not None}
        self.on_gpu = are_timed_on_gpu([each.row.on_gpu for each in timed.values()])
        self.timed = {at: each for at, each in timed.items() if each.row.on_gpu == self.on_gpu}

    def mean(self, placed: Placed) -> float:
        return placed.row.test[self.metric.name].mean

    def share(self, score: float) -> float:
        """Where a score lies: 0 at the first tick, and 1 at the last."""
        return (self.metric.scale * score - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def spans(self, score: float) -> bool:
        return 0 <= round(self.share(score), 9) <= 1

    def against_cost(self, width: int, height: int) -> Plot:
        """Seconds on a logarithmic axis. The better rows get their labels first."""
        scores = {at: self.metric.scale * self.mean(each) for at, each in self.timed.items()}
        ticks = ticks_over(min(scores.values()), max(scores.values()))
        y_texts = [tick_text(tick) for tick in ticks]
        left, top, right, bottom = frame = max(map(_width, y_texts)) + 10, 12, width - 22, height - 42
        powers = {at: log10(max(e.row.costs["seconds"] or 0, LEAST_SECONDS)) for at, e in self.timed.items()}
        first = floor(min(powers.values()))
        last = max(ceil(max(powers.values())), first + 1)

        def x(power: float) -> float:
            return round(left + (right - left) * (power - first) / (last - first), 1)

        def y(score: float) -> float:
            return round(bottom - (bottom - top) * (score - ticks[0]) / (ticks[-1] - ticks[0]), 1)

        dots = [Point(at, e, x(powers[at]), y(scores[at])) for at, e in self.timed.items()]
        decades = range(first, last + 1, ceil((last - first + 1) / MOST_TICKS))
        x_ticks = [(x(power), f"1e{power}" if power > 5 else tick_text(10.0**power)) for power in decades]
        y_ticks = list(zip(map(y, ticks), y_texts, strict=True))
        return Plot(width, height, frame, x_ticks, y_ticks, list(_labelled(dots, (left, 0, width, bottom))))

    def _contenders(self) -> list[Placed]:
        """All down to the worst model that is not far behind the others, and those close behind that."""
        rows, sign = list(self.rows.values()), self.metric.sign
        models = [each for each in rows if not each.row.floor] or rows
        least = last_contender([sign * self.mean(each) for each in models]) - _usual_width(models)
        return [each for each in rows if sign * self.mean(each) >= least or each.mark]


def _usual_width(rows: Sequence[Placed]) -> float:
    return median([each.interval[1] - each.interval[0] for each in rows if each.interval] or [0])


def last_contender(merits: Sequence[float]) -> float:
    """The lowest of these scores, of which more is better, that is not far behind the others."""
    if len(merits) <= FEW_ROWS:
        return min(merits)
    low, _, high = quantiles(merits, method="inclusive")
    return min(each for each in merits if each >= low - FAR * (high - low) or low == high)


def are_timed_on_gpu(on_gpu: Sequence[bool]) -> bool:
    """An axis of costs has one kind of hardware, which is the commoner."""
    return 2 * sum(on_gpu) > len(on_gpu)


def ticks_over(low: float, high: float) -> list[float]:
    """Round numbers that span both."""
    finest = floor(log10(max((high - low) / MOST_TICKS, abs(high) / 500, 1e-300) if low or high else 1))
    steps = (digit * 10.0**power for power in count(finest) for digit in (1, 2, 5))
    step = next(each for each in steps if ceil(high / each) - floor(low / each) < MOST_TICKS)
    first, last = floor(low / step), ceil(high / step)
    if first == last:  # a single score, on a tick
        first, last = (first - 1, last) if first else (0, 1)
    return [round(at * step, -finest) for at in range(first, last + 1)]


def tick_text(tick: float) -> str:
    return f"{tick:g}"


def _labelled(dots: Sequence[Point], room: Box) -> Iterator[Point]:
    """Each with its name, or else its rank, at the first side where that covers nothing."""
    taken: list[Box] = [(each.x - DOT, each.y - DOT, each.x + DOT, each.y + DOT) for each in dots]
    for dot in dots:
        title = dot.placed.numbered
        title = title if len(title) <= LONGEST_LABEL else title[: LONGEST_LABEL - 1] + "…"
        tried = ((text, box) for text in (title, str(dot.placed.rank or "")) for box in _around(dot, text))
        for text, box in tried:
            is_inside = room[0] <= box[0] and room[1] <= box[1] and box[2] <= room[2] and box[3] <= room[3]
            if text and is_inside and not any(_overlap(box, each) for each in taken):
                taken.append(box)
                yield dot._replace(label=text, box=box)
                break
        else:
            yield dot


def _around(dot: Point, text: str) -> Iterator[Box]:
    width, height, gap = _width(text), FONT + 2, DOT + 2
    beside, centred = (dot.x + gap, dot.x - gap - width), dot.x - width / 2
    above, below = dot.y - DOT - 1 - height, dot.y + DOT + 1
    corners = [(left, dot.y - height / 2) for left in beside] + [(centred, above), (centred, below)]
    corners += [(left, top) for top in (dot.y - height, dot.y) for left in beside]
    return ((left, top, left + width, top + height) for left, top in corners)


def _width(text: str) -> float:
    """The reader's font is unknown, so the page also tells the browser to keep each label to this."""
    narrow, wide = "iljtfrI .,:;'!|()-", "mwMW@%…"
    ems = (
        0.36
        if each in narrow
        else 0.95
        if each in wide or each > "\u2000"
        else 0.7
        if each.isupper()
        else 0.6
        for each in text
    )
    return round(FONT * sum(ems), 1)


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
