"""Routes that make jobs: training, retraining and backtests."""
