"""Encoders with nothing to train, for the floors."""

from typing import ClassVar

import torch
from torch import Tensor

from hgb import ops
from hgb.core.graph import Array
from hgb.core.space import SHARED, Space
from hgb.heads.items import ItemHead, Recommending
from hgb.heads.links import LinkHead, LinkScoring
from hgb.nn import Encoder, PairDecoder


class FixedLinks(LinkHead):
    Config = LinkScoring
    encoder: "FixedRows"

    def make_decoder(self) -> PairDecoder:
        return self.encoder.decoder or PairDecoder()


class FixedItems(ItemHead):
    Config = Recommending


# For a floor that must keep its own answer, whatever validation would prefer.
AS_GIVEN = {
    task: {"protocol": "published", "balance": 0.0}
    for task in ("node_classification", "graph_classification")
}


class FixedRows(Encoder):
    """A given row for each node: its outputs, or an embedding for `decoder`."""

    task_heads = {"link_prediction": FixedLinks, "recommendation": FixedItems}
    floor = True
    inductive = True
    space: ClassVar[Space] = dict.fromkeys(SHARED, ())
    emits_logits = True
    types_read = ()
    rows: Tensor

    def __init__(self, rows: Array | Tensor, decoder: PairDecoder | None = None) -> None:
        super().__init__()
        self.register_buffer("rows", torch.as_tensor(rows), persistent=False)  # rebuilt from data and seed
        self.width, self.decoder = rows.shape[1], decoder

    def step_bytes(self, nodes: Array) -> int:
        return len(nodes) * self.width * self.rows.element_size()

    def forward(self, plan: Array) -> Tensor:
        return ops.take_rows(self.rows, plan)
