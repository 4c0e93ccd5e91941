"""The contract test that the built-in models pass, for authors of others."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from hgb.core.config import resolve
from hgb.core.names import require_name
from hgb.core.process import restoring_process
from hgb.loading import Model, open_model, task_configs
from hgb.runner.presets import presets_by_dataset
from hgb.tasks import find_task
from hgb.testing._checks import CHECKS, Candidate, described

__all__ = ["check_model"]


@restoring_process()
def check_model(
    model: Model, *, settings: Mapping[str, Any] | None = None, skip: Collection[str] = ()
) -> None:
    """Train `model` briefly on small generated graphs, for each task that it declares.

    Args:
        model: As for `hgb.run`.
        settings: As for `hgb.run`, say to make a large model smaller. Each task takes those that it has.
        skip: Checks to leave out, from `rows`, `gradients`, `repeatable`, `order`, `labels`, `ids`,
            `awkward` and `inductive`.

    Raises:
        AssertionError: For the first check that fails. The message says why.
        HGBError: If the model's declarations name an unknown task, setting or dataset.
    """
    skipped = {require_name("check", name, CHECKS) for name in ([skip] if isinstance(skip, str) else skip)}
    spec, _ = open_model(model)
    presets_by_dataset(spec)
    kinds = task_configs(spec)
    known = dict.fromkeys(key for config in kinds.values() for key in config.model_fields)
    given = {require_name("setting", key, known): value for key, value in (settings or {}).items()}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # with more, some of torch's gradients add up in a varying order
    try:
        for task, kind in kinds.items():
            config = resolve(kind, {key: value for key, value in given.items() if key in kind.model_fields})
            for name in (each for each in CHECKS if each not in skipped):
                try:
                    CHECKS[name](Candidate(spec, config, find_task(task)))
                except Exception as error:
                    message = f"{spec.name} fails the check `{name}` on {task}. {described(error)}"
                    raise AssertionError(message) from error
    finally:
        torch.set_num_threads(threads)
