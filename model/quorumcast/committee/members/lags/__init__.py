"""Networks and linear models on recent values."""
