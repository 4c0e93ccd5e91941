"""The findings page. Every number comes from the board or the quoted tables."""

from statistics import fmean, median

from board_rows import PRESET, TUNED, listed, machines, markdown, render, rows_of, sides
from tuned_tables import PLANS, hours

from hgb.core.result import BALANCE, ORTHO
from hgb.core.written_settings import assignment
from hgb.evaluation.significance import difference
from hgb.leaderboard.marks import Contender, lead_of
from hgb.leaderboard.published import quotes

SIMPLE = ("linear", "gbdt", "ease")
NO_GNN = (*SIMPLE, "mf", "auto")
ALTERED = "altered graph"  # in the title of a quoted figure that is for other data
LEVEL_MARK = " †"


def signed(metric, gap):
    return f"{metric.scale * gap:+.{2 if metric.percent else 3}f}"


def score_table(plans, spread=True):
    """One line for each model, by its mean rank in the first plan."""
    boards, ranks = [board for plan in plans for board in plan.boards], plans[0].mean_ranks
    names = dict.fromkeys(
        name for board in boards for name, row in board.rows.items() if spread or row in board.listed
    )

    def cell(board, name):
        if not (row := board.rows.get(name)):
            return ""
        text, verdict = (
            row.text(board.metric) if spread else board.metric.format(row.mean(board.metric)),
            board.verdicts[name],
        )
        return f"**{text}**" if verdict.best else text + LEVEL_MARK * verdict.level

    def labels(name):
        return "yes" * any(board.rows[name].entry["uses_labels"] for board in boards if name in board.rows)

    order = sorted(names, key=lambda name: ranks.get(name, len(names) + 1))
    columns = {
        "model": [f"`{name}`" for name in order],
        **{f"{b.dataset}, {b.metric.title}": [cell(b, name) for name in order] for b in boards},
        "labels as input": list(map(labels, order)),
        "mean rank": [f"{ranks[name]:.1f}" if name in ranks else "" for name in order],
    }
    return markdown({title: cells for title, cells in columns.items() if any(cells)}, "keys")


def lead_table(boards):
    lines = []
    for board in (each for each in boards if len(each.rows) > 1):
        (first, best), (second, other), *_ = board.rows.items()
        gap, verdicts = difference(best.sample(board.metric), other.sample(board.metric)), board.verdicts
        low, high = (signed(board.metric, end) for end in gap.interval())
        level = [name for name, each in verdicts.items() if name != first and (each.level or each.best)]
        lower = [name for name, each in verdicts.items() if each.is_unsettled]
        lead = f"{signed(board.metric, gap.value)} ({low} to {high})"
        lines.append(
            [
                board.dataset,
                f"`{first}`",
                f"`{second}`",
                lead,
                lead_of(
                    [
                        Contender(v.best, v.p_value, v.level, len(board.rows[name].runs), "")
                        for name, v in verdicts.items()
                    ]
                ).finding,
                listed(level),
                listed(lower),
            ]
        )
    headers = ["dataset", "best", "second", "difference", "the lead", "level with the best"]
    return markdown(lines, [*headers, "lower, but not shown to be worse"])


def always_chosen(boards):
    """For each set on which `auto` took the same single model with every seed, that model and the set."""
    found = []
    for board in (each for each in boards if "auto" in each.rows):
        chosen = {name for run in board.rows["auto"].entry["runs"] for name in run["portfolio"]["chosen"]}
        if len(chosen) == 1:
            found.append(f"{listed(chosen)} on {board.dataset}")
    return found


def against_simple(boards):
    """Each simple baseline on each set, with the graph networks that are ahead of it, level, and behind."""
    for board in boards:
        networks = [row for row in board.listed if not row.floor and row.name not in NO_GNN]
        for base in (board.rows[name] for name in SIMPLE if name in board.rows and networks):
            found = sides([(row, base, board.metric) for row in networks])
            groups = (
                [row.name for row, own in zip(networks, found, strict=True) if own == side]
                for side in (1, 0, -1)
            )
            yield board.dataset, base.name, *groups


def simple_table(boards):
    lines = [
        [dataset, f"`{base}`", *map(listed, groups)] for dataset, base, *groups in against_simple(boards)
    ]
    return markdown(lines, ["dataset", "baseline", "ahead of it", "no clear difference", "behind it"])


def winners(boards):
    """By dataset, the graph networks that are ahead of all its simple baselines."""
    found = {}
    for dataset, _, ahead, *_ in against_simple(boards):
        found[dataset] = [name for name in ahead if name in found.get(dataset, ahead)]
    return found


def largest_unclear(boards):
    """The widest gap to a simple baseline that the test could not tell from none, as its dataset and size."""
    by_name = {board.dataset: board for board in boards if board.metric.percent}
    gaps = (
        (abs(board.rows[name].mean(board.metric) - board.rows[base].mean(board.metric)), dataset)
        for dataset, base, _, level, _ in against_simple(by_name.values())
        for board in [by_name[dataset]]
        for name in level
    )
    gap, dataset = max(gaps)
    return dataset, by_name[dataset].metric.format(gap)


def gains(boards, pair_of):
    """By model and dataset, the gain and its side. `pair_of` gives a row's (changed, base), or None."""
    pairs = {
        (name, board.dataset): (*pair, board.metric)
        for board in boards
        for name, row in board.rows.items()
        if row in board.listed and all(pair := pair_of(board, row))
    }
    found = zip(pairs.items(), sides(list(pairs.values())), strict=True)
    return {key: (metric, a.mean(metric) - b.mean(metric), side) for (key, (a, b, metric)), side in found}


