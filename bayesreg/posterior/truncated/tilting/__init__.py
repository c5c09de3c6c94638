"""Probabilities of, and exact draws from, a multivariate t or normal inside linear inequalities.

The method is minimax tilting: Botev (2017), "The normal law under linear restrictions", and Botev
and L'Ecuyer (2015) for the t. `geometry` orders the coordinates, `proposal` draws them one at a
time from shifted normals, and `polytope` turns those draws into answers.
"""

from bayesreg.posterior.truncated.tilting.polytope import Polytope

__all__ = ["Polytope"]
