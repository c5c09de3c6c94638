"""Binary responses in groups of one or two rows, against the posterior on a grid."""

from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.likelihoods.outcomes import grouped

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
