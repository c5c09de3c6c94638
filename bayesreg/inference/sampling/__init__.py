"""Simulation, for the priors and errors that leave more than one integral."""

from bayesreg.inference.sampling.fit import sample_posterior, sample_shrinkage

__all__ = ["sample_posterior", "sample_shrinkage"]
