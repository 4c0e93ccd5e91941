"""Finding models. A model is a built-in one, a plug-in, or a class or spec of the user's."""

import logging
from dataclasses import replace
from typing import TypeAlias

from hgb import models
from hgb.core.errors import HGBError
from hgb.core.graph import Graph
from hgb.core.names import canonical, find_name, require_name
from hgb.core.plugins import Plugin, plugins
from hgb.core.problem import Task
from hgb.core.spec import ModelSpec, task_key
from hgb.loading.live import libraries_used, live_digest
from hgb.loading.source import ModelSource
from hgb.loading.spec import is_model, own_spec, require_known_names, task_configs
from hgb.nn.encoder import Encoder

__all__ = ["Model", "ModelSource", "is_model", "live_digest", "own_spec", "task_configs"]
log = logging.getLogger(__name__)

GROUP = "hgb.models"
Model: TypeAlias = str | ModelSpec | type[Encoder]


def model_names() -> list[str]:
    """Of the built-in models."""
    return sorted(models.BUILT_IN)


def find_source(name: str) -> ModelSource:
    """`name` is a built-in model's, a plug-in's, `file.py:NAME` or `module:NAME`."""
    if ":" in name or name.endswith(".py"):
        return ModelSource.of(name)
    offered = [each for each in plugins(GROUP) if canonical(each.name) == canonical(name)]
    if not offered:
        known = [*model_names(), *(each.name for each in plugins(GROUP))]
        return _built_in(require_name("model", name, known))
    plugin = offered[0]
    if built_in := find_name(name, model_names()):
        log.warning("%s", name_clash(plugin))
        return _built_in(built_in)
    if clash := name_clash(plugin):
        raise HGBError(clash)
    return replace(ModelSource.of(plugin.target + ":SPEC" * (":" not in plugin.target)), plugin=plugin.name)


def name_clash(plugin: Plugin) -> str | None:
    """Why the plug-in cannot be had by its name, if it cannot."""
    if find_name(plugin.name, model_names()):
        return f"The plug-in {plugin.name} of {plugin.package} is ignored: a built-in model has that name."
    rivals = [each for each in plugins(GROUP) if canonical(each.name) == canonical(plugin.name)]
    if len(rivals) > 1:
        offers = " and ".join(f"{each.package} ({each.target})" for each in rivals)
        return f"{offers} each offer a model {plugin.name}. Uninstall one, or name it as module:NAME."
    return None


def load_spec(source: ModelSource) -> ModelSpec:
    spec = source.load()
    return spec if source.built_in else _with_good_names(spec, source.reference)


def find_model(name: str) -> ModelSpec:
    return load_spec(find_source(name))


def open_model(model: Model) -> tuple[ModelSpec, ModelSource]:
    """The spec, and what another process needs to have the same."""
    if isinstance(model, str):
        named = find_source(model)
        return load_spec(named), named
    if not is_model(model):
        raise HGBError(
            "A model is a name, file.py:NAME, a subclass of hgb.Encoder (not an instance) or an "
            f"hgb.ModelSpec, but got {model if isinstance(model, type) else type(model)}."
        )
    source = ModelSource.holding(model)
    if source and source.built_in:
        return source.load(), source
    spec = _with_good_names(own_spec(model), "Your model")
    source = replace(source or ModelSource("__main__", spec.name), model=model, live=live_digest(model))
    source.inputs.note_libraries(libraries_used(model))
    return spec, source


def floors(task: Task, graph: Graph | None = None) -> list[str]:
    return [name for name, spec in _able(task, graph).items() if spec.floor]


def suits_the_times(spec: ModelSpec, graph: Graph | None) -> bool:
    """Whether it keeps to each example's past, or where there are no times, does without them."""
    if graph is not None and graph.timeline:
        return spec.encoder is None or spec.encoder.keeps_time  # a function's encoder is asked when built
    return not getattr(spec.encoder, "needs_time", False)


def too_large(spec: ModelSpec, task: Task, graph: Graph, labelled: int) -> str | None:
    """Why a model that nobody has asked for by name should not run on this data, if it should not."""
    check = getattr(spec.encoder, "too_large", None)
    return check(task, graph, labelled) if check else None


def require_task(spec: ModelSpec, task: Task, graph: Graph | None = None) -> None:
    if not task_key(spec, task):
        raise HGBError(
            f"{spec.name} does {' and '.join(spec.configs)}, but this dataset's task is {task.name}. "
            f"Models that do {task.name}: {', '.join(_able(task, graph))}."
        )
    if graph is not None and not suits_the_times(spec, graph):
        raise time_refusal(spec.name, task, graph)


def time_refusal(name: str, task: Task, graph: Graph) -> HGBError:
    if graph.timeline is None:
        return HGBError(f"{name} needs examples at a time, which labels that are split by time give.")
    return HGBError(
        f"This set is split by time, and {name} cannot keep to each example's past, so it would see the "
        f"future. These can: {', '.join(_able(task, graph))}, and your own on hgb.nn.LayeredEncoder."
    )


def _able(task: Task, graph: Graph | None) -> dict[str, ModelSpec]:
    return {
        each.name: each for each in _built_in_specs() if task_key(each, task) and suits_the_times(each, graph)
    }


def _built_in(name: str) -> ModelSource:
    return ModelSource(f"hgb.models.{name}", models.BUILT_IN[name].__name__)


def _built_in_specs() -> list[ModelSpec]:
    return [_built_in(name).load() for name in model_names()]


def _with_good_names(spec: ModelSpec, subject: str) -> ModelSpec:
    if taken := find_name(spec.name, model_names()):
        raise HGBError(
            f"{subject} is named {spec.name}, so its scores could be taken for those of the "
            f"built-in {taken}. Give it another name."
        )
    require_known_names(spec)
    return spec
