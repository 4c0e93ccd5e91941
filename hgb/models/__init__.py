"""The built-in models. Each is built as `Model(problem, config)`, and goes by its module's name.

A subclass is a model of its own, which inherits the tasks, settings, presets, search space and recipe.
"""

from hgb.models.auto import Auto
from hgb.models.common_neighbours import CommonNeighbours
from hgb.models.earlier_labels import EarlierLabels
from hgb.models.ease import EASE
from hgb.models.gat import GAT
from hgb.models.gatne import GATNE
from hgb.models.gbdt import GBDT
from hgb.models.gcn import GCN
from hgb.models.gcnii import GCNII
from hgb.models.graph_unet import GraphUNet
from hgb.models.gtn import GTN
from hgb.models.han import HAN
from hgb.models.hetgnn import HetGNN
from hgb.models.hetsann import HetSANN
from hgb.models.hgt import HGT
from hgb.models.hinormer import HINormer
from hgb.models.jknet import JKNet
from hgb.models.kgat import KGAT
from hgb.models.kgcn import KGCN
from hgb.models.kgnn_ls import KGNNLS
from hgb.models.label_propagation import LabelPropagation
from hgb.models.lightgcn import LightGCN
from hgb.models.linear import Linear
from hgb.models.magnn import MAGNN
from hgb.models.majority import Majority
from hgb.models.median import Median
from hgb.models.mf import MF
from hgb.models.mlp import MLP
from hgb.models.popularity import Popularity
from hgb.models.pshgcn import PSHGCN
from hgb.models.random import Random
from hgb.models.rgcn import RGCN
from hgb.models.rphgnn import RpHGNN
from hgb.models.rshn import RSHN
from hgb.models.sage import SAGE
from hgb.models.sehgnn import SeHGNN
from hgb.models.simple_hgn import SimpleHGN
from hgb.models.slotgat import SlotGAT

__all__ = [
    "EASE",
    "GAT",
    "GATNE",
    "GBDT",
    "GCN",
    "GCNII",
    "GTN",
    "HAN",
    "HGT",
    "KGAT",
    "KGCN",
    "KGNNLS",
    "MAGNN",
    "MF",
    "MLP",
    "PSHGCN",
    "RGCN",
    "RSHN",
    "SAGE",
    "Auto",
    "CommonNeighbours",
    "EarlierLabels",
    "GraphUNet",
    "HINormer",
    "HetGNN",
    "HetSANN",
    "JKNet",
    "LabelPropagation",
    "LightGCN",
    "Linear",
    "Majority",
    "Median",
    "Popularity",
    "Random",
    "RpHGNN",
    "SeHGNN",
    "SimpleHGN",
    "SlotGAT",
]

BUILT_IN = {model.__module__.rpartition(".")[2]: model for model in map(globals().__getitem__, __all__)}


def definition(model: type) -> str:
    """Changes when a member of the class is replaced, or one of its presets is."""
    return repr({key: value for key, value in vars(model).items() if callable(value) or "__" not in key})


AS_DEFINED = {name: definition(model) for name, model in BUILT_IN.items()}
