"""Each task's decoder, loss and answers. A head holds the encoder, and is the module that trains."""

from hgb.heads.base import Head, Request
from hgb.heads.classes import ClassHead, GraphHead
from hgb.heads.items import ItemHead
from hgb.heads.links import LinkHead
from hgb.heads.nodes import NodeHead
from hgb.heads.regression import RegressionHead

__all__ = ["ClassHead", "GraphHead", "Head", "ItemHead", "LinkHead", "NodeHead", "RegressionHead", "Request"]
