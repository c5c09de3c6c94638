"""Geweke's joint-distribution test, in independent replicates.

Parameters and data are drawn from the model. Steps of a correct sampler, with fresh data between
them, leave that joint distribution alone, so any statistic has the same mean before and after.
"""

import numpy as np
import pytest
from scipy import linalg

import bayesreg as br
from bayesreg.design import statistic_of
from bayesreg.inference.mcmc import gibbs, horseshoe, sparse
from bayesreg.inference.mcmc.driver import CHAINS
from bayesreg.inference.mcmc.gibbs import Gibbs
from bayesreg.inference.mcmc.independence import Independence
from bayesreg.inference.mcmc.levels import LevelsTarget
from bayesreg.inference.mcmc.proposal import Proposal
from bayesreg.inference.mcmc.scales import HorseshoeLocal, LassoLocal, PriorVariances
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.whitening import Independent
from bayesreg.likelihoods.ar_covariance import Autoregression
from bayesreg.likelihoods.group_covariance import Grouped
from bayesreg.likelihoods.heteroskedastic import LogLinear
from bayesreg.likelihoods.student.density import excess_of, theta_of
from bayesreg.likelihoods.student.target import StudentTarget
from bayesreg.priors.base import BoundPrior
from bayesreg.priors.hyper import GammaPenalty, HalfCauchyDensity

pytestmark = pytest.mark.slow

N, NU, LIMIT = 6, 6.0, 4.0
CODES, Z = np.array([0, 0, 0, 1, 1, 2]), np.linspace(-1, 1, N)[:, None]
DUMMIES = np.eye(3)[CODES, 1:] - 0.3
FORMS = {
    "conjugate": {},
    "normal": {"scaled": False},
    "ridge": {"hyper": HalfCauchyDensity()},
    "lasso": {"hyper": GammaPenalty(0.0, 1.0), "local": "lasso"},
    "horseshoe": {"hyper": HalfCauchyDensity(), "local": "horseshoe"},
}


def draw_prior(prior, errors, k, rng):
    sigma2, t, local = NU / rng.chisquare(NU), [], []
    variance = sigma2
    if prior == "normal":
        t, variance = [np.log(sigma2)], 1.0
    elif prior == "lasso":
        t, local = [-np.log(rng.exponential())], rng.exponential(2, k)
    elif prior != "conjugate":
        t = [np.log(rng.standard_cauchy() ** 2)]
        local = rng.standard_cauchy(k) ** 2 if prior == "horseshoe" else []
    if t and prior != "normal":
        variance = variance * np.exp(t[0]) * (local if len(local) else 1)
    theta = {
        "normal": [],
        "t": [theta_of(rng.gamma(2, 10))],
        "t3": [],
        "ar": np.arctanh(2 * rng.beta(2, 2, 2) - 1),
        "variance": [rng.normal()],
        "levels": rng.normal(size=2) if errors == "levels" else [],
        "groups": [np.log(rng.standard_cauchy() ** 2)],
    }[errors]
    parts = theta, t, [sigma2], rng.normal(size=k) * np.sqrt(variance), local
    return State(*(np.array([part], dtype=float) for part in parts))


def draw_errors(errors, theta, rng):
    if errors in ("t", "t3"):
        return rng.standard_t(2 + excess_of(theta[0]) if len(theta) else 3, N)
    if errors == "ar":
        first, second = np.tanh(theta)
        r = [1, first]
        while len(r) < N:
            r.append(first * (1 - second) * r[-1] + second * r[-2])
        root = np.linalg.cholesky(linalg.toeplitz(r) / (1 - first**2) / (1 - second**2))
        return root @ rng.normal(size=N)
    if errors == "groups":
        return rng.normal(size=N) + np.exp(theta[0] / 2) * rng.normal(size=3)[CODES]
    if errors == "levels":
        return rng.normal(size=N) * np.exp(DUMMIES @ theta / 2)
    return rng.normal(size=N) * (np.exp(Z @ theta / 2) if errors == "variance" else 1)


def make_target(prior, errors, X, y):
    k, rows = X.shape[1], np.column_stack([X, y])
    bound = BoundPrior((), np.zeros(k, bool), np.zeros(k), np.eye(k), NU, 1.0, **FORMS[prior])
    scales = PriorVariances.of(bound, NU + N)
    if errors in ("t", "t3"):
        target = StudentTarget(Independent(rows), scales, k, None if errors == "t" else 3.0)
        if prior != "conjugate":  # to search every data set for modes would be slow
            target.jumps = []
        return target
    if errors == "levels":
        covariance = LogLinear(rows, DUMMIES, ("a", "b"), np.ones(2))
        return LevelsTarget(covariance, scales, rows, DUMMIES, np.ones(2), CODES, np.ones(N))
    covariance = {
        "normal": lambda: Independent(rows),
        "ar": lambda: Autoregression(rows, 2),
        "variance": lambda: LogLinear(rows, Z, ("z",), np.ones(1)),
        "groups": lambda: Grouped(statistic_of(rows, np.ones(N), CODES), "tau"),
    }[errors]()
    return Target(covariance, scales, k)


def gibbs_step(target, state, rng):
    kernel = Gibbs(target, State(*(part.copy() for part in state)), rng)
    kernel.advance(1, 2, lambda _: None)
    return kernel.state


