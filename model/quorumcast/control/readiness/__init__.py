"""Whether a model is fit to control its plant."""
