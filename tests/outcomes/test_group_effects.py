"""Hamiltonian paths that move the random intercepts, against those intercepts' integrals."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.group_density import WithEffects
from bayesreg.inference.group_integrals import Groups
from bayesreg.inference.mcmc import laplace
from bayesreg.inference.mcmc.density import differences
from bayesreg.likelihoods.outcomes import grouped

pytestmark = pytest.mark.slow

BY_GROUP = br.RandomIntercept("g")


def fitted(family, groups):
    rng = np.random.default_rng(0)
    g, x = rng.integers(groups, size=400), rng.normal(size=400)
    y = rng.poisson(np.exp(x / 2 + np.sin(g) / 2) * rng.gamma(2, 0.5, 400))
    data = {"y": y if family in ("poisson", "negbin") else y > 0, "x": x, "g": g}
    return getattr(br, f"bayes_{family}")("y ~ x", data, br.Normal(0, sd=1), errors=BY_GROUP)


# Among 400 groups, enough have one row to stay integrated out.
@pytest.mark.parametrize(("family", "groups"), [("negbin", 15), ("probit", 400)])
def test_the_gradient_is_the_slope_of_the_density(family, groups):
    with mock.patch.object(grouped, "sample_density", side_effect=grouped.sample_density) as spy:
        fitted(family, groups)
    density, (mode,), *_ = spy.call_args.args
    joint = density.augmented(mode)
    assert bool(joint.others.runs) == (groups == 400)
    z = np.random.default_rng(1).normal(size=(2, joint.latent))
    points = np.hstack([mode.centre + mode.root.T[:2] / 2, z])
    values, gradient = joint.log_density_and_gradient(points)
    np.testing.assert_allclose(values, joint.log_density(points))
    np.testing.assert_allclose(gradient, differences(joint.log_density, points), 1e-4, 1e-4)


@pytest.mark.parametrize(("family", "groups"), [("logit", 60), ("negbin", 10)])
def test_both_samplers_give_one_posterior(family, groups, monkeypatch):
    integrated = fitted(family, groups)
    monkeypatch.setattr(laplace, "_GOOD_EFFICIENCY", 2)
    with mock.patch.object(
        WithEffects, "gradient", autospec=True, side_effect=WithEffects.gradient
    ) as gradient:
        moved = fitted(family, groups)
    assert gradient.called
    assert "independence" in str(integrated.summary())
    errors = np.hypot(integrated.diagnostics().mcse, moved.diagnostics().mcse)
    for name, error in errors.items():
        first, second = integrated.marginal(name), moved.marginal(name)
        assert abs(first.mean() - second.mean()) < 4 * error
        assert first.std() == pytest.approx(second.std(), rel=0.08)
    assert moved.log_marginal_likelihood == pytest.approx(
        integrated.log_marginal_likelihood, abs=0.05
    )


def test_levels_without_events_against_quadrature():
    """Every group has the same rows of two empty levels and a base, so three dimensions do."""
    events, sd = np.array([0, 3, 1, 0, 6, 2, 0, 1, 4, 0]), 30
    g, level = np.indices((10, 3)).reshape(2, -1)
    data = pd.DataFrame({"g": g, "level": level, "y": events[g] * (level == 0)})
    with mock.patch.object(Groups, "gradient", autospec=True, side_effect=Groups.gradient) as slow:
        fit = br.bayes_poisson("y ~ C(level)", data, br.Normal(0, sd=sd), errors=BY_GROUP)
    assert slow.call_count < 20
    # With m = 1 + exp b₁ + exp b₂, the likelihood is m^−Σy times that of one level with mean m·eᵃ.
    b = np.arange(-150, 5, 0.1)
    log_m = np.log1p(np.exp(b) + np.exp(b)[:, None])
    prior = stats.norm.logpdf(b, 0, sd)
    cdf = special.softmax(prior + prior[:, None] - events.sum() * log_m).sum(axis=0).cumsum()
    a, tau, z = np.linspace(-3, 3, 61), np.arange(0.01, 5, 0.02), np.linspace(-6, 6, 121)
    means = np.exp(a[:, None, None] + tau[:, None] * z)
    each = [np.log(stats.poisson.pmf(y, means) @ stats.norm.pdf(z)) for y in events]
    of_tau = special.softmax(sum(each) - tau + stats.norm.logpdf(a, 0, sd)[:, None]).sum(axis=0)
    draws = fit.sample(4000)
    assert stats.kstest(np.interp(draws.tau, tau + 0.01, of_tau.cumsum()), "uniform")[0] < 0.05
    for name in fit.params.index[1:]:
        assert stats.kstest(np.interp(draws[name], b + 0.05, cdf), "uniform")[0] < 0.04
