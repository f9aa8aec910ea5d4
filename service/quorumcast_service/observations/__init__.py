"""Routes that append observations and score forecasts against them."""
