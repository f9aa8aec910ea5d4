"""From a request to a table of forecasts."""
