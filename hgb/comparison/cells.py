"""From a comparison to a result or a failure for each model on each dataset."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hgb.comparison.description import Comparison, Entrant, make_comparison
from hgb.comparison.outcomes import (
    ALL,
    LEFT_OUT,
    OTHER_TASK,
    Outcome,
    outcome_of,
    require_stored,
    stored_floors,
    stored_outcomes,
)
from hgb.comparison.publishing import COMPARE, TUNE, Finished, publish, publish_search, refuse_to_overwrite
from hgb.comparison.sweeps import swept
from hgb.comparison.table import Block, Table, checked_layout, make_table
from hgb.core.errors import HGBError
from hgb.core.names import canonical, find_name, slug
from hgb.core.outputs import refuse_refit, require_ours
from hgb.core.process import restoring_process
from hgb.core.result import REVERSES, TABLE, TUNING
from hgb.core.writing import locked
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.load import dataset_path
from hgb.evaluation import Evaluator
from hgb.leaderboard.entries import read_predictions
from hgb.loading import Model, floors, open_model, require_task, too_large
from hgb.loading.inputs import merged
from hgb.runner.cell import Cell, dataset_label, require_tunable
from hgb.runner.compute import Compute
from hgb.runner.folder import BEST
from hgb.runner.setup import Setup, configure, same_graph_as
from hgb.runner.tuned import at_tuned_settings
from hgb.tuning.inputs import FEATURES
from hgb.workers.jobs import described
from hgb.workers.kept import KEPT, Scheduler

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Floor(Cell):
    """One that the comparison adds. A floor that the user lists is a model like the others."""


@restoring_process()
def compare(
    models: Sequence[Model | Mapping[str, Any]],
    datasets: Sequence[str | os.PathLike[str] | Dataset],
    out: str | os.PathLike[str],
    *,
    seeds: int = 5,
    trials: int = 0,
    settings: Mapping[str, Any] | None = None,
    presets: bool = False,
    tuned: bool = False,
    label_rate: float | Sequence[float] | None = None,
    floors: bool = True,
    stored: Sequence[str] = (),
    base: str | None = None,
    titles: Mapping[str, str] | None = None,
    math: bool = False,
    caption: str | None = None,
    label: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    device: str = "cpu",
    backend: str | None = None,
) -> dict[str, Any]:
    """Run every model on every dataset, with the same splits, seeds, choice of inputs and tuning budget.

    Args:
        models: Each is what `hgb.run` takes, or `{"model": ..., "name": ..., "settings": {...}}`.
        datasets: Names, folders, zips or loaded datasets.
        out: The folder for the table and the runs. Finished runs and trials in it are reused.
        seeds: Seeds 0 to `seeds` - 1 run.
        trials: If above 0, every model is tuned first, with this budget.
        settings: Values for every model. A floor takes only `test_reverses`, and if it is among `models`
            those in its search space. A list of values is a sweep, with a row for each.
        presets: Whether to keep each model's published inputs and thresholds. By default validation
            chooses them.
        tuned: Whether to start each model from the settings of its tuned row on the leaderboard.
        label_rate: The share of the training labels to train on, or several shares.
        floors: Whether to add each task's floors.
        stored: Models whose runs on the leaderboard join the table without training, or `["all"]`.
        base: The row that the others' differences are from.
        titles: By the name of a row or a dataset, what LaTeX and plots call it.
        math: Whether `$...$` in `titles` and `caption` is maths.
        caption: That of table.tex.
        label: That of table.tex, such as `tab:main`.
        workers: Runs at a time. The default is one for each core, up to 4.
        threads: CPU threads for each run. The default is `OMP_NUM_THREADS`, or else 1.
        ray: The address of a Ray cluster to run on.
        gpus: Each run's share of a GPU on Ray, from 0 to 1.
        device: `cpu`, `cuda` or `cuda:N`.
        backend: `fused`, `torch` or `dgl`. The default is `fused` on the CPU, and `torch` elsewhere.

    Returns:
        The content of table.json. A cell that fails says so in its `status`, and raises nothing.
    """
    places = datasets if isinstance(datasets, str) else [_as_text(each) for each in datasets]
    fields = {
        "models": models,
        "datasets": places,
        "seeds": seeds,
        "trials": trials,
        "settings": settings or {},
        "presets": presets,
        "tuned": tuned,
        "label_rate": label_rate,
        "floors": floors,
        "stored": stored,
        "base": base,
        "titles": titles or {},
        "math": math,
        "caption": caption,
        "label": label,
    }
    comparison = make_comparison(fields)
    return run_comparison(comparison, Path(out), Compute(workers, threads, ray, gpus, device, backend))


@restoring_process()
def tune(
    model: Model,
    dataset: str | os.PathLike[str] | Dataset,
    out: str | os.PathLike[str],
    *,
    trials: int = 20,
    settings: Mapping[str, Any] | None = None,
    label_rate: float | None = None,
    workers: int | None = None,
    threads: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    device: str = "cpu",
    backend: str | None = None,
) -> dict[str, Any]:
    """Search a model's settings on validation, without reading the test set.

    Args:
        model: A name, `file.py:NAME`, a subclass of `hgb.Encoder` or an `hgb.ModelSpec`. A class trains
            as it is in memory.
        dataset: A name, a folder or zip, or a loaded dataset.
        out: The folder for the search. Finished trials in it are reused, also by `hgb.compare`.
        trials: The budget. The first trial is the model's preset, with the inputs that validate best.
        settings: Values that stay fixed, and so leave the search space.
        label_rate: The share of the training labels to train on.
        workers: Runs at a time. The default is one for each core, up to 4.
        threads: CPU threads for each run. The default is `OMP_NUM_THREADS`, or else 1.
        ray: The address of a Ray cluster to run on.
        gpus: Each run's share of a GPU on Ray, from 0 to 1.
        device: `cpu`, `cuda` or `cuda:N`.
        backend: `fused`, `torch` or `dgl`. The default is `fused` on the CPU, and `torch` elsewhere.

    Returns:
        The content of tuning.json. Its `config` has the best settings, which `hgb.run` takes.
    """
    compute = Compute(workers, threads, ray, gpus, device, backend)
    setup = Setup.of(model, dataset, settings or {}, label_rate)
    require_tunable(setup.data, trials)
    cell, out = Cell.of(None, setup, settings or {}, compute).with_chosen_thresholds(), Path(out)
    with locked(out):
        refuse_refit(out)
        require_ours([cell.folder(out) / name for name in (TUNING, BEST)], [TUNE, COMPARE])
        with compute.scheduler(out) as scheduler:
            if found := cell.search(scheduler, trials)[1]:
                publish_search(out, cell, found)
                return found
    hint = f" `hgb models {model}` shows its space." if isinstance(model, str) else ""
    raise HGBError(f"{cell.name} has no setting left to tune.{hint}")


def run_comparison(comparison: Comparison, out: Path, compute: Compute) -> dict[str, Any]:
    """Every mistake in the comparison shows before anything trains."""
    if comparison.presets + comparison.tuned + bool(comparison.trials) > 1:
        raise HGBError(
            "--presets keeps the published settings, --tuned takes the board's, and --trials searches for "
            "others. Give one."
        )
    sets = list(paths := _datasets(comparison))
    cells = [_cells(comparison, data, paths[data], compute) for data in sets]
    quoted = _quoted(comparison, sets, cells)
    to_run = [cell for group in cells for cell in group if isinstance(cell, Cell)]
    with locked(out):
        refuse_refit(out)
        refuse_to_overwrite(out, to_run, comparison.seeds)
        log.info("Saving in %s", out)
        # The scheduler closes first, which is what ends the cells' threads after Ctrl-C.
        with ThreadPoolExecutor(max(len(to_run), 1)) as pool, compute.scheduler(out) as scheduler:
            pending = {cell.folder(out): pool.submit(_run, scheduler, cell, comparison) for cell in to_run}
            ended = (future.result()[1] for future in as_completed(pending.values()))
            waiting = []
            for finished in filter(None, ended):
                if (out / TABLE).exists():  # an earlier table keeps its cells until the new one is there
                    waiting.append(finished)
                else:
                    publish(out, [finished])
            outcomes = [
                [pending[c.folder(out)].result()[0] if isinstance(c, Cell) else c for c in group] + others
                for group, others in zip(cells, quoted, strict=True)
            ]
            publish(out, waiting, table := _table(comparison, sets, outcomes))
    return table


def _quoted(
    comparison: Comparison, sets: list[Dataset], cells: list[list[Cell | Outcome]]
) -> list[list[Outcome]]:
    """Each dataset's stored rows. With them all rows are known, so the names in the layout are checked."""
    names, quoted, blocks = require_stored(comparison.stored, sets), [], []
    like = comparison.model_dump(include={"floors", "trials", "presets"})
    for data, group in zip(sets, cells, strict=True):
        rows = [Outcome(each.name, sweep=each.sweep) for each in group]
        quoted.append(
            stored_outcomes(names, data, comparison.seeds, taken=[row.name for row in rows], **like)
        )
        blocks.append(Block(data, rows + quoted[-1]))
    checked_layout(comparison, blocks)
    return quoted


