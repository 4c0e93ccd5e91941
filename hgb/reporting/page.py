"""`hgb.report`: one HTML file about a run. It reads no test item, so what it shows may guide a choice."""

from collections.abc import Iterator
from importlib.resources import files
from math import isclose
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from hgb.core.curves import read_curves
from hgb.core.errors import HGBError
from hgb.core.metric import Metric
from hgb.core.outputs import writing_own
from hgb.core.result import Result
from hgb.core.version import VERSION
from hgb.datasets import Dataset
from hgb.loading import Model
from hgb.metrics import metric_of
from hgb.reporting import classes
from hgb.reporting.finished import own_run
from hgb.reporting.hidden import projection
from hgb.reporting.plots import COLOURS, plot_curve, plot_hidden
from hgb.reporting.relations import Removal, removals
from hgb.runner.reopen import reopened
from hgb.runner.setup import problem_for
from hgb.training.fit import Predictor

FILE = "report.html"
MOST_SEEDS = 10


def report(
    run: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    seed: int = 0,
    relations: int = 20,
    dataset: str | PathLike[str] | Dataset | None = None,
    model: Model | None = None,
    backend: str | None = None,
    device: str = "cpu",
) -> Path:
    """Write one self-contained HTML file about a run, from its curves and its validation part.

    Args:
        run: The folder that `hgb.run` wrote, or that of one model in a comparison.
        out: The file to write. The default is report.html in the run's folder. No other file is replaced.
        seed: Which of the run's models.
        relations: How many relations to remove in turn, those with the most edges first. Each builds the
            model once more.
        dataset: The run's dataset or its place, if it has moved or was given as a loaded dataset.
        model: Your own model, as for `hgb.load_model`.
        backend: `fused`, `torch` or `dgl`.
        device: `cpu`, `cuda` or `cuda:N`.

    Returns:
        The file's path.
    """
    if relations < 0:
        raise HGBError(f"The number of relations to remove cannot be negative, but got {relations}.")
    folder = Path(run)
    if (file := folder / FILE if out is None else Path(out)).is_dir():
        raise HGBError(f"{file} is a folder. Give --out the name of a file, such as {file / FILE}.")
    with reopened(folder, seed, dataset, model, backend, device) as (data, trained):
        finished = own_run(folder)
        assert finished.result is not None
        content = _content(folder, finished.result, data, trained, relations)
    settings = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = settings.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    page = template.render(content, name=finished.name, version=VERSION, colours=COLOURS)
    with writing_own(file, "report") as stream:
        stream.write(page.encode(errors="replace"))
    return file


def _content(folder: Path, result: Result, data: Dataset, trained: Predictor, most: int) -> dict[str, Any]:
    task, seed, valid = data.task, trained.seed, trained.model.problem.valid
    run = next((each for each in result["runs"] if each["seed"] == seed), None)
    if run is None:
        raise HGBError(f"The result in {folder} has no seed {seed}.")
    curves = list(_curves(folder, result, seed, data))
    scores = trained.validation_scores()
    metrics = {key: metric_of(result, key) for key in scores}
    with trained.evaluating() as model:
        hidden = projection(model)
    problem = problem_for(data.with_label_rate(result.get("label_rate", 1)), trained.config, seed)
    removed, pairs = removals(trained, problem, most)
    main = {key: metrics[key] for key in task.metrics if key in metrics}
    content = {
        "result": result,
        "run": run,
        "dataset": data.title,
        "sizes": {"train": len(problem.train), "valid": len(valid)},
        "metrics": metrics,
        "scores": scores,
        "differs": any(not isclose(x, run["valid"].get(k, x), rel_tol=1e-4) for k, x in scores.items()),
        "has_weights": bool(list(trained.model.parameters())),
        "curves": curves,
        "other_seeds": min(len(result["runs"]), MOST_SEEDS) - 1,
        "hidden": hidden,
        "hidden_plot": None if isinstance(hidden, str) else plot_hidden(hidden),
        "main": main,
        "falls": _falls(removed, scores, main),
        "pairs": pairs,
        "classes": len(names := task.named_classes()),
    }
    if names:
        answers = names, valid.targets, task.classes_of(trained(valid.queries))
        content |= {"class_scores": classes.class_scores(*answers), "confusion": classes.confusion(*answers)}
    return content


def _curves(folder: Path, result: Result, seed: int, data: Dataset) -> Iterator[tuple[str, str]]:
    """Each plot's title and picture."""
    if not (own := read_curves(folder, seed)):
        return
    others = [each["seed"] for each in result["runs"] if each["seed"] != seed][: MOST_SEEDS - 1]
    runs = [own, *filter(None, (read_curves(folder, each) for each in others))]
    for name in own.train.values:
        yield f"Training {name}", plot_curve(runs, "train", name, 1)
    for name in (name for name in own.valid.values if ":" not in name):  # not each relation's own
        metric = data.task.metric(name) if name in data.task.metrics else Metric(name, name, None)
        yield (
            f"Validation {metric.title}" + " (%)" * metric.percent,
            plot_curve(runs, "valid", name, metric.scale),
        )


def _falls(
    removed: list[Removal], whole: dict[str, float], metrics: dict[str, Metric]
) -> list[dict[str, Any]]:
    """The greatest fall first. A fall is a change for the worse, so for an error it is a rise."""
    rows: list[dict[str, Any]] = []
    for each in removed:
        scores = each.scores or {}
        falls = {
            key: m.sign * (whole[key] - scores[key]) + 0.0 for key, m in metrics.items() if key in scores
        }
        rows.append({**each._asdict(), "falls": falls, "first": next(iter(falls.values()), 0.0)})
    widest = max((abs(row["first"]) for row in rows), default=0) or 1
    rows.sort(key=lambda row: (not row["falls"], -row["first"]))
    return [row | {"bar": abs(row["first"]) / widest} for row in rows]
