"""The loop that runs any sampler: several chains, thinned until their draws can be trusted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.progress import progress_bar
from bayesreg.inference.base import Simulation
from bayesreg.inference.mcmc.diagnostics import worst
from bayesreg.posterior.base import Sample

CHAINS = 4
COPIES = 8  # chains that are laid end to end in each reported one, so that they move as a matrix
_MANY = 100  # coefficients, among which the least of the estimated ESSs is mostly noise
Tick: TypeAlias = Callable[[float], object]


class Kernel(ABC):
    """An MCMC transition kernel, holding chains that have already reached the posterior."""

    most_thinning: int

    @abstractmethod
    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        """(chains, count, ·) states, `thin` steps apart."""


def end_to_end(step: Callable[[], Array], count: int, tick: Tick) -> Array:
    """(chains, count, ·) states, from a `step` that moves all the copies and returns theirs."""
    kept = []
    for done in range(0, count, COPIES):
        kept.append(step())
        tick(min(COPIES, count - done))
    return np.stack(kept, axis=1).reshape(CHAINS, -1, kept[0].shape[1])[:, :count]


def draw(kernel: Kernel, simulation: Simulation, thin: int = 1, have: int = 0) -> Array:
    """Run the chains until each has its share of the draws, of which it may `have` some."""
    missing = _chain_length(simulation) - have
    with progress_bar(simulation.progress, "Sampling", missing, "draw") as tick:
        return kernel.advance(missing, thin, tick)


def _chain_length(simulation: Simulation) -> int:
    return max(-(-simulation.draws // CHAINS), 8)


def _only_noise(sample: Sample, least: float, wanted: float) -> bool:
    """Whether the `least` ESS of many coefficients is about what independent draws would show.

    The same draws in a random order show that. Every other parameter needs the `wanted` ESS.
    """
    beta, chains = sample.beta, sample.chains
    if (
        beta.shape[1] < _MANY
        or worst(Sample(beta[:, :1], sample.parameters, chains))[1].min() < wanted
    ):
        return False
    shuffled = Sample(np.random.default_rng(0).permutation(beta), {}, chains)
    return bool(0.75 * worst(shuffled)[1].min() <= least < wanted)


def run(
    kernel: Kernel, report: Callable[[Array], Sample], simulation: Simulation, thin: int = 1
) -> tuple[Array, Sample, tuple[Array, Array]]:
    """Run the chains. Return their states, `report` of those, and the worst R-hats and ESSs."""
    count = _chain_length(simulation)
    wanted = CHAINS * max(count / 4, min(0.7 * count, 200))
    chains = draw(kernel, simulation, thin)
    while True:
        states = chains.reshape(CHAINS * count, -1)
        sample = report(states)
        rhat, ess = worst(sample)
        enough = ess.min() >= wanted and rhat.max() <= 1 + max(0.01, 10 / wanted)
        factor = int(min(max(1.2 * wanted / ess.min() + 1, 2), 8, kernel.most_thinning // thin))
        if enough or factor < 2 or (wanted > count and _only_noise(sample, ess.min(), wanted)):
            return states, sample, (rhat, ess)
        # Thin what there is, and run on until as many are kept again.
        chains, thin = chains[:, (count - 1) % factor :: factor], thin * factor
        chains = np.concatenate([chains, draw(kernel, simulation, thin, chains.shape[1])], axis=1)
