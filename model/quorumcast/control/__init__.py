"""A committee as a plant's model: simulation, linearisation, predictive control and export."""
