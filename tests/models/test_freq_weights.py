"""A fit with `freq_weights` equals the fit to the rows so repeated."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br

RNG = np.random.default_rng(3)
WAGES = br.datasets.load("wages")[["wage", "educ", "exper", "iq", "age", "urban"]][:90].assign(
    n=RNG.choice([0, 1, 1, 2, 3, 7], 90),
    w=RNG.uniform(0.5, 3, 90),
    firm=np.r_[RNG.integers(0, 8, 84), 8:14],  # some firms have one row, and some one observation
    iq=lambda d: d.iq.mask(d.index % 23 == 5),
)
LONG = WAGES.loc[WAGES.index.repeat(WAGES.n)].reset_index(drop=True).drop(columns="n")
FORMULA = "log(wage) ~ educ + center(exper) + iq"


def both(formula=FORMULA, prior="flat", call=br.bayes_ols, **options):
    counted = call(formula, WAGES, prior, freq_weights="n", **options)
    return counted, call(formula, LONG, prior, **options)


def assert_same(fit, long, rtol=1e-8):
    assert (fit.nobs, fit.df_resid) == (long.nobs, long.df_resid)
    assert fit.model.design.n_dropped == long.model.design.n_dropped
    assert_allclose(fit.summary_frame(), long.summary_frame(), rtol, 1e-12)
    assert_allclose(fit.rsquared, long.rsquared, rtol)
    assert_allclose(fit.solution.log_evidence.value, long.solution.log_evidence.value, rtol)


@pytest.mark.parametrize("prior", ["flat", "g", "hyper-g/n", "ridge", {"educ": (0.1, 0.02)}])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "absorb": "firm"}])
def test_priors_and_loo(prior, options):
    fit, long = both(prior=prior, **options)
    assert_same(fit, long)
    ours, theirs = fit.loo(), long.loo()
    assert_allclose([ours.elpd, ours.se], [theirs.elpd, theirs.se], 1e-8)
    assert_allclose(ours.pointwise.repeat(ours.freq_weights), theirs.pointwise, 1e-7)
    assert_allclose(fit.resid.repeat(WAGES.n[fit.resid.index]), long.resid, atol=1e-9)


@pytest.mark.parametrize("term", ["standardize(iq, ddof=1)", "poly(iq, 3)", "bs(iq, df=5)"])
def test_transforms_learn_from_the_observations(term):
    assert_same(*both(f"wage ~ {term}"))


@pytest.mark.parametrize("absorb", [None, "firm"])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "firm", ["firm", "age"]])
@pytest.mark.filterwarnings("ignore:This sandwich")
def test_sandwiches(kind, absorb):
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": kind}}
    robust = {"cov_type": kind} if kind[0] == "H" else robust
    fit, long = both(weights="w", absorb=absorb, **robust)
    assert_allclose(fit.summary_frame(), long.summary_frame(), 1e-8)


def test_against_statsmodels():
    fit = br.bayes_ols("wage ~ educ", WAGES, freq_weights=WAGES.n, cov_type="HC3")
    assert_allclose(
        fit.conf_int(), smf.ols("wage ~ educ", LONG).fit("qr", "HC3", use_t=True).conf_int()
    )


@pytest.mark.parametrize("errors", ["t", br.Heteroskedastic("age"), br.RandomIntercept("firm")])
@pytest.mark.filterwarnings("ignore::bayesreg.BayesRegWarning")
def test_error_models(errors):
    fit, long = both(prior="g", errors=errors, weights="w", draws=2000)
    if isinstance(errors, br.Heteroskedastic):  # sampled from other rows, so with other draws
        ours, theirs = fit.diagnostics().mcse, long.diagnostics().mcse
        for name, error in np.hypot(ours, theirs).items():
            assert abs(fit.marginal(name).mean() - long.marginal(name).mean()) < 4 * error
        factor = fit.bayes_factor(long)
        assert abs(factor.log) < 4 * factor.mcse < 0.2
    else:
        assert_allclose(fit.summary_frame(), long.summary_frame(), 1e-6)
    assert_allclose(fit.loo().elpd, long.loo().elpd, 1e-2)
    assert fit.resid.index.equals(fit.get_prediction().row_labels)
    assert fit.resid.index.equals(WAGES.query("n > 0").dropna().index)


def test_averaging_streams_arrays_and_updates():
    fit, long = both(prior="benchmark", call=br.bma)
    assert_allclose(fit.inclusion_probs, long.inclusion_probs, 1e-9)
    long = br.bayes_ols(FORMULA, LONG, "g")
    for data in ([WAGES[:40], WAGES[40:]], dd.from_pandas(WAGES, 2)):
        assert_same(br.bayes_ols(FORMULA, data, "g", freq_weights="n"), long)
    first = br.bayes_ols("wage ~ educ", WAGES[:40], "g", freq_weights=WAGES.n.to_numpy()[:40])
    long = br.bayes_ols("wage ~ educ", LONG, "g")
    assert_same(first.update(WAGES[40:], freq_weights="n"), long)
    X = WAGES[["educ"]].assign(const=1.0)[["const", "educ"]]
    assert_same(br.GPriorModel(WAGES.wage, X, freq_weights=WAGES.n).fit(), long)


def test_comparison_with_the_repeated_rows():
    (big, long_big), (small, long_small) = both("wage ~ educ + age", "g"), both("wage ~ educ", "g")
    for method in ("exact", "bic", "fractional", "loo"):
        expected = br.compare(long_big, long_small, method=method)
        for fits in ((big, small), (big, long_small), (long_big, small)):
            assert_allclose(br.compare(*fits, method=method), expected, 1e-8, 1e-10)


def test_other_counts_are_other_data():
    counts = np.arange(90) % 3 + 1
    a, b = (br.bayes_ols("wage ~ educ", WAGES, "g", freq_weights=n) for n in (counts, counts[::-1]))
    with pytest.raises(br.ComparisonError, match="different rows"):
        a.bayes_factor(b)


def test_billions_of_observations_are_never_repeated():
    cells = pd.DataFrame(
        {"x": [0, 0, 1, 1.0], "y": [0, 1, 0, 1.0], "n": np.r_[3, 1, 1, 3] * 10**10}
    )
    fit = br.bayes_ols("y ~ center(x)", cells, freq_weights="n")
    assert fit.nobs == 8 * 10**10
    assert_allclose(fit.params, [0.5, 0.5])
    assert_allclose(fit.loo().elpd / fit.nobs, -np.log(2 * np.pi * np.e * 3 / 16) / 2)
    robust = br.bayes_ols("y ~ center(x)", cells, freq_weights="n", cov_type="HC3")
    assert_allclose(robust.bse.iloc[1], np.sqrt(2 * 3 / 16 / 4e10))
    for errors in (br.RandomIntercept("g"), br.Heteroskedastic("x")):
        twice = pd.concat([cells.assign(g=0), cells.assign(g=1)]).assign(n=lambda d: d.n // 100)
        fit = br.bayes_ols("y ~ x", twice, freq_weights="n", errors=errors)
        assert_allclose(fit.bse["x"], np.sqrt(2 * 3 / 16 / 8e8), 0.1)


@pytest.mark.parametrize(
    ("count", "fault"), [(1.5, "fractions"), (-1, "negative"), (np.inf, "too large")]
)
def test_bad_counts_are_named(count, fault):
    with pytest.raises(br.DataError, match=f"{fault} in .*17"):
        br.bayes_ols(
            FORMULA, WAGES, freq_weights=WAGES.n.astype(float).mask(WAGES.index == 17, count)
        )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("wage ~ lag(educ)", {}),
        ("wage ~ educ.shift(1)", {}),
        ("wage ~ I(educ - educ.mean())", {}),
        ("wage ~ educ", {"errors": br.AR(1)}),
        ("wage ~ educ", {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
    ],
)
def test_what_depends_on_other_rows_is_refused(formula, options):
    with pytest.raises(br.BayesRegError, match="freq_weights"):
        br.bayes_ols(formula, WAGES, freq_weights="n", **options)
