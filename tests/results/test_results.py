"""Questions, predictions and summaries of a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br

FORMULA = "log(wage) ~ educ + exper + I(exper**2) + tenure"
TINY = {"y": [1, 3, 2], "x": [1, 2, 3]}


@pytest.fixture(scope="module")
def fit(wages):
    return br.bayes_ols(FORMULA, wages)


def test_linear_and_monotone_statements_are_exact(fit):
    educ = stats.t(fit.df_resid, fit.params["educ"], fit.compare_ols().loc["educ", "ols_se"])
    for text, expected in [
        ("educ < 0.07", educ.cdf(0.07)),
        ("0.06 < educ <= 0.07", educ.cdf(0.07) - educ.cdf(0.06)),
        ("educ < 0.06 | 2 * educ > 0.16", educ.cdf(0.06) + educ.sf(0.08)),
        ("exp(educ) - 1 > 0.07", educ.sf(np.log(1.07))),
        ("0.2 < educ < 0.21", educ.sf(0.2) - educ.sf(0.21)),
        ("-educ > 0.1", educ.cdf(-0.1)),
        ("precision > 5 & sigma > 0.42", fit.sigma2.cdf(0.2) - fit.sigma2.cdf(0.42**2)),
    ]:
        found = fit.prob(text)
        assert_allclose(found, expected, rtol=1e-8)
        assert isinstance(found, float)
        assert found.mcse == 0
    percent = fit.marginal("100 * (exp(educ) - 1)")
    assert_allclose(percent.interval(0.9), 100 * np.expm1(educ.interval(0.9)))
    assert_allclose(percent.pdf(7), educ.pdf(np.log(1.07)) / 107)
    assert_allclose(fit.marginal("1 - 2 * sigma").std(), 2 * fit.sigma.std(), rtol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "educ > 3 * exper & tenure > 0.015 & exper > 0",
        "educ > 0.075 | tenure > 0.02 | exper < 0",
        "educ * exper > 0.001",
        "educ / sigma2 > 0.4 & exper > 0",
    ],
)
def test_other_statements_agree_with_draws(fit, text):
    share = fit.sample(400_000, 3).eval(text.replace("&", "and").replace("|", "or")).mean()
    found = fit.prob(text)
    assert 0 < found.mcse < 0.002
    assert abs(found - share) < 4 * np.hypot(found.mcse, 0.0008)
    assert found == fit.prob(text)


def test_moments_of_nonlinear_functions(fit, wages):
    product = fit.marginal("educ * tenure")
    expected = fit.params["educ"] * fit.params["tenure"] + fit.cov_params().loc["educ", "tenure"]
    assert abs(product.mean() - expected) < 4 * product.mcse
    for text in ("-exper / (2 * I(exper**2))", "exp(educ)"):  # no mean exists
        marginal = fit.marginal(text)
        assert np.isnan(marginal.mean())
        assert np.isfinite([marginal.median(), marginal.mcse]).all()
        assert "median" in repr(marginal)
    assert np.isfinite(fit.marginal("educ / sigma").std())
    prior = br.bayes_ols(FORMULA, wages, {"educ": (0.1, 0.5)}).prior
    lognormal = prior.marginal("exp(educ)")
    assert_allclose(
        [lognormal.mean(), lognormal.var()], stats.lognorm(0.5, scale=np.e**0.1).stats()
    )


def test_a_simulated_density_leaves_out_a_point_mass(fit):
    floored, free = fit.marginal("max(exper, 0.01)"), fit.marginal("exper")
    x = np.array([0.015, 0.02, 0.03])
    assert_allclose(floored.pdf(x), free.pdf(x), rtol=0.05)
    assert floored.pdf(0.0101) < free.pdf(0.0101)


def test_undefined_functions_are_refused(fit):
    with pytest.raises(br.FormulaError, match="undefined with probability"):
        fit.marginal("log(exper)")
    assert np.isfinite(fit.restrict("exper > 0").marginal("log(exper)").median())


def test_predictive_draws_and_densities(wages):
    fit = br.bayes_ols(FORMULA, wages[:30], "hyper-g", absorb="married")
    new = wages[100:103].assign(educ=[12, np.nan, 16])
    prediction = fit.get_prediction(new, weights=[1, 1, 4])
    table, draws = prediction.summary_frame(0.2), prediction.sample(100_000, 0)
    for values in (
        fit.predict(new),
        table.sum(axis=1, min_count=1),
        draws.mean(),
        prediction.logpdf(1),
    ):
        assert values.isna().to_dict() == {100: False, 101: True, 102: False}
    assert_allclose(
        draws.quantile([0.1, 0.9]).T, table[["obs_ci_lower", "obs_ci_upper"]], atol=0.01
    )
    assert_allclose(draws.std(), prediction.se_obs, rtol=0.01)
    near = ((draws - table["mean"]).abs() < 0.03).mean()[[100, 102]]
    assert_allclose(near / 0.06, np.exp(prediction.logpdf(table["mean"])).dropna(), rtol=0.05)


@pytest.mark.parametrize("prior", ["hyper-g", "ridge", {"educ": (0.1, 0.01)}])
@pytest.mark.parametrize("rows", [15, 935])
def test_many_predictions_equal_few(wages, prior, rows):
    """Many rows at once use fewer quadrature nodes, which must not show."""
    fit = br.bayes_ols(FORMULA, wages[:rows], prior)
    many = fit.get_prediction(wages).summary_frame(0.01)
    assert_allclose(
        many[::7], fit.get_prediction(wages[::7]).summary_frame(0.01), rtol=1e-9, atol=1e-10
    )


def test_a_fit_cannot_be_changed_through_what_it_returns(fit):
    before = fit.summary().as_text(), fit.resid.sum()
    for table in (
        fit.params,
        fit.conf_int(),
        fit.cov_params(),
        fit.fittedvalues,
        fit.posterior.mean,
    ):
        table.iloc[:] = 0
        table.index.name = "changed"
    assert (fit.summary().as_text(), fit.resid.sum()) == before
    assert fit.params.index.name is None


def test_draws_are_fresh_unless_seeded_and_leave_numpy_alone(fit):
    state = np.random.get_bit_generator().state["state"]["pos"]
    assert not fit.sample(3).equals(fit.sample(3))
    pd.testing.assert_frame_equal(fit.sample(3, seed=1), fit.sample(3, seed=1))
    assert fit.sigma.rvs() != fit.sigma.rvs()
    assert list(fit.sample(1)) == [*fit.params.index, "sigma2"]
    assert np.random.get_bit_generator().state["state"]["pos"] == state


def test_summary(wages):
    fit = br.bayes_ols("log(wage) ~ educ + I(feduc * 1e9)", wages, {"educ": (0.5, 0.02)})
    text = fit.summary().as_text()
    assert max(map(len, text.splitlines())) <= 80
    for words in (
        "educ (mean 0.5, sd 0.02)",
        "741",
        "194",
        "sigma",
        "e-1",
        "disagree sharply about",
    ):
        assert words in " ".join(text.split())
    assert "<table" in fit._repr_html_()


def test_summary_explains_an_undefined_marginal_likelihood(wages):
    proper = br.Conjugate(0, sd=10, nu=5, s2=1)
    for prior, improper in (("flat", True), ("g", True), (proper, False)):
        text = br.bayes_ols("log(wage) ~ educ", wages, prior).summary().as_text()
        assert text.count("undefined") == 2 * improper
        assert ("improper prior has no marginal likelihood" in text) == improper


def test_levels_and_alphas_that_look_swapped(fit):
    with pytest.warns(br.BayesRegWarning, match="pass level=0.95"):
        fit.credible_interval(0.05)
    with pytest.warns(br.BayesRegWarning, match="pass alpha=0.05"):
        fit.conf_int(0.95)
    with pytest.raises(br.BayesRegError, match=r"write 0\.95"):
        fit.credible_interval(95)
    assert_allclose(fit.credible_interval(0.9), fit.conf_int(0.1))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda fit: fit.fit(), r"drop \.fit"),
        (lambda fit: fit.compare_f_test, "f_test"),
        (lambda fit: fit.confint(), "Did you mean 'conf_int'"),
        (lambda fit: br.bayes_ols("y ~ ln(x)", TINY), r"log\(x\)"),
        (lambda fit: br.bayes_ols("y ~ i.x", TINY), r"Write C\(x\)"),
        (lambda fit: br.bayes_ols("y ~ as.factor(x)", TINY), r"Write C\(x\)"),
        (lambda fit: br.bayes_ols(TINY, "y ~ x"), "come second"),
        (lambda fit: br.ols, "bayes_ols"),
        (lambda fit: fit.bayes_factor("log(wage) ~ educ"), "is a formula"),
        (lambda fit: br.compare(fit, fit, method="aic"), '"loo"'),
        (lambda fit: fit.model.fit(cov_type="robust"), "HC1"),
        (lambda fit: br.bayes_ols("y ~ x", {}, br.AR(1)), "pass errors=AR"),
        (lambda fit: fit.sigma.interval(0.05), r"pass 0\.95"),
    ],
)
def test_habits_from_elsewhere_get_directions(fit, call, advice):
    with pytest.raises((AttributeError, br.BayesRegError, br.BayesRegWarning), match=advice):
        call(fit)


def test_a_clustered_fit_is_offered_only_what_it_can_do(fit):
    with pytest.raises(br.ComparisonError, match="state a belief") as caught:
        fit.model.fit("cluster", {"groups": "age"}).bayes_factor("educ = 0")
    assert "bic" not in str(caught.value)
    assert 'prior="g"' not in str(caught.value)


def test_dispatch_and_unknown_keywords(houses):
    priors = ["flat", br.Conjugate(0, V=1), {"lotsize": (0, 1)}, "hyper-g", "ridge"]
    found = [type(br.bayes_ols("price ~ lotsize", houses, prior).model) for prior in priors]
    assert found == [
        br.FlatModel,
        br.ConjugateModel,
        br.NormalModel,
        br.GPriorModel,
        br.ShrinkageModel,
    ]
    with pytest.raises(br.PriorError, match="bayes_ols"):
        br.FlatModel.from_formula("price ~ lotsize", houses, "g")
    with pytest.raises(TypeError):
        br.bayes_ols("price ~ lotsize", houses, priors="g")
