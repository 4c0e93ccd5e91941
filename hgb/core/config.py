"""Settings: those that all models share, and how presets, files and flags combine."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic._internal._model_construction import ModelMetaclass

from hgb.core.errors import HGBError
from hgb.core.names import require_name


def _joined(value: Any) -> Any:
    is_flat = isinstance(value, list | tuple) and not any(isinstance(each, list | tuple) for each in value)
    return ",".join(map(str, value)) if is_flat else value


# A YAML list means the same as its items between commas.
Listed = Annotated[str, BeforeValidator(_joined)]
IdTypes = Annotated[
    Listed, Field(description="node types whose nodes learn a vector each, besides their features")
]

# Each Newton step multiplies a singular matrix's rounding errors by 2.25, and float32 bears about 19.
MOST_ORTHO_STEPS = 16
OrthoSteps = Annotated[int, Field(ge=0, le=MOST_ORTHO_STEPS)]

SAMPLED_BATCH_SIZE = 1024

# Whole numbers stay exact in JSON, with room for products in int64, and the others fit float32.
LARGEST_INTEGER, LARGEST_FLOAT = 10**15, 1e30


class _Fixed(ModelMetaclass):
    def __setattr__(cls, name: str, value: Any) -> None:
        # Pydantic would ignore the new default here, and take it up in subclasses, which other models share.
        if vars(cls).get("__pydantic_complete__") and name in getattr(cls, "model_fields", ()):
            raise HGBError(
                f"{cls.__name__}.{name} is fixed. State it in a subclass, or pass it in `settings`."
            )
        super().__setattr__(name, value)


class Settings(BaseModel, metaclass=_Fixed):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*")
    @classmethod
    def _fits_the_machine(cls, value: Any, info: ValidationInfo) -> Any:
        # A class may state any default, which comes back here when a run's settings are read again.
        if (limit := _exceeded_limit(value)) and value != cls.model_fields[info.field_name or ""].default:
            raise ValueError(f"a number of this kind must lie between -{limit:g} and {limit:g}")
        return value


def _exceeded_limit(value: Any) -> float | None:
    """The limit that a number is past, also one inside a list, a mapping or a group of settings."""
    if isinstance(value, int):
        return LARGEST_INTEGER if abs(value) > LARGEST_INTEGER else None
    if isinstance(value, float):  # infinity is refused too, unless the class allows it
        return LARGEST_FLOAT if LARGEST_FLOAT < abs(value) < math.inf else None
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    members = value if isinstance(value, list | tuple | set | frozenset) else ()
    return next(filter(None, map(_exceeded_limit, members)), None)


class OnlyFor:
    """Marks a setting that only some tasks have, as in `Annotated[bool, OnlyFor("recommendation")]`.

    On any other task the setting keeps its default, and is neither listed nor accepted.

    Args:
        *tasks: The names of the tasks that have the setting.
    """

    def __init__(self, *tasks: str) -> None:
        self.tasks = tasks


MostBatches = Annotated[
    int, Field(ge=0, description="batches grow so that an epoch has no more of them; 0 is no limit")
]


def grown_batch(size: int, examples: int, most_batches: int) -> int:
    """If each step computes or updates every node, batches of a fixed size make an epoch quadratic."""
    return max(size, -(-examples // most_batches)) if size and most_batches else size


class Training(Settings):
    """The settings that every model has. A model's `Config` is a subclass with annotated fields.

    A field that is stated again with the same type gets a new default, and keeps its range and meaning.
    `hgb models NAME` lists every setting of a model.
    """

    features: Listed = Field("all", description="node types that keep their given features")
    epochs: int = Field(300, ge=1, description="most epochs to train")
    patience: int = Field(30, ge=1, description="validation checks without improvement before stopping")
    min_epochs: int = Field(1, ge=0, description="epochs that run to their end, whatever the patience")
    stop_on: Listed = Field(
        "loss", description="what early stopping watches: loss, metrics or sums, between commas"
    )
    validate_every: int = Field(0, ge=0, description="steps between validation checks; 0 checks each epoch")
    batch_size: int = Field(
        0, ge=0, description="nodes, links or users (each with a negative) per step; 0 takes all"
    )
    lr: float = Field(5e-4, gt=0, description="learning rate")
    weight_decay: float = Field(1e-4, ge=0, description="L2 penalty on all parameters")
    row_normalise: bool = Field(False, description="scale each node's features to absolute sum 1")
    precision: Literal["float32", "bf16"] = Field(
        "float32", description="of the large dense products in training: float32 or bf16"
    )

    ortho: bool = Field(False, description="keep the hidden feature transforms near orthogonal")
    ortho_form: Literal["paper", "code"] = Field("paper", description="the paper's, or the authors' code's")
    ortho_beta: float = Field(
        0.4, gt=0, le=1, description="share of the random start; 1 mixes no identity in"
    )
    ortho_steps: OrthoSteps = Field(8, description="Newton steps (T); 0 skips them and the bounding")
    ortho_penalty: float = Field(1e-4, ge=0, description="weight of the regulariser (lambda)")
    ortho_blocks: Literal["head", "whole"] = Field("head", description="each head apart, or the whole matrix")
    ortho_groups: int = Field(1, ge=1, description="runs of inputs to treat apart")


class BlockTraining(Training):
    """For a model that passes messages over a plan's blocks."""

    plan: Literal["pruned", "full"] = Field(
        "pruned", description="compute only the exact receptive field of a step's nodes, or the full graph"
    )
    id_types: IdTypes = ""


class SampledTraining(BlockTraining):
    """For a model that can also train on sampled neighbours."""

    plan: Literal["pruned", "full", "sampled", "past"] = Field(  # type: ignore[assignment]
        "pruned", description="the exact receptive field (pruned), full, sampled, or each example's past"
    )
    fanout: int = Field(10, ge=1, le=10**6, description="edges for each node, if plan is sampled or past")

    @model_validator(mode="before")
    @classmethod
    def _samples_in_batches(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("plan") != "sampled":
            return given
        # A check passes over the whole graph, which is too much after every few steps.
        batch_size = cls.model_fields["batch_size"].default or SAMPLED_BATCH_SIZE
        return {"batch_size": batch_size, "validate_every": 0, **given}


def at_times(config: type[Training]) -> dict[str, Any]:
    """What a model of layers needs, and trains well with, where each example has a past of its own."""
    values = {"plan": "past", "fanout": 16, "batch_size": 256, "epochs": 30, "patience": 5, "lr": 2e-3}
    return values if issubclass(config, SampledTraining) else {}


def hides_links(config: Training) -> bool:
    """Whether a step predicts its links from a graph without them."""
    return getattr(config, "loss", None) == "softmax"


S = TypeVar("S", bound=Settings)


def resolve(config: type[S], *sources: Mapping[str, Any]) -> S:
    """The defaults, changed by each source in turn."""
    values = {
        require_name("setting", str(key), config.model_fields): value
        for source in sources
        for key, value in source.items()
    }
    try:
        return config(**values)
    except ValidationError as error:
        faults = [
            f"{fault['loc'][0]}={_shown(fault['input'])}: {fault['msg']}" if fault["loc"] else fault["msg"]
            for fault in error.errors()
        ]
        raise HGBError(f"Bad setting. {'; '.join(faults)}.") from None


def _shown(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:  # Python prints no integer of over 4,300 digits
        return "..."
