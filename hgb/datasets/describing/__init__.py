"""Drafting a description from tables, for their owner to edit.

`survey` reads the tables, `kinds` sorts their columns, `keys` finds ids and links, `target` takes out what is
to be predicted, and `draft` writes the YAML. They guess, which an import never does, so comments show where.
"""

from pathlib import Path

from hgb.datasets.describing.draft import write_draft
from hgb.datasets.describing.keys import connect, require_relation
from hgb.datasets.describing.survey import survey
from hgb.datasets.describing.target import choose_target


def draft_description(
    source: Path,
    folder: Path,
    target: str | None = None,
    task: str | None = None,
    encoding: str | None = None,
) -> str:
    """Return commented YAML for the tables in a folder or file, with paths relative to `folder`."""
    tables, notes = survey(source, encoding, target)
    connect(tables)
    goal = None if target is None else choose_target(tables, target, task)
    require_relation(tables, notes)
    return write_draft(tables, goal, folder, notes)
