"""Posteriors inside linear inequalities, and the probability of those inequalities."""
