"""`hgb run`"""

import json
import shlex
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import click

from hgb.core.result import Result


@click.command()
@click.option("--model", required=True, help="A name from `hgb models`.")
@click.option("--dataset", required=True, help="A name from `hgb datasets list`, or a folder or zip.")
@click.option("--seeds", type=int, default=1, show_default=True, help="Run seeds 0 to N-1.")
@click.option("--epochs", type=int, help="Train for at most this many epochs.")
@click.option("--features", help="Types that keep their features: all, none, author,paper:onehot, or 0-5.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="A YAML file of settings.")
@click.option("--backend", metavar="fused|torch|dgl", help="[default: fused on CPU, torch elsewhere]")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@click.option("--out", type=click.Path(path_type=Path), help="[default: a new folder under runs/]")
@click.option("--overwrite", is_flag=True, help="Replace the run that --out already holds.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def run(
    model: str,
    dataset: str,
    seeds: int,
    epochs: int | None,
    features: str | None,
    assignments: tuple[str, ...],
    config: Path | None,
    backend: str | None,
    device: str,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Train a model and score it on the test set."""
    from hgb import runner
    from hgb.core.config import parse_assignments, read_settings

    settings = read_settings(config) if config else {}
    settings |= {
        key: value for key, value in [("epochs", epochs), ("features", features)] if value is not None
    }
    settings |= parse_assignments(assignments)
    out = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}")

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
            each["seed"],
            *(f"{100 * each['test'][key]:.2f}" for key in metrics),
            each["epochs"],
            f"{each['seconds']:.1f}",
        ]
        for each in result["runs"]
    ]
    if len(rows) > 1:
        rows.append(["mean", *(f"{100 * m['mean']:.2f} ± {100 * m['std']:.2f}" for m in metrics.values())])
    origin = result["provenance"]["data"]
    title = f"{result['model']} on {result['dataset']} ({origin} data), test scores in percent"
    table = tabulate(rows, ["seed", *metrics, "epochs", "seconds"], disable_numparse=True)
    return f"{title}\n\n{table}"
