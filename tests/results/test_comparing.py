"""Bayes factors, `compare`, `sensitivity` and `loo`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

BIG, SMALL = "price ~ lotsize + bedrooms", "price ~ lotsize"


def test_two_flat_fits_get_a_lesson_whose_calls_work(houses):
    big, small = br.bayes_ols(BIG, houses), br.bayes_ols(SMALL, houses)
    for other in (small, "bedrooms = 0"):
        with pytest.raises(br.ComparisonError) as caught:
            big.bayes_factor(other)
        for words in ("bedrooms", "arbitrary constant", 'prior="g"', 'method="bic"', "fractional"):
            assert words in str(caught.value)
        assert big.bayes_factor(other, method="bic") > 1000
    assert br.bayes_ols(BIG, houses, {"bedrooms": (0, 1e4)}).bayes_factor(small) > 1000
    assert big.bayes_factor(
        br.bayes_ols("price ~ bedrooms + lotsize", houses[::-1])
    ).log == pytest.approx(0, abs=1e-9)


def test_undefined_comparisons(houses):
    gaps = houses.assign(
        a=houses.lotsize.mask(houses.index == 3), b=houses.lotsize.mask(houses.index == 9)
    )
    gaps.loc[[3, 9], "price"] = 6e4
    proper = br.Conjugate(0, V=1, nu=3, s2=1e8)
    for first, second, cause in [
        (("price ~ a", gaps, "g"), ("price ~ 1", gaps, "g"), "different rows"),
        (("price ~ a", gaps, "g"), ("price ~ b", gaps, "g"), "different rows"),
        ((SMALL, houses, "g"), ("log(price) ~ lotsize", houses, "g"), "responses differ"),
        (
            (SMALL, houses, "flat"),
            (SMALL, houses.assign(lotsize=houses.lotsize * 2), "flat"),
            "values",
        ),
        ((SMALL, houses, proper), (SMALL, houses, br.Conjugate(0, V=1)), r"1/sigma\^2"),
        ((SMALL, houses, proper), (SMALL, houses, "g"), "Intercept has a flat prior"),
    ]:
        with pytest.raises(br.ComparisonError, match=cause):
            br.bayes_ols(*first).bayes_factor(br.bayes_ols(*second))


def test_rows_are_told_apart_where_labels_and_responses_tie(houses):
    tied = houses.assign(price=(houses.price > 6e4) * 1.0)
    i, j = tied.index[(tied.price == 0) & (tied.garage == 0)][[0, 9]]
    gaps = tied.assign(a=tied.lotsize.drop(i), b=tied.lotsize.drop(j)).set_index("garage")
    with pytest.raises(br.ComparisonError, match="different rows"):
        br.bayes_ols("price ~ a", gaps, "g").bayes_factor(br.bayes_ols("price ~ b", gaps, "g"))
    shuffled = tied.sample(frac=1, random_state=0).reset_index(drop=True)
    tables = [
        br.compare(br.bayes_ols(BIG, tied), br.bayes_ols(SMALL, d), method="loo")
        for d in (tied, shuffled)
    ]
    assert_allclose(*tables)


def test_bic_is_statsmodels(houses):
    fits = [br.bayes_ols(f, houses, weights="stories") for f in (BIG, SMALL)]
    big, small = (smf.wls(f, houses, weights=houses.stories).fit() for f in (BIG, SMALL))
    factor = fits[0].bayes_factor(fits[1], method="bic")
    assert_allclose(factor.log, (small.bic - big.bic) / 2)
    assert repr(factor).startswith("BIC")


def test_fractional_by_integration():
    y = np.array([0.3, 1.9, 1.1, -0.4, 2.2, 0.8])

    def mass(power, mean_is_free):
        def f(log_sigma, mu=0.0):
            return np.exp(
                -power * (6 * log_sigma + ((y - mu) ** 2).sum() / 2 * np.exp(-2 * log_sigma))
            )

        def over_mu(log_sigma):
            mu = y.mean() + np.exp(log_sigma) * np.linspace(-9, 9, 61)
            return sum(f(log_sigma, m) for m in mu) * (mu[1] - mu[0])

        return integrate.quad(over_mu if mean_is_free else f, -4, 25, points=[0])[0]

    expected = mass(1, True) / mass(2 / 6, True) / (mass(1, False) / mass(2 / 6, False))
    found = br.bayes_ols("y ~ 1", {"y": y}).bayes_factor("Intercept = 0", method="fractional")
    assert_allclose(float(found), expected, rtol=1e-7)


def test_bartletts_paradox_warns(houses):
    with pytest.warns(br.BayesRegWarning, match="Bartlett") as caught:
        br.bayes_ols(BIG, houses, {"bedrooms": (0, 1e8)}).bayes_factor("bedrooms = 0")
    assert caught[0].filename == __file__
    # A wide prior that both models share is harmless, and warnings are errors here.
    br.bayes_ols(BIG, houses, {"lotsize": (0, 1e8), "bedrooms": (0, 1e4)}).bayes_factor(
        "bedrooms=0"
    )


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (0.9, ["not worth more than a bare mention"] * 2 + ["positive"]),
        (-2.5, ["positive", "strong", "positive"]),
        (4, ["strong", "very strong", "positive"]),
        (7, ["very strong", "decisive", "strong"]),
        (-5000, ["very strong", "decisive", "decisive"]),
    ],
)
def test_evidence_scales(log, words):
    factor = br.BayesFactor(log, 0.0, "a", "b")
    assert [factor.evidence(s) for s in ("kass-raftery", "jeffreys", "conservative")] == words
    assert (factor > 1, factor < 1, 0 < factor < np.inf) == (log > 0, log < 0, True)
    assert_allclose(factor.posterior_prob(3), stats.logistic.cdf(log + np.log(3)))


def test_huge_factors_print():
    assert "2.97e+2171" in repr(br.BayesFactor(5000, 0.0, "a", "b"))
    assert float(br.BayesFactor(5000, 0.0, "a", "b")) == np.inf


def test_compare_names_restrictions_briefly(houses):
    fit = br.bayes_ols(BIG, houses, "g")
    assert list(br.compare(fit, fit.restrict("bedrooms = 0")).index) == [
        "unrestricted",
        "bedrooms = 0",
    ]


def test_compare(houses):
    fits = [br.bayes_ols(f, houses[:40], "hyper-g") for f in (SMALL, "price ~ 1", BIG)]
    table = br.compare(*fits, prior_probs=[1, 2, 5])
    logs = np.array([fit.bayes_factor(fits[1]).log for fit in fits])
    assert list(table.index) == [SMALL, "price ~ 1", BIG]
    assert_allclose(table["log_bayes_factor"], logs - logs.max(), atol=1e-12)
    odds = np.exp(logs) * [1, 2, 5]
    assert_allclose(table["posterior_prob"], odds / odds.sum())
    fits[2] = br.bayes_ols(BIG, houses[:40][::-1], "hyper-g")
    table = br.compare(*fits, method="loo", names=list("abc"))
    pointwise = pd.concat([fit.loo().pointwise for fit in fits], axis=1, keys=list("abc"))
    gaps = pointwise.sub(pointwise[table["rank"].idxmin()], axis=0)
    assert_allclose(table[["elpd_diff", "se_diff"]], np.c_[gaps.sum(), gaps.std(ddof=0) * 40**0.5])


@pytest.mark.parametrize(
    "make",
    [
        lambda c: br.Normal({"bedrooms": 100}, sd={"bedrooms": 3000 * c}),
        lambda c: br.Conjugate(0, V=c**2, nu=3, s2=1e8),
        lambda c: br.GPrior(20 * c**2),
        lambda c: br.ZellnerSiow(c),
    ],
)
def test_sensitivity_equals_refits(houses, make):
    formula = "price ~ stories + bedrooms"
    table = br.bayes_ols(formula, houses, make(1)).sensitivity("bedrooms = 0", scales=[0.2, 3])
    for scale, row in table.iterrows():
        refit = br.bayes_ols(formula, houses, make(scale))
        assert_allclose(
            np.c_[row["mean"], row["ci_lower"], row["ci_upper"]],
            np.c_[refit.params, refit.conf_int()],
            1e-8,
        )
        assert_allclose(table["log_bayes_factor"][scale], refit.bayes_factor("bedrooms = 0").log)


@pytest.mark.parametrize(
    "prior",
    ["flat", br.Conjugate(0, V=4, nu=3, s2=1), {"x": (1, 0.3)}, br.Normal(0, sd=2, nu=3, s2=1)],
)
@pytest.mark.parametrize("absorb", [None, "g"])
@pytest.mark.parametrize("outlier", [0, 1e6])
def test_loo_equals_refitting(prior, absorb, outlier):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(18, 3)), columns=["x", "z", "y"])
    data = data.assign(g=np.arange(18) % 3, w=rng.uniform(0.5, 2, 18))
    data.loc[0, "y"] += outlier
    data.loc[1, "z"] += outlier
    options = {"prior": prior, "weights": "w", "absorb": absorb}
    expected = [
        br.bayes_ols("y ~ x + z", data.drop(i), **options)
        .get_prediction(data.loc[[i]], weights="w")
        .logpdf(data.y)[i]
        for i in data.index[1:]
    ]
    loo = br.bayes_ols("y ~ x + z", data, **options).loo()
    assert_allclose(loo.pointwise[1:], expected, rtol=1e-8)
    assert np.isfinite(loo.pointwise[0])
    assert_allclose([loo.elpd, loo.se], [loo.pointwise.sum(), loo.pointwise.std(ddof=0) * 18**0.5])


@pytest.mark.parametrize(("prior", "p"), [("hyper-g", 3), ("ridge", 3), ("ridge", 20)])
def test_loo_under_a_learnt_scale_is_a_ratio_of_evidences(prior, p):
    """The prior is held at that of the full fit, so the reference integrates over it directly."""
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(10, p)), rng.normal(size=10)
    X -= X.mean(axis=0)
    gram = X / X.var(axis=0) @ X.T / p if prior == "ridge" else X @ np.linalg.pinv(X)
    t = np.arange(-70, 70, 0.25)[:, None]
    log_prior = t / 2 - np.logaddexp(0, t) if prior == "ridge" else t - 1.5 * np.logaddexp(0, t)

    def log_evidence(rows):
        contrasts = np.linalg.svd(np.ones((len(rows), 1)))[0][:, 1:]
        values, vectors = np.linalg.eigh(contrasts.T @ gram[np.ix_(rows, rows)] @ contrasts)
        d, m = 1 + np.exp(t) * np.where(values > 1e-10, values, 0), len(rows) - 1
        squares = ((vectors.T @ contrasts.T @ y[rows]) ** 2 / d).sum(axis=1)
        logs = log_prior[:, 0] - np.log(d).sum(axis=1) / 2 - m / 2 * np.log(np.pi * squares)
        return (
            np.log(np.exp(logs).sum())
            + np.log(stats.gamma(m / 2).pdf(1) ** -1 / np.e)
            - np.log(m + 1) / 2
        )

    rows = np.arange(10)
    expected = [log_evidence(rows) - log_evidence(np.delete(rows, i)) for i in rows]
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    assert_allclose(br.bayes_ols("y ~ .", data, prior).loo().pointwise, expected, rtol=1e-7)


def test_importance_sampled_loo_agrees_with_the_exact(houses):
    fit = br.bayes_ols(BIG, houses, absorb="garage")
    idle = fit.restrict("lotsize > -100 & bedrooms > -1e6").loo()
    assert idle.pareto_k.max() < 0.7
    assert_allclose(idle.pointwise, fit.loo().pointwise, atol=0.04)


def test_loo_names_a_row_that_cannot_be_left_out(houses):
    alone = houses.index[houses.bathrooms == 4][0]
    with pytest.raises(br.IdentificationError, match=f"row {alone}"):
        br.bayes_ols("price ~ C(bathrooms)", houses).loo()
    pointwise = br.bayes_ols(SMALL, houses, absorb="bathrooms").loo().pointwise
    assert list(pointwise.index[pointwise.isna()]) == [alone]
