"""Findings from the numbers that a run recorded."""

from lamella.diagnosis.finding import Finding
from lamella.diagnosis.rules import Facts, diagnose

__all__ = ["Facts", "Finding", "diagnose"]
