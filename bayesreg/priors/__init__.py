"""Priors and error models as frozen values, and their binding to a design's columns."""
