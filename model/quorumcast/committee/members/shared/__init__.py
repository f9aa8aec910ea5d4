"""Networks that all series of a model share: what they read, and their forward pass."""
