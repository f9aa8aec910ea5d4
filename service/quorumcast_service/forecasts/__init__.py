"""The forecast route."""
