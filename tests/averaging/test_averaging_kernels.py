"""The enumeration and the search against least squares on the raw rows, model by model."""

import itertools

import mpmath
import numpy as np
import pytest

from bayesreg.averaging import enumeration
from bayesreg.averaging.average import PrioritySample, thin
from bayesreg.averaging.bayes_factors import FixedG, MixedG
from bayesreg.averaging.enumeration import Enumeration
from bayesreg.averaging.model_priors import BetaBinomial
from bayesreg.averaging.search import estimates
from bayesreg.averaging.search.chains import Chains
from bayesreg.averaging.search.exploration import Exploration
from bayesreg.averaging.space import ModelSpace
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import triangle
from bayesreg.priors.hyper import HyperGDensity

pytestmark = pytest.mark.slow


def problem(kind, seed=0):
    """Columns, response, each term's columns and parents, and the forced terms."""
    rng = np.random.default_rng(seed)
    n = 7 if kind == "wide" else 40
    X = rng.normal(size=(n, 9)) + 0.5 * rng.normal(size=(n, 1))
    terms, parents, always = [[j] for j in range(9)], [[]] * 9, []
    if kind == "blocks":
        terms, always = [[0], [1, 2, 3], [4], [5, 6], [7], [8]], [5]
        parents = [[], [], [], [0, 2], [], []]
    if kind == "dependent":
        X[:, 3], X[:, 6], X[:, 8] = X[:, 0], X[:, 4] - 2 * X[:, 5], 3.0
    if kind == "timestamps":
        X[:, 1] = 1.7e9 + 100 * X[:, 1]
        X[:, 2] = X[:, 1] + X[:, 3]
    y = 1.5 * X[:, 0] - 0.4 * X[:, 4] + 0.3 * X[:, 5] + rng.normal(size=n)
    return X, y, terms, parents, always


def space_of(X, y, terms, parents, always):
    statistic = Statistic(triangle(np.column_stack([np.ones(len(y)), X, y])), len(y), len(y), 0.0)
    shifted = [[column + 1 for column in term] for term in terms]
    return ModelSpace.build(statistic, 0, shifted, parents, always, BetaBinomial().log_probs)


def brute_force(X, y, terms, parents, always, g):
    m, p, rounding = len(y) - 1, X.shape[1], 1e-13 * np.abs(X).max()
    X, y, s = X - X.mean(axis=0), y - y.mean(), g / (1 + g)
    log_prior = BetaBinomial().log_probs(len(terms) - len(always))
    rows = []
    for model in itertools.product([False, True], repeat=len(terms)):
        inside = np.flatnonzero(model)
        if not all(model[t] for t in [*always, *(t for i in inside for t in parents[i])]):
            continue
        columns = [c for t in inside for c in terms[t]]
        if columns and np.linalg.matrix_rank(X[:, columns], tol=rounding) < len(columns):
            continue
        inverse = np.linalg.pinv(X[:, columns])
        b = inverse @ y
        u = np.sum((y - X[:, columns] @ b) ** 2) / (y @ y)
        mean, cov = np.zeros(p), np.zeros((p, p))
        mean[columns] = s * b
        cov[np.ix_(columns, columns)] = (
            s * (1 - s + s * u) * (y @ y) / (m - 2) * inverse @ inverse.T
        )
        log_bf = (m - len(columns)) / 2 * np.log1p(g) - m / 2 * np.log1p(g * u)
        rows.append((np.exp(log_bf + log_prior[len(inside) - len(always)]), model, mean, cov))
    weights, models, means, covs = map(np.array, zip(*rows, strict=True))
    total = weights.sum()
    weights /= total
    mean = weights @ means
    cov = np.tensordot(weights, covs, 1) + (means - mean).T * weights @ (means - mean)
    return len(rows), np.log(total), weights @ models, mean, cov


KINDS = ["plain", "blocks", "dependent", "timestamps", "wide"]


