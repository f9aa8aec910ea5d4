"""Files to tables of raw cells, and results to files."""
