"""Identifying state-space members: a linear model with its noise, then networks around it."""
