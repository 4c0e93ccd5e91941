"""The keys of a target whose labels are derived from what happened next."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hgb.core.sections import Section

MOST_OVERLAP = 1000  # windows that one row is in

Value = Annotated[str, BeforeValidator(str)]


class Condition(Section):
    """What a row's cell must be. A blank meets no condition."""

    equal: Value | None = None
    not_equal: Value | None = None
    one_of: Annotated[list[Value], Field(min_length=1)] | None = None
    at_most: float | None = None
    at_least: float | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}")
        return self


def _spelled_out(condition: Any) -> Any:
    """A plain value stands for `equal`, and a list for `one_of`."""
    if isinstance(condition, Mapping):
        return condition
    return {"one_of" if isinstance(condition, list | tuple) else "equal": condition}


class Derive(Section):
    """Lengths of time are days, or in the times' own unit where those are plain numbers."""

    over: str  # the relation whose rows are the events
    end: Literal["head", "tail"] | None = None  # the one that a row counts for, if both are of one type
    next: float = Field(gt=0)
    label: Literal["any", "none", "count", "sum", "mean", "min", "max"]
    column: str | None = None
    where: dict[str, Annotated[Condition, BeforeValidator(_spelled_out)]] = Field(default_factory=dict)
    examples: Literal["existing", "active", "with_future_rows"] = "existing"
    last: float | None = Field(None, gt=0)  # how lately an active entity had a row
    every: float | None = Field(None, gt=0)
    steps: int | None = Field(None, ge=1)  # the most times in validation, and in the test

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if (self.column is None) != (self.label in ("any", "none", "count")):
            raise ValueError(
                f"`label: {self.label}` takes no column. Put a condition under where"
                if self.column
                else f"`label: {self.label}` needs a column"
            )
        if self.needs_rows and self.examples != "with_future_rows":
            raise ValueError(
                f"a window without rows has no {self.label}. Set `examples: with_future_rows` to score only "
                "the entities that turn out to have one, or predict a sum or a count"
            )
        if self.examples == "with_future_rows" and self.is_binary and not self.where:
            raise ValueError("with_future_rows would give every example one label. Remove it, or add where")
        if (self.last is None) == (self.examples == "active"):
            raise ValueError("`examples: active` and last go together, as in `last: 90` for a row in 90 days")
        if self.every and self.next > MOST_OVERLAP * self.every:
            raise ValueError(f"next may be at most {MOST_OVERLAP:,} times every")
        return self

    @property
    def is_binary(self) -> bool:
        return self.label in ("any", "none")

    @property
    def needs_rows(self) -> bool:
        return self.label in ("mean", "min", "max")

    @property
    def columns(self) -> list[str]:
        return [*self.where, *filter(None, [self.column])]
