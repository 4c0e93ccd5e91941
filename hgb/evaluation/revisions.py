"""Advice on predictions that may be for another import of their set."""

from contextlib import suppress
from typing import Any

from hgb.core.errors import FileFormatError, HGBError
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.imported import kept_revisions
from hgb.datasets.revision import ImportedSet
from hgb.tasks.names import OtherItemsError

MOST_TRIED = 10  # a nightly import keeps many revisions, and a refusal should not wait for them all


def with_revision_advice(
    fault: FileFormatError, data: Dataset, content: Any, file: str, limit: int | None
) -> FileFormatError:
    """A table's fault, with the revision that it fits instead. The rest is as for `PredictionFormat.open`."""
    if not isinstance(data.cache, ImportedSet) or not (kept := kept_revisions(data.name)):
        return fault
    places = [f"{data.name}@{each.name}" for each in kept if each != data.cache.folder]
    places = [data.name] * (data.cache.folder in kept) + places
    again, is_mismatch = f"{data.name} was imported again", isinstance(fault, OtherItemsError)
    for place in places[:MOST_TRIED]:
        with suppress(HGBError):
            other = load_dataset(place)
            layout = other.prediction_format
            if layout.may_omit_answers(sheet := layout.open(content, file, other.queries, limit)):
                return fault  # no revision scores such a table
            layout.read(sheet, other.queries)
            cause = fault.finding if isinstance(fault, OtherItemsError) else fault.cause
            advice = f"{again}, and these rows fit the test items of another revision. Give --dataset {place}"
            return FileFormatError(fault.file, fault.line, f"{cause}\n{advice}")
    if not is_mismatch:
        return fault
    advice = (
        f"{again}, which can change the test items. For a model of another revision, name that one both here "
        f"and to `hgb predict`, as in --dataset {places[0]} (`hgb datasets info {data.name}` lists them)."
    )
    return FileFormatError(fault.file, fault.line, f"{fault.cause}\n{advice}")
