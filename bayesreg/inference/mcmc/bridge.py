"""The marginal likelihood from posterior draws, by Meng and Wong's (1996) bridge sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.distributions.empirical import mean_error
from bayesreg.exceptions import ComparisonError
from bayesreg.inference.base import Simulation
from bayesreg.inference.mcmc.driver import CHAINS
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.posterior.base import Estimate

_LARGEST_ERROR = 0.2
DRAWS_A_DIMENSION = 16


@dataclass(frozen=True)
class Unreliable:
    """Evidence that cannot be had."""

    reason: str

    def __call__(self) -> Estimate:
        raise ComparisonError(
            f"The marginal likelihood cannot be estimated reliably: {self.reason}. Fit again with "
            'more draws or, unless the errors are AR, use loo() or compare(..., method="loo").'
        )


@dataclass(frozen=True)
class Bridge:
    """Half of each chain shapes a proposal, and the other half is weighed against it."""

    target: Target
    state: State
    log_constant: float
    simulation: Simulation

    def __call__(self) -> Estimate:
        points = self.target.points(self.state)
        d = points.shape[1]
        halves = np.array_split(points.reshape(CHAINS, -1, d), 2, axis=1)
        first, second = (half.reshape(-1, d) for half in halves)
        rough = Proposal((Mode(first.mean(axis=0), np.diag(first.std(axis=0))),))
        proposal = rough.refit(first, np.ones(len(first)))
        fresh = proposal.draw(len(points), self.simulation.rng("evidence"))
        old, new = (self.target.log_density(x) - proposal.log_density(x) for x in (second, fresh))
        odds, value = np.log(len(old) / len(new)), float(np.median(old))
        for _ in range(200):
            above, below = special.expit(new - value + odds), special.expit(value - odds - old)
            if not min(above.sum(), below.sum()) > 10:
                return Unreliable("the posterior is too far from a normal shape")()
            change = np.log(above.sum() / below.sum())
            value += float(change)
            if abs(change) < 1e-9:
                break
        errors = [mean_error(x[:, None] / x.mean(), n)[0] for x, n in ((above, 0), (below, CHAINS))]
        if (error := float(np.hypot(*errors))) > _LARGEST_ERROR:
            return Unreliable(f"its log has a Monte Carlo error of {error:.2g}")()
        return Estimate(self.log_constant + value, error)
