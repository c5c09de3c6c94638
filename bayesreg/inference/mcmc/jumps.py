"""Metropolis jumps between known modes, which no small steps could join.

A jump from mode a to mode b adds their difference to the state, and one from b to a undoes it. Half
the jumps also stretch u from the shape of a to that of b. The plain ones suit modes that differ in
a few rows, and work wherever the other coefficients are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.errors import ErrorDensity, log_prior
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.linalg.triangular import log_determinant, solve


class Peak(NamedTuple):
    """The state at a mode, and the triangular root of u's precision there."""

    state: State
    R: Array


class Jump(NamedTuple):
    """The map from the neighbourhood of one mode to that of another."""

    start: State
    end: State
    stretch: Array
    log_jacobian: float

    @classmethod
    def between(cls, a: Peak, b: Peak) -> "Jump":
        return cls(a.state, b.state, solve(b.R, a.R), log_determinant(a.R) - log_determinant(b.R))

    def __call__(self, state: State, stretched: Array) -> State:
        (theta, t, sigma2, u, local), a, b = state, self.start, self.end
        return State(
            theta + (b.theta - a.theta),
            t + (b.t - a.t),
            sigma2 * (b.sigma2 / a.sigma2),
            b.u + np.where(stretched, (u - a.u) @ self.stretch.T, u - a.u),
            local * (b.local / a.local),
        )


def jump(
    state: State,
    pairs: Sequence[tuple[Jump, Jump]],
    errors: ErrorDensity,
    scales: PriorVariances,
    rng: np.random.Generator,
) -> None:
    """Offer each chain one jump of each pair, which holds a jump and its inverse."""

    def log_density(state: State) -> Array:
        return np.asarray(errors.at(state) + log_prior(state, scales))

    here = log_density(state)
    for there, back in pairs:
        forward, stretched = rng.random((2, len(here), 1)) < 0.5
        ends = zip(there(state, stretched), back(state, stretched), strict=True)
        trial = State(*(np.where(forward, *parts) for parts in ends))
        values = log_density(trial)
        jacobian = stretched * np.where(forward, there.log_jacobian, back.log_jacobian)
        accepted = values + jacobian[:, 0] + rng.standard_exponential(len(here)) > here
        for part, new in zip((*state, here), (*trial, values), strict=True):
            part[accepted] = new[accepted]