def independence_step(target, state, rng):
    if not (modes := target.modes()):  # such data go to the Gibbs sampler
        return state
    kernel = Independence(target, Proposal.at(modes), rng)
    kernel.start(np.repeat(target.points(state), CHAINS, 0), np.repeat(np.hstack(state), CHAINS, 0))
    last = kernel.advance(1, 5, lambda _: None)[0]
    return State(*np.split(last, np.cumsum(target.widths[:-1]), axis=1))


def statistics(state, X, y):
    theta, t, sigma2, u, local = (part[0] for part in state)
    fit = np.mean((y - X @ u) ** 2) / sigma2
    logs = [np.log(fit), np.log(sigma2), [np.log(u**2).mean()], t, theta]
    values = np.concatenate([*logs, [np.log(local).mean()] if len(local) else []])
    return np.r_[np.arctan(values), np.arctan(values**2)]


def largest_z(prior, errors, step, k=2, replicates=400, steps=3):
    rng = np.random.default_rng(7)
    X, changes = rng.normal(size=(N, k)), []
    for _ in range(replicates):
        state, before = draw_prior(prior, errors, k, rng), None
        for _ in range(steps):
            y = X @ state.u[0] + np.sqrt(state.sigma2[0]) * draw_errors(errors, state.theta[0], rng)
            before = statistics(state, X, y) if before is None else before
            state = step(make_target(prior, errors, X, y), state, rng)
        changes.append(statistics(state, X, y) - before)
    return np.abs(np.mean(changes, axis=0) / np.std(changes, axis=0)).max() * np.sqrt(replicates)


@pytest.mark.parametrize(
    ("prior", "errors", "k"),
    [
        ("horseshoe", "normal", 2),
        ("horseshoe", "normal", 9),
        ("lasso", "normal", 2),
        ("lasso", "ar", 9),
        ("horseshoe", "t", 2),
        ("normal", "t3", 2),
        ("conjugate", "t", 2),
        ("ridge", "groups", 2),
        ("normal", "variance", 2),
    ],
)
def test_gibbs_keeps_the_joint_distribution(prior, errors, k):
    assert largest_z(prior, errors, gibbs_step, k) < LIMIT


@pytest.mark.parametrize("prior", ["lasso", "normal"])
def test_the_moves_for_rare_levels_keep_the_joint_distribution(prior):
    assert largest_z(prior, "levels", gibbs_step, k=1, replicates=150, steps=2) < LIMIT


def sparse_step(others):
    """A sweep with the sparse moves, as if the warm-up had found this many large variances."""

    def step(target, state, rng):
        kernel = Gibbs(target, State(*(part.copy() for part in state)), rng)
        moves = horseshoe.WideMoves if target.k > N else horseshoe.TallMoves
        kernel._sparse = moves(target.covariance.rows, target.scales, rng)
        kernel._sparse._others, kernel._sparse._correlated = others, True
        for walk in kernel._sparse.walks:
            walk._step = 1.5
        kernel.sweep()
        return kernel.state

    return step


@pytest.mark.parametrize(("k", "others"), [(4, 1), (4, 3), (9, 2)])  # 3 of 4 are drawn at once
def test_sparse_moves_keep_the_joint_distribution(k, others):
    assert largest_z("horseshoe", "normal", sparse_step(others), k, steps=2) < LIMIT


def test_sparse_moves_leave_the_posterior_of_real_data_alone(monkeypatch):
    plain = br.bayes_ols("y ~ .", br.datasets.load("crime"), "horseshoe")
    monkeypatch.setattr(gibbs, "_MANY_SLOPES", 0)
    moved = br.bayes_ols("y ~ .", br.datasets.load("crime"), "horseshoe")
    errors = np.hypot(plain.diagnostics().mcse, moved.diagnostics().mcse)
    for name in [*plain.params.index, "sigma2", "tau"]:
        gap = moved.marginal(name).mean() - plain.marginal(name).mean()
        assert 0 < abs(gap) < LIMIT * errors[name]


def test_jumps_that_ignore_the_data_are_caught(monkeypatch):
    monkeypatch.setattr(sparse, "_accepted", lambda *_: [0, 1])
    assert largest_z("horseshoe", "normal", sparse_step(1), 4, steps=2) > LIMIT


@pytest.mark.parametrize(("prior", "errors"), [("conjugate", "t"), ("normal", "ar")])
def test_independence_metropolis_keeps_the_joint_distribution(prior, errors):
    assert largest_z(prior, errors, independence_step, replicates=400, steps=1) < LIMIT


@pytest.mark.parametrize(("prior", "local"), [("horseshoe", HorseshoeLocal), ("lasso", LassoLocal)])
def test_a_broken_local_conditional_is_caught(monkeypatch, prior, local):
    draw = local.draw
    monkeypatch.setattr(
        local, "draw", lambda self, v, squares, rng: draw(self, v, 2 * squares, rng)
    )
    assert largest_z(prior, "normal", gibbs_step) > LIMIT


def test_wrong_degrees_of_freedom_for_sigma2_are_caught(monkeypatch):
    def broken(self, squares, t, rng):
        return squares / rng.chisquare(self.df - 2, len(t))

    monkeypatch.setattr(PriorVariances, "draw_sigma2", broken)
    assert largest_z("lasso", "normal", gibbs_step) > LIMIT


def test_leaving_out_the_proposal_density_is_caught(monkeypatch):
    monkeypatch.setattr(Proposal, "log_density", lambda self, points: np.zeros(len(points)))
    assert largest_z("conjugate", "t", independence_step, replicates=400, steps=1) > LIMIT
