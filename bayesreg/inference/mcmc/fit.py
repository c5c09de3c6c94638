"""Chooses the sampler for a linear model, and runs it.

1. A smooth posterior with one mode and normal tails goes to `laplace`.
2. Any other gets independence Metropolis with heavy tails, where such a proposal fits it.
3. One whose likelihood is nearly normal, but for a few rows, gets surrogate transitions.
4. Gibbs sampling takes the rest, and any target without modes, such as the one in `levels`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg._util.progress import progress_bar
from bayesreg._util.threads import one_blas_thread
from bayesreg.inference.base import Inference, Regression, Simulation
from bayesreg.inference.conjugate import log_variance_integral
from bayesreg.inference.mcmc.bridge import DRAWS_A_DIMENSION, Bridge, Unreliable
from bayesreg.inference.mcmc.diagnostics import poor, worst
from bayesreg.inference.mcmc.driver import CHAINS, run
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.gibbs import WARM_UP, Gibbs
from bayesreg.inference.mcmc.independence import Independence
from bayesreg.inference.mcmc.joint import FEW_COLUMNS, Joint, SmoothTarget
from bayesreg.inference.mcmc.laplace import (
    INDEPENDENCE,
    Sampled,
    falls_quickly,
    if_mixed,
    sample_skewed,
)
from bayesreg.inference.mcmc.normal_errors import NormalErrorsTarget
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.stretching import Stretched
from bayesreg.inference.mcmc.surrogate import Surrogate, SurrogateGibbs
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.propriety import check_proper
from bayesreg.inference.spectrum import Coordinates, coordinates
from bayesreg.inference.whitening import ErrorCovariance, Independent
from bayesreg.posterior.base import Estimate, Sample
from bayesreg.posterior.draws import Draws

_LEAST_ACCEPTANCE = 0.4  # of surrogate transitions
_DEAR_FACTORING = 60_000  # rows × columns²
_FEW_DRAWS = 1000  # with fewer, even a good sampler may have too few effective ones
_MANY_DRAWS = 4000  # with fewer, each copy of a chain would be too short to judge its mixing
_FEWEST_ROWS, _ROWS_A_COLUMN = 100, 5  # with fewer, no likelihood is near enough to normal


def sample_shrinkage(regression: Regression) -> Inference:
    """The lasso or horseshoe under normal errors, by Gibbs sampling from the statistic alone."""
    statistic, prior = regression.statistic, regression.prior
    check_proper(statistic, prior)
    coords, k = coordinates(statistic, prior), len(prior.flat)
    rows = coords.columns(statistic.R)
    if (n := statistic.free_rows) < k:  # the factor has rank n, which pivoting lays bare
        R, pivots = linalg.qr(rows, mode="r", pivoting=True)
        rows = np.ascontiguousarray(R[:n, np.argsort(pivots)])
    return sample_normal(Independent(rows), regression, coords)


def sample_normal(
    covariance: ErrorCovariance,
    regression: Regression,
    coords: Coordinates,
    tail_indices: Mapping[str, float] | None = None,
    density: ErrorDensity | None = None,
) -> Inference:
    """The posterior under normal errors with covariance σ²Ω(θ), and any prior.

    Given the errors' `density`, a large model is sampled without a factoring for each draw.
    """
    scales = PriorVariances.of(regression.prior, regression.posterior_df)
    k = len(regression.prior.flat)
    target = Target(covariance, scales, k)
    if density is not None and (target.locals or covariance.height * k**2 > _DEAR_FACTORING):
        target = NormalErrorsTarget(covariance, density, scales, k)
    return sample_posterior(target, regression, coords, tail_indices)


def sample_posterior(
    target: Target,
    regression: Regression,
    coords: Coordinates,
    tail_indices: Mapping[str, float] | None = None,
) -> Inference:
    """Draw from `target`. Parameters of the errors have moments below their `tail_indices`."""
    statistic, prior = regression.statistic, regression.prior

    def report(state: State) -> Sample:
        theta, t, sigma2, u, _ = state
        named = {"sigma2": sigma2[:, 0], **target.scales.named(t), **target.named(theta)}
        return Sample(coords(u), {n: v.copy() for n, v in named.items()}, CHAINS)

    sample, log_integral = _sample(target, report, regression.simulation)
    scales, tail_indices = target.scales, {"sigma2": target.scales.df / 2, **(tail_indices or {})}
    if (hyper := scales.hyper) is not None:
        # The likelihood is level as the slopes' variance vanishes. It falls as that grows, unless
        # the columns can fit any response.
        seen = scales.p if target.k < statistic.free_rows else 0
        tail = hyper.tail_indices[1] + seen / 2 if hyper.power > 0 else hyper.tail_indices[0]
        tail_indices[hyper.name] = tail / abs(hyper.power)
    bounded = not (scales.scaled or prior.flat.any())
    posterior = Draws(sample, np.inf if bounded else scales.df, tail_indices)
    # The target's density lacks only what multiplies its kernel of σ², whatever the residuals.
    sse = 0.0 if scales.squares else 1.0
    ratio = log_variance_integral(regression, sse) - scales.log_integral(scales.squares + sse)
    return Inference(posterior, _Shifted(log_integral, float(ratio) + coords.log_jacobian))


@dataclass(frozen=True)
class _Shifted:
    """A log integral plus a constant."""

    log_integral: Callable[[], Estimate]
    constant: float

    def __call__(self) -> Estimate:
        value, error = self.log_integral()
        return Estimate(value + self.constant, error)


@one_blas_thread()
@np.errstate(all="ignore")
def _sample(
    target: Target, report: Callable[[State], Sample], simulation: Simulation
) -> tuple[Sample, Callable[[], Estimate]]:
    """The draws, and the log integral of the target's density."""
    modes = [] if target.locals else target.modes()
    if modes and (found := _nearly_normal(target, Proposal.at(modes))):
        joint, mode = found
        target.check(joint.state(mode.centre[None]))
        sampled = _sample_smooth(joint, mode, report, simulation)
        # Hamiltonian chains are checked already, and the others are poor only if they are short.
        if simulation.draws < _FEW_DRAWS and sampled.method == INDEPENDENCE:
            return sampled.sample, if_mixed(worst(sampled.sample), sampled.log_evidence)
        return sampled.sample, sampled.log_evidence
    proposal = target.proposal(modes) if modes else None
    states, sample, checks = _draw(target, proposal, lambda x: report(target.split(x)), simulation)
    if (dimension := target.dimension) * DRAWS_A_DIMENSION > len(states):
        return sample, if_mixed(
            checks, Unreliable(f"it is an integral in {dimension:,} dimensions")
        )
    log_density, points = target.for_bridge(target.split(states))
    return sample, if_mixed(checks, Bridge(log_density, points, 0.0, simulation))


