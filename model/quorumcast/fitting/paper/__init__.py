"""The stages that only the preset `paper` and the report's alternative options use.

No other preset runs this code, unless a request sets `generalisation`, `components` or `pruning`,
or asks for the `combiner` "network". docs/paper.md names the paper and the report.
"""
