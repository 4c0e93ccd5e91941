"""One model on one dataset: its search and its seeds, as `run`, `tune` and `compare` all make them."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from hgb.core.config import resolve
from hgb.core.errors import HGBError
from hgb.core.names import require_name, slug
from hgb.core.result import AUTO, BALANCE, ORTHO
from hgb.core.spec import head_class
from hgb.core.version import VERSION, commit
from hgb.datasets import Dataset
from hgb.datasets.load import split_for_seed
from hgb.evaluation import Evaluator
from hgb.loading import live_digest
from hgb.runner.compute import Compute
from hgb.runner.folder import save_seed
from hgb.runner.presets import values_that_follow
from hgb.runner.saved_model import task_digest
from hgb.runner.setup import Setup, problem_for
from hgb.training.job import JobSpec
from hgb.training.one_seed import train_seed
from hgb.tuning.inputs import FEATURES, choose_inputs, input_choices
from hgb.tuning.search import options_of, search
from hgb.tuning.trials import Trials, described
from hgb.workers.kept import Kept, Piece, Scheduler
from hgb.workers.pickling import dumps

log = logging.getLogger(__name__)

MOST_SEEDS, MOST_TRIALS = 1000, 10_000
TUNING_VERSION = 1


@dataclass(frozen=True)
class Cell:
    name: str
    setup: Setup
    job: JobSpec  # for seed 0
    fixed: set[str]  # the settings that the user gave, which leave the search space
    sweep: dict[str, Any] | None = None  # the result's
    alone: frozenset[str] = frozenset()  # the settings that a trial changes without their usual defaults

    @classmethod
    def of(cls, name: str | None, setup: Setup, given: Iterable[str], compute: Compute) -> Self:
        source, settings = setup.source, setup.config.model_dump(mode="json")
        try:
            if not compute.here:
                dumps((source, setup.data.task))
        except Exception as error:  # a user's object can raise anything
            raise HGBError(
                f"{setup.spec.name} or its task uses something that cannot be sent to a worker: {error}. "
                "Create such an object inside a method, or name the model as file.py:NAME."
            ) from error
        hardware = compute.device, compute.backend, compute.threads or 1
        loaded = (setup.spec, setup.config) if compute.here else None
        job = JobSpec(source, source.digest(), settings, 0, *hardware, loaded)
        fixed = {require_name("setting", key, settings) for key in given}
        return cls(name or setup.spec.name + ORTHO * setup.config.ortho, setup, job, fixed)

    def in_sweep(self, of: str, keys: Iterable[str]) -> Self:
        """As the one of a sweep's rows that has its values of these settings."""
        names = [require_name("setting", key, self.job.settings) for key in keys]
        values = {name: self.job.settings[name] for name in names}
        of = of if "ortho" in values else self.name
        return replace(self, name=f"{of} {described(values)}", sweep={"of": of, "at": values})

    @property
    def label(self) -> str:
        return f"{self.name} on {dataset_label(self.setup.data)}"

    def folder(self, out: Path) -> Path:
        """Its own, within that of a search or a comparison."""
        return cell_folder(out, dataset_label(self.setup.data), self.name)

    def with_chosen_thresholds(self) -> Self:
        """With the classes' thresholds left to validation, where only a published protocol holds them.

        A model without such a protocol chooses them anyway, and could lead by that alone.
        """
        field = type(self.setup.config).model_fields.get(BALANCE)
        if field is None or field.default != AUTO or self.fixed & {BALANCE, "protocol"}:
            return self
        return self._with({BALANCE: AUTO})

    def with_chosen_inputs(self, scheduler: Scheduler) -> Self:
        """With the features that validate best, unless the user has fixed them."""
        cell = self._on_equal_terms()
        return cell._choosing_inputs(cell._trials(scheduler))

    def _on_equal_terms(self) -> Self:
        """With the model's own default where its preset only follows a paper, as in the loss for links.

        That loss brings the paper's stopping rule, and a model without a preset would lead by the two alone.
        A trial may go back to the loss, but keeps the rule, so that all trials stop and are pruned alike.
        """
        setup, fields = self.setup, type(self.setup.config).model_fields
        keys = (fields.keys() & head_class(setup.spec, setup.data.task)._as_published) - self.fixed
        return replace(self._with({key: fields[key].default for key in keys}), alone=frozenset(keys))

    def _choosing_inputs(self, trials: Trials) -> Self:
        setup = self.setup
        if FEATURES in self.fixed or setup.data.splits > 1:  # one split validates on another's test items
            return self
        choices = input_choices(setup.spec.space, trials.problem(0), setup.config.features)
        choice = choose_inputs(trials, choices)
        return self._with({FEATURES: choice["chosen"]}, input_choice=choice, **_cost(trials))

    def search(self, scheduler: Scheduler, budget: int) -> tuple[Self, dict[str, Any] | None]:
        """With the best inputs and settings, and the content of tuning.json if there is any to choose."""
        spec, data, cell = self.setup.spec, self.setup.data, self._on_equal_terms()
        cell = cell._choosing_inputs(trials := cell._trials(scheduler))
        # It keeps the splits, which can be slow to draw.
        trials = replace(trials, job=cell.job, settings_with=cell._settings_with, failures=[])
        # The inputs stay as chosen. Searching them again would spend trials on those that have just lost.
        options = options_of(spec.space, trials.problem(0), cell.job.settings, {*self.fixed, FEATURES})
        if not (options or cell.setup.choices.get("input_choice", {}).get("trainings")):
            return cell, None
        found = search(trials, options, budget)
        cell = cell._with_choice(found["tuning"], self, **_cost(trials))
        return cell, {
            "format_version": TUNING_VERSION,
            "model": spec.name,
            "dataset": dataset_label(data),
            "dataset_fingerprint": data.fingerprint,
            **cell.setup.choices,
            "valid": found["valid"],
            "config": cell.job.settings,
            "trials": found["trials"],
            "provenance": {"hgb": VERSION, **data.provenance},
        }

    def _with_choice(self, tuning: dict[str, Any], asked: Self, **how: Any) -> Self:
        """Whatever else a command must now give is the search's doing too, and not set by hand."""
        cell, own = self._with(tuning["chosen"]), {*asked.fixed, *asked.setup.overrides, FEATURES}
        held = {key: value for key, value in cell.setup.overrides.items() if key not in own}
        return cell._with({}, tuning=tuning | {"chosen": tuning["chosen"] | held}, **how)

    def _trials(self, scheduler: Scheduler) -> Trials:
        data = self.setup.data
        metric = data.task.metric(data.task.tuned_by)
        problem = cache(partial(problem_for, data, self.setup.config))
        return Trials(scheduler, self.job, self._settings_with, problem, _identity(data), metric, self.label)

    def _settings_with(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        leading = {key: value for key, value in chosen.items() if key not in self.alone}
        follow = values_that_follow(self.setup.spec, self.setup.data, self.job.settings, leading)
        return {**self.job.settings, **{key: follow[key] for key in follow.keys() - self.fixed}, **chosen}

    def _with(self, chosen: dict[str, Any], **how: Any) -> Self:
        config = resolve(type(self.setup.config), self._settings_with(chosen))
        setup = replace(self.setup, config=config, choices=self.setup.choices | how)
        return replace(self, setup=setup, job=replace(self.job, settings=config.model_dump(mode="json")))

    def identity(self, seed: int) -> list[Any]:
        """All that a seed's scores depend on, other than what the user's code reads."""
        data = split_for_seed(self.setup.data, seed)
        return ["run", _identity(data), replace(self.job, seed=seed).identity()]

    def seeds(self, scheduler: Scheduler, seeds: range) -> Iterator[Kept]:
        """Each seed's files and record, trained now or reused."""
        pieces = (Piece(self.label, self.identity(s), partial(self._seed, scheduler, s)) for s in seeds)
        for seed, kept in zip(seeds, scheduler.each(pieces), strict=True):
            if kept.reused:
                log.info("%s, seed %d: reused", self.label, seed)
            yield kept

    def _seed(
        self, scheduler: Scheduler, seed: int, folder: Path | None, checkpoint: Path | None
    ) -> dict[str, Any]:
        """A record for `Setup.result`. Here a model meets the test set, unless a server has that."""
        data, job = split_for_seed(self.setup.data, seed), replace(self.job, seed=seed)
        evaluator = None if data.hidden else Evaluator(data)
        problem = problem_for(data, self.setup.config, seed)
        trained = scheduler.perform(partial(train_seed, job, problem, data.queries, checkpoint))
        layout, test = data.prediction_format, None
        lists = layout.best_lists(trained.tails) if trained.tails else None
        if evaluator:
            test = evaluator.score_places(None if lists is None else layout.places_in(lists))
            test |= evaluator.score(trained.predicted, numbered=True)
            test |= evaluator.rank_all_tails(trained.tails) if trained.tails else {}
        file = save_seed(folder, replace(self.setup, data=data), seed, trained, lists) if folder else None
        run = {"seed": seed, "split": data.split, "test": test, **trained.facts, "file": file}
        log.info("%s, seed %d: %d epochs in %.1f s", self.label, seed, run["epochs"], run["seconds"])
        writer = {"hgb": VERSION} | ({"commit": commit()} if commit() else {})  # a later one may reuse this
        return {
            "run": {key: value for key, value in run.items() if value is not None},
            "provenance": writer | trained.provenance,
            "uses_labels": trained.uses_labels,
            "inputs": trained.inputs,
            "curves": asdict(trained.curves),
        }


def cell_folder(out: Path, dataset: str, name: str) -> Path:
    return out / slug(dataset) / slug(name)


def dataset_label(data: Dataset) -> str:
    share = f" with {100 * data.label_rate:g}% of labels" if data.label_rate < 1 else ""
    return (data.title if data.splits == 1 else data.name) + share


def require_tunable(data: Dataset, trials: int) -> None:
    if not 1 <= trials <= MOST_TRIALS:
        raise HGBError(f"A search takes 1 to {MOST_TRIALS:,} trials, but got {trials}.")
    if data.splits > 1:
        raise HGBError(
            f"One split of {data.name} validates on the test items of the others, so settings chosen on it "
            f"would have seen them. Tune each split on its own, as in {data.name}:0."
        )


def _cost(trials: Trials) -> dict[str, float]:
    return {"search_seconds": round(sum(trials.seconds.values()), 3)} if trials.seconds else {}


def _identity(data: Dataset) -> list[Any]:
    """The fingerprint leaves names out, but settings refer to them."""
    task = task_digest(data) and live_digest(data.task)  # a user's class, and what the instance holds
    names = [data.title, list(data.graph.num_nodes), list(data.graph.edges)]
    return [data.fingerprint, data.label_rate, *names, task]
