"""The marginal likelihood from posterior draws, by Meng and Wong's (1996) bridge sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.threads import one_blas_thread
from bayesreg.distributions.empirical import mean_error
from bayesreg.exceptions import ComparisonError
from bayesreg.inference.base import Simulation
from bayesreg.inference.mcmc.driver import CHAINS
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.posterior.base import Estimate

_LARGEST_ERROR = 0.2  # of the log marginal likelihood; past it, the error is itself unreliable
_LEAST_OVERLAP = 10  # draws' worth of each sample that must lie where the other does
_TOLERANCE, _MOST_STEPS = 1e-9, 200  # far under any Monte Carlo error; a few steps usually do
DRAWS_A_DIMENSION = 16  # that fitting the proposal needs


def solve_bridge(
    posterior: Array, weights: Array, proposal: Array, least_overlap: float = 0.0
) -> tuple[float, Array, Array] | None:
    """The c at which Σ expit(proposal − c) = Σ weights · expit(c − posterior), and those expits.

    `posterior` and `proposal` are log(unnormalised posterior / proposal density) at draws from
    each. Then c + log(Σ weights / proposals) is the log normalising constant. None if either sum
    is at most `least_overlap`.
    """
    c = float(np.median(posterior) - np.log(weights.sum() / len(proposal)))
    for _ in range(_MOST_STEPS):
        new, old = special.expit(proposal - c), special.expit(c - posterior)
        left, right = new.sum(), weights @ old
        if not min(left, right) > least_overlap:
            return None
        # Newton's step on log(left / right), but never longer than Meng and Wong's.
        slope = 2 - new @ new / left - weights @ old**2 / right
        step = float(np.log(left / right) / max(slope, 1))
        c += step
        if abs(step) < _TOLERANCE:
            break
    return c, new, old


@dataclass(frozen=True)
class Unreliable:
    """A marginal likelihood that cannot be estimated, and says why when asked for."""

    reason: str

    def __call__(self) -> Estimate:
        raise ComparisonError(
            f"The marginal likelihood cannot be estimated reliably: {self.reason}. Fit again with "
            'more draws or, unless the errors are AR, use loo() or compare(..., method="loo").'
        )


@dataclass(frozen=True)
class Bridge:
    """The log marginal likelihood. Half of each chain fits the proposal for the other half."""

    log_density: Callable[[Array], Array]
    points: Array  # the chains, one after another
    log_constant: float
    simulation: Simulation
    guess: Proposal | None = None  # which the fitted proposal leans towards

    def __call__(self) -> Estimate:
        return self._outcome() if isinstance(self._outcome, Unreliable) else self._outcome

    @cached_property
    @one_blas_thread()
    def _outcome(self) -> Estimate | Unreliable:
        """Kept, since a refusal takes as long to find as an estimate does."""
        points, d = self.points, self.points.shape[1]
        halves = np.array_split(points.reshape(CHAINS, -1, d), 2, axis=1)
        first, second = (half.reshape(-1, d) for half in halves)
        rough = Proposal((Mode(first.mean(axis=0), np.diag(first.std(axis=0))),))
        proposal = (self.guess or rough).refit(first, np.ones(len(first)))
        fresh = proposal.draw(len(points), self.simulation.rng("evidence"))
        old, new = (self.log_density(x) - proposal.log_density(x) for x in (second, fresh))
        solution = solve_bridge(old, np.ones(len(old)), new, _LEAST_OVERLAP)
        if solution is None:
            return Unreliable("the posterior is too far from a normal shape")
        c, at_new, at_old = solution
        proposal_error = mean_error(at_new[:, None] / at_new.mean(), 0)[0]
        chain_error = mean_error(at_old[:, None] / at_old.mean(), CHAINS)[0]
        if (error := float(np.hypot(proposal_error, chain_error))) > _LARGEST_ERROR:
            return Unreliable(f"its log has a Monte Carlo error of {error:.2g}")
        return Estimate(self.log_constant + c + float(np.log(len(old) / len(new))), error)
