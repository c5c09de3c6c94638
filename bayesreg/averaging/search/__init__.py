"""Markov chain Monte Carlo over models, for when there are too many to enumerate.

`exploration` runs the `sampler`, whose moves rest on `chains` and `modes`, and reports `estimates`.
"""
