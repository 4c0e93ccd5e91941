"""The built-in models. Each is one module here with a `SPEC`, imported when it is named."""

from importlib import import_module
from pkgutil import iter_modules

from hgb.core.errors import HGBError
from hgb.core.names import require_name
from hgb.core.spec import ModelSpec


def model_names() -> list[str]:
    return [module.name for module in iter_modules(__path__)]


def find_model(name: str) -> ModelSpec:
    return import_module(f"{__name__}.{require_name('model', name, model_names())}").SPEC


def require_task(spec: ModelSpec, task: str) -> None:
    if task not in spec.configs:
        able = [name for name in model_names() if task in find_model(name).configs]
        raise HGBError(
            f"{spec.name} does {' and '.join(spec.configs)}, but this dataset's task is {task}. "
            f"Models that do {task}: {', '.join(able)}."
        )
