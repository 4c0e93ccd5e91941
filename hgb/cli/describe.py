"""`hgb datasets describe`."""

from pathlib import Path

import click

from hgb.core.errors import HGBError

TASKS = ("classification", "regression", "link_prediction", "recommendation")


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--target", metavar="TABLE[.COLUMN]", help="The column to predict, or a table of links.")
@click.option("--task", type=click.Choice(TASKS), help="What to do with the target, if the guess is wrong.")
@click.option("--encoding", metavar="NAME", help="Of the text files, if it is not UTF-8.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE.yaml", help="A new file to write it to."
)
def describe(
    source: Path, target: str | None, task: str | None, encoding: str | None, out: Path | None
) -> None:
    """Draft a description of your tables, to edit and import.

    SOURCE is a folder of tables, a SQLite file, a workbook, an archive or one table. The draft has the
    tables' ids, links and kinds of columns, and comments on what it guessed or left out.
    """
    if task and not target:
        raise click.UsageError("--task needs --target.")
    if out and out.suffix.lower() not in (".yaml", ".yml"):
        raise HGBError(f"{out} would not be imported as a description. End its name in .yaml.")
    if out and (out.exists() or out.is_symlink()):
        raise HGBError(f"{out} exists, and may hold your edits. Name another file, or delete it first.")
    from hgb.core.writing import write_whole
    from hgb.datasets.describing import draft_description

    text = draft_description(source, out.parent if out else Path(), target, task, encoding)
    if out:
        write_whole(out, text)
    else:
        click.echo(text.encode(), nl=False)  # as UTF-8, whatever the console's encoding
    first = "Check it" if target else "Fill in its target"
    place = f"Wrote {out}." if out else "Save the draft in this folder, since its paths start here."
    click.echo(f"{place} {first}, then: hgb datasets import {out or 'FILE.yaml'} --name NAME", err=True)
