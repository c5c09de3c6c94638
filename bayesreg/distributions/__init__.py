"""Scalar distributions: the marginal posteriors behind every mean, interval and density.

`base` has the interface, which holds many at a time so that a whole table is one call.
"""
