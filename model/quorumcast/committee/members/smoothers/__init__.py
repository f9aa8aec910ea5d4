"""Exponential smoothers."""
