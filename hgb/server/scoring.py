"""From uploaded files to an entry."""

import io
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import find_name
from hgb.core.result import RESULT, Result
from hgb.datasets import Dataset
from hgb.datasets.zips import ZIP_ERRORS
from hgb.evaluation import Evaluator
from hgb.evaluation.submission import MAX_MEMBERS, RUN_FILE
from hgb.leaderboard.documents import read_result
from hgb.leaderboard.entries import RESCORED, Entry, Predicted, default_name, files_of, make_entry
from hgb.tables import parquet, sqlite, workbook
from hgb.tables.files import UNPACKERS, File, InMemory
from hgb.tasks.predictions import PredictionFormat

MOST_RUNS = 10
MOST_RESULT_BYTES = 100_000
DEEPEST_RESULT = 20  # whatever is stored must later be read, listed and shown without running out of stack
LONGEST_FILE_NAME = 200


class Upload(NamedTuple):
    name: str
    content: bytes


def scored(
    evaluator: Evaluator,
    layout: PredictionFormat,
    uploads: Sequence[Upload],
    about: Mapping[str, Any],
    most_bytes: int,
) -> Entry:
    data, results, runs, room = evaluator.dataset, list[Upload](), list[Upload](), most_bytes
    for path, content in uploads:
        upload = Upload(_file_name(path), content)
        for each in _unzipped(upload, data.name, most_bytes) if _ends(upload, ".zip") else [upload]:
            each = _as_text(each, room)
            (results if _ends(each, ".json") else runs).append(each)
            if len(runs) > MOST_RUNS:
                raise HGBError(f"A submission has at most {MOST_RUNS} runs, one prediction file for each.")
            if (room := room - len(each.content)) < 0:
                raise HGBError(f"Unpacked, the files are over the limit of {most_bytes / 1e6:g} MB.")
    if not runs or len(results) > 1:
        raise HGBError("Send one prediction file per run, or a zip of them, and at most one result.json.")
    claimed = _claimed(results[0], runs, data) if results else None
    # Checked against the public test items alone, so that no refusal depends on the answers.
    predictions = [
        Predicted(evaluator, layout.read(layout.open(content, name, data.queries), data.queries).targets)
        for name, content in runs
    ]
    name = about["name"].strip() or default_name(claimed)
    return make_entry(data, claimed, predictions, {**about, "name": name, "status": RESCORED, "warnings": []})


def refuse_other_datasets(uploads: Sequence[Upload], chosen: str, hosted: Collection[str]) -> None:
    """Datasets can share their test ids, and then one's predictions would get a score on the other."""
    for name in (_file_name(each.name) for each in uploads):
        if (match := RUN_FILE.fullmatch(name)) and find_name(match[1], hosted) not in (None, chosen):
            cause = f"is named as a run on {match[1]}. Choose that dataset, or rename it."
            raise FileFormatError(name, None, cause)


def _claimed(upload: Upload, runs: list[Upload], data: Dataset) -> Result:
    """What a result.json tells besides the test scores. It sorts `runs` into the result's order."""
    name, content = upload
    if len(content) > MOST_RESULT_BYTES:
        raise FileFormatError(name, None, f"is over the limit of {MOST_RESULT_BYTES:,} bytes for a result.")
    claimed = read_result(content, name, DEEPEST_RESULT)
    if claimed["dataset_fingerprint"] != data.fingerprint:  # before its files are blamed line by line
        cause = (
            f"is a run on {claimed['dataset']}, which is other data than this server's {data.name}. "
            "Choose the right dataset, or download it and train again."
        )
        raise FileFormatError(name, None, cause)
    order = [_file_name(each) for each in files_of(claimed, name)]
    if sorted(order) != sorted(each.name for each in runs):
        raise FileFormatError(
            name, None, f"describes the files {', '.join(order)}. Send exactly those with it."
        )
    runs.sort(key=lambda each: order.index(each.name))
    for run in claimed["runs"]:
        run.pop("test", None)  # refusing a wrong claim would tell the true score, without using the quota
    return claimed


def _as_text(upload: Upload, room: int) -> Upload:
    """Unpacked up to just past the limit. A workbook or Parquet file can outgrow its stated size."""
    file = File.of(InMemory(*upload)).unpacked()
    with file.open() as stream:
        text = Upload(file.name, stream.read(room + 1) if file.name != upload.name else upload.content)
    is_packed = file.is_archive or file.suffix in (*UNPACKERS, *workbook.SUFFIXES, *parquet.SUFFIXES)
    if is_packed or sqlite.is_database(File.of(InMemory(*text))):
        raise FileFormatError(upload.name, None, "is not text, which alone the server takes. Save it as CSV.")
    return text


def _unzipped(upload: Upload, dataset: str, most_bytes: int) -> Iterator[Upload]:
    """Its runs on the dataset, and its result.json. A member is read up to just past the limit."""
    try:
        with zipfile.ZipFile(io.BytesIO(upload.content)) as archive:
            for member in _members(archive, upload.name, dataset):
                # zipfile unpacks the other methods without a bound, whatever size the member declares.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise FileFormatError(upload.name, None, "is not compressed with deflate. Zip it again.")
                with archive.open(member) as stream:
                    yield Upload(_file_name(member.filename), stream.read(most_bytes + 1))
    except (*ZIP_ERRORS, OSError, ValueError, OverflowError):  # the last three from a damaged offset or name
        cause = "is not a complete zip file, or has a password. Zip the predictions again."
        raise FileFormatError(upload.name, None, cause) from None


def _members(archive: zipfile.ZipFile, file: str, dataset: str) -> list[zipfile.ZipInfo]:
    """A misnamed run is refused. Passing over it would give a mean of fewer runs than were sent."""
    if len(archive.infolist()) > MAX_MEMBERS:
        raise FileFormatError(file, None, f"is over the limit of {MAX_MEMBERS:,} files.")
    fix = f"Name its files {dataset}_1.txt and so on."
    runs, results = dict[int, zipfile.ZipInfo](), []
    for member in archive.infolist():
        place = PureWindowsPath(member.filename)
        if any(part == "__MACOSX" or part.startswith(".") for part in place.parts):
            continue
        if place.name.lower() == RESULT:
            results.append(member)
        elif match := RUN_FILE.fullmatch(place.name):
            if find_name(match[1], [dataset]) and runs.setdefault(int(match[2]), member) is not member:
                raise FileFormatError(file, None, f"holds run {int(match[2])} twice. Zip one model's files.")
        elif place.suffix.lower() in (".txt", ".csv", ".tsv"):
            cause = f"holds {_file_name(place.name)}, which is not named as a run is. {fix}"
            raise FileFormatError(file, None, cause)
    if not runs:
        raise FileFormatError(file, None, f"holds no run on {dataset}. {fix}")
    return [runs[number] for number in sorted(runs)] + results


def _file_name(path: str) -> str:
    # PureWindowsPath knows both kinds of slash, and a form sends a quote as %22.
    return PureWindowsPath(path).name.replace("%22", '"')[-LONGEST_FILE_NAME:] or "a file"


def _ends(upload: Upload, suffix: str) -> bool:
    return upload.name.lower().endswith(suffix)
