"""General checks for leaks and faults in a dataset. Reports hold counts and scores, never a test answer."""

from hgb.evaluation.audit.render import as_card, as_text
from hgb.evaluation.audit.report import audit_dataset, describe_registered

__all__ = ["as_card", "as_text", "audit_dataset", "describe_registered"]
