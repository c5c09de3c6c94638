"""The driver thins until the draws are effective, and no further."""

import numpy as np
import pytest
from scipy import signal

from bayesreg.inference.base import Simulation
from bayesreg.inference.mcmc.driver import CHAINS, Kernel, run
from bayesreg.posterior.base import Sample


class OneSlow(Kernel):
    """Independent draws, but for an autoregression in one column."""

    most_thinning = 48

    def __init__(self, column, rho):
        self.column, self.rho, self.rng = column, rho, np.random.default_rng(0)

    def advance(self, count, thin, tick):
        self.thin, draws = thin, self.rng.normal(size=(CHAINS, count, 500))
        rho, slow = self.rho**thin, draws[:, :, self.column]
        slow[:] = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], slow)
        return draws


@pytest.mark.parametrize(
    ("column", "rho", "least", "most"), [(5, 0.0, 1, 2), (5, 0.8, 4, 48), (-1, 0.8, 6, 48)]
)
def test_few_draws_of_many_coefficients_are_thinned_only_for_a_slow_one(column, rho, least, most):
    kernel = OneSlow(column, rho)
    simulation = Simulation(draws=400, seed=0, progress=False)
    run(kernel, lambda x: Sample(x[:, :-1], {"tau": x[:, -1]}, CHAINS), simulation)
    assert least <= kernel.thin <= most
