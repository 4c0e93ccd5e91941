"""From uploaded files to an entry."""

import io
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import find_name
from hgb.core.problem import Examples
from hgb.core.result import RESULT, Result
from hgb.datasets.zips import ZIP_ERRORS
from hgb.evaluation.submission import MAX_MEMBERS, RUN_FILE
from hgb.leaderboard.documents import read_result
from hgb.leaderboard.entries import (
    LONGEST_NAME,
    RESCORED,
    Entry,
    Predicted,
    default_name,
    distinct_runs,
    files_of,
    make_entry,
)
from hgb.server.by_products import without_by_products
from hgb.server.hosting import Hosted
from hgb.tables import parquet, sqlite, workbook
from hgb.tables.files import UNPACKERS, File, InMemory
from hgb.tasks.readings import same

MOST_RUNS = 10
MOST_RESULT_BYTES = 100_000
DEEPEST_RESULT = 20  # whatever is stored must later be read, listed and shown without running out of stack
LONGEST_FILE_NAME = 200


class Upload(NamedTuple):
    name: str
    content: bytes


def scored(
    hosted: Hosted, uploads: Sequence[Upload], about: Mapping[str, Any], most_bytes: int
) -> tuple[Entry, list[str]]:
    """The entry, scored on the part that is shown while the contest is open, and remarks for its sender."""
    data, layout, contest = hosted.data, hosted.layout, hosted.contest
    results, runs, room = list[Upload](), list[Upload](), most_bytes
    for upload in without_by_products([Upload(_file_name(path), content) for path, content in uploads]):
        for each in _unzipped(upload, data.name, most_bytes) if _ends(upload, ".zip") else [upload]:
            each = _as_text(each, room)
            (results if _ends(each, ".json") else runs).append(each)
            if len(runs) > MOST_RUNS:
                raise HGBError(
                    f"A submission has at most {MOST_RUNS} runs, one prediction file for each, "
                    f"and {each.name} is one more."
                )
            if (room := room - len(each.content)) < 0:
                raise HGBError(f"Unpacked, the files are over the limit of {most_bytes / 1e6:g} MB.")
    if not runs or len(results) > 1:
        fault = f"{_listed(results)} would each be a result" if runs else "There is no prediction file"
        fix = "Send one prediction file per run, or a zip of them, and at most one result.json."
        raise HGBError(f"{fault}. {fix}")
    first_file = PureWindowsPath(runs[0].name).stem[:LONGEST_NAME]
    claimed = _claimed(results[0], runs, hosted) if results else None
    # Checked against the download's test items alone, so that no refusal depends on the answers.
    values, doubts = list[Examples](), list[str]()
    for run in runs:
        examples, remarks = _read(run, hosted)
        values.append(examples)
        doubts += [*remarks, *layout.doubts(examples.targets)]
    part = hosted.parts[contest.open_part]
    predictions = [Predicted(hosted.evaluator, each.targets, part=part) for each in values]
    for run, predicted in zip(runs, predictions, strict=True):
        if contest.goal not in part.scores(predicted.values):  # the table would be ranked by another metric
            cause = f"gives no {contest.goal}, by which {data.name} is ranked."
            raise FileFormatError(run.name, None, f"{cause} Does it lack a column of scores?")
    name = about["name"].strip() or (default_name(claimed) if "model" in (claimed or {}) else first_file)
    claimed, predictions, remarks = distinct_runs(claimed, predictions, [each.name for each in runs])
    about = {**about, "name": name, "status": RESCORED, "warnings": []}
    return make_entry(data, claimed, predictions, about), [*dict.fromkeys(doubts), *remarks]


def refuse_other_datasets(uploads: Sequence[Upload], chosen: str, hosted: Collection[str]) -> None:
    """Datasets can share their test ids, and then one's predictions would get a score on the other."""
    for name in (_file_name(each.name) for each in uploads):
        if (match := RUN_FILE.fullmatch(name)) and find_name(match[1], hosted) not in (None, chosen):
            cause = f"is named as a run on {match[1]}. Choose that dataset, or rename it."
            raise FileFormatError(name, None, cause)


def _read(upload: Upload, hosted: Hosted) -> tuple[Examples, list[str]]:
    """A file's predictions, under the ids of whichever download they fit, and remarks on it."""
    found, faults, queries = list[tuple[Examples, list[str]]](), list[HGBError](), hosted.data.queries
    for layout in (hosted.layout, *hosted.earlier_layouts):
        try:
            sheet = layout.open(upload.content, upload.name, queries)
            found.append((layout.read(sheet, queries), sorted(sheet.remarks)))
        except HGBError as fault:
            faults.append(fault)
    if not found:
        raise faults[0]
    if not all(same(each, found[0][0]) for each, _ in found):
        cause = "fits two downloads of this set, which number the nodes differently."
        raise FileFormatError(upload.name, None, f"{cause} Send only the rows of the test items.")
    return found[0]


def _claimed(upload: Upload, runs: list[Upload], hosted: Hosted) -> Result:
    """What a result.json tells besides the test scores. It sorts `runs` into the result's order."""
    name, content = upload
    if len(content) > MOST_RESULT_BYTES:
        raise FileFormatError(name, None, f"is over the limit of {MOST_RESULT_BYTES:,} bytes for a result.")
    claimed = read_result(content, name, DEEPEST_RESULT)
    data, contest = hosted.data, hosted.contest
    # A run on the whole set goes by its name, or a refusal would tell a guess at the answers from the truth.
    is_whole = "test_labels" not in claimed["provenance"] and contest.fingerprint != contest.answers
    is_ours = claimed["dataset_fingerprint"] in contest.downloads
    if not (is_ours or (is_whole and find_name(claimed["dataset"], [data.name]))):  # before a file is blamed
        cause = (
            f"is a run on {claimed['dataset']}, which is other data than this server's {data.name}. "
            "Choose the right dataset, or download it and train again."
        )
        raise FileFormatError(name, None, cause)
    order = [_file_name(each) for each in files_of(claimed, name)]
    if sorted(order) != sorted(each.name for each in runs):
        sent = [each.name for each in runs]
        faults = [f"{each} is missing" for each in order if each not in sent]
        faults += [f"{each} is not one of them" for each in sent if each not in order]
        faults += [f"{each} is sent twice" for each in order if sent.count(each) > 1]
        cause = f"describes the files {', '.join(order)}, but {' and '.join(faults)}."
        raise FileFormatError(name, None, f"{cause} Send exactly those with it.")
    runs.sort(key=lambda each: order.index(each.name))
    claimed.pop("entry", None)
    for run in claimed["runs"]:
        run.pop("test", None)  # refusing a wrong claim would tell the true score, without using the quota
    return claimed | {"dataset_fingerprint": data.fingerprint}


def _listed(uploads: Sequence[Upload]) -> str:
    return ", ".join(each.name for each in uploads[:MOST_RUNS])


def _as_text(upload: Upload, room: int) -> Upload:
    """Unpacked up to just past the limit. A workbook or Parquet file can outgrow its stated size."""
    file = File.of(InMemory(*upload)).unpacked()
    with file.open() as stream:
        text = Upload(file.name, stream.read(room + 1) if file.name != upload.name else upload.content)
    is_packed = file.is_archive or file.suffix in (*UNPACKERS, *workbook.SUFFIXES, *parquet.SUFFIXES)
    if is_packed or sqlite.is_database(File.of(InMemory(*text))):
        kind = f"a {file.suffix} file" if is_packed else "an SQLite database"
        cause = f"is {kind} and not text, which alone the server takes. Save it as CSV."
        raise FileFormatError(upload.name, None, cause)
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
