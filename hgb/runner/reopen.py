"""From a run's folder back to its dataset and its trained model."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.outputs import refuse_refit, settled, verified
from hgb.core.process import restoring_process
from hgb.core.result import RESULT
from hgb.core.spec import ModelSpec
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.imported import find_revision, kept_revisions
from hgb.datasets.load import load_revision, split_for_seed
from hgb.datasets.revision import ImportedSet
from hgb.heads import Head
from hgb.loading import Model, find_source, is_model, live_digest, load_spec, open_model, own_spec
from hgb.loading.inputs import why_stale
from hgb.runner import saved_model
from hgb.runner.folder import model_file, read_paths, was_trained_here
from hgb.runner.newer_data import Data, grown_graph, is_description, naming_the_way_back
from hgb.runner.saved_model import Header
from hgb.training.fit import Hardware, Predictor

if TYPE_CHECKING:
    from hgb.datasets.newer import GrownGraph

log = logging.getLogger(__name__)

MODEL = "--model file.py:NAME"


class OpenRun(NamedTuple):
    data: Dataset  # that the model was trained on
    grown: "GrownGraph | None"  # the newer data, if it is to answer on any
    load: Callable[[Graph | None], Predictor]  # onto a grown graph, or that of its training

    def node_ids(self, node_type: str) -> Array:
        return self.grown.ids[node_type] if self.grown else self.data.node_ids(node_type)

    def absent(self, node_type: str) -> Array:
        return np.flatnonzero(self.grown.absent[node_type] if self.grown else [])

    def model(self, graph: Graph | None = None) -> Predictor:
        """On the newer data, if there is any. `graph` is that or the trained one, with more examples."""
        if not self.grown:
            return self.load(graph)
        with naming_the_way_back(self.data):
            return self.load(graph or self.grown.graph)


def load_model(
    run: str | PathLike[str],
    seed: int = 0,
    *,
    dataset: Data | None = None,
    model: Model | None = None,
    backend: str | None = None,
    device: str = "cpu",
) -> Head:
    """Load one of a run's trained models.

    Args:
        run: The folder that `hgb.run` wrote, or that of one model in a comparison.
        seed: Which of the run's models.
        dataset: Newer data, as `hgb.predict` takes it; or the run's own dataset, if it has moved or was given
            as a loaded dataset. Without newer data, the graph is that of training, with no held-out link.
        model: Your own model, as `hgb.run` takes it. Without it, the model is found only if its code is
            unchanged: in its file, or as a class of the running notebook or script.
        backend: `fused`, `torch` or `dgl`, for building the model.
        device: `cpu`, `cuda` or `cuda:N`.

    Returns:
        The task's `hgb.Head`, a `torch.nn.Module` in evaluation mode. It has the `encoder`, its `graph`, and
        each type's `node_ids` in that graph.
    """
    with opened(run, seed, dataset, model, backend, device, takes="newer") as found:
        head = found.model().model
        head.node_ids = {name: found.node_ids(name) for name in head.graph.num_nodes}
        return head.eval()


@contextmanager
def reopened(
    run: str | PathLike[str], seed: int, dataset: Any, model: Model | None, backend: str | None, device: str
) -> Iterator[tuple[Dataset, Predictor]]:
    """A run's dataset and model, as they were in training."""
    with opened(run, seed, dataset, model, backend, device, takes="trained") as found:
        yield found.data, found.load(None)


@contextmanager
def opened(
    run: str | PathLike[str],
    seed: int,
    dataset: Any,
    model: Model | None,
    backend: str | None,
    device: str,
    takes: Literal["trained", "newer", "latest"],
) -> Iterator[OpenRun]:
    """Inside, the model's methods can import from its folder.

    `takes` says whether `dataset` may be newer data, and whether it is then the latest import by default.
    """
    folder, hardware = settled(Path(run)), Hardware.choose(device, backend)
    header = saved_model.read_header(file := saved_model_file(folder, seed))
    if header.refit and (takes == "trained" or (folder / RESULT).exists()):
        refuse_refit(folder)
        raise HGBError(f"{file} is from `hgb refit`, and not the model that a run in {folder} was scored on.")
    with restoring_process():
        if takes == "latest" and not dataset:
            data, grown = _with_latest_import(folder, header)
        elif takes != "trained" and dataset:
            data, grown = _with_given_data(folder, header, dataset)
        else:
            data, grown = (
                _same_dataset(header, dataset) if dataset else _recorded_dataset(folder, header),
                None,
            )
        if header.own_task != saved_model.task_digest(data):
            if not dataset:
                raise HGBError(
                    f"The task of {data.name} has changed since training. To use it, give --dataset."
                )
            log.warning("The task of %s is not the code that trained these weights.", data.name)
        if header.own_task and header.own_code is None:
            _require_same_inputs(folder, header, "--dataset", named=bool(dataset))
        spec = _own_spec(folder, header, model)
        yield OpenRun(data, grown, partial(saved_model.load_model, file, data, hardware, spec))


def _with_latest_import(folder: Path, header: Header) -> tuple[Dataset, "GrownGraph | None"]:
    revision = (
        None if read_paths(folder).dataset else find_revision(header.dataset, header.dataset_fingerprint)
    )
    if revision is None or revision.folder not in kept_revisions(revision.name):
        return _recorded_dataset(folder, header), None
    data = load_dataset(revision.place)
    log.info("%s has been imported again since the model was trained on %s.", data.name, revision.place)
    with naming_the_way_back(data):
        return data, grown_graph(data, load_dataset(data.name))


