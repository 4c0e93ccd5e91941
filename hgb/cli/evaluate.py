"""`hgb evaluate`."""

import json

import click


@click.command()
@click.option("--dataset", required=True, metavar="D", help="A registered name, or a folder or zip.")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False)
)
def evaluate(dataset: str, files: tuple[str, ...]) -> None:
    """Score prediction files, one per run, and print JSON.

    A file has one tab-separated row per test node: id, name (may be empty), node type, class.
    On a multi-label dataset the class column is a comma-separated list, which may be empty.
    """
    from hgb.evaluation import Evaluator

    click.echo(json.dumps(Evaluator(dataset).evaluate(*files), indent=2))
