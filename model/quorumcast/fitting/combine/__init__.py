"""Seats and weights, from held-out forecasts."""