def tuning_gains(boards):
    def pair_of(board, row):
        preset = rows_of(board.dataset, PRESET).get(row.name)
        return row, preset if preset and board.metric.name in preset.metrics else None

    return gains(boards, pair_of)


def by_thresholds_alone(tuned):
    """By dataset, those of `tuning_gains` of a point or more that come from nothing but the thresholds."""
    found = {}
    for (name, dataset), (metric, gap, _) in tuned.items():
        if gap >= 0.01:
            own, preset = (rows_of(dataset, kind)[name].entry["config"] for kind in (TUNED, PRESET))
            if [key for key in preset if own.get(key) != preset[key]] == [BALANCE]:
                found.setdefault(dataset, {})[name] = signed(metric, gap)
    return found


def searches(boards):
    """How many there were, how many kept their first trial, and how many ended at an end of a range."""
    found = [row.entry for board in boards for row in board.listed if "tuning" in row.entry]
    kept = sum(each["overrides"].keys() <= {"features", BALANCE, "loss"} for each in found)
    return len(found), kept, sum(bool(each["tuning"].get("at_edge")) for each in found)


def cut_short(boards):
    """The rows in which most seeds were at their best in the last fifth of the epochs that they may take."""
    return [
        f"`{row.name}` on {board.dataset} ({limit})"
        for board in boards
        for row in board.listed
        if (limit := row.entry["config"].get("epochs"))
        and median(run["best_epoch"] for run in row.entry["runs"]) > 0.8 * limit
    ]


def ortho_gains(boards):
    def pair_of(board, row):
        changed = board.with_ortho.get(row.name + ORTHO)
        if changed and changed.entry["config"] != row.entry["config"] | {"ortho": True}:
            raise SystemExit(
                f"{changed.name} on {board.dataset} lacks the settings of {row.name}'s tuned row, so their "
                "difference is not that of Ortho-GConv. Remove the entry, or run it again."
            )
        return changed, row

    return gains(boards, pair_of)


def gain_table(found):
    models, datasets = (dict.fromkeys(key[at] for key in found) for at in (0, 1))
    shown = {key: signed(metric, gap) + " *" * bool(side) for key, (metric, gap, side) in found.items()}
    lines = [[f"`{name}`", *(shown.get((name, each), "") for each in datasets)] for name in sorted(models)]
    means = []
    for dataset in datasets:
        metrics, gaps, _ = zip(*(each for key, each in found.items() if key[1] == dataset), strict=True)
        means.append(signed(metrics[0], fmean(gaps)))
    return markdown([*lines, ["mean", *means]], ["model", *datasets])


def gain_summary(found):
    better, worse = (sum(side == wanted for _, _, side in found.values()) for wanted in (1, -1))
    metrics, gaps, _ = zip(*found.values(), strict=True)
    counts = (
        f"Of these {len(found)} differences, the clear gains number {better} and the clear losses {worse}."
    )
    is_alike = len({each.name for each in metrics}) == 1
    return counts + f" Their mean is {signed(metrics[0], fmean(gaps))} points." * is_alike


def choice_table(boards):
    def choice(row):
        changed = {key: value for key, value in row.entry["overrides"].items() if key != BALANCE}
        return f"`{' '.join(assignment(*each) for each in changed.items())}`" if changed else "none"

    lines = [
        [f"`{row.name}`", board.dataset, choice(row), listed(row.entry["tuning"].get("at_edge", ()))]
        for board in boards
        for row in board.listed
        if "tuning" in row.entry
    ]
    return markdown(sorted(lines), ["model", "dataset", "changes to the preset", "at an end of its range"])


def cost_table(plan):
    def cell(row):
        if not row:
            return ""
        seconds = round(row.costs["seconds"]) or "under 1"
        return f"{seconds} s, {row.costs['peak_memory_mb']:.0f} MB" + " (GPU)" * row.on_gpu

    def spent(rows):
        return [f"{each:.2f}" if (each := hours(filter(None, rows), gpu)) else "" for gpu in (False, True)]

    lines = [
        [f"`{name}`", *map(cell, rows), *spent(rows)]
        for name in plan.models
        if any(rows := [board.rows.get(name) for board in plan.boards])
    ]
    headers = ["model", *(board.dataset for board in plan.boards), "core-hours", "hours on the GPU"]
    lines.sort(key=lambda line: (float(line[-1] or 0), float(line[-2] or 0)))
    shown = slice(None if any(line[-1] for line in lines) else -1)
    return markdown([line[shown] for line in lines], headers[shown])


def published_table(plan):
    lines = []
    for board in plan.boards:
        metric, same = board.metric, (each for each in quotes(board.dataset) if ALTERED not in each.title)
        best = max(
            (each for each in same if metric.name in each.figures), key=lambda q: q.figures[metric.name].mean
        )
        figure = best.figures[metric.name].mean
        ours = (max(board.listed, key=lambda row: row.mean(metric, part)) for part in ("valid", "test"))
        shown = (
            f"`{row.name}` {metric.format(row.mean(metric))} ({signed(metric, row.mean(metric) - figure)})"
            for row in ours
        )
        lines.append([board.dataset, f"{metric.format(figure)}, {best.title}", *shown])
    return markdown(lines, ["dataset", "best published", "our best on validation", "our highest tuned score"])


def page():
    plans = [plan for plan in PLANS if plan.boards]
    boards = [board for plan in plans for board in plan.boards]
    rows = [row for board in boards for row in (*board.rows.values(), *board.with_ortho.values())]
    return render(
        "findings.md.jinja", globals(), plans=plans, boards=boards, rows=rows, machines=machines(rows)
    )


def headline():
    return score_table(PLANS[:2], spread=False) + "\n"
