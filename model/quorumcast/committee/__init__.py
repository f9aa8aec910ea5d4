"""Fitted values and their forecasts. Arrays only: no tables and no dates."""
