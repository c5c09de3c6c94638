"""Joins a prior and an error structure to the sampler that suits them."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import linalg

from bayesreg.arrays import Array
from bayesreg.exceptions import warn
from bayesreg.inference.conjugate import log_constant, posterior_df
from bayesreg.inference.errors.coordinates import Coordinates, coordinates
from bayesreg.inference.errors.structure import Independent
from bayesreg.inference.exact import infer_exactly
from bayesreg.inference.least_squares import free_rows, ols
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.propriety import check_identified, check_residual
from bayesreg.inference.sampling.bridge import DRAWS_A_DIMENSION, Bridge, Unreliable
from bayesreg.inference.sampling.diagnostics import poor
from bayesreg.inference.sampling.driver import CHAINS, run
from bayesreg.inference.sampling.gibbs import WARM_UP, Gibbs
from bayesreg.inference.sampling.independence import Independence
from bayesreg.inference.sampling.proposal import Proposal
from bayesreg.inference.sampling.scales import Scales
from bayesreg.inference.sampling.student import StudentTarget
from bayesreg.inference.sampling.target import State, Target
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.protocol import Sample
from bayesreg.priors.bound import BoundPrior
from bayesreg.progress import progress_bar
from bayesreg.sufficient import Statistic
from bayesreg.threads import one_blas_thread


def check_proper(statistic: Statistic, prior: BoundPrior) -> None:
    """Refuse what is improper under normal errors, and so under all the others."""
    if prior.local is None:
        infer_exactly(statistic, prior)
    else:
        check_identified(statistic, prior)
        check_residual(statistic, prior, ols(statistic))


def sample_shrinkage(statistic: Statistic, prior: BoundPrior, simulation: Simulation) -> Inference:
    """The lasso or horseshoe under normal errors, from the statistic alone."""
    if prior.flat.all():
        return infer_exactly(statistic, prior)
    check_proper(statistic, prior)
    frame, k = coordinates(statistic, prior), len(prior.flat)
    rows = frame.columns(statistic.R)
    if (n := free_rows(statistic)) < k:  # the factor has rank n, which pivoting lays bare
        R, pivots = linalg.qr(rows, mode="r", pivoting=True)
        rows = np.ascontiguousarray(R[:n, np.argsort(pivots)])
    target = Target(Independent(rows), Scales.of(prior, posterior_df(statistic, prior)), k)
    return sample_posterior(target, statistic, prior, frame, simulation)


def sample_posterior(
    target: Target,
    statistic: Statistic,
    prior: BoundPrior,
    frame: Coordinates,
    simulation: Simulation,
    orders: Mapping[str, float] | None = None,
) -> Inference:
    """Draw from `target`. Parameters of the errors have moments below their `orders`."""

    def report(states: Array) -> Sample:
        theta, t, sigma2, u, _ = _parts(target, states)
        named = {"sigma2": sigma2[:, 0].copy(), **target.scales.named(t), **target.named(theta)}
        return Sample(frame.coefficients(u), {n: v.copy() for n, v in named.items()}, CHAINS)

    states, sample, checks = _draw(target, report, simulation)
    scales, orders = target.scales, {"sigma2": target.scales.df / 2, **(orders or {})}
    if (hyper := scales.hyper) is not None:
        # The likelihood is level as the slopes' variance vanishes. It falls as that grows, unless
        # the columns can fit any response.
        seen = scales.p if target.k < free_rows(statistic) else 0
        tail = hyper.orders[1] + seen / 2 if hyper.power > 0 else hyper.orders[0]
        orders[hyper.name] = tail / abs(hyper.power)
    bounded = not (scales.scaled or prior.flat.any())
    posterior = Draws(sample, np.inf if bounded else scales.df, orders)
    dimension = sum(target.widths) - (0 if isinstance(target, StudentTarget) else target.k)
    if (problem := poor(*checks)) is not None:
        warn(problem)
        return Inference(posterior, Unreliable("the chains have not mixed well"))
    if dimension * DRAWS_A_DIMENSION > len(states):
        return Inference(posterior, Unreliable(f"it is an integral in {dimension:,} dimensions"))
    constant = log_constant(statistic, prior) + frame.log_jacobian
    return Inference(posterior, Bridge(target, _parts(target, states), constant, simulation))


def _parts(target: Target, states: Array) -> State:
    return State(*np.split(states, np.cumsum(target.widths[:-1]), axis=1))


@one_blas_thread()
@np.errstate(all="ignore")
def _draw(
    target: Target, report: Callable[[Array], Sample], simulation: Simulation
) -> tuple[Array, Sample, tuple[Array, Array]]:
    """Independence Metropolis where a proposal fits the posterior, and Gibbs elsewhere."""
    rng = simulation.rng("chains")
    if target.locals:
        start = _dispersed(target, rng)
    else:
        quick = Independence(target, Proposal.at(target.peaks()), rng)
        start = _parts(target, quick.states.copy())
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


def _dispersed(target: Target, rng: np.random.Generator) -> State:
    """Starts far enough apart for R-hat to notice chains that do not meet."""
    shape = (CHAINS, sum(target.widths))
    if isinstance(target, StudentTarget):
        state = _parts(target, np.resize([np.hstack(mode) for mode, _ in target.modes()], shape))
    else:
        state = _parts(target, np.ones(shape))
        state.theta[:] = target.structure.starts()[0] + rng.normal(0, 0.2, state.theta.shape)
    state.t[:] = np.resize(target.scale_starts(), (CHAINS, 1))
    return state
