"""Training batches of small networks."""
