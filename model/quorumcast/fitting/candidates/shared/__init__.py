"""Training the networks that all series of a model share."""
