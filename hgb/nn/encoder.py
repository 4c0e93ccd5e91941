"""What the pipeline asks of an encoder."""

from typing import Any

from torch import Tensor, nn

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.nn.decoders import PairDecoder
from hgb.nn.projection import TypeProjection
from hgb.ops.plan import full_graph, receptive_field


class Encoder(nn.Module):
    """Embeds the nodes that a step asks for."""

    width: int
    emits_logits = False  # True if the rows are already class scores, so that no classifier follows

    def plan(self, nodes: Array) -> Any:
        """Prepare to embed these nodes, given by global id. Steps over the same nodes reuse the plan."""
        return nodes

    def forward(self, plan: Any) -> Tensor:
        """[nodes, width], in the order in which the plan was given the nodes."""
        raise NotImplementedError

    def own_decoder(self) -> PairDecoder | None:
        """For link prediction, a way to score pairs that replaces the `decoder` setting."""
        return None


class BlockEncoder(Encoder):
    """An encoder that projects the features and then passes `depth` rounds of messages over `edges`."""

    def __init__(self, projection: TypeProjection, edges: ops.Block, depth: int, config: Training) -> None:
        super().__init__()
        self.projection, self.edges, self.depth = projection, edges, depth
        self.make_plan = receptive_field if config.plan == "pruned" else full_graph

    def plan(self, nodes: Array) -> ops.Plan:
        return self.make_plan(self.edges, nodes, self.depth)

    def inputs(self, plan: ops.Plan) -> Tensor:
        """The projected features of the first block's sources."""
        return ops.take_rows(self.projection(), plan.inputs)
