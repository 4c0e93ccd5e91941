"""The cheap floors that stand beside a run on a user's own data, and what they say of it."""

import logging
from statistics import fmean

import torch

from hgb.core.errors import HGBError
from hgb.core.result import Result
from hgb.datasets import Dataset
from hgb.loading import find_model, floors, too_large
from hgb.metrics import metric_of
from hgb.runner.cell import Cell
from hgb.runner.compute import Compute
from hgb.runner.presets import official
from hgb.runner.setup import Setup, same_graph_as
from hgb.tasks import NodeClassification
from hgb.training.warm_start import cached

log = logging.getLogger(__name__)

FEW_TO_JUDGE = 10


def floor_scores(setup: Setup, compute: Compute) -> dict[str, dict[str, float]] | None:
    """Seed 0 of each floor: its test scores, or where a server has the answers its validation scores."""
    data, settings, found = setup.data, same_graph_as([setup.config]), {}
    if official(data) or setup.spec.floor:
        return None
    for spec in map(find_model, floors(data.task, data.graph)):
        try:
            if not getattr(spec.encoder, "beside_runs", True):
                continue
            if cause := too_large(spec, data.task, data.graph, len(data.labelled)):
                raise HGBError(cause)
            cell = Cell.of(None, Setup.of(spec.name, data, settings), settings, compute)
            found[spec.name] = _scores(cell, compute)
        except HGBError as error:  # the run itself is done, and must not be lost
            log.warning("The floor %s is left out. %s", spec.name, error)
    return found or None


def unbeaten(result: Result) -> list[str]:
    """The floors that are level with the runs' mean, or better, in the first metric or in half of all."""
    runs = [each["test" if result["metrics"] else "valid"] for each in result["runs"]]
    keys = [key for key in runs[0] if ":" not in key and all(key in each for each in runs)]
    means, found = {key: fmean(each[key] for each in runs) for key in keys}, []
    for name, scores in result.get("floors", {}).items():
        if all(each.get("portfolio", {}).get("chosen") == [name] for each in result["runs"]):
            continue  # the run is that floor
        holds = [
            metric_of(result, key).sign * (scores[key] - means[key]) >= 0 for key in keys if key in scores
        ]
        found += [name] * (holds[0] or fmean(holds) >= 0.5)
    return found


def warn_if_weak(result: Result, data: Dataset) -> None:
    model, task = result["model"], data.task
    if isinstance(task, NodeClassification) and not official(data):
        expected = task.label_matrix(data.labelled.targets).mean(axis=0) * len(data.queries)
        if 0 < (fewest := expected[rarest := expected.argmin()]) < FEW_TO_JUDGE:
            name = task.classes[rarest]
            log.warning("The class %r has about %.0f test items, so these scores are rough.", name, fewest)
    if seeds := [str(each["seed"]) for each in result["runs"] if each.get("constant")]:
        log.warning("%s gives every test item the same answer (seed %s).", model, ", ".join(seeds))
    if names := unbeaten(result):
        log.warning("%s does not beat these floors: %s.", model, ", ".join(names))


def _scores(cell: Cell, compute: Compute) -> dict[str, float]:
    def trained() -> dict[str, torch.Tensor]:
        with compute.scheduler(None) as scheduler:
            run = next(cell.seeds(scheduler, range(1))).record["run"]
        return {key: torch.tensor(x, dtype=torch.float64) for key, x in run.get("test", run["valid"]).items()}

    data = cell.setup.data
    kept = cached(data.problem(0), [cell.identity(0), data.hidden], trained)
    return {key: kept[key].item() for key in sorted(kept)}
