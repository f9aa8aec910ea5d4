"""Converting what was stored in format 2 into the trees of today."""