@pytest.mark.parametrize("batch", [2**18, 300])
@pytest.mark.parametrize("kind", KINDS)
def test_enumeration_equals_brute_force(kind, batch, monkeypatch):
    monkeypatch.setattr(enumeration, "_BATCH_ENTRIES", batch)
    space = space_of(*problem(kind))
    average = Enumeration(space, FixedG(30.0, space.df), np.random.default_rng(0), False)
    count, log_total, inclusion, mean, cov = brute_force(*problem(kind), 30.0)
    tolerance = 1e-5 if kind == "timestamps" else 1e-9  # the timestamps carry seven digits
    units = space.lengths[-1] / space.lengths[:-1]
    root = average.moments.root * units
    assert average.count == count
    assert average.log_total.value == pytest.approx(log_total, abs=tolerance)
    assert average.inclusion == pytest.approx(inclusion[space.terms], abs=tolerance)
    assert average.moments.mean * units == pytest.approx(mean[space.columns - 1], abs=tolerance)
    expected = cov[np.ix_(space.columns - 1, space.columns - 1)]
    assert root.T @ root == pytest.approx(expected, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_search_agrees_with_enumeration_within_its_stated_error(kind, mixed):
    space = space_of(*problem(kind))
    prior = (
        MixedG(HyperGDensity(3.0), space.df, 9, space.perfect) if mixed else FixedG(30.0, space.df)
    )
    exact = Enumeration(space, prior, np.random.default_rng(0), False)
    found = Exploration(space, prior, np.random.default_rng(1), False, draws=16_000)
    assert np.all(np.abs(found.inclusion - exact.inclusion) <= 4 * found.inclusion_mcse + 1e-9)
    assert found.inclusion_mcse.max() < 0.05
    assert found.size_probs == pytest.approx(exact.size_probs, abs=0.04)
    for name in "log_total", "log_prior_mass":
        estimate = getattr(found, name)
        assert abs(estimate.value - getattr(exact, name).value) <= 4 * estimate.mcse + 1e-3
    rng = np.random.default_rng(2)
    bridged = estimates.bridge(space, prior, found.representatives(rng), rng)
    assert abs(bridged.value - exact.log_total.value) <= 4 * bridged.mcse < 0.4
    assert found.best(3)[1] == pytest.approx(exact.best(3)[1], abs=1e-5)


@pytest.mark.parametrize("kind", [*KINDS, "cubic"])
def test_chains_keep_track_of_their_neighbours(kind):
    X, *rest = problem(kind)
    if kind == "cubic":
        X[:, 1:5] = np.arange(1980.0, 2020)[:, None] ** np.arange(1, 5)
    space, rng = space_of(X, *rest), np.random.default_rng(2)
    chains = Chains(space, np.zeros((4, space.optional), dtype=bool))
    for _ in range(150):
        near = (chains.included[:, None] ^ np.eye(space.optional, dtype=bool)).reshape(
            -1, space.optional
        )
        near = np.pad(near, [(0, 0), (space.forced, 0)], constant_values=True)
        expected = space.unexplained(near).reshape(4, -1)
        allowed = (near @ space.widths <= space.df).reshape(4, -1)
        found = chains.neighbours(allowed)[1]
        np.testing.assert_allclose(found[allowed], expected[allowed], rtol=1e-5, atol=1e-9)
        chains.flip(np.arange(4), (rng.random(expected.shape) * np.isfinite(expected)).argmax(1))


@pytest.mark.parametrize(
    ("df", "q", "u"),
    [
        (4, 1, 0.3),
        (4, 3, 1e-6),
        (46, 8, 0.2),
        (10**7, 2, 1 - 1e-9),
        (10**7, 40, 1e-12),
        (900, 300, 0.6),
    ],
)
def test_tabulated_mixture_equals_mpmath(df, q, u):
    found = MixedG(HyperGDensity(3.0), df, q, 1e-27).moments(np.array([q]), np.array([u]))

    def integral(factor):
        def integrand(t):
            g = mpmath.exp(t)
            log_bf = (df - q) / 2 * mpmath.log1p(g) - df / 2 * mpmath.log1p(g * u)
            return (
                factor(g / (1 + g)) * mpmath.exp(log_bf - found.log_bf[0]) * g / 2 / (1 + g) ** 1.5
            )

        peak = np.log1p(df * (1 - u) / u / q)
        return mpmath.quad(integrand, [-40, *(peak + np.array([-6, -2, -0.7, 0, 0.7, 2, 8, 50]))])

    with mpmath.workdps(35):
        assert float(integral(lambda s: 1)) == pytest.approx(1, abs=1e-8 + 1e-15 * found.log_bf[0])
        total = integral(lambda s: 1)
        mean = integral(lambda s: s) / total
        unit = found.sd[0]  # mpmath stops at an absolute error, so keep the integral near 1
        sd = unit * mpmath.sqrt(integral(lambda s: ((s - mean) / unit) ** 2) / total)
        noise = integral(lambda s: s * (1 - s + s * u)) / total
    assert found.mean[0] == pytest.approx(float(mean), rel=1e-8)
    assert found.sd[0] == pytest.approx(float(sd), rel=1e-6, abs=0)
    assert found.noise[0] == pytest.approx(float(noise), rel=1e-8, abs=0)


def test_both_samples_are_unbiased_and_keep_heavy_weights_as_they_are():
    rng = np.random.default_rng(3)
    weights = np.r_[500.0, rng.exponential(size=199)]
    totals = np.zeros((2, 2000, 200))
    for repeat in range(2000):
        sample = PrioritySample(20, rng)
        for codes in np.split(np.arange(200), 4):
            sample.add(codes, np.log(weights[codes]))
        codes, _, standing_for = sample.weighted()
        totals[0, repeat, codes] = np.exp(standing_for)
        kept, thinned = thin(weights, 20, rng)
        totals[1, repeat, kept] = thinned
    assert totals[:, :, 0] == pytest.approx(500)
    light = np.flatnonzero(weights < 0.7)
    assert totals[:, :, light].sum(axis=2).mean(axis=1) == pytest.approx(
        weights[light].sum(), rel=0.05
    )
