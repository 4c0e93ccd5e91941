"""HGB's tab-separated files for node classification."""

from hgb.datasets.hgb_format.reader import DATA_FILES, INFO, NODES, TEST_LABELS, read_content

__all__ = ["DATA_FILES", "INFO", "NODES", "TEST_LABELS", "read_content"]
