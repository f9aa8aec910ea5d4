"""Members with a state of their own, which a Kalman filter estimates from the history."""
