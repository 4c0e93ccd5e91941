"""How a model presents itself to the pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from inspect import get_annotations
from pkgutil import resolve_name
from typing import Any

from hgb.core.compose import compose
from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.problem import Problem, Task
from hgb.core.space import Space
from hgb.core.written_settings import parse_assignments

OTHER = "other"  # every task that is not built in


@dataclass(frozen=True)
class ModelSpec:
    """A model under a name, for when a function has to build it. A class alone is a model too.

    Attributes:
        name: What results call the model.
        summary: One line for `hgb models`.
        configs: The tasks that the model does, each with its subclass of `hgb.Training`.
        build: From a problem and the settings to an `hgb.Encoder`.
        presets: By dataset, the settings that replace the defaults. Those under a key such as
            `"Cora if layers=8"` follow the dataset's own, in a run that has these values.
        space: For each setting, the values that tuning may try, besides the shared space.
        heads: By task, a `Head` that replaces the task's.
        floor: Whether it is a built-in reference that every comparison includes.
        encoder: The class that hgb made this spec from, if it did.
    """

    name: str
    summary: str
    configs: Mapping[str, type[Training]]
    build: Callable[[Problem, Any], Any]
    _: KW_ONLY
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    space: Space = field(default_factory=dict)
    heads: Mapping[str, Any] = field(default_factory=dict)
    floor: bool = False
    encoder: Any = None


def preset_key(key: str) -> tuple[str, dict[str, str]]:
    """The dataset or task, and the conditions, in a key such as `Cora if layers=8 ortho=true`."""
    dataset, _, rest = key.rpartition(" if ")
    if not dataset or not all("=" in word for word in rest.split()):
        return key, {}
    return dataset, parse_assignments(rest.split())


def task_key(spec: ModelSpec, task: Task | type[Task]) -> str | None:
    """The model's name for the task, if it does it. An outside task also goes by its parents' names."""
    kind = task if isinstance(task, type) else type(task)
    names = [kind.name]
    if not kind.__module__.startswith("hgb."):
        names += [*(vars(each).get("name", "") for each in kind.__mro__), OTHER]
    return next((name for name in names if name in spec.configs), None)


def head_class(spec: ModelSpec, task: Task | type[Task]) -> Any:
    usual = resolve_name(task.head) if isinstance(task.head, str) else task.head
    if not issubclass(head := spec.heads.get(task_key(spec, task) or "", usual), usual):
        raise HGBError(f"For {task.name}, the head of {spec.name} must be a subclass of {usual.__name__}.")
    return head


def config_class(spec: ModelSpec, task: Task | type[Task]) -> type[Training]:
    """The head's settings, changed by the model's: by each class of its descent in turn."""
    key, layers = task_key(spec, task) or "", [head_class(spec, task).Config]
    for own in map(vars, reversed(spec.encoder.__mro__ if spec.encoder else ())):
        layers += [own.get("Config", Training), own.get("task_defaults", {}).get(key, {})]
    return compose(*layers, spec.configs[key], task=key)


def conditional_defaults(spec: ModelSpec, task: Task | type[Task]) -> dict[str, dict[str, Any]]:
    """The defaults under each key such as `TASK if loss=bce`, of the head and then of the model.

    Like any default, one gives way to what a later class states, with or without a condition.
    """
    key, found, seen = task_key(spec, task) or "", dict[str, dict[str, Any]](), set[type]()
    descent = (*(spec.encoder.__mro__ if spec.encoder else ()), *head_class(spec, task).__mro__)
    for own in [*map(vars, reversed(descent)), {"Config": spec.configs[key]}]:
        defaults, configs = own.get("task_defaults", {}), set(own.get("Config", Training).__mro__) - seen
        seen |= configs
        stated = {*defaults.get(key, ()), *(name for each in configs for name in get_annotations(each))}
        found = {
            when: {name: each[name] for name in each if name not in stated} for when, each in found.items()
        }
        for when in (each for each in defaults if each != key == preset_key(each)[0]):
            found[when] = {**found.get(when, {}), **defaults[when]}
    return found
