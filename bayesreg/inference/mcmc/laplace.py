"""Samples any smooth posterior, starting from Laplace's normal approximation to it.

1. Newton's method finds the mode, and the Hessian there gives a covariance RR'.
2. The third derivatives move the centre from the mode towards the mean.
3. A t distribution there proposes draws for independence Metropolis (Tierney 1994). The mean of
   their importance weights is the marginal likelihood.
4. If the weights are uneven, or a probe finds a tail that the t would miss, Hamiltonian Monte Carlo
   takes over, and bridge sampling gives the marginal likelihood.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.threads import one_blas_thread
from bayesreg.exceptions import warn
from bayesreg.inference.base import Known, Simulation
from bayesreg.inference.mcmc.bridge import Bridge, Unreliable
from bayesreg.inference.mcmc.density import Density, rounding_bias
from bayesreg.inference.mcmc.diagnostics import poor
from bayesreg.inference.mcmc.driver import draw, run
from bayesreg.inference.mcmc.hamiltonian import Hamiltonian
from bayesreg.inference.mcmc.independence import Independence
from bayesreg.inference.mcmc.normal_scores import NormalScores
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.ridges import cover, given
from bayesreg.inference.mcmc.stretching import Stretched
from bayesreg.posterior.base import Estimate, Sample

INDEPENDENCE = "independence Metropolis"
_PILOT = 200
_FEW_PARAMETERS = 32  # with more, Hamiltonian chains are quicker than thinning
_MANY_TERMS = 50_000  # from which draws come in small batches, so that the progress bar moves
#: Effective shares of the importance weights.
_LEAST_EFFICIENCY, _GOOD_EFFICIENCY, _HIGH_EFFICIENCY = 0.5, 0.7, 0.8
_PROBE, _LEAST_FALL = 4.0, 4.0  # four sds out, a normal's log density has fallen by 8
_NORMAL_FALL = 7.2  # about that of the usual t, which then covers the tails
_DIFFERENCE = 0.01  # in sds


class Sampled(NamedTuple):
    """Draws from a density, the log of its integral, and the name of the method."""

    sample: Sample
    log_evidence: Callable[[], Estimate]
    method: str


@one_blas_thread()
@np.errstate(all="ignore")
def sample_density(
    density: Density,
    modes: Sequence[Mode],
    report: Callable[[Array], Sample],
    simulation: Simulation,
    *,
    scales: Array | None = None,
) -> Sampled:
    """Draw from a proper density, given its `modes` from `newton`. `report` names the draws.

    Each row of `scales` has the weights that give a scale parameter, whose tails are longer than a
    normal's. The proposal follows the density's ridge along them.
    """
    modes, rng = Proposal.at(list(modes)).modes, simulation.rng("chains")
    if len(modes) > 1:  # HMC would stay in one, so fit a mixture with heavy tails
        chains = Independence(density, Proposal(modes), rng)
        _, sample, checks = run(chains, report, simulation, thin=2)
        return Sampled(sample, if_mixed(checks, Known(*chains.log_integral())), INDEPENDENCE)
    (mode,), d = modes, len(modes[0].centre)
    quick, centred = density.near(mode), partial(towards_mean, density)
    scales = np.empty((0, d)) if scales is None else scales
    if (parts := cover(density, mode, centred, scales)) is None:
        parts, scales = (centred(mode),), scales[:0]
    batch = 1000 if quick.terms_held < _MANY_TERMS else 125
    chains = Independence(quick, _light(parts), rng, _PILOT, refits=0, batch=batch)
    # Where paths are cheap beside the density itself, they beat a proposal that is only fair.
    least = _LEAST_EFFICIENCY if quick.augmented(mode) is quick else _GOOD_EFFICIENCY
    if least < chains.efficiency <= _HIGH_EFFICIENCY:
        chains.weigh(3 * _PILOT)  # a short pilot flatters uneven weights
    if chains.efficiency > least and falls_quickly(density, mode, scales):
        # Checking the chains of a very good proposal would take as long again.
        if chains.efficiency > _HIGH_EFFICIENCY:
            sample = report(draw(chains, simulation).reshape(-1, d))
        else:
            sample = run(chains, report, simulation, thin=2)[1]
        if chains.efficiency > _LEAST_EFFICIENCY:
            return Sampled(sample, Known(*chains.log_integral()), INDEPENDENCE)
    scores = NormalScores.of(quick, mode, edges := density.edges(mode))
    if scores and rounding_bias(scores, replace(scores, density=density), mode) is None:
        scores = NormalScores.of(density, mode, edges)  # they reach too far for the quick form
    if scores:
        starts = Independence(scores, _light((mode,)), rng, _PILOT, refits=0).states
        return _hamiltonian(
            scores, mode, starts, lambda x: report(scores.original(x)), simulation, rng
        )
    middle = parts[0] if len(parts) == 1 else centred(mode)
    return _hamiltonian(quick, middle, chains.states, report, simulation, rng)


def sample_skewed(
    density: Density, mode: Mode, report: Callable[[Array], Sample], simulation: Simulation
) -> Sampled:
    """The same for a density with one mode, where following ridges would cost too much.

    The t is heavier if need be, and a rejection step makes up for the draws that this wastes.
    """
    quick, middle, d = density.near(mode), towards_mean(density, mode), len(mode.centre)
    normal, rng = _least_fall(quick, mode, np.eye(d)) > _NORMAL_FALL, simulation.rng("chains")
    proposal, pilot = (_light((middle,)), _PILOT) if normal else (Proposal((middle,)), 2 * _PILOT)
    chains = Independence(quick, proposal, rng, pilot, refits=2, batch=1000)
    chains.add_rejection()
    # Where tails had to be stretched, weights that are only fairly even are apt to stall a chain.
    least = _HIGH_EFFICIENCY if isinstance(density, Stretched) else _LEAST_EFFICIENCY
    if chains.efficiency > least and (normal or falls_quickly(quick, mode)):
        if enough := chains.efficiency > _HIGH_EFFICIENCY:
            sample = report(draw(chains, simulation).reshape(-1, d))
        else:
            chains.most_thinning = chains.most_thinning if d <= _FEW_PARAMETERS else 1
            _, sample, (_, ess) = run(chains, report, simulation)
            enough = d <= _FEW_PARAMETERS or ess.min() >= simulation.draws / 4
        if enough and chains.efficiency > _LEAST_EFFICIENCY:
            return Sampled(sample, Known(*chains.log_integral()), INDEPENDENCE)
    return _hamiltonian(quick, middle, chains.states, report, simulation, rng)


def _light(parts: tuple[Mode, ...]) -> Proposal:
    """t distributions whose tails are only a little heavier than a normal's."""
    return Proposal(parts, df=4 * len(parts[0].centre) + 20)


