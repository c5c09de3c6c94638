"""What users do with binary, count, censored and ordered fits, and what is refused."""

import ast
import itertools
import pickle
import re
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special, stats

import bayesreg as br

pytestmark = pytest.mark.slow

ORDER = ["none", "part", "full"]
MROZ = br.datasets.load("mroz")[::3].assign(
    works=lambda d: np.where(d.inlf, "yes", "no"),
    time=lambda d: pd.cut(d.hours, [-1, 0, 1500, np.inf], labels=ORDER),
    years=lambda d: d.age - 17.0,
    n=lambda d: 1 + d.index % 4,
)
MODELS = {
    "logit": ("works", {}),
    "probit": ("inlf", {}),
    "poisson": ("kidsge6", {"exposure": "years"}),
    "negbin": ("exper", {"offset": "city"}),
    "tobit": ("hours", {"right": 5000}),
    "ordered": ("time", {"link": "logit"}),
}


def fit_of(model, data=MROZ, prior="flat", **more):
    response, options = MODELS[model]
    return getattr(br, f"bayes_{model}")(f"{response} ~ educ + age", data, prior, **options | more)


@pytest.mark.parametrize("model", MODELS)
def test_frequency_weights_and_chunks_give_the_fit_to_the_rows_they_stand_for(model):
    whole = MROZ.loc[MROZ.index.repeat(MROZ.n)]
    expected = fit_of(model, whole, "g", draws=400)
    counted = fit_of(model, MROZ, "g", freq_weights="n", draws=400)
    chunked = fit_of(
        model, lambda: (whole[i : i + 200] for i in range(0, 800, 200)), "g", draws=400
    )
    for fit in (counted, chunked):
        assert fit.nobs == len(whole)
        np.testing.assert_allclose(fit.compare_mle().mle_se, expected.compare_mle().mle_se, 1e-4)
        assert ((fit.params - expected.params) / expected.bse).abs().max() < 0.3
        found = fit.bayes_factor(expected)
        assert abs(found.log) < 4 * found.mcse


@pytest.mark.parametrize("model", MODELS)
def test_predictive_distributions_agree_with_their_own_draws(model):
    fit, new = fit_of(model, draws=1000), MROZ.iloc[[0, 50, 200]].assign(educ=[17, np.nan, 6])
    prediction = fit.get_prediction(new)
    table, draws = prediction.summary_frame(0.2), prediction.sample(20_000, 0).dropna(axis=1)
    assert table.iloc[1].isna().all()
    table, sd = table.dropna(), prediction.se_obs[[0, 2]]
    np.testing.assert_array_less(abs(draws.mean() - table["mean"]), 4 * sd / np.sqrt(20_000))
    np.testing.assert_allclose(draws.std(), sd, rtol=0.05)
    for end, q in (("obs_ci_lower", 0.1), ("obs_ci_upper", 0.9)):
        assert ((draws < table[end]).mean() < q + 0.01).all()
        assert ((draws <= table[end]).mean() > q - 0.01).all()
    y = 0 if model in ("tobit", "ordered", "logit") else 1
    np.testing.assert_allclose(
        np.exp(prediction.logpdf(y).dropna()), (draws == y).mean(), atol=0.012
    )
    np.testing.assert_allclose(prediction.cdf(y).dropna(), (draws <= y).mean(), atol=0.012)
    means = prediction.sample(1000, 0, obs=False).dropna(axis=1)
    np.testing.assert_allclose(means.std(), table.mean_se)


def test_each_kind_of_prediction_follows_its_formula():
    new = pd.DataFrame({"educ": [12], "age": [40], "years": [5.0]})

    def draws(fit):
        sample = fit.sample(len(fit.solution.posterior.stored_draws().beta), 0)
        return sample, sample.get("Intercept", 0) + 12 * sample.educ + 40 * sample.age

    sample, eta = draws(fit := fit_of("tobit", draws=100))
    sigma = np.sqrt(sample.sigma2)
    inside = stats.truncnorm(-eta / sigma, (5000 - eta) / sigma, eta, sigma).mean()
    above, share = (
        stats.norm.sf(5000, eta, sigma),
        np.diff(stats.norm.cdf([[0], [5000]], eta, sigma), axis=0)[0],
    )
    expected = {"linear": eta, "prob": share, "conditional": inside}
    for which, values in (expected | {"mean": share * inside + 5000 * above}).items():
        assert fit.predict(new, which).item() == pytest.approx(values.mean())

    sample, eta = draws(fit := fit_of("ordered"))
    below = special.expit(sample[["cut1", "cut2"]].sub(eta, axis=0)).mean()
    assert fit.predict(new).iloc[0].to_dict() == pytest.approx(
        dict(zip(ORDER, np.diff([0, *below, 1]), strict=True))
    )
    part = fit.get_prediction(new, "part").summary_frame()
    assert part["mean"].item() == pytest.approx(below.diff().iloc[1])
    assert "obs_ci_lower" not in part

    _, eta = draws(fit := fit_of("poisson"))
    assert fit.predict(new).item() == pytest.approx(5 * np.exp(eta).mean())
    assert fit.predict(new, exposure=1).item() == pytest.approx(np.exp(eta).mean())


