"""Through the public call, the posterior does not depend on how the rows arrive."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from design_checks import chunked
from numpy.testing import assert_allclose

import bayesreg as br

FORMULA = "y ~ x + log(z) + g + center(k)"
SOURCES = {
    "polars": pl.from_pandas,
    "chunks": lambda frame: chunked(frame, 37),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=5),
}
OPTIONS = {
    "flat": {},
    "g-prior, absorbed": {"prior": "g", "absorb": "firm", "weights": "w"},
    "normal": {"prior": {"x": (1, 0.1)}},
    "HC3": {"cov_type": "HC3", "weights": "w"},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 50}},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}, "absorb": "firm"},
}


def assert_same_posterior(fit, expected):
    names = fit.params.index
    assert_allclose(fit.params, expected.params[names], rtol=1e-9)
    assert_allclose(fit.conf_int(), expected.conf_int().loc[names], rtol=1e-9)
    assert_allclose(fit.scale, expected.scale, rtol=1e-9)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("options", OPTIONS)
def test_any_source(source, options, holed):
    holed = holed.sort_values("g", ignore_index=True)  # so that levels first appear late
    fit = br.bayes_ols(FORMULA, SOURCES[source](holed), **OPTIONS[options])
    expected = br.bayes_ols(FORMULA, holed, **OPTIONS[options])
    assert_same_posterior(fit, expected)
    assert_allclose(fit.resid, expected.resid, atol=1e-9)
    assert_allclose(fit.predict(holed), expected.predict(holed), atol=1e-9)


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_bayes_factor_between_a_stream_and_a_frame(absorb, data):
    def fit(formula, source):
        return br.bayes_ols(formula, source, "g", absorb=absorb)

    small = fit("y ~ x", data)
    expected = fit("y ~ x + z", data).bayes_factor(small).log
    for frame in (data, data.sample(frac=1, random_state=0).reset_index(drop=True)):
        assert_allclose(fit("y ~ x + z", chunked(frame, 50)).bayes_factor(small).log, expected)
    with pytest.raises(br.ComparisonError):
        fit("y ~ x + z", chunked(data[1:], 50)).bayes_factor(small)


@pytest.mark.parametrize("options", ["flat", "g-prior, absorbed", "normal"])
def test_update_equals_the_pooled_fit(options, holed):
    holed = holed.sort_values("firm")
    once = chunked(holed[:130], 40)()
    fit = br.bayes_ols("y ~ x + log(z)", once, **OPTIONS[options]).update(holed[130:])
    assert_same_posterior(fit, br.bayes_ols("y ~ x + log(z)", holed, **OPTIONS[options]))


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"weights": "w"}])
def test_absorb_equals_dummies(options, holed):
    fit = br.bayes_ols(FORMULA, chunked(holed, 60), absorb="firm", **options)
    dummies = br.bayes_ols(f"{FORMULA} + C(firm)", holed, **options)
    assert_same_posterior(fit, dummies)
    assert_allclose(fit.predict(holed), dummies.predict(holed), atol=1e-9)


def test_many_rows_match_statsmodels(data):
    frame = data.sample(70_000, replace=True, random_state=0, ignore_index=True).sort_values("g")
    frame["y"] += np.random.default_rng(0).normal(size=len(frame))
    formula = "y ~ x*g + np.log(z) + b"
    expected = smf.wls(formula, frame, weights=frame.w).fit()
    intervals = br.bayes_ols(formula, frame, weights="w").conf_int()
    assert_allclose(intervals, expected.conf_int(), rtol=1e-9)
