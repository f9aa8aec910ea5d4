"""Routes that follow jobs."""
