"""Fitting exponential smoothers."""
