"""The posterior odds of moving from one model to another."""

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.averaging.chains import Chains
from bayesreg.averaging.shrinkage import Shrinkage
from bayesreg.averaging.space import ModelSpace


def log_weights_of(space: ModelSpace, shrinkage: Shrinkage, models: Mask) -> Array:
    """The log of prior × Bayes factor of each model; −∞ where heredity or rank rules it out."""
    q, u = models @ space.widths, np.full(len(models), np.nan)
    allowed = (q <= space.df) & (space.eligible(models) >= models).all(axis=1)
    u[allowed] = space.unexplained(models[allowed])
    logs, valid = np.full(len(models), -np.inf), ~np.isnan(u)
    log_prior = space.log_prior[models[valid].sum(axis=1) - space.forced]
    logs[valid] = shrinkage.log_bf(q[valid], u[valid]) + log_prior
    return logs


class ScoredChains(Chains):
    """Chains that know the posterior odds of every flip."""

    def __init__(self, space: ModelSpace, shrinkage: Shrinkage, included: Mask) -> None:
        super().__init__(space, included)
        self.shrinkage = shrinkage
        edges = [(t, p) for t, parents in enumerate(space.parents) for p in parents]
        self.child, self.parent = np.array(edges, dtype=np.intp).reshape(-1, 2).T - space.forced

    def odds(self) -> tuple[Array, Array]:
        """Each model's log weight, and the log odds of each flip (−∞ if it is barred)."""
        space, inside = self.space, self.included
        direction = 1 - 2 * inside.astype(np.intp)
        q, size = self.q + self.base, inside.sum(axis=1)
        q_flipped = q[:, None] + direction * self.widths
        allowed = (q_flipped <= space.df) & ~self._barred(inside)
        u, u_flipped = self.neighbours(allowed)
        allowed &= u_flipped >= 0
        here = self.shrinkage.log_bf(q, u) + space.log_prior[size]
        there = self.shrinkage.log_bf(
            np.where(allowed, q_flipped, 0).ravel(), np.where(allowed, u_flipped, 1.0).ravel()
        ).reshape(allowed.shape)
        there += space.log_prior[size[:, None] + direction]
        return here, np.where(allowed, there - here[:, None], -np.inf)

    def _barred(self, inside: Mask) -> Mask:
        """Heredity: a term cannot enter before its parents, nor leave before its children."""
        barred = np.zeros_like(inside)
        if len(self.child):
            chain, edge = np.nonzero(~inside[:, self.parent])
            barred[chain, self.child[edge]] = True
            chain, edge = np.nonzero(inside[:, self.child])
            barred[chain, self.parent[edge]] = True
        return barred