def _with_given_data(folder: Path, header: Header, given: Any) -> tuple[Dataset, "GrownGraph | None"]:
    names = [header.dataset]
    if not is_description(given):
        given = given if isinstance(given, Dataset) else load_dataset(given)
        if given.fingerprint == header.dataset_fingerprint or not isinstance(given.cache, ImportedSet):
            return _same_dataset(header, given), None
        names.append(given.name)  # the set may have been renamed
    revision = next(filter(None, (find_revision(each, header.dataset_fingerprint) for each in names)), None)
    data = load_dataset(revision.place) if revision else _recorded_dataset(folder, header)
    with naming_the_way_back(data):
        return data, grown_graph(data, given)


def _require_same_inputs(folder: Path, header: Header, flag: str, named: bool = False) -> None:
    """Files and libraries beyond the model's own shape its answers too. `named` accepts a change."""
    inputs = read_paths(folder).inputs
    cause = why_stale({key: inputs[key] for key in inputs if not key.startswith(("unseen:", "exists:"))})
    if cause and named:
        log.warning("%s may answer otherwise than when it trained, since %s.", header.model, cause)
    elif cause:
        raise HGBError(
            f"{header.model} would not answer as it was trained to, since {cause}. Train it again. "
            f"To use the old weights all the same, name it: {flag}"
        )


def saved_model_file(folder: Path, seed: int) -> Path:
    if not folder.is_dir():
        raise HGBError(f"There is no folder at {folder}. Give the one that `hgb run` saved in.")
    if (folder / model_file(seed)).is_file():
        return verified(folder / model_file(seed))
    numbers = (re.fullmatch(r"model_(\d+)\.safetensors", each.name) for each in folder.iterdir())
    if seeds := sorted(int(each[1]) - 1 for each in numbers if each):
        raise HGBError(f"{folder} has no model for seed {seed}. Choose --seed from: {str(seeds)[1:-1]}.")
    below = [each.parent for depth in ("*", "*/*") for each in sorted(folder.glob(f"{depth}/{RESULT}"))]
    example = f", such as {below[0]}" if below else ""
    raise HGBError(f"{folder} holds no saved model. Give the folder of one run{example}.")


def _recorded_dataset(folder: Path, header: Header) -> Dataset:
    recorded = read_paths(folder).dataset
    places: list[str | Path] = [folder / each for each in recorded if (folder / each).exists()]
    faults = []
    for place in places if recorded else [header.dataset]:
        try:
            return _same_dataset(header, place)
        except HGBError as error:
            faults.append(str(error))
    cause = faults[0] if faults else f"It is no longer at {recorded[0]}."
    raise HGBError(f"This run needs its dataset {header.dataset}. {cause} If it has moved, give --dataset.")


def _same_dataset(header: Header, place: str | PathLike[str] | Dataset) -> Dataset:
    kept = load_revision(place, header.dataset_fingerprint) if isinstance(place, str) else None
    data = place if isinstance(place, Dataset) else kept or load_dataset(place)
    if data.fingerprint != header.dataset_fingerprint:
        cause = (
            f"{data.title if place is data else place} differs from the data that the model was trained on"
        )
        if isinstance(data.cache, ImportedSet) and data.name == header.dataset:
            raise HGBError(
                f"{cause}, and that revision is no longer kept. The model needs it even to answer on "
                "newer data. Import the old tables again with --overwrite, or train again."
            )
        raise HGBError(
            f"{cause}. Train again, or use the data as it was, "
            f"with the fingerprint {header.dataset_fingerprint[:16]}."
        )
    return split_for_seed(data, header.split or 0)


def _own_spec(folder: Path, header: Header, given: Model | None) -> ModelSpec | None:
    """No code runs unless the user has named it now, or has trained this very code before."""
    if header.own_code is None:
        if given:
            raise HGBError(f"This run is of the built-in model {header.model}. Leave out --model.")
        return None
    if given:
        spec, source = open_model(given)
        if header.own_class:
            same = header.own_class == (source.live or live_digest(source.find()))
        else:
            same = header.own_code in ("", source.content)
            if same and source.live and source.content:  # its file is unchanged, but the class may not be
                same = source.live == live_digest(find_source(source.locator).find())
        if not same:
            log.warning("%s is not the code that trained these weights, and may answer otherwise.", spec.name)
        else:
            _require_same_inputs(folder, header, MODEL, named=True)
        return spec
    for each in list(vars(sys.modules["__main__"]).values()):
        if header.own_class and is_model(each) and live_digest(each) == header.own_class:
            _require_same_inputs(folder, header, MODEL)
            return own_spec(each)

    def refusal(cause: str, example: str = "file.py:NAME") -> HGBError:
        advice = f"To run its code, name it: --model {example}"
        advice += " (from Python, give its class as `model`)" if header.own_class else ""
        return HGBError(f"{header.model} is not a built-in model, and {cause}. {advice}")

    if not (locator := read_paths(folder).model):
        raise refusal("the run does not say where its code is")
    try:
        source = find_source(locator)
    except HGBError:
        raise refusal(f"{locator} can no longer be read") from None
    if not source.content:
        raise refusal(f"{locator} is not installed here")
    # A comparison reuses a class's run after an edit elsewhere in its file.
    if source.content != header.own_code and not (header.own_class and was_trained_here(source)):
        raise refusal(f"{locator} has changed since it was trained", f"file.py:NAME, or --model {locator}")
    if not was_trained_here(source):
        raise refusal(f"hgb has no record of training {locator} here. Read it first")
    _require_same_inputs(folder, header, MODEL)
    if header.own_class is None:
        return load_spec(source)
    if live_digest(found := source.find()) != header.own_class:
        raise refusal(f"the class that trained differs from {locator}, as after a change in memory")
    return own_spec(found)
