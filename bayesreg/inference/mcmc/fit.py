"""Samples a posterior: independence Metropolis where a proposal fits it, and Gibbs elsewhere."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg._util.progress import progress_bar
from bayesreg._util.threads import one_blas_thread
from bayesreg.exceptions import warn
from bayesreg.inference.base import Inference, Regression, Simulation
from bayesreg.inference.conjugate import log_variance_integral
from bayesreg.inference.mcmc.bridge import DRAWS_A_DIMENSION, Bridge, Unreliable
from bayesreg.inference.mcmc.diagnostics import poor
from bayesreg.inference.mcmc.driver import CHAINS, run
from bayesreg.inference.mcmc.gibbs import WARM_UP, Gibbs
from bayesreg.inference.mcmc.independence import Independence
from bayesreg.inference.mcmc.proposal import Proposal
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import Target
from bayesreg.inference.propriety import check_proper
from bayesreg.inference.spectrum import Coordinates, coordinates
from bayesreg.inference.whitening import ErrorCovariance, Independent
from bayesreg.posterior.base import Sample
from bayesreg.posterior.draws import Draws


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
) -> Inference:
    """The posterior under normal errors with covariance σ²Ω(θ), and any prior."""
    scales = PriorVariances.of(regression.prior, regression.posterior_df)
    target = Target(covariance, scales, len(regression.prior.flat))
    return sample_posterior(target, regression, coords, tail_indices)


def sample_posterior(
    target: Target,
    regression: Regression,
    coords: Coordinates,
    tail_indices: Mapping[str, float] | None = None,
) -> Inference:
    """Draw from `target`. Parameters of the errors have moments below their `tail_indices`."""
    statistic, prior, simulation = regression.statistic, regression.prior, regression.simulation

    def report(states: Array) -> Sample:
        theta, t, sigma2, u, _ = target.split(states)
        named = {"sigma2": sigma2[:, 0].copy(), **target.scales.named(t), **target.named(theta)}
        return Sample(coords(u), {n: v.copy() for n, v in named.items()}, CHAINS)

    states, sample, checks = _draw(target, report, simulation)
    scales, tail_indices = target.scales, {"sigma2": target.scales.df / 2, **(tail_indices or {})}
    if (hyper := scales.hyper) is not None:
        # The likelihood is level as the slopes' variance vanishes. It falls as that grows, unless
        # the columns can fit any response.
        seen = scales.p if target.k < statistic.free_rows else 0
        tail = hyper.tail_indices[1] + seen / 2 if hyper.power > 0 else hyper.tail_indices[0]
        tail_indices[hyper.name] = tail / abs(hyper.power)
    bounded = not (scales.scaled or prior.flat.any())
    posterior = Draws(sample, np.inf if bounded else scales.df, tail_indices)
    if (problem := poor(*checks)) is not None:
        warn(problem)
        return Inference(posterior, Unreliable("the chains have not mixed well"))
    if (dimension := target.dimension) * DRAWS_A_DIMENSION > len(states):
        return Inference(posterior, Unreliable(f"it is an integral in {dimension:,} dimensions"))
    # The target's density lacks only what multiplies its kernel of σ², whatever the residuals.
    sse = 0.0 if scales.squares else 1.0
    ratio = log_variance_integral(regression, sse) - scales.log_integral(scales.squares + sse)
    constant = float(ratio) + coords.log_jacobian
    points = target.points(target.split(states))
    return Inference(posterior, Bridge(target.log_density, points, constant, simulation))


@one_blas_thread()
@np.errstate(all="ignore")
def _draw(
    target: Target, report: Callable[[Array], Sample], simulation: Simulation
) -> tuple[Array, Sample, tuple[Array, Array]]:
    """Independence Metropolis where a proposal fits the posterior, and Gibbs elsewhere."""
    rng = simulation.rng("chains")
    if target.locals:
        start = target.dispersed(CHAINS, rng)
    else:
        quick = Independence(target, Proposal.at(target.modes()), rng)
        start = target.split(quick.states.copy())
        target.check(start)
        if quick.efficiency > target.least_efficiency:
            outcome = run(quick, report, simulation, thin=1 if quick.efficiency > 0.8 else 2)
            if poor(*outcome[2]) is None or simulation.draws < 1000:
                return outcome
    gibbs = Gibbs(target, start, rng)
    with progress_bar(simulation.progress, "Warming up", WARM_UP + 1, "draw") as tick:
        gibbs.warm_up(tick)
    target.check(gibbs.state)
    return run(gibbs, report, simulation)
