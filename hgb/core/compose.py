"""One settings class out of a head's, a model's and its subclasses'."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar

from pydantic import Field

from hgb.core.config import OnlyFor, Training
from hgb.core.names import require_name


def compose(*layers: type[Training] | Mapping[str, Any], task: str) -> type[Training]:
    """A class with all the layers' settings. A layer is a class, or new defaults for earlier settings.

    The last layer that states a setting gives its default. Inheritance alone would not do: pydantic takes
    each field from the first base that has it, stated or not. `task` leaves out the settings of other tasks.
    """
    classes = list(dict.fromkeys(each for each in reversed(layers) if isinstance(each, type)))
    bases = tuple(each for each in classes if sum(issubclass(other, each) for other in classes) == 1)
    fields, values = dict(Training.model_fields), dict[str, Any]()
    rules = {key: (each.metadata, each.description) for key, each in fields.items()}
    seen = set(Training.__mro__)
    for layer in layers:
        if isinstance(layer, Mapping):
            values |= {require_name("setting", key, fields): value for key, value in layer.items()}
            continue
        for owner in (each for each in reversed(layer.__mro__) if each not in seen):
            seen.add(owner)
            for key, stated in getattr(owner, "model_fields", layer.model_fields).items():
                if key in get_annotations(owner):
                    is_restated = key in fields and fields[key].annotation == stated.annotation
                    limits, meaning = rules[key] if is_restated else ([], None)
                    rules[key] = stated.metadata or limits, stated.description or meaning
                    fields[key], values[key] = stated, stated.get_default(call_default_factory=True)

    annotations: dict[str, Any] = {}
    for key, value in values.items():
        limits, meaning = rules[key]
        if any(task not in each.tasks for each in limits if isinstance(each, OnlyFor)):
            annotations[key] = ClassVar[Any]
        else:
            kind = fields[key].annotation
            annotations[key] = Annotated[kind, *limits] if limits else kind
            values[key] = Field(... if fields[key].is_required() else value, description=meaning)
    members = {"__annotations__": annotations, "__module__": __name__, **values}
    return _config(_Definition(bases, repr(members), members))


@dataclass(frozen=True)
class _Definition:
    bases: tuple[type, ...]
    text: str  # of the members, which cannot be hashed
    members: dict[str, Any] = field(compare=False)


@lru_cache(256)
def _config(definition: _Definition) -> type[Training]:
    """Pydantic takes milliseconds to make a class, and each run and trial asks for the same one often."""
    return type("Config", definition.bases, definition.members)
