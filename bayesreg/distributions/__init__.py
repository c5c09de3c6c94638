"""Distributions of one number, held many at a time so that a whole table is one call."""
