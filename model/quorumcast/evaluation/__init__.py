"""How good a model is: on past cutoffs, on appended rows and as a plant."""
