"""Priors with one integral left, against published values and mpmath."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br

FORMULA = "price ~ lotsize + bedrooms + bathrooms + stories"


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(60):
        yield


def brute_force(X, y, mean, variances, log_prior, nodes, *, nu=0, s2=0, scaled):
    """Mean, sd, Pr(β > 0) and log p(y) by dense algebra in 60 digits, on an even grid in t.

    Given t the prior precision is diag(1 / variances) / exp(t) if `scaled` (σ² is integrated out),
    and otherwise diag(1 / variances) with σ² = exp(t). An infinite variance is flat.
    """
    n, k = X.shape
    X, y = mp.matrix(X.tolist()), mp.matrix(y.tolist())
    y, gram = y - X * mp.matrix(list(mean)), X.T * X
    proper = [mp.mpf(v) for v in variances if v < np.inf]
    df, logs, moments = nu + n - (k - len(proper)), [], []
    for t in map(mp.mpf, nodes):
        ratio = mp.exp(t if scaled else -t)
        precision = gram + mp.diag([1 / (mp.mpf(v) * ratio) for v in variances])
        V = precision**-1
        b = V * (X.T * y)
        squares = nu * s2 + (y.T * y)[0] - (b.T * (X.T * y))[0]
        log = mp.log(mp.det(V)) / 2 - sum(mp.log(v * ratio) for v in proper) / 2
        if scaled:
            log += log_prior(t) + mp.loggamma(df / 2) - df * mp.log(squares / 2) / 2
        else:
            log -= (df * t + squares * mp.exp(-t)) / 2
        logs.append(log)
        sigma2 = squares / df if scaled else mp.exp(t)
        moments.append([[b[j] + mean[j], mp.sqrt(sigma2 * V[j, j])] for j in range(k)])
    weights = np.array([float(mp.exp(log - max(logs))) for log in logs])
    assert max(weights[0], weights[-1]) < 1e-11, "the reference grid is too short"
    constant = -(df - nu) / 2 * mp.log(2 * mp.pi)
    constant += nu / 2 * mp.log(nu * s2 / 2) - mp.loggamma(nu / 2) if nu else 0
    evidence = float(max(logs) + constant + mp.log(weights.sum() * (nodes[1] - nodes[0])))
    weights, (loc, scale) = weights / weights.sum(), np.array(moments, float).transpose(2, 0, 1)
    each = stats.t(df, loc, scale) if scaled else stats.norm(loc, scale)
    centre = weights @ loc
    return (
        centre,
        np.sqrt(weights @ (each.var() + (loc - centre) ** 2)),
        weights @ each.sf(0),
        evidence,
    )


def check(fit, expected):
    mean, sd, positive, evidence = expected
    assert_allclose(fit.params / sd, mean / sd, atol=1e-8)
    assert_allclose(fit.bse, sd, rtol=1e-8)
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), sd, rtol=1e-8)
    assert_allclose(fit.summary_frame()["prob_positive"], positive, atol=1e-8)
    assert_allclose(fit.solution.log_evidence.value, evidence, atol=1e-8, rtol=0)


def test_koops_table_4_1(houses):
    prior = br.Normal([0, 10, 5000, 1e4, 1e4], sd=[1e4, 5, 2500, 5000, 5000], nu=5, s2=25e6)
    fit = br.bayes_ols(FORMULA, houses, prior)
    # Koop (2003) prints means of 10,000 Gibbs draws, with their numerical standard errors.
    printed, errors = [-4063.08, 5.44, 3214.09, 16132.78, 7680.5], [28.5, 0.005, 12.45, 15.56, 8.44]
    assert (np.abs(fit.params - printed) < 2 * np.array(errors)).all()
    # The rest were computed independently by quadrature; the odds for lotsize with `brute_force`.
    assert_allclose(
        fit.params[:3], [-4094.525770395476, 5.44716305111508, 3221.7326440813445], 1e-9
    )
    assert_allclose(fit.bse[:3], [3257.3879755476714, 0.36373944508513073, 1064.234051144159], 1e-9)
    assert_allclose(fit.log_marginal_likelihood, -6147.269209861053, rtol=1e-12)
    odds = [1 / float(fit.bayes_factor(f"{name} = 0")) for name in fit.params.index[:3]]
    assert_allclose(odds, [1.391490940161068, 3.924065718897e-40, 0.1778060410592701], 1e-8)
    house = fit.get_prediction({"lotsize": 5000, "bedrooms": 2, "bathrooms": 2, "stories": 1})
    assert_allclose(
        [house.predicted_mean, house.se_obs], [[69520.36313423139], [18331.33608589365]]
    )
    assert "conflict" not in fit.summary().as_text()


def test_two_modes():
    data = {"y": [(-1) ** i / 10 for i in range(1, 11)]}
    fit = br.bayes_ols("y ~ 1", data, br.Normal(10, sd=1, nu=2, s2=0.01))
    found = [
        fit.params.iloc[0],
        fit.bse.iloc[0],
        fit.log_marginal_likelihood,
        fit.prob("sigma < 1"),
    ]
    assert_allclose(found, [4.452201274067, 4.351385579307, -44.71721713855, 0.4816526693], 1e-9)
    assert "Prior-data conflict" in fit.summary().as_text()
    for marginal in (fit.marginal("Intercept"), fit.sigma):
        levels = np.array([1e-12, 0.01, 0.3, 0.48, 0.49, 0.9])
        assert_allclose(marginal.cdf(marginal.ppf(levels)), levels, rtol=1e-9)
        assert_allclose(marginal.sf(marginal.isf(levels)), levels, rtol=1e-9)
        assert (
            stats.kstest(
                fit.sample(4000, 0).eval(marginal.name.replace("sigma", "sigma2**.5")), marginal.cdf
            ).pvalue
            > 1e-3
        )
    assert np.diff(fit.marginal("Intercept").hpd(0.4)) < 0.2  # inside the narrow mode


@pytest.mark.parametrize(
    ("n", "sd", "nu", "duplicate"),
    [
        (12, [1, 1e12, 1e4, 1e8], 0, False),
        (12, [np.inf, 1e-6, 1e12, np.inf], 0, False),
        (12, [1e3, 1e3, 1e-2, 1], 3, True),
        (3, [1, 1e6, 1e3, 10, 1e9], 9, False),
        (3, [np.inf, 1, 2, 1e5, 1], 9, True),
    ],
)
def test_normal_prior_on_hard_cases(n, sd, nu, duplicate):
    rng = np.random.default_rng(n)
    X, sd = rng.normal(size=(n, len(sd))), np.array(sd, float)
    X[:, 1] = X[:, 0] if duplicate else X[:, 1]
    y, mean = X[:, 2] + rng.normal(size=n), np.where(sd < np.inf, 0.5, 0)
    prior = br.Normal(mean, sd=sd, **({"nu": nu, "s2": 2} if nu else {}))
    expected = brute_force(
        X, y, mean, sd**2, None, np.arange(-5, 10, 0.2), nu=nu, s2=2, scaled=False
    )
    check(br.NormalModel(y, X, prior).fit(), expected)


@pytest.mark.parametrize(("n", "p"), [(15, 4), (6, 6)])
def test_ridge(n, p):
    rng = np.random.default_rng(p)
    X = np.c_[np.ones(n), rng.normal(size=(n, p)) * 10.0 ** rng.integers(-3, 4, p) + 1]
    y = X[:, 1] / X[:, 1].std() + rng.normal(size=n)
    variances = np.append(np.inf, 1 / X[:, 1:].var(axis=0))

    def half_cauchy(t):
        return (t + mp.log(p)) / 2 - mp.log(mp.pi * (1 + p * mp.exp(t)))

    nodes = np.arange(-60, 60 if p >= n else 16, 0.5 if p >= n else 0.4)
    expected = brute_force(X, y, np.zeros(p + 1), variances, half_cauchy, nodes, scaled=True)
    check(br.ShrinkageModel(y, X, "ridge").fit(), expected)


DENSITIES = {
    "hyper-g": lambda g, n: (1 + g) ** -1.5 / 2,
    "hyper-g/n": lambda g, n: (1 + g / n) ** -1.5 / (2 * n),
    "zellner-siow": lambda g, n: mp.sqrt(n / (2 * mp.pi)) * g**-1.5 * mp.exp(-n / (2 * g)),
}


def fit_with_r_squared(n, unexplained, prior):
    """Two orthogonal regressors; the statistic is made directly, so that n can be 1e7."""
    from bayesreg.inference.base import Regression
    from bayesreg.inference.quadrature import scale_mixture
    from bayesreg.likelihoods.linear import infer_normal
    from bayesreg.linalg.statistic import Statistic
    from bayesreg.models.arguments import read_prior
    from bayesreg.priors.base import Columns

    R = np.diag([1, 1, 1, np.sqrt(unexplained)])
    R[1, 3] = np.sqrt(1 - unexplained)
    statistic = Statistic(R, n, n, 0.0)
    null = Statistic(np.eye(2), n, n, 0.0)
    bound = [(s, Columns(tuple("cab"[: len(s.R) - 1]), 0, s)) for s in (statistic, null)]
    return [infer_normal(Regression(s, read_prior(prior).bind(c)), scale_mixture) for s, c in bound]


@pytest.mark.parametrize("prior", DENSITIES)
@pytest.mark.parametrize("n", [5, 300, 10**7])
@pytest.mark.parametrize("unexplained", [1 - 1e-9, 0.5, 1e-12])
def test_mixtures_of_g_at_the_extremes(prior, n, unexplained):
    full, null = fit_with_r_squared(n, unexplained, prior)
    with mp.workdps(30):
        g = [mp.exp(mp.mpf(i) / 4) for i in range(-120, 330)]
        terms = [
            DENSITIES[prior](g, n)
            * g
            / 4
            * (1 + g) ** ((n - 3) / 2)
            / (1 + g * unexplained) ** ((n - 1) / 2)
            for g in g
        ]
        factor = float(mp.log(sum(terms)))
        shrinkage = float(
            sum(term * g / (1 + g) for term, g in zip(terms, g, strict=True)) / sum(terms)
        )
    found = full.log_evidence().value - null.log_evidence().value
    assert_allclose(found, factor, rtol=1e-12, atol=2e-15 * n + 1e-9)
    assert_allclose(full.posterior.centre()[1], shrinkage * np.sqrt(1 - unexplained), rtol=1e-8)


def test_bayesfactor_manual():
    # R's BayesFactor 0.9.12 prints 417939, 207272 and 88042; more digits from mpmath.
    attitude, prior = br.datasets.load("attitude"), br.ZellnerSiow(np.sqrt(2) / 4)
    null = br.bayes_ols("rating ~ 1", attitude, prior)
    for terms, printed in [
        ("complaints", 417939),
        ("complaints + learning", 207272),
        ("complaints + learning + advance", 88042),
    ]:
        found = br.bayes_ols(f"rating ~ {terms}", attitude, prior).bayes_factor(null)
        assert round(float(found)) == printed
    first = br.bayes_ols("rating ~ complaints", attitude, prior).bayes_factor(null)
    assert_allclose(float(first), 417938.6312223156, rtol=1e-11)


@pytest.mark.parametrize(("rule", "g"), [("n", 47), ("ric", 225), ("benchmark", 225), (3.5, 3.5)])
def test_fixed_g(rule, g):
    crime = br.datasets.load("crime")
    fit, flat = br.bayes_ols("y ~ .", crime, br.GPrior(rule)), br.bayes_ols("y ~ .", crime)
    slopes = flat.params[1:] * g / (1 + g)
    assert_allclose(fit.params[1:], slopes, rtol=1e-9)
    assert_allclose(fit.params.iloc[0], crime.y.mean() - crime[slopes.index].mean() @ slopes)
    expected = (46 - 15) / 2 * np.log1p(g) - 23 * np.log1p(g * (1 - flat.rsquared))
    assert_allclose(fit.bayes_factor(br.bayes_ols("y ~ 1", crime, "g")).log, expected, rtol=1e-11)


def test_the_marginal_of_g(houses):
    fit = br.bayes_ols("price ~ lotsize + stories + garage + bedrooms", houses[:30], "hyper-g")
    unexplained = 1 - br.bayes_ols(fit.model.formula, houses[:30]).rsquared

    def integral(power, upper=mp.inf):
        def f(g):
            return g**power * (1 + g) ** (12.5 - 1.5) / (1 + g * unexplained) ** 14.5

        return mp.quad(f, [0, 1, 5, *([50, 1e4, upper] if upper > 5 else [])])

    with mp.workdps(25):
        total, mean, square = integral(0), integral(1), integral(2)
        expected = [
            mean / total,
            mp.sqrt(square / total - (mean / total) ** 2),
            integral(0, 5) / total,
        ]
    g = fit.marginal("g")
    assert_allclose([g.mean(), g.std(), g.cdf(5)], np.array(expected, float), rtol=1e-8)
    assert br.bayes_ols("price ~ lotsize", houses, "hyper-g").marginal("g").mean() == np.inf
    assert_allclose(fit.prior.marginal("g").sf([3, 1e20]), [0.5, 1e-10])
    assert_allclose(fit.prior.marginal("g").ppf(0.5), 3)
    tau = br.bayes_ols("price ~ lotsize", houses, "ridge").prior.marginal("tau")
    assert_allclose(
        [tau.ppf(0.9), tau.pdf(2)], [stats.halfcauchy.ppf(0.9), stats.halfcauchy.pdf(2)]
    )


@pytest.mark.parametrize("prior", ["g", "hyper-g", "ridge"])
def test_default_priors_refuse_a_hidden_intercept(houses, prior):
    with pytest.raises(br.PriorError, match=r"y ~ C\(g\)"):
        br.bayes_ols("price ~ 0 + C(garage)", houses, prior)
    assert br.bayes_ols("price ~ 0 + lotsize", houses, prior).params.iloc[0] > 0


def test_ridge_is_not_offered_where_it_is_refused():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 12))).add_prefix("x")
    with pytest.raises(br.IdentificationError, match="no rows are repeated"):
        br.bayes_ols("x0 ~ .", pd.concat([wide, wide[:1]]), "ridge")


@pytest.mark.parametrize("prior", ["hyper-g", "ridge", {"x": (0, 1)}])
def test_a_perfect_fit_is_refused(prior):
    data = pd.DataFrame({"x": np.arange(9.0), "y": 0.1 + 0.3 * np.arange(9.0)})
    with pytest.raises(br.IdentificationError, match="perfect fit"):
        br.bayes_ols("y ~ x", data, prior)
    assert_allclose(br.bayes_ols("y ~ x", data, "g").params["x"], 0.27)
