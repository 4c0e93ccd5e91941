"""Training one model at several depths, with and without Ortho-GConv, to see why depth helps or harms."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hgb.core.config import Training, resolve
from hgb.core.errors import HGBError
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec
from hgb.core.version import VERSION
from hgb.datasets import Dataset
from hgb.nn.recipe import make_recipe
from hgb.runner.presets import usual_values
from hgb.runner.setup import configure, problem_for
from hgb.training.fit import Hardware, fit
from hgb.training.loop import Progress
from hgb.training.signals import GradientLog, forward_signals

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_DEPTHS = (2, 4, 8)


def diagnose(
    spec: ModelSpec,
    data: Dataset,
    depths: Sequence[int] | None,
    settings: Mapping[str, Any],
    seed: int,
    hardware: Hardware,
) -> dict[str, Any]:
    """Scores are the validation part's, so that what one learns here may guide a choice."""
    if "ortho" not in type(configure(spec, data, {})).model_fields:
        raise HGBError(f"{spec.name} has no layers and takes no gradient steps, so there is nothing to show.")
    config = configure(spec, data, {**settings, "ortho": True})
    if "ortho" in settings or "layers" in settings:
        raise HGBError("hgb diagnose sets ortho and layers itself. Choose the layers with --depths.")
    has_depth = hasattr(config, "layers")
    if depths and not has_depth:
        raise HGBError(f"{spec.name} has no layers setting, so it has one depth. Leave out --depths.")
    by_depth = [{"layers": each} for each in sorted(set(depths or DEFAULT_DEPTHS))] if has_depth else [{}]
    configs = [configure(spec, data, {**settings, **each, "ortho": True}) for each in by_depth]

    problem, runs = problem_for(data, config, seed), []
    for depth, with_ortho in zip(by_depth, configs, strict=True):
        given = {**settings, **depth, "ortho": False}
        plain = resolve(type(config), usual_values(spec, data, given), given)
        runs.append(_measure(spec, problem, plain, seed, hardware))
        if runs[-1]["gradient_norms"]:
            runs.append(_measure(spec, problem, with_ortho, seed, hardware))
        else:
            log.info("It has no hidden feature transform, so there is no run with Ortho-GConv.")
    return {
        "format_version": FORMAT_VERSION,
        "hgb": VERSION,
        "model": spec.name,
        "dataset": data.title,
        "dataset_fingerprint": data.fingerprint,
        "seed": seed,
        "metric": problem.task.tuned_by,
        "runs": runs,
    }


def _measure(
    spec: ModelSpec, problem: Problem, config: Training, seed: int, hardware: Hardware
) -> dict[str, Any]:
    depth = getattr(config, "layers", None)
    log.info(
        "Training %s%s", "with Ortho-GConv" if config.ortho else "plain", f" at depth {depth}" * bool(depth)
    )
    run: dict[str, Any] = {"depth": depth, "ortho": config.ortho, "gradient_norms": {}}

    def watch(progress: Progress) -> Callable[[], None]:
        gradients = GradientLog(model := progress.recipe.model)
        with hardware.seeded(seed):  # so that looking draws nothing from the training's random stream
            at_start = forward_signals(model)
        # Until it has been pretrained, a model's outputs are only placeholders.
        if not all(phase.each_epoch for phase in make_recipe(model).phases()):
            at_start = dict.fromkeys(at_start)
        run.update(at_start=at_start, gradient_norms=gradients.by_epoch)
        return gradients.end_epoch

    predict, history = fit(spec, problem, config, seed, hardware, watch)
    with hardware.seeded(seed):
        trained = forward_signals(predict.model)
    return run | {
        "trained": trained,
        "valid": predict.validation_scores(),
        "best_epoch": history.best_epoch,
        "config": config.model_dump(mode="json"),
    }
