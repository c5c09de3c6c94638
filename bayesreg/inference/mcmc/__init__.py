"""Markov chain Monte Carlo, for the priors and errors that leave more than one integral."""
