"""Small neural networks that are trained on all series of a table together."""
