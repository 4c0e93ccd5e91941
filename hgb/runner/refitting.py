"""`hgb.refit`: a run's model, trained again on everything, for use and not for scoring."""

import logging
import shlex
from os import PathLike
from pathlib import Path
from typing import Any

from hgb.core.curves import read_curves
from hgb.core.errors import FileFormatError, HGBError
from hgb.core.names import canonical
from hgb.core.outputs import publishing, refuse_refit, require_ours, settled, verified, written_by
from hgb.core.parsing import parse_json
from hgb.core.process import restoring_process
from hgb.core.result import REFIT, RESULT, TABLE, TUNING
from hgb.core.version import VERSION
from hgb.core.writing import TakenError, json_text, locked
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.imported import is_imported
from hgb.datasets.load import dataset_path
from hgb.datasets.revision import ImportedSet
from hgb.evaluation.everything import whole_problem
from hgb.loading import Model, open_model
from hgb.runner import saved_model
from hgb.runner.folder import Paths, draft_paths, files_like_a_runs, model_file, read_paths
from hgb.runner.newer_data import is_description, place_of
from hgb.runner.reopen import reopened, saved_model_file
from hgb.runner.setup import problem_for
from hgb.training import tensor_files
from hgb.training.choices import Choices, Refit
from hgb.training.fit import Predictor, fit
from hgb.training.meter import clock
from hgb.training.portfolio import refit_portfolio

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
COMMAND = "refit"
Place = str | PathLike[str]


