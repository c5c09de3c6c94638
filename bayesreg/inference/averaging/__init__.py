"""Bayesian model averaging under g-priors, on arrays alone."""
