"""`hgb run`"""

import json
import shlex
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import click
from tabulate import tabulate

from hgb.cli.options import (
    label_rate_option,
    one_model,
    ortho_option,
    overwrite_option,
    stdout_kept_clear,
    threads_option,
    training_options,
)
from hgb.cli.report import TRACKERS, send
from hgb.core.result import Result, is_tuned


@click.command()
@one_model
@training_options
@overwrite_option
@click.option("--seeds", type=int, default=1, show_default=True, help="Run seeds 0 to N-1.")
@click.option("--tuned", is_flag=True, help="Start from the settings of the board's tuned row.")
@label_rate_option
@ortho_option
@threads_option
@click.option(
    "--floors/--no-floors",
    default=True,
    help="On your own data, score the cheap floors too. [default: floors]",
)
@click.option("--track", metavar=TRACKERS, help="At the end, send the curves and scores to this tracker.")
def run(model: str, dataset: str, out: Path, as_json: bool, track: str | None, **options: Any) -> None:
    """Train a model and score it on the test set.

    Run the same command again to resume it. With the --out of a finished run, it prints that run.
    """
    from hgb import runner
    from hgb.reporting.tracking import require_tracker

    with stdout_kept_clear():
        if track is not None:
            require_tracker(track)
        result = runner.run(model, dataset, out=out, **options)
    click.echo(json.dumps(result, indent=2) if as_json else _table(result))
    rescore = ["hgb", "evaluate", "--dataset", dataset, *(str(out / each["file"]) for each in result["runs"])]
    advice = f"Score it again with: {shlex.join(rescore)}"
    if not result["metrics"]:
        advice = f"Get its test scores with: hgb submit {shlex.quote(str(out))} --server URL"
    click.echo(f"\nSaved in {out}\n{advice}", err=as_json)
    if track:
        send(out, track)


def _table(result: Result) -> str:
    from hgb.metrics import metric_of, units
    from hgb.runner.floors import unbeaten

    runs, part = result["runs"], "test" if result["metrics"] else "valid"
    keys = [key for key in runs[0][part] if ":" not in key and all(key in each[part] for each in runs)]
    metrics = {metric_of(result, key): [each[part][key] for each in runs] for key in keys}
    rows = [
        [
            f"{each['seed']}, split {each['split']}" if "split" in each else each["seed"],
            *(metric.format(each[part][metric.name]) for metric in metrics),
            each["epochs"],
            f"{each['seconds']:.1f}",
            "a constant answer" * each.get("constant", False),
        ]
        for each in runs
    ]
    if len(rows) > 1:
        means = (f"{m.format(fmean(x))} ± {m.format(pstdev(x), fmean(x))}" for m, x in metrics.items())
        rows.append(["mean", *means])
    for name, scores in result.get("floors", {}).items():
        shown = (metric.format(scores[metric.name]) if metric.name in scores else "" for metric in metrics)
        rows.append([f"floor {name}", *shown, "", "", "not beaten" * (name in unbeaten(result))])
    origin = result["provenance"]["data"]
    model = result["model"] + (f" + {result['variant']}" if "variant" in result else "")
    scores = "test" if part == "test" else "validation"
    title = f"{model} on {result['dataset']} ({origin} data), {scores} scores in {units(metrics)}"
    start = "its preset" if result["preset"] else "its defaults, since it has no preset for this set"
    start = "the board's tuned row" if is_tuned(result) else start
    title += f"\nSettings start from {start}. Inputs: features={result['config']['features']}"
    title += ", and the training labels." if result["uses_labels"] else "."
    title += f" Label rate: {result['label_rate']:g}." if "label_rate" in result else ""
    headers = ["seed", *keys, "epochs", "seconds", ""]
    if not any(each[len(headers) - 1 :] > [""] for each in rows):  # no row has a remark
        rows = [each[: len(headers) - 1] for each in rows]
        headers.pop()
    table = tabulate(rows, headers, disable_numparse=True)
    return "\n\n".join([title, table, *(_choice(result, each) for each in runs if "portfolio" in each)])


def _choice(result: Result, run: dict[str, Any]) -> str:
    """What a portfolio tried and chose."""
    from hgb.metrics import metric_of

    portfolio, valid = run["portfolio"], run["valid"]
    metrics = [metric_of(result, key) for key in valid if ":" not in key]
    scores = {name: each["valid"] for name, each in portfolio["tried"].items()}
    rows = [
        [name, *(m.format(each[m.name]) for m in metrics)]
        for name, each in (scores | {"chosen": valid}).items()
    ]
    *others, last = portfolio["chosen"]
    choice = f"the average of {', '.join(others)} and {last}" if others else last
    lines = [f"Seed {run['seed']} chose {choice}, from these validation scores:"]
    lines.append(tabulate(rows, ["model", *(each.name for each in metrics)], disable_numparse=True))
    if "without_graph" in portfolio:  # it is for nodes
        lines.append("The choice goes by the loss, and leaves a simpler model only for a clearly better one.")
    if not others and [last, *rows[-1][1:]] not in rows:
        lines.append(f"The row `chosen` is {last} with its thresholds chosen again.")
    lines += [f"{name} was left out. {cause}" for name, cause in portfolio["left_out"].items()]
    if alone := portfolio.get("without_graph"):
        first = metrics[0]
        gain = first.sign * (valid[first.name] - alone[first.name])
        added = f"the graph gains {first.format(gain)}"
        if not portfolio["gain_is_clear"]:
            added = f"{portfolio['validation_size']:,} validation nodes show no clear gain from the graph"
        own = first.format(alone[first.name])
        lines.append(f"The nodes' own columns alone give a {first.name} of {own}, so {added}.")
    return "\n".join(lines)
