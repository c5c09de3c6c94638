"""Markov chain Monte Carlo over models, for when there are too many to enumerate.

exploration   warms the chains up, and runs them until the estimates are precise
sampler       the moves: add or drop a term, swap two, or jump between modes
chains        the chains' current models, and the posterior odds of their neighbours
modes         the modes that single moves do not connect
estimates     inclusion probabilities and the normalising constant, with their errors
"""
