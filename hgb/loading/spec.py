"""From an encoder class, or a user's spec, to the spec that the pipeline runs."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.names import find_name, require_name
from hgb.core.space import SHARED
from hgb.core.spec import OTHER, ModelSpec, config_class, head_class, preset_key
from hgb.loading.mistakes import checked
from hgb.nn import Encoder
from hgb.tasks import BUILT_IN, find_task, task_names


def is_model(found: object) -> bool:
    return isinstance(found, ModelSpec) or _is_subclass(found, Encoder)


def class_spec(model: type[Encoder], name: str) -> ModelSpec:
    summary = (vars(model).get("__doc__") or "").strip().partition("\n")[0].removesuffix(".")
    if not _is_subclass(model.Config, Training):
        raise HGBError(f"The settings of {name} must be a subclass of hgb.Training.")
    for key, member in vars(model).items():
        is_settings = _is_subclass(member, Training) and not issubclass(model.Config, member)
        if is_settings or key in ("lr", "weight_decay", "epochs", "patience"):
            raise HGBError(f"{name}.{key} would never be used. Settings belong in the class named `Config`.")
    tasks = getattr(model, "tasks", [*BUILT_IN, OTHER])
    return ModelSpec(
        name,
        summary or "Your own model",
        dict.fromkeys([tasks] if isinstance(tasks, str) else tasks, model.Config),
        model,
        presets=getattr(model, "presets", {}),
        space=_with_shared(getattr(model, "space", {})),
        heads=getattr(model, "task_heads", {}),
        encoder=model,
    )


def own_spec(model: Any, name: str | None = None) -> ModelSpec:
    """A user's model, whose encoder is checked as it is built."""
    if isinstance(model, ModelSpec):
        if not all(_is_subclass(each, Training) for each in model.configs.values()):
            raise HGBError(f"The settings of {model.name} must be a subclass of hgb.Training.")
        spec = replace(
            model,
            name=name or model.name,
            configs={find_name(task, BUILT_IN) or task: config for task, config in model.configs.items()},
            presets=model.presets or getattr(model.build, "presets", {}),
            space=_with_shared(model.space),
            heads=model.heads or getattr(model.build, "task_heads", {}),
        )
    else:
        spec = class_spec(model, name or model.__name__)
    return replace(spec, build=partial(checked, spec.name, spec.build), floor=False)


def require_known_names(spec: ModelSpec) -> None:
    """Whatever stands under a misspelt name would never be used."""
    known = [*task_names(), OTHER]
    if not spec.configs:
        raise HGBError(f"{spec.name} declares no task. Choose from: {', '.join(known)}.")
    defaults = getattr(spec.encoder, "task_defaults", {})
    for task in (*spec.configs, *spec.heads, *(preset_key(key)[0] for key in defaults)):
        if (spelling := require_name(f"task of {spec.name},", task, known)) != task:
            raise HGBError(f"{spec.name} names the task {task!r}. Write {spelling}.")
    # A subclass that does fewer tasks still inherits the presets for the others.
    heads = [head_class(spec, find_task(task)).Config for task in BUILT_IN]
    classes = [*spec.configs.values(), *task_configs(spec).values(), *heads]
    settings = dict.fromkeys([*SHARED, *(key for config in classes for key in config.model_fields)])
    conditional = {key: each for key, each in defaults.items() if preset_key(key)[1]}
    preset, default = (
        [name for key, each in by_key.items() for name in (*preset_key(key)[1], *each)]
        for by_key in (spec.presets, conditional)
    )
    for place, keys in [("space", spec.space), ("presets", preset), ("task_defaults", default)]:
        for key in keys:
            if (spelling := require_name(f"setting in the {place} of {spec.name},", key, settings)) != key:
                raise HGBError(f"{spec.name} has {key!r} in its {place}. Write {spelling}.")


def task_configs(spec: ModelSpec) -> dict[str, type[Training]]:
    """All the settings of each task that the model names."""
    return {name: config_class(spec, find_task(name)) for name in spec.configs if name != OTHER}


def _with_shared(space: Any) -> dict[str, Any]:
    listed = {key: each.tolist() if isinstance(each, np.ndarray) else each for key, each in space.items()}
    return {key: values for key, values in {**SHARED, **listed}.items() if values}


def _is_subclass(found: object, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)
