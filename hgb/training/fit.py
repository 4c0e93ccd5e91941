"""From a model's spec and a problem to a trained predictor."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from hgb.core.config import Training, resolve
from hgb.core.errors import HGBError
from hgb.core.features import row_normalised, select_features
from hgb.core.graph import Array
from hgb.core.out_of_memory import advising_on_memory, as_out_of_memory
from hgb.core.problem import Examples, Problem
from hgb.core.spec import ModelSpec, config_class, head_class
from hgb.heads import Head
from hgb.loading import find_source, load_spec, model_names, require_task, time_refusal
from hgb.nn import Phase, WarmStart
from hgb.nn.memory import FLOAT, reserve
from hgb.nn.recipe import make_recipe
from hgb.ops.backends import choose_backend, use_backend
from hgb.ops.precision import use_precision
from hgb.training.choices import Choices, Refit
from hgb.training.footprint import build_within_memory
from hgb.training.labels import WatchedExamples, uses_labels
from hgb.training.loop import History, Watch, train
from hgb.training.memory import reusing_memory
from hgb.training.time_rule import require_no_future
from hgb.training.warm_start import cached

RANDOM = "random state"  # no weight has this name
Members = dict[str, dict[str, Any]]  # each model's settings, by its name


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    backend: str

    @classmethod
    def choose(cls, device: str = "cpu", backend: str | None = None) -> "Hardware":
        usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        name = "cuda:0" if device.lower() == "cuda" else device.lower()
        if name not in usable:
            raise HGBError(
                f"torch {torch.__version__} sees no device {device!r} here. "
                f"Choose from: {', '.join(usable)}. A GPU needs a CUDA build of torch."
            )
        return cls(torch.device(name), choose_backend(backend, torch.device(name)))

    def start(self) -> None:
        """Run a first kernel, since torch also lists a card whose driver or architecture it cannot use.

        `choose` does not, or a process that only hands out runs would hold some of the card's memory.
        """
        if self.device.type != "cuda":
            return
        try:
            torch.ones(1, device=self.device).add_(1).item()
        except Exception as error:  # torch raises RuntimeError, AssertionError and DeferredCudaCallError
            if advised := as_out_of_memory(error):
                raise advised from error
            cause = str(error).strip().partition("\n")[0].removesuffix(".")
            raise HGBError(
                f"torch {torch.__version__} cannot start {self.device} ({cause}). Install a build of torch "
                "that fits the card and its driver, or use --device cpu."
            ) from error

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Compute here from this seed, and leave the caller's random state as it was.

        Running out of memory inside raises an `HGBError` with advice.
        """
        self.start()
        gpus = [self.device] if self.device.type == "cuda" else []
        # A user's model may draw from Python's or NumPy's global stream.
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            with advising_on_memory(), torch.random.fork_rng(gpus), use_backend(self.backend):
                # Not torch.manual_seed, which also seeds the GPUs that this run does not use.
                torch.default_generator.manual_seed(seed)
                for gpu in gpus:
                    torch.cuda.default_generators[gpu.index].manual_seed(seed)
                random.seed(seed)
                np.random.seed(seed)  # noqa: NPY002
                yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


@dataclass(frozen=True)
class Predictor:
    model: Head
    hardware: Hardware
    seed: int
    uses_labels: bool = False  # known only after `fit`
    spec: ModelSpec | None = None  # of a model that was loaded
    config: Any = None  # likewise
    members: Members = field(default_factory=dict)  # of a portfolio
    report: dict[str, Any] = field(default_factory=dict)  # for the result

    @contextmanager
    def evaluating(self) -> Iterator[Head]:
        with self.hardware.seeded(self.seed), torch.no_grad():
            yield self.model.eval()

    def __call__(self, queries: Array) -> Array:
        with self.evaluating() as model:
            return model.predict(queries)

    def calibrate(self) -> None:
        with self.evaluating() as model:
            model.calibrate()

    def validation_scores(self) -> dict[str, float]:
        with self.evaluating() as model:
            return model.validation_scores()

    def tail_scorer(self) -> Any:
        with self.evaluating() as model:
            return model.tail_scorer()


def build(spec: ModelSpec, problem: Problem, config: Training, hardware: Hardware) -> Head:
    """The untrained model, to load weights into. It is refused if it could not predict within the memory."""
    make = partial(_assembled, spec, problem, config, problem.train)
    return build_within_memory(spec.name, make, config, hardware.device, trains=False)


