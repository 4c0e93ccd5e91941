"""What the built-in models' declarations share."""

from typing import Annotated, Any

from pydantic import Field

from hgb.core.config import Listed, OnlyFor, SampledTraining, Training
from hgb.core.errors import HGBError
from hgb.core.names import require_name
from hgb.core.problem import Problem
from hgb.core.spec import OTHER
from hgb.tasks import Recommendation

# An outside task gets a model's node form, whose last layer then gives embeddings.
NODE_TASKS = ("node_classification", "node_regression", OTHER)
FOR_NODES = OnlyFor(*NODE_TASKS)

Layers = Annotated[int, Field(ge=1, le=256, description="hidden graph layers")]
Hidden = Annotated[int, Field(ge=1, le=8192, description="hidden width, per head where there are heads")]
Heads = Annotated[int, Field(ge=1, le=128, description="attention heads")]
Dropout = Annotated[float, Field(ge=0, lt=1, description="dropout on features")]
AttentionDropout = Annotated[float, Field(ge=0, lt=1, description="dropout on attention weights")]
Slope = Annotated[float, Field(ge=0, le=1, description="negative slope of the attention's LeakyReLU")]
MetaPaths = Annotated[Listed, Field(description="as in author-paper-author, between commas, or auto")]
ReverseEdges = Annotated[bool, Field(description="add the reverse of each relation that lacks one")]
SkipTypes = Annotated[Listed, Field(description="node types to leave out, between commas")]
FeatureSkip = Annotated[
    bool,
    OnlyFor("node_classification", "node_regression"),
    Field(description="add a linear map of the node's own features to its outputs"),
]
Pretrained = Annotated[bool, Field(description="use vectors from matrix factorisation, trained here first")]

DROPOUTS = (0.0, 0.2, 0.5, 0.7)
LINK_SETS = ("LastFM", "amazon", "PubMed")
ITEM_SETS = ("amazon-book", "last-fm", "yelp2018", "movie-lens", "music", "ml-100k")
GATNE_SETS = ("GATNE-Amazon", "GATNE-Twitter")
AS_IN_HGB = {"loss": "bce", "min_epochs": 0}
# HGB's presets for its other sets, where its general models take one-hot inputs.
FEATURELESS = {"Freebase": {"features": "none"}} | {
    name: {"features": "none", **AS_IN_HGB} for name in LINK_SETS
}
# How a link model trains under the softmax loss, unless it has a reason of its own.
RANKING = {
    "epochs": 300,
    "patience": 30,
    "validate_every": 0,
    "batch_size": 0,
    "lr": 0.01,
    "weight_decay": 1e-5,
}

# Averaging drowns a node's own features among its neighbours', unless they have a way of their own.
WITH_OWN_FEATURES = {"feature_skip": True, "lr": 0.01}


def node_defaults(config: type[Training], general: dict[str, Any], **published: Any) -> dict[str, Any]:
    """The `task_defaults` of a node model: `general` replaces the paper's, but not on a registered set."""
    papers = {key: config.model_fields[key].default for key in general} | published
    return dict.fromkeys(NODE_TASKS[:2], general) | {"node_classification if protocol=published": papers}


def link_defaults(config: type[Training], hgbs: dict[str, Any], ranking: dict[str, Any]) -> dict[str, Any]:
    """The `task_defaults` of a link model: HGB's, of which `ranking` replaces some unless loss=bce."""
    under_bce = {key: hgbs[key] if key in hgbs else config.model_fields[key].default for key in ranking}
    defaults = {"link_prediction": hgbs | ranking, "link_prediction if loss=bce": under_bce}
    if under_bce.get("validate_every") and issubclass(
        config, SampledTraining
    ):  # a check passes over the whole graph
        defaults["link_prediction if loss=bce plan=sampled"] = {"validate_every": 0}
    return defaults


def losses(problem: Problem) -> tuple[str, ...]:
    """The values of `loss` to search, for a model that predicts links and recommends too."""
    return "softmax", "bpr" if isinstance(problem.task, Recommendation) else "bce"


def skipped_types(problem: Problem, choice: str) -> list[str]:
    """The node types that a `SkipTypes` setting names."""
    skipped = [require_name("node type", name, problem.graph.num_nodes) for name in choice.split(",") if name]
    if needed := [name for name in skipped if name in problem.task.embedded_types]:
        raise HGBError(f"skip_types cannot name {needed[0]}, the type to predict for.")
    return skipped
