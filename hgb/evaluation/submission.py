"""HGB's submission zips: `<dataset>_<run>.txt` for any number of datasets and runs."""

import logging
import os
import re
from pathlib import Path, PureWindowsPath

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import require_name
from hgb.core.result import Result
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.registry import registry
from hgb.datasets.zips import open_member, zip_members
from hgb.evaluation.evaluator import Evaluator

logger = logging.getLogger(__name__)

MAX_MEMBERS = 1000
MAX_UNPACKED_BYTES = 5 * 10**8
RUN_FILE = re.compile(r"(.+)_([0-9]{1,9})\.(?:txt|csv|tsv)", re.IGNORECASE)
EXPECTED = "A submission is a zip of files named <dataset>_<run>.txt, such as demo_1.txt."


def evaluate_submission(
    path: str | os.PathLike[str], dataset: Dataset | str | os.PathLike[str] | None = None
) -> list[Result]:
    """One result per dataset in the zip. File names mean registered sets, or `dataset` if it is given."""
    path = Path(path)
    known: dict[str, Dataset | str] = {name: name for name in registry()}
    if dataset is not None:
        dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        known[dataset.name] = dataset
    members = _run_files(path, list(known))
    if dataset is not None and dataset.name not in members:
        cause = f"holds no run on {dataset.name}. Name its files {dataset.name}_1.txt and so on."
        raise FileFormatError(str(path), None, cause)

    results = []
    for name, by_run in members.items():
        evaluator, runs = Evaluator(known[name]), []
        for _, member in sorted(by_run.items()):
            with open_member(path, member) as stream:
                runs.append(evaluator.read_run(stream, str(path / member)))
        results.append(evaluator.result(runs))
    return results


def _run_files(path: Path, names: list[str]) -> dict[str, dict[int, str]]:
    """The zip's members by dataset, in the order of `names`, and by run."""
    found: dict[str, dict[int, str]] = {name: {} for name in names}
    for member in zip_members(path, MAX_MEMBERS, MAX_UNPACKED_BYTES, EXPECTED):
        place = PureWindowsPath(member)  # knows both kinds of slash
        if any(part == "__MACOSX" or part.startswith(".") for part in place.parts):
            continue
        if not (match := RUN_FILE.fullmatch(place.name)):
            logger.warning("Passing over %s, which is not named <dataset>_<run>.txt.", path / member)
            continue
        try:
            name = require_name("dataset", match[1], names)
        except HGBError as error:
            cause = f"{error} For a dataset of your own, add --dataset PATH."
            raise FileFormatError(str(path / member), None, cause) from None
        run = int(match[2])
        if (other := found[name].setdefault(run, member)) != member:
            cause = f"holds run {run} on {name} twice, as {other} and {member}. Zip one model's files."
            raise FileFormatError(str(path), None, cause)
    if not any(found.values()):
        raise FileFormatError(str(path), None, f"holds no prediction file. {EXPECTED}")
    return {name: by_run for name, by_run in found.items() if by_run}