def _table(comparison: Comparison, sets: list[Dataset], outcomes: list[list[Outcome]]) -> Table:
    order = sorted((row for group in outcomes for row in group), key=lambda row: (row.floor, row.stored))
    about = {"command": COMPARE, "seeds": comparison.seeds, "trials": comparison.trials}
    return make_table(comparison, list(map(Block, sets, outcomes)), order, **about)


def _as_text(dataset: Any) -> Any:
    return str(Path(dataset).absolute()) if isinstance(dataset, os.PathLike) else dataset


def _datasets(comparison: Comparison) -> dict[Dataset, Path | None]:
    """Each dataset at each label rate, with its place if it was given by one."""
    sets = {}
    for given in comparison.datasets:
        data = given if isinstance(given, Dataset) else load_dataset(given)
        for rate in comparison.label_rate or [data.label_rate]:
            sets[data.with_label_rate(rate)] = dataset_path(given)
    for data in sets:
        Evaluator(data)  # fails if it cannot be scored
        if comparison.trials:
            require_tunable(data, comparison.trials)
    folders = [slug(dataset_label(data)) for data in sets]
    _refuse_repeats([*folders, KEPT], "dataset", "List it once, or rename its folder.")
    return sets


def _cells(
    comparison: Comparison, data: Dataset, data_path: Path | None, compute: Compute
) -> list[Cell | Outcome]:
    def cells_of(entrant: Entrant) -> Iterator[Cell | Outcome]:
        spec, source = open_model(entrant.model)
        try:
            require_task(spec, data.task, data.graph)
        except HGBError as error:
            yield Outcome(entrant.name or spec.name, status=OTHER_TASK, error=str(error))
            return
        # Settings for all models are meant for those that train, so a floor takes only what it can tune,
        # and what changes the graph.
        for_floor = [*spec.space, REVERSES]
        taken = {
            key: x for key, x in comparison.settings.items() if not spec.floor or find_name(key, for_floor)
        }
        settings = {**taken, **entrant.settings}
        try:
            points = list(swept(settings, partial(configure, spec, data)))
            configs = [configure(spec, data, settings | point) for point in points]
        except HGBError as error:
            raise HGBError(f"{spec.name} on {data.name}: {error}") from None
        for point, config in zip(points, configs, strict=True):
            setup = Setup(spec, source, data, config, data_path)
            setup = at_tuned_settings(setup, settings | point) if comparison.tuned else setup
            cell = Cell.of(entrant.name, setup, settings, compute)
            yield cell.in_sweep(entrant.name or spec.name, point) if point else cell

    cells = [cell for each in comparison.models for cell in cells_of(each)]
    if not any(isinstance(each, Cell) for each in cells):
        raise HGBError(f"None of these models can run on {data.name}. {getattr(cells[0], 'error', '')}")
    _refuse_repeats([each.name for each in cells if isinstance(each, Cell)], "model", "Give each a `name`.")
    listed = {canonical(slug(each.name)) for each in cells}
    if ALL in map(canonical, comparison.stored):
        listed |= stored_floors(data, comparison.seeds, comparison.presets)
    wanted = [name for name in floors(data.task, data.graph) if comparison.floors and name not in listed]
    shared = same_graph_as(each.setup.config for each in cells if isinstance(each, Cell))
    return cells + [_floor(name, data, data_path, shared, compute) for name in wanted]