def _hamiltonian(
    density: Density,
    middle: Mode,
    starts: Array,
    report: Callable[[Array], Sample],
    simulation: Simulation,
    rng: np.random.Generator,
) -> Sampled:
    chains = Hamiltonian(density, middle, starts, rng)
    points, sample, checks = run(chains, report, simulation)
    bridge = Bridge(density.log_density, points, 0.0, simulation, _light((chains.mode,)))
    return Sampled(sample, if_mixed(checks, bridge), "Hamiltonian Monte Carlo")


def if_mixed(
    checks: tuple[Array, Array], evidence: Callable[[], Estimate]
) -> Callable[[], Estimate]:
    """The evidence, unless the chains cannot be trusted, which gives a warning."""
    if (problem := poor(*checks)) is None:
        return evidence
    warn(problem)
    return Unreliable("the chains have not mixed well")


def towards_mean(density: Density, mode: Mode) -> Mode:
    """The mode moved by R·½ Σⱼ ∂³ log p/∂z∂zⱼ², the first correction to the mean, in θ = Rz."""
    centre, root, _ = mode
    steps = _DIFFERENCE * np.vstack([np.zeros(len(centre)), root.T, -root.T])
    gradients = density.gradient(centre + steps) @ root
    shift = root @ (gradients - gradients[0]).sum(axis=0) / (2 * _DIFFERENCE**2)
    if not np.isfinite(shift).all():
        return mode
    # The expansion overshoots beside a cliff. A log-concave density is not this low at its mean.
    trials = centre + np.array([1, 1 / 2, 1 / 4, 1 / 16, 0])[:, None] * shift
    values = density.log_density(trials)
    return mode._replace(centre=trials[np.argmax(values >= values[-1] - len(centre))])


def falls_quickly(density: Density, mode: Mode, scales: Array | None = None) -> bool:
    """Whether the log density has fallen far enough, four sds out along each of its probes.

    Even weights cannot show this, since a tail that the proposal misses gets no weights at all.
    The probes hold any `scales` fixed.
    """
    probes = density.probes(mode)
    return (
        _least_fall(density, mode, probes if scales is None else given(scales, probes, mode))
        >= _LEAST_FALL
    )


def _least_fall(density: Density, mode: Mode, probes: Array) -> float:
    directions = probes @ mode.root
    steps = _PROBE * directions / np.linalg.norm(directions, axis=1, keepdims=True) @ mode.root.T
    values = density.log_density(mode.centre + np.vstack([0 * mode.centre, steps, -steps]))
    return float(values[0] - values[1:].max(initial=-np.inf))
