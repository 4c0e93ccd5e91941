"""`hgb tune`"""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import click
from tabulate import tabulate

from hgb.cli.options import (
    label_rate_option,
    one_model,
    ortho_option,
    stdout_kept_clear,
    training_options,
    worker_options,
)


@click.command()
@one_model
@click.option(
    "--trials", type=int, default=20, show_default=True, help="The budget. The preset is the first."
)
@training_options
@label_rate_option
@ortho_option
@worker_options
def tune(trials: int, out: Path, as_json: bool, **options: Any) -> None:
    """Search a model's settings on validation. It never reads the test set.

    Settings that you give stay fixed. Run it again to resume, or with the same --out to add trials.
    """
    from hgb import comparison
    from hgb.core.result import ORTHO
    from hgb.metrics import metric_of
    from hgb.runner.cell import cell_folder
    from hgb.runner.folder import BEST

    with stdout_kept_clear():
        document = comparison.tune(out=out, trials=trials, **options)
    found, rows = document["tuning"], []
    metric = metric_of(found, found["metric"])
    for number, trial in enumerate(document["trials"], 1):
        score = metric.format(trial["score"]) if "score" in trial else trial["state"]
        further = trial.get("scores") if trial["state"] == "finished" else None
        mean = f"{metric.format(fmean(further))} on {len(further)}" if further else ""
        mark = " *" * (trial["settings"].items() <= found["chosen"].items())
        scores = [score, mean + mark] if mean else [score + mark, ""]
        rows.append([number, *scores, *trial["settings"].values()])
    title = f"{document['model']} on {document['dataset']}, validation scores in {metric.unit}; * is the best"
    table = tabulate(
        rows, ["trial", found["metric"], "mean over splits", *found["space"]], disable_numparse=True
    )
    if found["at_edge"]:
        table += f"\n\nChosen at the end of its range: {', '.join(found['at_edge'])}."
    click.echo(json.dumps(document, indent=2) if as_json else f"{title}\n\n{table}")
    advice = (
        f"run `hgb compare` with the same flags and --trials {trials} --out {out}. "
        "It reuses these trials, and its result records the budget."
    )
    if document["provenance"].get("test_labels") == "hidden":
        advice = "give that file to `hgb run --config`, and the run to `hgb submit`."
    name = document["model"] + ORTHO * document["config"].get("ortho", False)
    folder = cell_folder(out, document["dataset"], name)
    click.echo(f"\nSaved the best settings in {folder / BEST}\nTo test them, {advice}", err=as_json)
