"""`hgb predict`"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import click

from hgb.cli.options import hardware_options, stdout_kept_clear
from hgb.core.escaping import csv_cell
from hgb.core.outputs import writing_own

CELLS_PER_PIECE = 2**18
FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option("--out", type=FILE, help="The CSV file to write. [default: stdout]")
@click.option(
    "--at",
    metavar="TIME",
    help="If the labels are split by time: answer as of TIME, or with `examples`, the test examples at their "
    "own times. [default: latest]",
)
@click.option("--all", is_flag=True, help="Answer for the nodes with a training label too.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this node, or head. May be repeated.")
@click.option("--ids", "ids_file", type=FILE, help="Only the nodes in this list, or its column id.")
@click.option("--top", type=click.IntRange(1), help="New links or items for each node. [default: 10]")
@click.option("--relation", help="Only this one of the predicted relations.")
@click.option("--embeddings", metavar="TYPE", help="Write this node type's embeddings instead.")
@click.option("--seed", type=int, default=0, show_default=True, help="Which of the run's models.")
@click.option(
    "--dataset",
    help="Newer tables (a .yaml description), NAME@REVISION, or where the dataset has moved to. "
    "[default: its latest import]",
)
@click.option("--model", metavar="FILE.py:NAME", help="Your own model's code, if it has moved or changed.")
@hardware_options
def predict(
    run_dir: Path, out: Path | None, ids: Iterable[str], ids_file: Path | None, **options: Any
) -> None:
    """Write a saved model's classes, values, new links, items or embeddings as CSV, under your own ids.

    By default it answers for the nodes that have no training label, or lists the best new links or items. If
    the labels are split by time, it answers for each subject as of the latest time in the data.
    """
    from hgb.runner.answers import answers
    from hgb.runner.id_lists import GivenId, read_ids

    given = [*map(GivenId, ids), *(read_ids(ids_file) if ids_file else [])]
    pieces = answers(run_dir, ids=given or None, **options)
    with _opened(out) as file, stdout_kept_clear():
        file.writelines(text.encode() for text in _csv(pieces))
        file.flush()
    if out:
        click.echo(f"Saved in {out}", err=True)


def _csv(pieces: Iterable[dict[str, Any]]) -> Iterator[str]:
    import numpy as np

    from hgb.tasks.names import TRAINED

    for number, piece in enumerate(pieces):
        if TRAINED in piece:
            piece = piece | {TRAINED: np.char.lower(piece[TRAINED].astype(str))}
        if number == 0:
            yield ",".join(map(csv_cell, piece)) + "\n"
        step = max(CELLS_PER_PIECE // len(piece), 1)
        for first in range(0, len(next(iter(piece.values()))), step):
            columns = (each[first : first + step] for each in piece.values())
            # A number gets the fewest digits that read back as the same one.
            cells = (map(csv_cell if each.dtype.kind in "OU" else str, each) for each in columns)
            yield "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def _opened(out: Path | None) -> AbstractContextManager[BinaryIO]:
    """As bytes, so that the text is UTF-8 whatever the terminal's encoding."""
    return nullcontext(sys.stdout.buffer) if out is None else writing_own(out, "predict")
