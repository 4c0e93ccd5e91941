"""`hgb run`"""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from hgb.cli.options import training_options
from hgb.core.result import Result


@click.command()
@training_options
@click.option("--seeds", type=int, default=1, show_default=True, help="Run seeds 0 to N-1.")
@click.option("--ortho", is_flag=True, help="Keep the hidden feature transforms near orthogonal.")
def run(
    model: str,
    dataset: str,
    settings: dict[str, Any],
    backend: str | None,
    device: str,
    out: Path,
    overwrite: bool,
    as_json: bool,
    seeds: int,
) -> None:
    """Train a model and score it on the test set."""
    from hgb import runner

    result = runner.run(
        model,
        dataset,
        seeds=seeds,
        settings=settings,
        backend=backend,
        device=device,
        out=out,
        overwrite=overwrite,
    )

    click.echo(json.dumps(result, indent=2) if as_json else _table(result))
    rescore = ["hgb", "evaluate", "--dataset", dataset, *(str(out / each["file"]) for each in result["runs"])]
    click.echo(f"\nSaved in {out}\nScore it again with: {shlex.join(rescore)}", err=as_json)


def _table(result: Result) -> str:
    from tabulate import tabulate

    metrics = {
        key: value for key, value in result["metrics"].items() if ":" not in key
    }  # no single relations
    rows = [
        [
            f"{each['seed']}, split {each['split']}" if "split" in each else each["seed"],
            *(f"{100 * each['test'][key]:.2f}" for key in metrics),
            each["epochs"],
            f"{each['seconds']:.1f}",
        ]
        for each in result["runs"]
    ]
    if len(rows) > 1:
        rows.append(["mean", *(f"{100 * m['mean']:.2f} ± {100 * m['std']:.2f}" for m in metrics.values())])
    origin = result["provenance"]["data"]
    model = result["model"] + (f" + {result['variant']}" if "variant" in result else "")
    title = f"{model} on {result['dataset']} ({origin} data), test scores in percent"
    table = tabulate(rows, ["seed", *metrics, "epochs", "seconds"], disable_numparse=True)
    return f"{title}\n\n{table}"
