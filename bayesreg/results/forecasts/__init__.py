"""Dynamic forecasts, in which the lags of later periods are the responses of earlier ones."""
