"""Train, then test. This is the only place where a model and the test set meet."""

import logging
import platform
import time
from collections.abc import Mapping
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from statistics import median
from typing import Any

import torch

from hgb.core.config import Training, resolve
from hgb.core.errors import HGBError
from hgb.core.features import feature_inputs
from hgb.core.result import Result, make_result
from hgb.core.spec import ModelSpec
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.load import split_for_seed
from hgb.evaluation import Evaluator
from hgb.models import find_model, require_task
from hgb.runner.folder import RunFolder
from hgb.training.fit import Hardware, fit
from hgb.training.memory import peak_memory_mb

log = logging.getLogger(__name__)


def run(
    model: str | ModelSpec,
    dataset: str | PathLike[str] | Dataset,
    *,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    backend: str | None = None,
    device: str = "cpu",
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Result:
    """Train and test `model` with seeds 0 to `seeds` - 1, and return the result document.

    On a set with several splits, seed k takes split k. `settings` override the model's preset for the
    dataset; `{"ortho": True}` turns Ortho-GConv on. If `out` is given, that folder receives
    result.json, and each seed's predictions and model, as soon as the seed ends.
    """
    if seeds < 1:
        raise HGBError(f"A run needs at least 1 seed, but got {seeds}.")
    spec = find_model(model) if isinstance(model, str) else model
    hardware = Hardware.choose(device, backend)
    whole = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
    config = configure(spec, whole, settings or {})
    inputs = feature_inputs(whole.graph, config.features)
    evaluator = Evaluator(whole)
    folder = None if out is None else RunFolder(Path(out), whole.name, overwrite)

    runs: list[dict[str, Any]] = []
    for seed in range(seeds):
        data = split_for_seed(whole, seed)
        if data is not whole:
            evaluator = Evaluator(data)
        started = time.perf_counter()
        problem = data.problem(seed)
        predict, history = fit(spec, problem, config, seed, hardware)
        predicted = predict(data.queries)
        score_tails = predict.tail_scorer()
        later_epochs, encoder = history.epoch_seconds[1:], predict.pipeline.encoder
        if encoder.reads is not None:
            inputs = {each: source if each in encoder.reads else "unused" for each, source in inputs.items()}
        record = {
            "seed": seed,
            "split": data.split,
            "test": evaluator.score(predicted)
            | (evaluator.rank_all_tails(score_tails) if score_tails else {}),
            "valid": problem.task.score(problem.valid, predict(problem.valid.queries)),
            "epochs": history.epochs,
            "best_epoch": history.best_epoch,
            "diverged_epoch": history.diverged_epoch,
            "batch_size": predict.pipeline.batch_size
            if predict.pipeline.batch_size != config.batch_size
            else None,
            "parameters": sum(parameter.numel() for parameter in predict.pipeline.parameters()),
            "seconds": round(time.perf_counter() - started, 3),
            "seconds_per_epoch": round(median(later_epochs), 5) if later_epochs else None,
            "peak_memory_mb": peak_memory_mb(),
            **encoder.report(),
            "file": folder and folder.add_seed(data, spec, config, predict, predicted),
        }
        runs.append({key: value for key, value in record.items() if value is not None})
        result = make_result(
            task=data.task.name,
            dataset=data.name,
            fingerprint=data.fingerprint,
            model=spec.name,
            variant="ortho" if config.ortho else None,
            runs=runs,
            config=config.model_dump(mode="json"),
            provenance=_provenance(data, inputs, hardware),
        )
        if folder:
            folder.write_result(result)
        log.info("Seed %d: %d epochs in %.1f s", seed, record["epochs"], record["seconds"])
        del predict, score_tails, encoder  # or two models would be in memory while the next seed trains
    return result


def configure(spec: ModelSpec, data: Dataset, settings: Mapping[str, Any]) -> Training:
    """The model's defaults, changed by its preset for the dataset and then by `settings`."""
    require_task(spec, data.task.name)
    kind, preset = spec.configs[data.task.name], spec.presets.get(data.official_name or "", {})
    config, plain = resolve(kind, preset, settings), resolve(kind, preset)
    changed = [key for key, value in config if key.startswith("ortho_") and value != getattr(plain, key)]
    if changed and not config.ortho:
        log.warning("%s has no effect without --ortho.", changed[0])
    return config


def _provenance(data: Dataset, inputs: dict[str, str], hardware: Hardware) -> dict[str, Any]:
    on_gpu = hardware.device.type == "cuda"
    return {
        **data.provenance,
        "inputs": inputs,
        "backend": hardware.backend,
        "device": torch.cuda.get_device_name(hardware.device) if on_gpu else "cpu",
        "threads": torch.get_num_threads(),
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "numpy", "scipy", "numba")},
    }
