"""Selecting the members of a local ensemble, and weighing them, by their held-out forecasts."""
