"""The keys of a node type that say which columns are features, and how to encode them."""

from typing import Literal

from pydantic import Field

from hgb.core.sections import Names, Section


class FeatureColumns(Section):
    numeric: Names = Field(default_factory=list)
    scale: Literal["standard", "log", "none"] = "standard"
    categorical: Names = Field(default_factory=list)
    text: Names = Field(default_factory=list)
    tokens: Literal["words", "characters"] = "words"
    vocabulary: int = Field(2000, ge=1, le=1_000_000)

    @property
    def features(self) -> list[str]:
        return [*self.numeric, *self.categorical, *self.text]
