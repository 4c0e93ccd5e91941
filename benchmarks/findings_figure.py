"""The findings page's figure: mean ranks, and score against time."""

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from matplotlib.transforms import Bbox

from hgb.evaluation.significance import mean_of

MARKERS = "osD"
FLOOR = {"color": "0.6", "marker": "x"}
OFFSETS = [(x, y) for y in (3, -9, 11, -17) for x in (5, -5)]  # of a label from its dot, in points
WIDEST = 8  # points below the best. Rows further down would squeeze the contenders together.


def draw(ranked, *others):
    """The panel of ranks is also the legend, so a model looks the same everywhere."""
    boards = [board for plan in (ranked, *others) for board in plan.boards]
    names = list(dict.fromkeys(name for plan in (ranked, *others) for name in plan.models))
    looks = {
        name: {"color": colormaps["tab10"](at % 10), "marker": MARKERS[at // 10], "linestyle": "none"}
        for at, name in enumerate(names)
    }
    figure = Figure((13, 7), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(1, 2.6))
    _ranks(left.subplots(), ranked, looks)
    panels = right.subplots(2, 2).ravel()
    for axes, board in zip(panels, boards, strict=False):
        _costs(axes, board, looks)
    for axes in panels[len(boards) :]:
        axes.set_visible(False)
    figure.draw_without_rendering()  # which settles the layout
    for axes in panels:
        _move_labels_apart(axes)
    return figure


def _ranks(axes, plan, looks):
    for at, (name, rank) in enumerate(plan.mean_ranks.items()):
        axes.hlines(at, 1, rank, color="0.85")
        axes.plot(rank, at, markersize=8, **looks.get(name, FLOOR))
    axes.set_yticks(range(len(plan.mean_ranks)), plan.mean_ranks)
    axes.invert_yaxis()
    axes.set(xlabel="mean rank (1 is best)", title=", ".join(plan.datasets))
    axes.spines[["top", "right"]].set_visible(False)


def _costs(axes, board, looks):
    metric, best = board.metric, board.metric.scale * board.listed[0].mean(board.metric)
    shown = [row for row in board.listed if abs(metric.scale * row.mean(metric) - best) <= WIDEST]
    # A GPU's time says nothing of a CPU's, so those rows stand beyond the end of the axis.
    end = 2 * max(row.costs["seconds"] for row in board.listed if not row.on_gpu)
    apart = {row: end * 2.5 ** (1 + at) for at, row in enumerate(each for each in shown if each.on_gpu)}
    for row in shown:
        estimate = mean_of(row.sample(metric))
        place = apart.get(row, max(row.costs["seconds"], 0.1)), metric.scale * estimate.value
        axes.errorbar(*place, metric.scale * estimate.margin(), elinewidth=0.6, **looks[row.name])
        axes.annotate(row.name, place, OFFSETS[0], textcoords="offset points", fontsize=8, in_layout=False)
    lower = ", ".join(row.name for row in board.listed if row not in shown)
    axes.set(xscale="log", xlabel="seconds for one training on a CPU", ylabel=f"{metric.title}, 95% interval")
    axes.set_title(board.dataset + f" (far lower: {lower})" * bool(lower), fontsize=11)
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.margins(x=0.15)
    if apart:
        left, right = axes.get_xlim()
        axes.axvspan(end, right, color="0.94", zorder=0)
        for minor in (False, True):
            axes.set_xticks([each for each in axes.get_xticks(minor=minor) if each < end], minor=minor)
        axes.set_xlim(left, right)
        axes.set_xticks([*(x for x in axes.get_xticks() if x >= left), (end * right) ** 0.5])
        axes.set_xticklabels([*(f"{x:g}" for x in axes.get_xticks()[:-1]), "ran on a GPU"])
    axes.spines[["top", "right"]].set_visible(False)


def _move_labels_apart(axes):
    """Each takes the nearest place at which it covers the fewest dots and earlier labels."""
    taken = [Bbox([point, point]).padded(4) for point in (axes.transData.transform(x.xy) for x in axes.texts)]
    taken.append(axes.bbox.translated(axes.bbox.width, 0))  # the next panel

    def placed(label, offset):
        label.set(position=offset, horizontalalignment="left" if offset[0] > 0 else "right")
        return label.get_window_extent()

    for label in axes.texts:
        best = min(OFFSETS, key=lambda offset: placed(label, offset).count_overlaps(taken))
        taken.append(placed(label, best))
