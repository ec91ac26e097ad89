"""Checks on rows: whether new ones have drifted, and whether a column gives the target away."""
