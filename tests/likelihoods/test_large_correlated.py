"""AR errors and random intercepts with the coefficients kept, against those integrated out."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bayesreg as br
from bayesreg.design import statistic_of
from bayesreg.inference.mcmc import fit as samplers
from bayesreg.inference.mcmc.density import differences
from bayesreg.inference.mcmc.normal_errors import NormalErrorsTarget
from bayesreg.likelihoods.ar_covariance import Autoregression
from bayesreg.likelihoods.group_covariance import Grouped

pytestmark = pytest.mark.slow

ROWS = np.random.default_rng(0).normal(size=(60, 4))
STEPS = np.minimum(np.arange(60) % 13, 1)
COVARIANCES = {
    "AR(3) in units": lambda: Autoregression(ROWS, 3, STEPS),
    "AR(1) with gaps": lambda: Autoregression(ROWS, 1, STEPS * np.resize([1, 1, 2, 5], 60)),
    "groups": lambda: Grouped(statistic_of(ROWS, 1 + ROWS[:, 0] ** 2, np.arange(60) // 7), "tau"),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_the_density_is_that_of_the_whitened_rows(name):
    covariance, rng = COVARIANCES[name](), np.random.default_rng(1)
    a, theta = rng.normal(size=(5, 4)), rng.normal(size=(5, covariance.size))
    density, whitened = covariance.density(), covariance.whiten(theta)
    squares = ((whitened.rows @ a[:, :, None]) ** 2).sum(axis=(1, 2))
    expected = covariance.log_prior(theta) + whitened.log_jacobian - squares / 2
    assert density.log_density(a, theta) == pytest.approx(expected, rel=1e-12)
    slopes = differences(lambda x: density.log_density(x[:, :4], x[:, 4:]), np.hstack([a, theta]))
    assert np.hstack(density.gradient(a, theta)) == pytest.approx(slopes, rel=1e-5)


def panel(groups=60, rho=0.4):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(900, 4))).add_prefix("x")
    data["g"], data["level"] = np.arange(900) % groups, np.cos(np.arange(900) % groups)
    errors = signal.lfilter([1], [1, -rho], rng.normal(size=900))
    return data.assign(y=data.x0 + data.x1 / 20 + rng.normal(size=groups)[data.g] + errors)


def kept(monkeypatch):
    """Keep the coefficients in a model of any size, and list what each attempt found."""
    accepted, smooth = [], NormalErrorsTarget.smooth
    monkeypatch.setattr(samplers, "_DEAR_FACTORING", 0)
    monkeypatch.setattr(
        NormalErrorsTarget, "smooth", lambda *a: accepted.append(smooth(*a)) or accepted[-1]
    )
    return accepted


@pytest.mark.parametrize("prior", [{"x0": (0, 0.1), "level": (0, 1)}, "ridge", "lasso"])
@pytest.mark.parametrize("errors", [br.AR(2), br.RandomIntercept("g")])
def test_both_ways_give_one_posterior(errors, prior, monkeypatch):
    arguments, accepted = ("y ~ x0 + x1 + x2 + level", panel(), prior), kept(monkeypatch)
    ours = br.bayes_ols(*arguments, errors=errors)
    assert len(accepted) == 1
    assert accepted[0] is not None
    monkeypatch.setattr(NormalErrorsTarget, "smooth", lambda *_: None)
    theirs = br.bayes_ols(*arguments, errors=errors, draws=2000)
    levels = np.array([0.1, 0.5, 0.9])
    effective = 1 / (1 / ours.diagnostics().ess_tail + 1 / theirs.diagnostics().ess_bulk)
    for name, count in effective.items():
        gaps = ours.marginal(name).cdf(theirs.marginal(name).ppf(levels)) - levels
        assert (gaps**2 < 4**2 * levels * (1 - levels) / count).all()
    assert ours.bayes_factor(theirs).log == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("errors", "data"), [(br.AR(2), panel(1, rho=1)), (br.RandomIntercept("g"), panel(5))]
)
def test_a_funnel_has_its_coefficients_integrated_out(errors, data, monkeypatch):
    accepted = kept(monkeypatch)
    br.bayes_ols("y ~ x0", data, {"x0": (0, 1)}, errors=errors, draws=1000)
    assert not any(accepted)
    assert accepted
