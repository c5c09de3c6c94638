"""Predictions under one inequality, for which many rows take shorter rules than a few do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesreg as br


@pytest.mark.parametrize(
    ("prior", "rows"), [("flat", 6), ("flat", 546), ("hyper-g", 546), ({"lotsize": (0, 10)}, 12)]
)
def test_many_rows_get_the_answers_of_a_few(prior, rows):
    houses = br.datasets.load("houses")
    data = houses[:: len(houses) // rows]
    fit = br.bayes_ols("price ~ lotsize + bedrooms", data, prior).restrict("bedrooms > 2e4")
    new, some = houses[::5], slice(20, None, 10)
    many, few = fit.get_prediction(new), fit.get_prediction(new[some])
    assert_allclose(many.summary_frame()[some], few.summary_frame(), rtol=1e-7, atol=1e-2)
    assert_allclose(many.predicted_median[some], few.predicted_median, rtol=1e-7)
    for method in ("cdf", "logpdf"):
        y = np.asarray(new.price)
        assert_allclose(getattr(many, method)(y)[some], getattr(few, method)(y[some]), rtol=1e-6)
