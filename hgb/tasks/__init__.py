"""Splits and scoring for each kind of task."""