def _floor(
    name: str, data: Dataset, data_path: Path | None, settings: Mapping[str, Any], compute: Compute
) -> Cell | Outcome:
    """A fixed point of reference. Nobody has asked for it by name, so it must not hold the others up."""
    spec, source = open_model(name)
    if cause := too_large(spec, data.task, data.graph, len(data.labelled)):
        return _left_out(name, data, f"{cause} To run it all the same, list it among the models.")
    spec = replace(spec, space={key: each for key, each in spec.space.items() if key != FEATURES})
    setup = Setup(spec, source, data, configure(spec, data, settings), data_path)
    return Floor.of(None, setup, settings, compute)


def _left_out(name: str, data: Dataset, cause: str) -> Outcome:
    log.warning("The floor %s is left out on %s. %s", name, dataset_label(data), cause)
    return Outcome(name, floor=True, status=LEFT_OUT, error=cause)


def _refuse_repeats(names: list[str], kind: str, fix: str) -> None:
    folders = [canonical(slug(name)) for name in names]
    for at, folder in enumerate(folders):
        if folder in folders[:at]:
            raise HGBError(f"The {kind} {names[at]} would share its folder with another. {fix}")


def _run(scheduler: Scheduler, cell: Cell, comparison: Comparison) -> tuple[Outcome, Finished | None]:
    """If a seed fails the others are still kept, but there is no result: their mean would flatter."""
    is_floor = isinstance(cell, Floor)
    try:
        found, cell = None, cell if comparison.presets else cell.with_chosen_thresholds()
        if comparison.trials:
            cell, found = cell.search(scheduler, comparison.trials)
        elif not (comparison.presets or comparison.tuned):
            cell = cell.with_chosen_inputs(scheduler)
        seeds = list(cell.seeds(scheduler, range(comparison.seeds)))
        records = [kept.record for kept in seeds]
        fixed = FEATURES in cell.fixed or None
        result = cell.setup.result(records, comparison.seeds, sweep=cell.sweep, inputs_fixed=fixed)
        files = [kept.folder / kept.record["run"]["file"] for kept in seeds if kept.folder]
        predictions = list(map(partial(read_predictions, Evaluator(cell.setup.data)), files))
        inputs = merged(record["inputs"] for record in records)
        row = outcome_of(cell.name, result | {"floor": is_floor}, predictions)
        return row, Finished(cell, found, seeds, result, inputs)
    except (OSError, CancelledError):  # a full disk or Ctrl-C is no fault of this model
        raise
    except Exception as error:
        fault = described(error)
        if is_floor and fault.kind == "out of memory":
            return _left_out(cell.name, cell.setup.data, fault.cause), None
        log.error("%s %s", cell.label, fault)
        failed = Outcome(cell.name, sweep=cell.sweep, floor=is_floor, status=fault.kind, error=fault.cause)
        return failed, None
