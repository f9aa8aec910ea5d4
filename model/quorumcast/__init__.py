"""Forecasting with committees of small neural networks."""
