"""Groups of very few rows, against integrals on a grid."""

from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.likelihoods.outcomes import grouped

LOG_CDFS = {"logit": special.log_expit, "probit": special.log_ndtr}
ROWS, PAIRS = 700, 70
RNG = np.random.default_rng(0)
X = RNG.integers(-4, 5, ROWS) / 2
GROUPS = np.maximum(np.arange(ROWS) // 2, np.arange(ROWS) - PAIRS)
Y = 1 * (X + 2 * RNG.normal(size=ROWS)[GROUPS] + RNG.logistic(size=ROWS) > 0)


def fitted(function=br.bayes_logit):
    data = {"y": Y, "x": X, "g": GROUPS}
    return function("y ~ x - 1", data, {"x": (0, 2)}, errors=br.RandomIntercept("g"))


@pytest.mark.parametrize(
    ("function", "cdf", "unit"),
    [(br.bayes_logit, special.expit, 2), (br.bayes_probit, special.ndtr, np.sqrt(np.pi / 2))],
)
def test_the_posterior_and_the_evidence_match_a_grid(function, cdf, unit):
    betas, taus, z = (
        np.linspace(0, 3, 61) * unit,
        np.arange(0.05, 8, 0.1) * unit,
        np.arange(-6, 6, 0.1),
    )
    b, tau = betas[:, None, None], taus[:, None]
    p = {(x, y): cdf((2 * y - 1) * (b * x + tau * z)) for x in set(X) for y in (0, 1)}
    logs = stats.norm.logpdf(b[..., 0], 0, 2) + stats.expon.logpdf(taus, scale=unit)
    groups = Counter(tuple(zip(X[g == GROUPS], Y[g == GROUPS], strict=True)) for g in set(GROUPS))
    for rows, count in groups.items():
        given = np.prod([p[row] for row in rows], axis=0)
        logs = logs + count * np.log(given @ stats.norm.pdf(z) * 0.1)
    fit, weights = fitted(function), special.softmax(logs)
    evidence = special.logsumexp(logs) + np.log(betas[1] * 0.1 * unit)
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.02)
    for name, values, mass in ("x", betas, weights.sum(axis=1)), ("tau", taus, weights.sum(axis=0)):
        sd = np.sqrt(mass @ values**2 - (mass @ values) ** 2)
        assert fit.marginal(name).mean() == pytest.approx(mass @ values, abs=0.06 * sd)
        assert fit.marginal(name).std() == pytest.approx(sd, rel=0.06)


def test_only_a_poisson_takes_one_row_in_every_group():
    data, errors = {"y": Y[:60], "g": np.arange(60)}, br.RandomIntercept("g")
    for function in br.bayes_logit, br.bayes_probit, br.bayes_negbin:
        with pytest.raises(br.IdentificationError, match="has one row"):
            function("y ~ 1", data, errors=errors)
    assert br.bayes_poisson("y ~ 1", data, errors=errors).marginal("tau").mean() < 0.5


def test_the_derivatives_match_differences(monkeypatch):
    seen, sample = [], grouped.sample_density
    monkeypatch.setattr(
        grouped, "sample_density", lambda *a, **k: seen.extend(a) or sample(*a, **k)
    )
    fitted()
    density, (mode,) = seen[:2]
    point = mode.centre + mode.root.sum(axis=1)
    up, down = point + 1e-4 * np.eye(2), point - 1e-4 * np.eye(2)
    slopes = (density.log_density(up) - density.log_density(down)) / 2e-4
    gradient, hessian = density.derivatives(point)
    np.testing.assert_allclose([gradient, density.gradient(point[None])[0]], [slopes] * 2, 0.01)
    np.testing.assert_allclose(
        hessian, (density.gradient(up) - density.gradient(down)) / 2e-4, 0.01
    )


