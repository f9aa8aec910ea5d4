"""A committee as a state-space map."""
