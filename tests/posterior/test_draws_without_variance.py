"""Draws from a model with no error variance, such as a probit, answer every question."""

import numpy as np
import pytest
from scipy import stats

from bayesreg.exceptions import BayesRegError
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.base import LinearPredictive, Region, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.embedded import Embedded
from bayesreg.posterior.truncated.inequalities import truncate

THETA = np.random.default_rng(0).normal(1, 1, (1000, 1))
BETA = Embedded(Draws(Sample(THETA, {})), AffineMap(np.array([0, 3.0]), np.array([[1.0], [0]])))
FIRST = np.array([[1.0, 0]])


def test_noise_has_unit_variance():
    latent = BETA.predictive(lambda _: LinearPredictive(FIRST, noise=1.0))
    assert latent.sf(np.zeros(1))[0] == pytest.approx(stats.norm.cdf(THETA).mean())


def test_truncation_keeps_the_draws_inside():
    rng, above = np.random.default_rng(0), np.array([np.inf])
    inside, log_p = truncate(BETA, Region(FIRST, np.zeros(1), above), 100, rng)
    assert inside.centre() == pytest.approx([THETA[THETA > 0].mean(), 3])
    assert log_p.value == pytest.approx(np.log((THETA > 0).mean()))
    with pytest.raises(BayesRegError, match=r"more draws\.$"):
        truncate(BETA, Region(FIRST, np.array([4.0]), above), 100, rng)