@pytest.mark.parametrize("model", MODELS)
def test_margins_are_the_slopes_of_the_predictions(model):
    fit = fit_of(model, draws=400)
    up, down = (fit.predict(MROZ.assign(educ=MROZ.educ + h)) for h in (1e-4, -1e-4))
    slopes = np.ravel(((up - down) / 2e-4).mean())
    np.testing.assert_allclose(fit.margins("educ").summary_frame()["mean"], slopes, rtol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_a_bayes_factor_is_the_savage_dickey_ratio(model):
    size = 1000 if model == "tobit" else 1
    fit = fit_of(model, prior={"educ": (0, 0.2 * size)})
    value = fit.params["educ"]
    sd, found = fit.bse["educ"], fit.bayes_factor(f"educ = {value}")
    ratio = stats.norm.logpdf(value, 0, 0.2 * size) - stats.norm.logpdf(0, 0, sd)
    assert found.log == pytest.approx(ratio, abs=0.06)  # the marginal is nearly normal
    assert pickle.loads(pickle.dumps(fit)).bayes_factor(f"educ = {value}").log == found.log


def test_the_g_prior_has_the_stated_variance():
    for model, c in {"logit": 4, "probit": np.pi / 2, "poisson": 1, "ordered": 4}.items():
        expected = np.diag(c * np.linalg.inv(MROZ[["educ", "age"]].cov(ddof=0))) ** 0.5
        table = fit_of(model, prior="g", draws=100).prior.summary()
        np.testing.assert_allclose(table.sd[["educ", "age"]], expected)
        assert table.drop(["educ", "age"]).isna().all(axis=None)


def test_two_links_that_give_the_same_model_are_equally_likely():
    data = {"y": [0, 1], "n": [500, 500]}
    probit, logit = (f("y ~ 1", data, freq_weights="n") for f in (br.bayes_probit, br.bayes_logit))
    found = probit.bayes_factor(logit)
    assert abs(found.log) < 4 * found.mcse < 0.02


def test_loo_of_a_proportion_is_exact_within_its_error():
    loo = br.bayes_logit("y ~ 1", {"y": [1] * 30 + [0] * 20}).loo()
    np.testing.assert_allclose(np.exp(loo.pointwise.iloc[[0, -1]]), [29 / 49, 19 / 49], atol=0.005)


def test_a_vague_prior_gives_bartletts_warning():
    with pytest.warns(br.BayesRegWarning, match="Bartlett"):
        fit_of("logit", prior={"educ": (0, 1000)}).bayes_factor("educ = 0")


def test_odds_have_only_the_moments_of_a_beta_prime():
    """With f failures, the odds have moments below f."""
    data = {"y": [1, 0] * 3, "g": [1, 1, 2, 2, 3, 3], "n": [19, 1, 19, 2, 19, 3]}
    fit = br.bayes_logit("y ~ 0 + C(g)", data, freq_weights="n")
    odds = [fit.marginal(f"exp(C(g)[{g}])") for g in (1, 2, 3)]
    assert np.isfinite([[o.mean(), o.std()] for o in odds]).tolist() == [[0, 0], [1, 0], [1, 1]]
    assert "median" in repr(odds[0])
    assert fit.marginal("1 / (1 + exp(-C(g)[1]))").mean() == pytest.approx(0.95, abs=0.005)
    assert np.isnan(fit_of("negbin", draws=100).marginal("1 / alpha").mean())


def test_a_prior_that_conflicts_with_a_tobit_gives_two_modes():
    y = stats.norm.ppf((np.arange(20) + 0.5) / 20)
    prior = {"Intercept": (22, 2.03)}
    exact = br.bayes_ols("y ~ 1", {"y": y}, prior).prob("Intercept > 5")
    found = br.bayes_tobit("y ~ 1", {"y": y}, prior, left=-9).prob("Intercept > 5")
    assert 0.1 < exact < 0.9
    assert abs(found - exact) < 4 * found.mcse < 0.08


def test_text_boolean_and_categorical_responses_say_what_success_is():
    expected, backwards = br.bayes_logit("inlf ~ educ", MROZ), pd.CategoricalDtype(["yes", "no"])
    frames = MROZ, pl.DataFrame({"works": MROZ.works.tolist(), "educ": MROZ.educ.tolist()})
    for data in (*frames, MROZ.assign(works=MROZ.inlf == 1)):
        pd.testing.assert_series_equal(br.bayes_logit("works ~ educ", data).params, expected.params)
    fit = br.bayes_logit("works ~ educ", MROZ.astype({"works": backwards}))
    assert "success is works = 'no'" in str(fit.summary())
    assert "sigma" not in str(fit.summary())
    np.testing.assert_allclose(fit.compare_mle().mle_coef, -expected.compare_mle().mle_coef)
    assert (
        br.bayes_logit("works ~ educ", MROZ.assign(works=MROZ.works.mask(MROZ.index < 7))).nobs
        == 248
    )


@pytest.mark.parametrize(
    ("model", "value"),
    [("probit", 2), ("logit", "zero"), ("poisson", -1), ("negbin", 0.5),
     ("tobit", -3), ("tobit", 6000)],
)  # fmt: skip
def test_a_response_that_does_not_suit_is_refused_with_its_rows(model, value):
    response = MODELS[model][0]
    data = MROZ.assign(**{response: np.where(MROZ.index.isin([6, 300]), value, MROZ[response])})
    with pytest.raises(br.DataError, match=re.escape(f"is {value!r} in rows 6, 300.")):
        fit_of(model, data)


def test_a_stray_label_is_blamed_wherever_it_sorts():
    data = MROZ.assign(works=MROZ.works.mask(MROZ.index == 6, "maybe"))
    with pytest.raises(br.DataError, match=r"beside 'no', 'yes', works is 'maybe' in row 6\."):
        fit_of("logit", data)


def is_separated(X, y):
    A = X * (2 * y - 1)[:, None]
    return optimize.linprog(-A.sum(axis=0), -A, np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-7


def test_separation_is_refused_exactly_and_the_prior_that_is_named_works():
    rng, seen = np.random.default_rng(0), []
    for _, link in itertools.product(range(12), (br.bayes_logit, br.bayes_probit)):
        X = np.c_[np.ones(14), rng.normal(size=14), rng.integers(0, 3, 14), np.arange(14) < 4]
        y = (X @ [-1, 1, 1, 0] + rng.normal(size=14) > 0) * 1
        data = {"y": y, "a": X[:, 1] * 1e6, "b": X[:, 2] + 2000, "c": X[:, 3]}
        seen.append(is_separated(X, y))
        with warnings.catch_warnings(action="ignore"):  # of the few draws
            if not seen[-1]:
                link("y ~ a + b + c", data, draws=100)
                continue
            with pytest.raises(br.IdentificationError, match="separated by") as error:
                link("y ~ a + b + c", data)
            prior = ast.literal_eval(re.search(r"prior=(.*)\.$", str(error.value))[1])
            assert "separated by" in str(link("y ~ a + b + c", data, prior, draws=100).summary())
    assert 5 < sum(seen) < 19


@pytest.mark.parametrize("model", MODELS)
def test_a_dummy_whose_rows_are_all_at_the_bottom_is_named(model):
    response, options = MODELS[model]
    data = MROZ.assign(
        d=(MROZ[response] == MROZ[response].min()).cumsum().between(1, 3)
        & (MROZ[response] == MROZ[response].min())
    )
    fitter, formula = getattr(br, f"bayes_{model}"), f"{response} ~ educ + I(d * 1)"
    with pytest.raises(br.IdentificationError, match=r"separated by I\(d \* 1\):"):
        fitter(formula, data, **options)
    table = fitter(formula, data, "g", **options).compare_mle()
    assert table.index[table.mle_coef.isna()].tolist() == ["I(d * 1)"]


def test_collinear_columns_are_treated_as_in_the_linear_model():
    with pytest.raises(br.IdentificationError, match="collinear"):
        br.bayes_probit("inlf ~ age + years", MROZ)
    with pytest.warns(br.BayesRegWarning, match="no answer for"):
        fit = br.bayes_probit("inlf ~ C(n) + C(n > 2)", MROZ)
    assert fit.params.isna().tolist() == [False, False, True, True, True]
    np.testing.assert_allclose(
        fit.predict(), br.bayes_probit("inlf ~ C(n)", MROZ).predict(), atol=0.005
    )


def test_plots_show_levels_and_counts_as_they_are():
    plt.switch_backend("Agg")
    ordered, counts = fit_of("ordered", draws=400), fit_of("poisson", draws=400)
    (ax,) = ordered.plot_prediction("educ").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ORDER
    assert set(ax.collections[-1].get_offsets()[:, 1]) == {0, 1, 2}
    (ax,) = counts.plot_predictive_check().axes
    assert ax.patches[0].get_height() == (MROZ.kidsge6 == 0).mean()
    assert [ax.get_title() for ax in ordered.plot().axes][-1].startswith("cut2")
    assert ordered.get_prediction(MROZ[:2], "full").plot().axes[0].get_xlabel() == "time: full"
    plt.close("all")
