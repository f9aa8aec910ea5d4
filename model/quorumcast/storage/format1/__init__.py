"""From format 1 to the trees of today. These conversions are all that is left of it."""
