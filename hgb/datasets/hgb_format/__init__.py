"""HGB's tab-separated files for node classification and link prediction."""

from hgb.datasets.hgb_format.graph import NODES
from hgb.datasets.hgb_format.node_task import TEST_LABELS
from hgb.datasets.hgb_format.reader import LAYOUTS, find_task, parsed_files, read_content

__all__ = ["LAYOUTS", "NODES", "TEST_LABELS", "find_task", "parsed_files", "read_content"]