def small_groups(model, tau):
    """A fit to groups of one to five rows, and its rows' log likelihoods at any indices."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(270), np.repeat([1, 2, 4, 5], [150, 80, 20, 20]))
    x = rng.normal(size=len(g))
    eta = (1 + tau) * x / 2 + tau * rng.normal(size=270)[g]
    if model in ("logit", "probit"):
        y, log_cdf = 1 * (eta + rng.logistic(size=len(g)) > 0), LOG_CDFS[model]

        def log_p(rows, eta, alpha):
            return log_cdf((2 * y[rows, None] - 1) * eta)
    else:
        y = rng.poisson(np.exp(eta) * (rng.gamma(1, 1, len(g)) if model == "negbin" else 1))

        def log_p(rows, eta, alpha):
            if model == "poisson":
                return stats.poisson.logpmf(y[rows, None], np.exp(eta))
            return stats.nbinom.logpmf(y[rows, None], 1 / alpha, 1 / (1 + alpha * np.exp(eta)))

    data, errors = {"y": y, "x": x, "g": g}, br.RandomIntercept("g")
    return getattr(br, f"bayes_{model}")("y ~ x - 1", data, errors=errors, draws=400), data, log_p


@pytest.mark.parametrize(
    ("model", "tau"), [("logit", 9), ("probit", 5), ("poisson", 2), ("negbin", 1)]
)
@np.errstate(over="ignore", invalid="ignore")
def test_the_integrals_and_the_effects_match_a_grid(model, tau, monkeypatch):
    seen, sample = [], grouped.sample_density
    monkeypatch.setattr(
        grouped, "sample_density", lambda *a, **k: seen.extend(a) or sample(*a, **k)
    )
    fit, data, log_p = small_groups(model, tau)
    density, (mode,), report = seen[:3]
    points = mode.centre + np.random.default_rng(0).normal(size=(300, len(mode.root))) @ mode.root.T
    draws, z = report(points), np.linspace(-7, 7, 1000)
    rest, taus = density.coefficients(points), density.tau(points)
    found = sum(run.log_likelihood(rest, taus) for run in density.near(mode).runs)
    rows, expected = np.arange(len(data["y"])), []
    for s in range(3):
        eta = draws.beta[s] * data["x"][:, None] + taus[s] * z
        alpha = draws.parameters.get("alpha", taus)[s]
        logs = np.add.reduceat(log_p(rows, eta, alpha), np.unique(data["g"], True)[1]) - z**2 / 2
        expected.append(special.logsumexp(logs, axis=1).sum())
    others = density.prior.log_density(rest[:3])  # with the counts' own terms in alpha
    if model == "negbin":
        root = draws.parameters["alpha"][:3] ** 0.5
        others -= np.log(root) - root
    assert np.ptp(found[:3] + others - expected) < 0.005
    # Each effect's place in its own distribution is uniform.
    likelihood, weights = fit.solution.problem.likelihood, special.softmax(logs, axis=1)
    effects = likelihood.effects(draws.take(np.full(200, 2)), np.arange(270)).T
    cdfs = weights.cumsum(axis=1) - weights / 2
    places = [np.interp(v, taus[2] * z, cdf) for v, cdf in zip(effects, cdfs, strict=True)]
    assert stats.kstest(np.ravel(places), "uniform").pvalue > 0.001


def test_a_dispersion_that_stands_in_for_tau_needs_no_hamiltonian_sampler():
    rng = np.random.default_rng(0)
    g = np.maximum(np.arange(600) // 2, np.arange(600) - 10)
    y = rng.poisson(np.exp(rng.normal(size=600)[g]) * rng.gamma(2, 0.5, 600))
    fit = br.bayes_negbin("y ~ 1", {"y": y, "g": g}, errors=br.RandomIntercept("g"), draws=400)
    assert "independence Metropolis" in " ".join(str(fit.summary()).split())


def test_huge_counts_in_few_groups_need_none_either():
    rng, g = np.random.default_rng(0), np.arange(180) % 6
    y = rng.poisson(np.exp(12 + 2 * rng.normal(size=6)[g]))
    fit = br.bayes_poisson("y ~ 1", {"y": y, "g": g}, errors=br.RandomIntercept("g"), draws=400)
    assert "independence Metropolis" in " ".join(str(fit.summary()).split())
