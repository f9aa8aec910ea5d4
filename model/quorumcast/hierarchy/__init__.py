"""Totals of a model's series.

A total is never stored or trained. Its rows and its forecast are summed from its series when it is
asked for, so it follows every append, new series and retirement.
"""
