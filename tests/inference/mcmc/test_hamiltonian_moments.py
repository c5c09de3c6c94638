"""Hamiltonian Monte Carlo on logs of gamma variables, whose moments are known."""

import numpy as np
import pytest
from scipy import special

from bayesreg.inference.mcmc.density import Density, newton
from bayesreg.inference.mcmc.hamiltonian import Hamiltonian

D = 40


class LogGamma(Density):
    def __init__(self, shape):
        self.shape = shape

    def log_density(self, points):
        return (self.shape * points - np.exp(points)).sum(axis=1)

    def gradient(self, points):
        return self.shape - np.exp(points)


def chains(shape):
    density = LogGamma(shape)
    mode = newton(density, np.zeros(D))
    return Hamiltonian(density, mode, np.tile(mode.centre, (4, 1)), np.random.default_rng(0))


@pytest.mark.parametrize("shape", [2.0, 20.0])
def test_draws_have_the_exact_moments(shape):
    draws = chains(shape).advance(2000, 1, lambda _: None)
    z = (draws - special.digamma(shape)) / np.sqrt(special.polygamma(1, shape))
    assert z.mean() == pytest.approx(0, abs=0.01)
    assert z.var() == pytest.approx(1, abs=0.02)


def test_warm_up_finds_the_mean_of_a_nearly_normal_density():
    errors = (chains(20.0).mode.centre - special.digamma(20)) * np.sqrt(20)
    assert np.sqrt(np.mean(errors**2)) < 0.03  # the mode is 0.11 sds away
