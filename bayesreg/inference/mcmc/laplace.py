"""Samples any smooth posterior, starting from Laplace's normal approximation to it.

1. Newton's method finds the mode, and the Hessian there gives a covariance RR'.
2. The third derivatives move the centre from the mode towards the mean.
3. A t distribution there proposes draws for independence Metropolis (Tierney 1994). The mean of
   their importance weights is the marginal likelihood.
4. If the weights are uneven, or a probe finds a tail that the t would miss, Hamiltonian Monte Carlo
   takes over, and bridge sampling gives the marginal likelihood.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.threads import one_blas_thread
from bayesreg.exceptions import warn
from bayesreg.inference.base import Known, Simulation
from bayesreg.inference.mcmc.bridge import Bridge, Unreliable
from bayesreg.inference.mcmc.density import Density
from bayesreg.inference.mcmc.diagnostics import poor
from bayesreg.inference.mcmc.driver import draw, run
from bayesreg.inference.mcmc.hamiltonian import Hamiltonian
from bayesreg.inference.mcmc.independence import Independence
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.ridges import cover, given
from bayesreg.posterior.base import Estimate, Sample

INDEPENDENCE = "independence Metropolis"
_PILOT = 200
_MANY_TERMS = 50_000  # from which draws come in small batches, so that the progress bar moves
_LEAST_EFFICIENCY, _HIGH_EFFICIENCY = 0.5, 0.8  # effective shares of the importance weights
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
    skewed: bool = False,
    scales: Array | None = None,
    thinning: bool = True,
) -> Sampled:
    """Draw from a proper density, given its `modes` from `newton`. `report` names the draws.

    `skewed` is for a density with scale parameters, whose tails are longer than a normal's. The t
    is then heavier if need be, and a rejection step makes up for the draws that this wastes.

    `scales` is another way. Its rows are the weights that give each such parameter, and the
    proposal follows the density's ridge along them.
    """
    modes, rng = Proposal.at(list(modes)).modes, simulation.rng("chains")
    if len(modes) > 1:  # HMC would stay in one, so fit a mixture with heavy tails
        chains = Independence(density, Proposal(modes), rng)
        _, sample, checks = run(chains, report, simulation, thin=2)
        return Sampled(sample, if_mixed(checks, Known(*chains.log_integral())), INDEPENDENCE)
    (mode,), d = modes, len(modes[0].centre)
    quick, centred = density.near(mode), partial(towards_mean, density)
    scales = np.empty((0, d)) if scales is None else scales
    if (parts := cover(quick, mode, centred, scales)) is None:
        parts, scales = (centred(mode),), scales[:0]
    proposal = Proposal(parts, df=4 * d + 20)
    normal = skewed and _least_fall(quick, mode, np.eye(d)) > _NORMAL_FALL
    if skewed:
        heavy = proposal if normal else Proposal(proposal.modes)
        chains = Independence(quick, heavy, rng, _PILOT if normal else 2 * _PILOT, 2, batch=1000)
        chains.add_rejection()
    else:
        batch = 1000 if quick.terms_held < _MANY_TERMS else 125
        chains = Independence(quick, proposal, rng, _PILOT, refits=0, batch=batch)
    if chains.efficiency > _LEAST_EFFICIENCY and (
        normal or falls_quickly(quick if skewed else density, mode, scales)
    ):
        # Checking the chains of a very good proposal would take as long again.
        if enough := chains.efficiency > _HIGH_EFFICIENCY:
            sample = report(draw(chains, simulation).reshape(-1, d))
        else:
            chains.most_thinning = chains.most_thinning if thinning else 1
            _, sample, (_, ess) = run(chains, report, simulation, thin=1 if skewed else 2)
            enough = thinning or ess.min() >= simulation.draws / 4
        if enough and chains.efficiency > _LEAST_EFFICIENCY:
            return Sampled(sample, Known(*chains.log_integral()), INDEPENDENCE)
    middle = parts[0] if len(parts) == 1 else centred(mode)
    hamiltonian = Hamiltonian(quick, middle, chains.states, rng)
    points, sample, checks = run(hamiltonian, report, simulation)
    guess = Proposal((hamiltonian.mode,), proposal.df)
    bridge = Bridge(quick.log_density, points, 0.0, simulation, guess)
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
    shift = root @ np.nan_to_num((gradients - gradients[0]).sum(axis=0)) / (2 * _DIFFERENCE**2)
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
