"""Independent draws of several effects, and their evidence, from a density on the sphere.

The proposal is a mixture of angular central Gaussians, the directions of normal vectors. In terms
of the effects each is a multivariate Cauchy, as heavy-tailed as the posterior. Draws are accepted
against the largest weight seen (Caffo, Booth and Davison 2002).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError
from bayesreg.linalg.triangular import triangle
from bayesreg.posterior.base import Estimate

_PILOT, _ROUNDS = 1000, 4
_DEFENSIVE = 0.2  # the share that the starting components keep, whatever the pilot shows
_INERTIA = 10  # in draws: the weight of a component's old shape beside the new
_MOST_PROPOSALS = 300  # for each draw


class Proposal(NamedTuple):
    """A mixture of the directions of N(0, root root')."""

    shares: Array  # (J,)
    roots: Array  # (J, d, d) lower triangles

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        chosen = np.searchsorted(self.shares.cumsum()[:-1], rng.random(size))
        normal = np.einsum("sij,sj->si", self.roots[chosen], rng.normal(size=(size, self.d)))
        return np.asarray(normal / np.linalg.norm(normal, axis=1, keepdims=True))

    @property
    def d(self) -> int:
        return int(self.roots.shape[1])

    def squares(self, directions: Array) -> Array:
        """(J, S) values of ω'(root root')⁻¹ω."""
        return np.asarray(((np.linalg.inv(self.roots) @ directions.T) ** 2).sum(axis=1))

    def log_parts(self, directions: Array) -> Array:
        """(J, S) logs of each component's share times its density, where the uniform's is 1."""
        volumes = np.log(np.einsum("jii->ji", self.roots)).sum(axis=1)
        heights = (np.log(self.shares) - volumes)[:, None]
        return np.asarray(heights - self.d / 2 * np.log(self.squares(directions)))

    def refitted(self, directions: Array, weights: Array) -> "Proposal":
        """One EM step towards weighted draws, with Tyler's (1987) update of each shape."""
        own = special.softmax(self.log_parts(directions), axis=0) * weights / (weights @ weights)
        counts, roots = own.sum(axis=1), []
        for root, rows, count in zip(
            self.roots, own / self.squares(directions), counts, strict=True
        ):
            seen = self.d * (directions.T * rows) @ directions
            roots.append(np.linalg.cholesky((seen + _INERTIA * root @ root.T) / (count + _INERTIA)))
        return Proposal((counts + 1) / (counts + 1).sum(), np.array(roots))

    def beside(self, start: "Proposal") -> "Proposal":
        shares = np.append(self.shares * (1 - _DEFENSIVE), start.shares * _DEFENSIVE)
        return Proposal(shares, np.vstack([self.roots, start.roots]))


class Sphere(NamedTuple):
    """A density on the sphere, known up to a constant, and a proposal that suits it."""

    log_f: Callable[[Array], Array]
    proposal: Proposal

    @classmethod
    def of(
        cls, log_f: Callable[[Array], Array], guesses: list[Array], rng: np.random.Generator
    ) -> "Sphere":
        """Fit a proposal. Each guess is a K for which log f may be about −‖Kω‖²/2."""
        roots = []
        for K in guesses:
            _, singular, axes = np.linalg.svd(np.vstack([K, np.eye(K.shape[1])]))
            upper = triangle(axes / singular[:, None])
            roots.append(upper.T * np.sign(np.diag(upper)))
        start = fitted = Proposal(np.full(len(roots), 1 / len(roots)), np.array(roots))
        for _ in range(_ROUNDS):
            directions, logs = cls(log_f, fitted.beside(start)).weighted(_PILOT, rng)
            fitted = fitted.refitted(directions, special.softmax(logs))
        return cls(log_f, fitted.beside(start))

    def weighted(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws from the proposal, and the logs of their importance weights."""
        directions = self.proposal.draw(size, rng)
        log_q = np.logaddexp.reduce(self.proposal.log_parts(directions), axis=0)
        return directions, self.log_f(directions) - log_q

    def log_average(self, size: int, rng: np.random.Generator) -> Estimate:
        """The log of the average of f over the sphere."""
        logs = self.weighted(size, rng)[1]
        weights = np.exp(logs - logs.max())
        error = weights.std() / weights.mean() / np.sqrt(size)
        return Estimate(float(logs.max() + np.log(weights.mean())), float(error))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """`size` independent draws."""
        kept, scores, bound = np.zeros((0, self.proposal.d)), np.zeros(0), -np.inf
        for _ in range(_MOST_PROPOSALS):
            directions, logs = self.weighted(size, rng)
            bound = max(bound, logs.max())  # a higher bound also thins the earlier draws
            kept = np.vstack([kept, directions])
            scores = np.append(scores, logs + rng.standard_exponential(size))
            kept, scores = kept[scores > bound], scores[scores > bound]
            if len(kept) >= size:
                return kept[:size]
        raise BayesRegError(
            "The joint posterior of these endogenous regressors is too irregular to draw from."
        )