def _sample_smooth(
    joint: Joint, mode: Mode, report: Callable[[State], Sample], simulation: Simulation
) -> Sampled:
    """With many columns the tails may be long, and are then shortened first."""
    stretched = joint.k > FEW_COLUMNS and Stretched.along(joint, mode, joint.swaying(mode))
    if not stretched:
        return sample_skewed(joint, mode, lambda x: report(joint.state(x)), simulation)
    original = stretched.original
    return sample_skewed(stretched, mode, lambda x: report(joint.state(original(x))), simulation)


def _nearly_normal(target: Target, proposal: Proposal) -> tuple[Joint, Mode] | None:
    """The joint density and its mode, if that is the only one and the tails are short."""
    if not isinstance(target, SmoothTarget) or len(proposal.modes) > 1:
        return None
    found = target.smooth(proposal.modes[0])
    return found if found and (target.k > FEW_COLUMNS or falls_quickly(*found)) else None


def _surrogate(target: Target) -> Surrogate | None:
    """A stand-in for the likelihood, if the model has one and the rows are many."""
    many = target.scales.df >= max(_FEWEST_ROWS, _ROWS_A_COLUMN * (target.k + 1))
    return target.surrogate() if many and isinstance(target, SmoothTarget) else None


def _warm_up(gibbs: Gibbs, simulation: Simulation) -> None:
    with progress_bar(simulation.progress, "Warming up", WARM_UP + 1, "draw") as tick:
        gibbs.warm_up(tick)


def _draw(
    target: Target,
    proposal: Proposal | None,
    report: Callable[[Array], Sample],
    simulation: Simulation,
) -> tuple[Array, Sample, tuple[Array, Array]]:
    """Independence Metropolis or surrogate transitions where they work, and Gibbs elsewhere."""
    rng = simulation.rng("chains")
    if proposal is None:
        start = target.dispersed(CHAINS, rng)
    else:
        quick = Independence(target.near(proposal), proposal, rng)
        start = target.split(quick.states.copy())
        target.check(start)
        if quick.efficiency > target.least_efficiency:
            outcome = run(
                quick,
                report,
                simulation,
                thin=1 if quick.efficiency > target.high_efficiency else 2,
            )
            if poor(*outcome[2]) is None or simulation.draws < _FEW_DRAWS:
                return outcome
    if (surrogate := _surrogate(target)) is not None:
        chains = SurrogateGibbs(surrogate, target.split(np.hstack(start)), rng)
        if target.locals:
            _warm_up(chains, simulation)
        if chains.pilot() > _LEAST_ACCEPTANCE:
            outcome = run(chains, report, simulation, thin=2)
            if poor(*outcome[2]) is None or simulation.draws < _FEW_DRAWS:
                return outcome
    gibbs = Gibbs(target, start, rng)
    _warm_up(gibbs, simulation)
    target.check(gibbs.state)
    if simulation.draws >= _MANY_DRAWS:
        gibbs.multiply()
    return run(gibbs, report, simulation)
