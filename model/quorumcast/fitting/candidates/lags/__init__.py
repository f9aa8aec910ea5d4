"""Fitting networks and linear models on recent values."""
