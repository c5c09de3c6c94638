"""Every prior with every error model, against n × n algebra that shares no code with them."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import bayesreg as br

pytestmark = pytest.mark.slow

N = 12


def make_data(k=2, seed=3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(1, 2, (N, k))).add_prefix("x")
    group = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4])
    y = 1 + 0.4 * frame.x0 + rng.normal(size=N) + 0.5 * rng.normal(size=5)[group]
    return frame.assign(y=y, g=group, z=rng.normal(size=N), w=rng.uniform(0.5, 3, N))


def design(data):
    slopes = data.filter(like="x")
    return "y ~ " + " + ".join(slopes), slopes.to_numpy()


def gls(data, covariance, slope_variance, sigma2=None):
    """With a flat intercept: log p(y), E(slopes) and E(σ²), for a stack of covariances / σ²."""
    X, y = design(data)[1], data.y.to_numpy()
    total = covariance + X @ slope_variance @ X.T
    inverse = np.linalg.inv(total)
    ones = inverse.sum(axis=2)
    residual = y - (ones @ y / ones.sum(axis=1))[:, None]
    solved = (inverse @ residual[:, :, None])[:, :, 0]
    squares, df = (solved * residual).sum(axis=1), N - 1
    log_m = -(np.linalg.slogdet(total)[1] + np.log(ones.sum(axis=1)) + df * np.log(2 * np.pi)) / 2
    slopes = (slope_variance @ (solved @ X)[:, :, None])[:, :, 0]
    if sigma2 is not None:
        return log_m - (df * np.log(sigma2) + squares / sigma2) / 2, slopes, sigma2
    return (
        log_m + special.gammaln(df / 2) - df / 2 * np.log(squares / 2),
        slopes,
        squares / (df - 2),
    )


def ar_covariance(first, second):
    r = [np.ones_like(first), first]
    while len(r) < N:
        r.append(first * (1 - second) * r[-1] + second * r[-2])
    lags = np.abs(np.arange(N) - np.arange(N)[:, None])
    return (np.array(r) / (1 - first**2) / (1 - second**2)).T[:, lags]


def draw_covariances(errors, data, w, size, rng):
    diagonal = np.ones((size, N)) / w
    if isinstance(errors, br.AR):
        first, second = 2 * rng.beta(2, 2, (2, size)) - 1
        return ar_covariance(first, second * (errors.order - 1))
    if isinstance(errors, br.StudentT):
        df = errors.df or 2 + rng.gamma(2, 10, (size, 1))
        diagonal *= df / rng.chisquare(df, (size, N))
    if isinstance(errors, br.Heteroskedastic):
        z = data.z.to_numpy() - np.average(data.z, weights=w)
        diagonal *= np.exp(
            rng.normal(0, errors.sd, (size, 1)) * z / np.sqrt(np.average(z**2, weights=w))
        )
    covariance = diagonal[:, :, None] * np.eye(N)
    if isinstance(errors, br.RandomIntercept):
        same = data.g.to_numpy() == data.g.to_numpy()[:, None]
        covariance += rng.standard_cauchy((size, 1, 1)) ** 2 * same / np.mean(w)
    return covariance


def draw_slope_variances(prior, X, w, size, rng):
    centred = X - np.average(X, axis=0, weights=w)
    gram, k = centred.T * w @ centred, X.shape[1]
    if prior in ("g", "zellner-siow"):
        g = N / (rng.chisquare(1, (size, 1, 1)) if prior != "g" else np.ones((size, 1, 1)))
        return g * np.linalg.inv(gram)
    variances = {
        "ridge": rng.standard_cauchy((size, 1)) ** 2 / k,
        "lasso": rng.exponential(2, (size, k)) * rng.standard_cauchy((size, 1)) ** 2 / (2 * k),
        GAMMA_LASSO: rng.exponential(2, (size, k)) / rng.gamma(3, 1 / 2, (size, 1)),
        "horseshoe": (rng.standard_cauchy((size, 1)) / k * rng.standard_cauchy((size, k))) ** 2,
    }[prior]
    return (np.minimum(variances, 1e9) * N / np.diag(gram))[:, :, None] * np.eye(k)


GAMMA_LASSO = br.Lasso(shape=3, rate=2)
ERRORS = [
    "normal",
    br.StudentT(),
    br.StudentT(4),
    br.AR(1),
    br.AR(2),
    br.Heteroskedastic("z", sd=1.5),
    br.RandomIntercept("g"),
]
CASES = [(p, e, 2) for p in ("g", "zellner-siow", "normal", "lasso", "horseshoe") for e in ERRORS]
CASES += [("ridge", ERRORS[-1], 2), ("ridge", ERRORS[1], 15), ("ridge", ERRORS[3], 15)]
CASES += [("lasso", "normal", 15), ("horseshoe", "normal", 15), ("lasso", ERRORS[-2], 15)]
CASES += [(GAMMA_LASSO, "normal", 2), (GAMMA_LASSO, "normal", 15)]


@pytest.mark.parametrize(("prior", "errors", "k"), CASES, ids=str)
def test_means_and_evidence_match_averages_over_the_prior(prior, errors, k):
    data, rng, size = make_data(k), np.random.default_rng(0), 15_000
    formula, X = design(data)
    weights = None if isinstance(errors, br.AR) else "w"
    w = data.w.to_numpy() if weights else np.ones(N)
    covariances = draw_covariances(errors, data, w, size, rng)
    if prior == "normal":
        sigma2 = 5 / rng.chisquare(5, size)
        log_m, slopes, sigma2 = gls(data, covariances, np.eye(k) / sigma2[:, None, None], sigma2)
        stated = br.Normal(sd={"x0": 1, "x1": 1}, nu=5, s2=1)
        fit = br.bayes_ols(formula, data, stated, errors=errors, weights=weights)
        base = br.bayes_ols("y ~ 1", data, br.Conjugate(nu=5, s2=1), weights=weights)
        s = 5 / special.chdtri(5, (np.arange(4000) + 0.5) / 4000)
        null = gls(data, np.diag(1 / w)[None], np.zeros((1, k, k)), s)[0]
        null = special.logsumexp(null) - np.log(len(s))
    else:
        log_m, slopes, sigma2 = gls(data, covariances, draw_slope_variances(prior, X, w, size, rng))
        fit = br.bayes_ols(formula, data, prior, errors=errors, weights=weights)
        base = br.bayes_ols("y ~ 1", data, weights=weights)
        null = gls(data, np.diag(1 / w)[None], np.zeros((1, k, k)))[0][0]
    shares = special.softmax(log_m)
    for name, values in (("x0", slopes[:, 0]), ("x1", slopes[:, 1]), ("sigma2", sigma2)):
        mean, marginal = shares @ values, fit.marginal(name)
        error = np.hypot(np.linalg.norm(shares * (values - mean)), marginal.mcse)
        assert abs(marginal.mean() - mean) < 4 * error + 1e-9, name
    factor = fit.bayes_factor(base)
    error = np.hypot(np.linalg.norm(shares - 1 / size), factor.mcse)
    assert abs(factor.log - (special.logsumexp(log_m) - np.log(size) - null)) < 4 * error + 1e-9
    assert factor.mcse < 0.08


@pytest.mark.parametrize("name", ["rho1", "tau"])
def test_one_integral_is_exact(name):
    data = make_data()
    formula, X = design(data)
    same = data.g.to_numpy() == data.g.to_numpy()[:, None]
    null = gls(data, np.eye(N)[None], np.zeros((1, 2, 2)))[0][0]
    prior = draw_slope_variances("g", X, np.ones(N), 1, None)

    def integrand(x):
        if name == "rho1":
            covariance, density = ar_covariance(np.array([x]), 0.0), 0.75 * (1 - x**2)
        else:
            covariance, density = (np.eye(N) + x**2 * same)[None], 2 / np.pi / (1 + x**2)
        log_m, slopes, sigma2 = gls(data, covariance, prior)
        return np.exp(log_m[0] - null) * density * np.array([1, x, x**2, slopes[0, 0], sigma2[0]])

    low, high = (-1, 1) if name == "rho1" else (0, 1e4)
    whole = integrate.quad_vec(integrand, low, high, epsrel=1e-11, points=[0.3, 0.9])[0]
    below = integrate.quad_vec(integrand, low, 0.3, epsrel=1e-11)[0][0] / whole[0]
    mean, square, slope, sigma2 = whole[1:] / whole[0]
    errors = br.AR(1) if name == "rho1" else br.RandomIntercept("g")
    fit = br.bayes_ols(formula, data, "g", errors=errors)
    marginal, factor = fit.marginal(name), fit.bayes_factor(br.bayes_ols("y ~ 1", data))
    found = marginal.mean(), marginal.std(), marginal.cdf(0.3), fit.params["x0"], fit.sigma2.mean()
    assert found == pytest.approx((mean, np.sqrt(square - mean**2), below, slope, sigma2), rel=1e-8)
    assert (factor.log, factor.mcse) == pytest.approx((np.log(whole[0]), 0), abs=1e-8)


def test_student_errors_with_a_huge_df_have_the_exact_normal_evidence():
    houses, prior = br.datasets.load("houses"), br.Conjugate(0, V=4, nu=5, s2=5000**2)
    exact = br.bayes_ols("price ~ lotsize + bedrooms", houses, prior)
    fit = br.bayes_ols("price ~ lotsize + bedrooms", houses, prior, errors=br.StudentT(1e9))
    factor = fit.bayes_factor(exact)
    assert abs(factor.log) < 4 * factor.mcse < 0.05
    assert fit.bse.to_numpy() == pytest.approx(exact.bse.to_numpy(), rel=0.05)


def test_the_stated_error_of_the_evidence_is_its_spread_over_seeds():
    data = make_data()
    base = br.bayes_ols("y ~ 1", data)
    fits = [br.bayes_ols("y ~ x0 + x1", data, "g", errors="t", seed=seed) for seed in range(25)]
    logs, errors = np.array([(b.log, b.mcse) for b in (fit.bayes_factor(base) for fit in fits)]).T
    assert 0.6 < logs.std(ddof=1) / errors.mean() < 1.6
