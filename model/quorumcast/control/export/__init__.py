"""A plant's model as a file for other tools."""
