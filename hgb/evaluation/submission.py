"""HGB's submission zips: `<dataset>_<run>.txt` for any number of datasets and runs."""

import logging
import os
import re
from pathlib import Path, PureWindowsPath

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import find_name, require_name
from hgb.core.result import Result
from hgb.datasets import Dataset
from hgb.datasets.imported import imported_names
from hgb.datasets.registry import registry
from hgb.datasets.zips import open_member, zip_members
from hgb.evaluation.evaluator import Evaluator

logger = logging.getLogger(__name__)

MAX_MEMBERS = 1000
MAX_UNPACKED_BYTES = 5 * 10**8
RUN_FILE = re.compile(r"(.+)_([0-9]{1,9})\.(?:(?:txt|csv|tsv)(?:\.gz)?|xlsx|parquet)", re.IGNORECASE)
EXPECTED = "A submission is a zip of files named <dataset>_<run>.txt, such as demo_1.txt."


def evaluate_submission(
    path: str | os.PathLike[str], dataset: Dataset | str | os.PathLike[str] | None = None
) -> list[Result]:
    """One result per registered or imported dataset in the zip or, given `dataset`, for that one alone."""
    path = Path(path)
    chosen = None if dataset is None else Evaluator(dataset)
    results = []
    for name, by_run in _run_files(path, chosen.dataset.name if chosen else None).items():
        try:
            evaluator, runs = chosen or Evaluator(name), []
        except HGBError as error:
            raise HGBError(f"{error}\nTo score one of the zip's datasets alone, add --dataset D.") from None
        for _, member in sorted(by_run.items()):
            with open_member(path, member) as stream:
                runs.append(evaluator.read_run(stream, str(path / member), MAX_UNPACKED_BYTES))
        results.append(evaluator.result(runs))
    return results


def _run_files(path: Path, only: str | None) -> dict[str, dict[int, str]]:
    """The zip's members by dataset and by run."""
    names = [only] if only else [*registry(), *imported_names()]
    found: dict[str, dict[int, str]] = {name: {} for name in names}
    for member in zip_members(path, MAX_MEMBERS, MAX_UNPACKED_BYTES, EXPECTED):
        place = PureWindowsPath(member)  # knows both kinds of slash
        if any(part == "__MACOSX" or part.startswith(".") for part in place.parts):
            continue
        if not (match := RUN_FILE.fullmatch(place.name)):
            logger.warning("Passing over %s, which is not named <dataset>_<run>.txt.", path / member)
            continue
        if only and not find_name(match[1], names):
            logger.warning("Passing over %s, which is not a run on %s.", path / member, only)
            continue
        try:
            name = require_name("dataset", match[1], names)
        except HGBError as error:
            cause = f"{error} To score one dataset alone, or one of your own, add --dataset D."
            raise FileFormatError(str(path / member), None, cause) from None
        run = int(match[2])
        if (other := found[name].setdefault(run, member)) != member:
            cause = f"holds run {run} on {name} twice, as {other} and {member}. Zip one model's files."
            raise FileFormatError(str(path), None, cause)
    if only and not found[only]:
        raise FileFormatError(
            str(path), None, f"holds no run on {only}. Name its files {only}_1.txt and so on."
        )
    if not any(found.values()):
        raise FileFormatError(str(path), None, f"holds no prediction file. {EXPECTED}")
    return {name: by_run for name, by_run in found.items() if by_run}