@restoring_process()
def refit(
    run: Place,
    out: Place,
    *,
    dataset: Place | Dataset | None = None,
    seed: int = 0,
    model: Model | None = None,
    backend: str | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a run's model again on all labels or links, with what the run's validation chose.

    The test part trains too if the set is imported. The result serves `hgb.predict`, and has no scores.

    Args:
        run: The folder that `hgb.run` wrote, or that of one model in a comparison.
        out: The folder for the new model.
        dataset: An import of the set, as `name` or `name@revision`, or where the run's dataset has moved to.
            The default is the latest import.
        seed: Which of the run's models to train again.
        model: Your own model, as for `hgb.load_model`.
        backend: As for `hgb.run`.
        device: As for `hgb.run`.
        overwrite: Whether to replace an earlier refit in `out`. It stays until the new one is complete.

    Returns:
        The content of refit.json.
    """
    folder, out = Path(run), Path(out)
    refuse_refit(folder)
    header = saved_model.read_header(saved_model_file(folder, seed))
    if dataset is not None and not isinstance(dataset, Dataset) and is_description(dataset):
        arguments = shlex.join([str(dataset), "--name", header.dataset, "--overwrite"])
        raise HGBError(f"A refit trains on an imported set. First run: hgb datasets import {arguments}")
    given = dataset if dataset is None or isinstance(dataset, Dataset) else load_dataset(dataset)
    moved = given if given and given.fingerprint == header.dataset_fingerprint else None
    with reopened(folder, seed, moved, model, backend, device) as (earlier, trained), locked(out):
        _require_free(out, earlier, overwrite)
        data, choices = _data_to_train_on(earlier, given), _choices(folder, trained)
        if not isinstance(data.cache, ImportedSet):
            log.info("The test part of %s stays sealed, so it does not train.", data.name)
        assert trained.spec is not None
        started, problem, config = clock(), whole_problem(data, trained.seed), trained.config
        again = Refit(choices, problem_for(data, config, trained.seed))
        if trained.members:
            fitted, history = refit_portfolio(trained, problem, again)
        else:
            fitted, history = fit(trained.spec, problem, config, trained.seed, trained.hardware, refit=again)
        document = {
            "format_version": FORMAT_VERSION,
            "hgb": VERSION,
            "model": header.model,
            "dataset": data.name,
            "dataset_fingerprint": data.fingerprint,
            "seed": trained.seed,
            "config": config.model_dump(mode="json"),
            "examples": len(problem.train),
            "epochs": history.epochs,
            "seconds": round(clock() - started, 3),
        }
        header.own_task = saved_model.task_digest(data)
        _save(folder, out, header, fitted, document, dataset or data, model)
    return document


def _save(
    folder: Path,
    out: Path,
    header: saved_model.Header,
    fitted: Predictor,
    document: dict[str, Any],
    dataset: Place | Dataset,
    model: Model | None,
) -> None:
    """The run's header and paths stay, as far as the data and the code are the run's."""
    was, source = read_paths(folder), open_model(model)[1] if model else None
    new = {key: document[key] for key in ("hgb", "dataset", "dataset_fingerprint", "config")}
    new |= {"format_version": saved_model.FORMAT_VERSION, "label_rate": 1, "refit": True}
    if source:
        new |= {"own_code": source.content, "own_class": source.live or None}
    recorded = (folder / each for each in was.dataset if (folder / each).exists())
    place = dataset_path(next(recorded, dataset) if isinstance(dataset, Dataset) else dataset)
    paths = Paths(model=None if source else was.model, inputs=was.inputs)
    weights = {name: value.cpu() for name, value in fitted.model.state_dict().items()}
    with publishing(out, COMMAND, written_by(out, COMMAND)) as draft:
        draft.mkdir(parents=True, exist_ok=True)
        tensor_files.write_tensors(draft / model_file(0), weights, header.model_dump() | new)
        draft_paths(draft, out, paths, place, source)
        (draft / REFIT).write_bytes(json_text(document).encode())


def _require_free(out: Path, data: Dataset, overwrite: bool) -> None:
    own, files = written_by(settled(out), COMMAND), files_like_a_runs(out, data.name)
    others = [*files, *(out / each for each in (REFIT, TABLE, TUNING) if (out / each).exists())]
    for file in (each for each in others if each not in own):
        raise HGBError(f"{out} holds {file.name}, which no refit wrote there. Choose another --out.")
    if own and not overwrite:
        raise TakenError(f"{out} already holds a refit. Choose another folder, or pass --overwrite.")
    require_ours(own, [COMMAND])  # or saving would fail after all the training


def _data_to_train_on(earlier: Dataset, data: Dataset | None) -> Dataset:
    if data is None and isinstance(earlier.cache, ImportedSet) and is_imported(earlier.name):
        data = load_dataset(earlier.name)
    if data is None or data.fingerprint == earlier.fingerprint:
        return earlier
    way_back = f"To refit on the run's own data, give --dataset {place_of(earlier)}"
    if not isinstance(data.cache, ImportedSet) or canonical(data.name) != canonical(earlier.name):
        raise HGBError(f"{data.name} is no import of {earlier.name}, which the run trained on. {way_back}")
    if _target(data) != _target(earlier):
        raise HGBError(
            f"{place_of(data)} has another target or other classes than the run's data, so what the run "
            f"chose does not carry over. Use `hgb run` on it first. {way_back}"
        )
    log.info("Training on the import %s.", place_of(data))
    return data


def _target(data: Dataset) -> list[Any]:
    task, labelled = data.task, data.labelled
    return [
        type(task),
        task.embedded_types,
        task.named_classes(),
        labelled.targets.ndim,
        [*task.edges_of(labelled)],
    ]


def _choices(folder: Path, trained: Predictor) -> Choices:
    if not (file := verified(folder / RESULT)).is_file():
        raise HGBError(
            f"{folder} has no {RESULT}, which says how long to train. Give the folder of `hgb run`."
        )
    try:
        (run,) = (
            each for each in parse_json(file.read_bytes(), str(file))["runs"] if each["seed"] == trained.seed
        )
        curves = read_curves(folder, trained.seed)
        return Choices.of(trained.model, run["best_epoch"], curves, run.get("chosen", {}))
    except (KeyError, TypeError, ValueError):
        raise FileFormatError(str(file), None, f"does not say what seed {trained.seed} chose.") from None
