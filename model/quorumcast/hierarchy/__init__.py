"""Totals of a model's series, forecast with them so that all add up.

A total is never stored. Its rows are summed from its series, and fitted, when it is asked for, so
it follows every append, new series and retirement.
"""
