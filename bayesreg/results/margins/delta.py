"""Average effects under a sandwich posterior, by the delta method.

The sandwich is itself a first-order approximation. To that order an effect is linear in the
parameters, so it has a standard error and degrees of freedom of its own, as a coefficient has.
"""

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.likelihoods.outcomes.robust import RobustOutcome
from bayesreg.likelihoods.problem import Solution
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.adjusted import embed
from bayesreg.posterior.base import Posterior
from bayesreg.posterior.jointly import whole

_STEP = 1e-4  # in an index


class DeltaMethod:
    """The parameters at which to find the effects, and the posterior that those values give."""

    def __init__(self, solution: Solution, likelihood: RobustOutcome) -> None:
        self._space, self._likelihood = solution.problem.substitution, likelihood
        self._joint, statistic = whole(solution.posterior), likelihood.design.statistic
        self._centre = self._joint.centre()
        middle = likelihood.sample_at(solution.posterior, self._centre[None]).parameters
        sizes = statistic.column_norms[:-1] / np.sqrt(statistic.n * middle.get("sigma2", 1.0))
        self._steps = _STEP / np.append(np.where(sizes > 0, sizes, 1), np.ones(len(middle)))
        moves = np.vstack([0 * self._steps, np.diag(self._steps), -np.diag(self._steps)])
        self.sample = likelihood.sample_at(solution.posterior, self._centre + moves)

    def posterior(self, effects: Array) -> tuple[Posterior, Mask]:
        """From the effects at `sample`: their posterior, and which of them rest on one cluster."""
        (at_centre,), up, down = np.split(effects, [1, 1 + len(self._steps)])
        slopes = (up - down).T / (2 * self._steps)
        joint = embed(self._joint, AffineMap(at_centre - slopes @ self._centre, slopes))
        return joint, self._likelihood.rest_on_one(self._space, slopes)