def _assembled(spec: ModelSpec, problem: Problem, config: Training, shown: Examples) -> Head:
    """Selected features -> encoder -> decoder -> loss."""
    graph = select_features(problem.graph, config.features)
    if config.row_normalise:
        reserve(FLOAT * sum(each.size for each in graph.features.values() if each is not None))
    problem = replace(problem, graph=row_normalised(graph) if config.row_normalise else graph)
    encoder = spec.build(replace(problem, train=shown), config)
    if graph.timeline and not encoder.keeps_time:
        raise time_refusal(spec.name, problem.task, graph)
    if config.ortho and not encoder.transforms():
        raise HGBError(
            f"{spec.name} has no hidden feature transform with these settings, so Ortho-GConv has nothing to "
            "act on. Leave out --ortho, add layers, or name the weights in the encoder's `transforms`."
        )
    return head_class(spec, problem.task)(encoder, problem, config)


def fit(
    spec: ModelSpec,
    problem: Problem,
    config: Training,
    seed: int,
    hardware: Hardware,
    watch: Watch | None = None,
    code: str | None = None,
    refit: Refit | None = None,
) -> tuple[Predictor, History]:
    """Trainings share their pretraining if they have the same `code`, a digest of all that they run.

    A `refit` trains as an earlier fit chose, and its own validation part chooses nothing.
    """

    def untrained(given: Problem) -> Head:
        with hardware.seeded(seed):
            return build(spec, given, config, hardware)

    if problem.graph.timeline and spec.name not in model_names():
        require_no_future(spec.name, untrained, problem)
    with hardware.seeded(seed):
        shown = WatchedExamples(problem.train.queries, problem.train.targets)
        make = partial(_assembled, spec, problem, config, shown)
        model = build_within_memory(spec.name, make, config, hardware.device, trains=True)
        recipe = make_recipe(model)
        recipe.refit = refit
        if start := recipe.warm_start():
            _warm_start(start, problem, seed, hardware, refit)
        recipe.solve()
        share = partial(_pretrain, model, problem, code, seed, hardware)
        with reusing_memory(), use_precision(config.precision):
            history = train(
                recipe, f"{spec.name}, seed {seed}", watch, share, refit.choices if refit else None
            )
    predictor = Predictor(model, hardware, seed, uses_labels(model.encoder, problem, shown))
    if refit:
        with predictor.evaluating():
            refit.choices.calibrate(model)
    else:
        predictor.calibrate()
    return predictor, history


def choices_of(predictor: Predictor, history: History) -> Choices:
    """What validation chose in the `fit` that returned these."""
    model = predictor.model
    return Choices.of(model, history.best_epoch, history.curves, model.encoder.report().get("chosen", {}))


def _pretrain(
    model: Head,
    problem: Problem,
    code: str | None,
    seed: int,
    hardware: Hardware,
    phase: Phase,
    run: Callable[[], None],
) -> None:
    """Run the phase, or take on the encoder's weights and the random state in which it ended before."""
    # Ortho-GConv and a GPU's random stream have states that are not kept here.
    if not (code and phase.unaffected_by) or model.config.ortho or hardware.device.type != "cpu":
        return run()

    def trained() -> dict[str, torch.Tensor]:
        run()
        phase.optimizer.state.clear()  # so that a checkpoint fits, whether the phase ran or not
        return {**model.encoder.state_dict(), RANDOM: torch.get_rng_state()}

    settings = model.config.model_dump(mode="json", exclude=set(phase.unaffected_by))
    kept = dict(cached(problem, [code, settings, seed, repr(hardware)], trained))
    torch.set_rng_state(kept.pop(RANDOM))
    model.encoder.load_state_dict(kept)
    return None


def _warm_start(
    start: WarmStart, problem: Problem, seed: int, hardware: Hardware, refit: Refit | None
) -> None:
    spec = load_spec(source := find_source(start.model))
    require_task(spec, problem.task)
    config = resolve(config_class(spec, problem.task), start.settings)

    def trained() -> dict[str, torch.Tensor]:
        own = refit and refit._replace(choices=choices_of(*fit(spec, refit.held_out, config, seed, hardware)))
        encoder = fit(spec, problem, config, seed, hardware, refit=own)[0].model.eval().encoder
        return {"vectors": encoder(encoder.plan(np.arange(problem.graph.total_nodes))).detach()}

    kept = cached(problem, [source.digest(), config.model_dump(mode="json"), seed, repr(hardware)], trained)
    with torch.no_grad():
        start.load(kept["vectors"].to(hardware.device))
