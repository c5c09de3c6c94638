"""Student t posteriors with several modes, or with many rows, against brute-force integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.mcmc.target import State
from bayesreg.likelihoods.student.density import StudentDensity, theta_of

pytestmark = pytest.mark.slow


def on_grid(residuals, df=None):
    """The posterior probability of each point, from its residuals, with σ and df integrated out."""
    n, log_precision = residuals.shape[-1], np.arange(-6, 7, 0.3)  # of 1/(df σ²)
    sums = np.stack([np.log1p(np.exp(x) * residuals**2).sum(-1) for x in log_precision], axis=-1)
    excess = np.exp(np.arange(-4, 5, 0.7))
    priors = {df: 0} if df else dict(zip(2 + excess, 2 * np.log(excess) - excess / 10, strict=True))
    logs = [
        prior + n * (log_precision / 2 - special.betaln(v / 2, 0.5)) - (v + 1) / 2 * sums
        for v, prior in priors.items()
    ]
    return special.softmax(logs).sum(axis=(0, -1))


@pytest.mark.parametrize(
    ("centres", "df", "seed"), [([-3, 3], 0.5, 0), ([-3, 3], 0.5, 3), ([-4, -2, 0, 2, 4], 0.15, 2)]
)
def test_each_cluster_of_responses_gets_its_weight(centres, df, seed):
    y = np.repeat(centres, 60 // len(centres))
    y = y + np.random.default_rng(seed).normal(size=60) / (3 if df == 0.5 else 8)
    mu = np.arange(-5, 5, 0.01)
    fit = br.bayes_ols("y ~ 1", {"y": y}, errors=br.StudentT(df), draws=2000)
    expected = on_grid(y - mu[:, None], df).cumsum()
    assert 0.03 < expected[mu < -1][-1] < 0.97
    assert fit.marginal("Intercept").cdf(mu + 0.005) == pytest.approx(expected, abs=0.05)


def test_outliers_of_high_leverage_are_fitted_as_often_as_they_should_be():
    rng = np.random.default_rng(2)
    x = np.r_[rng.normal(size=36), rng.normal(7, 0.3, 4)]
    y = np.r_[x[:36], np.full(4, -7.0)] + 0.6 * rng.normal(size=40)
    a, b = np.linspace(-1.2, 1.2, 25), np.linspace(-1.5, 1.5, 60)
    expected = on_grid(y - a[:, None, None] - b[:, None] * x)[:, b > 0].sum()
    assert 0.1 < expected < 0.9
    fit = br.bayes_ols("y ~ x", {"x": x, "y": y}, errors="t")
    assert fit.prob("x > 0") == pytest.approx(expected, abs=0.03)


def levels(*rare, n=400):
    """A common level of t(4) noise, and rare levels with these responses."""
    ys = [np.random.default_rng(0).standard_t(4, n), *rare]
    return pd.DataFrame({"y": np.concatenate(ys), "g": np.repeat(range(len(ys)), [*map(len, ys)])})


@pytest.mark.parametrize("df", [1, 4])
def test_rare_levels_whose_rows_disagree(df):
    rare = [0, 30], [0, 1e5], [0, 50, 100], [0, 1, 40, 43], [3], [-3, -1, 0, 20, 20.5, 21]
    fit = br.bayes_ols("y ~ 0 + C(g)", levels(*rare), errors=br.StudentT(df))
    sigma = fit.sigma.median()  # given σ, which the common level all but fixes, they are separate
    for name, y in zip(fit.params.index[1:], map(np.array, rare), strict=True):
        mu = np.unique(y[:, None] + np.sinh(np.linspace(-12, 12, 400)) / 5)
        logs = stats.t.logpdf(y[:, None], df, mu, sigma).sum(axis=0) + np.log(np.gradient(mu))
        mass = special.softmax(logs)
        assert fit.marginal(name).cdf(mu) == pytest.approx(mass.cumsum() - mass / 2, abs=0.045)


def test_a_row_of_high_leverage_can_give_way_to_an_outlier_of_less():
    """Each column has two rows, which agree on its coefficient no better than 0 and ±1,000."""
    signs, n = [1, -1, 1, -1], 100
    X, y = np.zeros((n, 4)), np.random.default_rng(0).standard_t(2, n)
    for j, sign in enumerate(signs):
        X[2 * j : 2 * j + 2, j], y[2 * j : 2 * j + 2] = [1, 0.4], [0, 400 * sign]
    fit = br.bayes_ols(
        "y ~ 0 + .", pd.DataFrame(X).add_prefix("x").assign(y=y), errors=br.StudentT(2)
    )
    odds = 0.4**3 / 0.4  # the tails fall as a cube, and the second mode is wider
    for j, sign in enumerate(signs):
        assert fit.prob(f"{sign} * x{j} > 500") == pytest.approx(odds / (1 + odds), abs=0.035)


@pytest.mark.parametrize("gap", [1e5, 1e9])
def test_a_second_mode_counts_however_far_it_is(gap):
    fit = br.bayes_ols("y ~ g", levels([0, gap]), errors="t")
    assert fit.prob(f"g > {gap / 2}") == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("prior", ["ridge", "lasso", "horseshoe"])
def test_shrinkage_priors_visit_both_of_two_mirrored_modes(prior):
    data = levels([40], n=100)
    data = pd.concat([data, data.assign(y=-data.y)], ignore_index=True)
    fit = br.bayes_ols("y ~ g", data, prior, errors=br.StudentT(4), draws=2000)
    assert fit.prob("abs(g) > 30") > 0.9
    assert fit.prob("g > 0") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("df", [None, 1.0])
def test_the_expansion_over_many_rows_is_the_t_density(df):
    rng, n = np.random.default_rng(0), 20_000
    X = np.column_stack([np.ones(n), rng.lognormal(size=n), np.arange(n) < 10])
    y = rng.standard_t(df or 5, n)

    def states(count, spread):
        z = spread * rng.normal(size=(count, 5))
        theta = (theta_of(3) + z[:, :1] / 20)[:, : int(df is None)]
        u = z[:, 2:] @ np.linalg.inv(np.linalg.qr(X, "r")).T
        return State(theta, z[:, :0], np.exp(z[:, 1:2] / 50), u, z[:, :0])

    exact = StudentDensity(np.vstack([X.T, y]), df)
    quick, bias = exact.near(states(24, 1))
    assert 10 <= quick.expansion.kept.shape[1] < n / 20
    for spread in (1, 30):  # the second is beyond the expansion's reach
        theta, _, sigma2, u, _ = state = states(8, spread)
        logs = stats.t.logpdf((y - u @ X.T) / np.sqrt(sigma2), exact.df(theta)).sum(axis=1)
        expected = logs + n / 2 * np.log(2 * np.pi) + exact.log_prior(theta)
        assert quick.at(state) - bias == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("prior", ["flat", "lasso"])
def test_df_that_presses_on_its_bound(prior):
    """So near 2, the log likelihood is linear in df, and the posterior of df − 2 exponential."""
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=2500), "y": rng.standard_t(1, 2500)}
    fit = br.bayes_ols("y ~ x", data, prior, errors=br.StudentT(shape=1), draws=2000)
    scales = fit.sigma.median() * np.linspace(0.95, 1.05, 21)[:, None]
    at_2, above = (
        special.logsumexp(stats.t.logpdf(fit.resid, df, 0, scales).sum(axis=1)) for df in (2, 2.01)
    )
    assert fit.marginal("df").mean() - 2 == pytest.approx(0.01 / (at_2 - above), rel=0.15)
    assert fit.diagnostics()["ess_bulk"].min() > 400


@pytest.mark.parametrize("seed", range(4))
def test_a_cluster_of_outliers_cannot_hide_behind_another(seed):
    """The fit is at least as likely as the truth, from which the clusters would pull it."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(1000, 15)), rng.normal(size=1000)
    clusters = np.split(np.arange(190), [80, 160])
    for rows, distance, shift in zip(clusters, [4, 10, 9], [20, -60, 60], strict=True):
        X[rows] = X[rows] / 10 + distance * stats.uniform_direction(15).rvs(random_state=rng)
        y[rows] += shift
    data = pd.DataFrame(X).add_prefix("x")
    formula = "y ~ " + " + ".join(data)
    fit = br.bayes_ols(formula, data.assign(y=y), errors=br.StudentT(2), draws=1000, seed=1)
    scales = np.geomspace(0.3, 10, 100)[:, None]
    found, truth = (stats.t.logpdf(e, 2, 0, scales).sum(1).max() for e in (fit.resid, y))
    assert found > truth
