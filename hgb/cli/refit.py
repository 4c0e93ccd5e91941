"""`hgb refit`"""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from hgb.cli.options import hardware_options, stdout_kept_clear


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder for the model."
)
@click.option("--seed", type=int, default=0, show_default=True, help="Which of the run's models.")
@click.option(
    "--dataset", help="NAME, NAME@REVISION, or where the dataset has moved to. [default: its latest import]"
)
@click.option("--model", metavar="FILE.py:NAME", help="Your own model's code, if it has moved or changed.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier refit in --out.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@hardware_options
def refit(run_dir: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Train a run's model again on all labels or links, for use and not for scoring.

    It trains for as long as the run's validation chose. `hgb predict` takes the new folder.
    """
    from hgb import runner

    with stdout_kept_clear():
        done = runner.refit(run_dir, out, **options)
    text = f"{done['model']} trained on {done['examples']:,} labels or links of {done['dataset']}."
    click.echo(json.dumps(done, indent=2) if as_json else f"{text} Nothing is held out, so it has no scores.")
    click.echo(f"Saved in {out}\nGet its answers with: hgb predict {shlex.quote(str(out))}", err=as_json)
