"""Predictions with instruments for many rows at once, which share work that a few do not."""

import numpy as np
from numpy.testing import assert_allclose

import bayesreg as br

WAGES = br.datasets.load("wages")


def test_clustered_intervals_of_many_rows_are_those_of_a_few():
    fit = br.bayes_iv("log(wage) ~ exper + tenure + [educ ~ sibs]", WAGES, cluster="age")
    many, few = (fit.get_prediction(rows).summary_frame() for rows in (WAGES, WAGES[300::250]))
    assert_allclose(many.loc[few.index], few, rtol=1e-6)


def test_the_density_of_a_new_response_with_two_effects_gives_its_probabilities():
    fit = br.bayes_iv("log(wage) ~ exper + [educ + iq ~ sibs + age + tenure]", WAGES)
    y, prediction = np.linspace(6.3, 7.3, 41), fit.get_prediction(WAGES.iloc[[0] * 41])
    inside = np.trapezoid(np.exp(prediction.logpdf(y)), y)
    assert_allclose(inside, np.ptp(prediction.cdf(y)), atol=0.02)
    assert np.isfinite(prediction.logpdf(-1e3)).all()
