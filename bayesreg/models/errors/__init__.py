"""One likelihood for each model of the errors: its refusals, its fit and its forecasts."""
