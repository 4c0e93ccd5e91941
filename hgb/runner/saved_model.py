"""Saved models: weights in a safetensors file, which holds no code, and a header that says what they are."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

from hgb.core.config import Training, resolve
from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Graph
from hgb.core.spec import ModelSpec, config_class, head_class, task_key
from hgb.core.version import VERSION
from hgb.datasets import Dataset
from hgb.evaluation.everything import whole_problem
from hgb.loading import find_model, live_digest, model_names, require_task
from hgb.runner.setup import Setup, problem_for
from hgb.training import tensor_files
from hgb.training.fit import Hardware, Members, Predictor
from hgb.training.portfolio import is_portfolio, member_spec, restore_portfolio
from hgb.training.restore import Saved, UnfitWeightsError, restore

FORMAT_VERSION = 2  # version 1 has no checksums


class Header(BaseModel):
    format_version: int
    hgb: str = "0.1.0"  # the release that saved it
    model: str
    config: dict[str, Any]
    seed: int = Field(ge=0, lt=2**32)
    dataset: str
    split: int | None = None
    dataset_fingerprint: str
    label_rate: float = Field(1, gt=0, le=1)
    own_code: str | None = None  # for a user's model, its code's digest, or "" if that is in no file
    own_class: str | None = None  # for one given as an object, its digest as it was in memory
    own_task: str | None = None  # the same for a user's task
    refit: bool = False  # whether it trained on everything
    members: Members = {}  # of a portfolio


def task_digest(data: Dataset) -> str | None:
    return None if type(data.task).__module__.startswith("hgb.") else live_digest(type(data.task))


def save_model(
    path: Path, weights: dict[str, Tensor], setup: Setup, seed: int, members: Members | None = None
) -> None:
    data = setup.data
    header = Header(
        format_version=FORMAT_VERSION,
        hgb=VERSION,
        model=setup.spec.name,
        config=setup.config.model_dump(mode="json"),
        seed=seed,
        dataset=data.name,
        split=data.split,
        dataset_fingerprint=data.fingerprint,
        label_rate=data.label_rate,
        own_code=None if setup.spec.name in model_names() else setup.source.content,
        own_class=setup.source.live or None,
        own_task=task_digest(data),
        members=members or {},
    )
    tensor_files.write_tensors(path, weights, header.model_dump())


def read_header(path: Path) -> Header:
    try:
        return Header(**tensor_files.read_header(path, FORMAT_VERSION))
    except ValidationError:
        raise FileFormatError(str(path), None, "not a model saved by hgb, or a damaged one.") from None


def load_model(
    path: Path, data: Dataset, hardware: Hardware, spec: ModelSpec | None = None, graph: Graph | None = None
) -> Predictor:
    """The model that trained on `data`, and answers on the grown `graph` if one is given.

    A user's model needs its `spec`. The file never chooses code other than a built-in model's.
    """
    header, unfit = read_header(path), partial(FileFormatError, str(path), None)
    if header.dataset_fingerprint != data.fingerprint:
        raise unfit(f"trained on {header.dataset}, which differs from {data.name}.")
    if header.split != data.split:
        cause = f"trained on {data.name}:{header.split}, so it may have seen the test items of {data.title}."
        raise unfit(cause)
    if spec is None:
        if header.own_code is not None or header.model not in model_names():
            raise unfit(f"holds {header.model!r}, which is not a built-in model.")
        spec = find_model(header.model)
    require_task(spec, data.task)
    note = "" if header.hgb == VERSION else f" It was saved by hgb {header.hgb}, and this is {VERSION}."
    try:
        config = _config(spec, data, header.config)
        specs = {name: member_spec(name, data.task) for name in header.members}
        members = [(each, _config(each, data, header.members[name])) for name, each in specs.items()]
        if bool(members) != is_portfolio(spec):
            raise HGBError("Only a portfolio has members, and it needs one.")
    except HGBError as error:
        raise unfit(f"its settings do not fit {spec.name}. {error}{note}") from None
    weights, _ = tensor_files.read_tensors(path, FORMAT_VERSION)
    data = data.with_label_rate(header.label_rate)
    problem = whole_problem(data, header.seed) if header.refit else problem_for(data, config, header.seed)
    try:
        saved = Saved(spec, config, weights, header.seed)
        if members:
            return restore_portfolio(saved, members, problem, hardware, graph)
        return restore(saved, problem, hardware, graph)
    except UnfitWeightsError as error:
        cause = f"its weights do not fit {spec.name} as its code is now. Train it again. {error}{note}"
        raise unfit(cause) from None


def _config(spec: ModelSpec, data: Dataset, stored: dict[str, Any]) -> Training:
    """A setting that is newer than the file gets its class's plain default, not the one for the task."""
    kind, own = config_class(spec, data.task), spec.configs[task_key(spec, data.task) or ""].model_fields
    earlier = {
        key: field.get_default(call_default_factory=True)
        for key, field in own.items()
        if key not in stored and not field.is_required()
    }
    earlier |= head_class(spec, data.task)._before_the_settings
    return resolve(kind, {key: value for key, value in earlier.items() if key in kind.model_fields}, stored)
