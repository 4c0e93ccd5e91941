"""The parts that models are made of. The built-in ones are written with these."""

from hgb.nn.attention import EdgeTypeTerm, GraphAttention
from hgb.nn.decoders import Bilinear, DistMult, PairDecoder
from hgb.nn.edges import (
    merged_edges,
    symmetrically_normalised,
    typed_edges,
    with_inverses,
    with_reverse_relations,
    with_self_loops,
)
from hgb.nn.encoder import BlockEncoder, Encoder, Transform
from hgb.nn.fusion import PathFusion
from hgb.nn.init import linear_default, uniform, xavier_normal, xavier_uniform
from hgb.nn.labels import NeighbourLabels
from hgb.nn.layered import LayeredEncoder
from hgb.nn.memory import reserve
from hgb.nn.projection import FeatureMap, FeatureMatrix, TypeProjection
from hgb.nn.recipe import Phase, Recipe, Step, WarmStart
from hgb.nn.seeding import run_random, step_random
from hgb.nn.trace import is_tracing, traced
from hgb.nn.typed import Runs, relation_rows, typed_linear
from hgb.walks.directions import Direction, both_ways

__all__ = [
    "Bilinear",
    "BlockEncoder",
    "Direction",
    "DistMult",
    "EdgeTypeTerm",
    "Encoder",
    "FeatureMap",
    "FeatureMatrix",
    "GraphAttention",
    "LayeredEncoder",
    "NeighbourLabels",
    "PairDecoder",
    "PathFusion",
    "Phase",
    "Recipe",
    "Runs",
    "Step",
    "Transform",
    "TypeProjection",
    "WarmStart",
    "both_ways",
    "is_tracing",
    "linear_default",
    "merged_edges",
    "relation_rows",
    "reserve",
    "run_random",
    "step_random",
    "symmetrically_normalised",
    "traced",
    "typed_edges",
    "typed_linear",
    "uniform",
    "with_inverses",
    "with_reverse_relations",
    "with_self_loops",
    "xavier_normal",
    "xavier_uniform",
]
