"""Intervals, from held-out errors."""
