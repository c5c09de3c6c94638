"""The posterior over models, estimated by running independent Markov chains until they agree."""

from functools import cached_property
from math import ceil

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import Progress, progress_bar
from bayesreg.averaging.average import Moments, WeightedModels, thin
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.search import estimates
from bayesreg.averaging.search.sampler import Round, Sampler
from bayesreg.averaging.space import ModelSpace
from bayesreg.posterior.base import Estimate

_TARGET_MCSE, _TARGET_RHAT = 0.005, 1.03  # by default a search runs until every term meets these
_PATIENCE = 30.0  # or until it has done roughly this many seconds of work
_ROUND = 128  # steps between fresh factorisations
_WARM_UP_ROUND = 64  # steps between checks that the chains have stopped climbing
_LEVEL = 0.05  # a climb in the mean log weight that is too small to matter
_SAMPLED = 2**12  # states that stand for all those visited
_GOOD_EVIDENCE, _POOR_EVIDENCE = 0.05, 0.4  # errors of the log evidence


class Exploration:
    """The posterior over models from `draws` steps in all, or as many as precision needs."""

    def __init__(
        self,
        space: ModelSpace,
        g_prior: PriorOnG,
        rng: np.random.Generator,
        progress: Progress,
        draws: int | None = None,
    ) -> None:
        self.space, self.g_prior = space, g_prior
        self.moments: Moments | None = None
        # Many chains share the interpreter's overhead, but each has to warm up.
        self.chains = 64 if space.optional <= 100 else 32
        sampler = Sampler(space, g_prior, self.chains, rng)
        with progress_bar(progress, "Searching", draws, " steps") as advance:
            self.settled = _warm_up(sampler)
            rounds: list[Round] = []
            totals = estimates.InclusionTotals(self.chains, space.optional)
            wanted = _affordable_steps(sampler) if draws is None else ceil(draws / self.chains)
            steps = 0
            while steps < wanted:
                rounds.append(sampler.advance(min(_ROUND, wanted - steps), totals))
                steps += len(rounds[-1].weights)
                advance(rounds[-1].weights.size)
                if draws is None and steps > _ROUND and _precise(totals):
                    break
        self.draws = steps * self.chains
        self._seed = int(rng.integers(2**63))
        # States are stored chain by chain.
        self._states, sizes, times, self._log_weights = (
            np.concatenate(parts).swapaxes(0, 1).reshape(self.draws, *parts[0].shape[2:])
            for parts in zip(*rounds, strict=True)
        )
        self._weights = times / times.sum()
        self.size_probs: Array = np.bincount(sizes, self._weights, space.optional + 1).astype(float)

        forced = (space.forced, 0)
        inclusion, exclusion, mcse = totals.probabilities()
        self.inclusion = np.pad(inclusion, forced, constant_values=1.0)
        self.exclusion = np.pad(exclusion, forced)
        self.inclusion_mcse = np.pad(mcse, forced)
        self.rhat = np.pad(totals.rhat(), forced, constant_values=1.0)

    def best(self, count: int) -> tuple[Mask, Array]:
        first = self._distinct[0]
        chosen = first[np.argsort(-self._log_weights[first], kind="stable")[:count]]
        return self._models(chosen), self._log_weights[chosen]

    def representatives(self, rng: np.random.Generator) -> WeightedModels:
        # In order of time, evenly spaced picks could fall in step with chains that alternate.
        # In order of weight, a model's visits lie together and get their fair number of picks.
        ranking = np.argsort(self._log_weights.astype(np.float32), kind="stable")
        picks, weights = thin(self._weights[ranking], _SAMPLED, rng)
        kept = ranking[picks]
        chains = kept // (self.draws // self.chains)
        return WeightedModels(weights, np.zeros(len(kept)), chains, self._models(kept))

    @cached_property
    def log_total(self) -> Estimate:
        """The log normalising constant by the better estimator; NaN if neither is reliable."""
        first, labels = self._distinct
        by_chain = labels.reshape(self.chains, -1), self._weights.reshape(self.chains, -1)
        best = estimates.recapture(*by_chain, self._log_weights[first])
        if best.mcse > _GOOD_EVIDENCE:
            rng = np.random.default_rng(self._seed)
            other = estimates.bridge(self.space, self.g_prior, self.representatives(rng), rng)
            best = min(best, other, key=lambda estimate: estimate.mcse)
        if best.mcse > _POOR_EVIDENCE:
            return estimates.UNKNOWN
        seen = float(special.logsumexp(self._log_weights[first]))
        # Even when all chains met the same models, there may be one that none of them met.
        return Estimate(max(best.value, seen), max(best.mcse, 1 / self.draws))

    @cached_property
    def log_prior_mass(self) -> Estimate:
        return estimates.log_prior_mass(self.space, np.random.default_rng(self._seed))

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        """One visit to each distinct model, and which of those models each state is."""
        rng = np.random.default_rng(self._seed)
        hashes = np.zeros(self.draws, dtype=np.uint64)
        for octets in self._states.T:
            hashes ^= rng.integers(2**64, size=256, dtype=np.uint64)[octets]
        _, first, labels = np.unique(hashes, return_index=True, return_inverse=True)
        return first, labels

    def _models(self, states: Indices) -> Mask:
        bits = np.unpackbits(self._states[states], 1, self.space.optional)
        return self.space.with_forced(bits > 0)


def _warm_up(sampler: Sampler) -> bool:
    """Advance until the chains stop climbing to better models; say whether they did."""
    previous = None
    for _ in range(max(8, _affordable_steps(sampler) // (2 * _WARM_UP_ROUND))):
        recent = sampler.advance(_WARM_UP_ROUND)
        level = recent.log_weights.mean(axis=0)
        if previous is not None:
            climb = level - previous
            steady = abs(climb.mean()) <= 2 * climb.std() / np.sqrt(len(climb)) + _LEVEL
            if steady and not sampler.rescue(recent):
                return True
        previous = level
    return False


def _affordable_steps(sampler: Sampler) -> int:
    """Steps a chain in about `_PATIENCE` seconds, from sizes alone so that a fit is repeatable."""
    chains = sampler.chains
    count, slots, rows = chains.Q.shape
    # Rough costs of one chain's step: scoring the terms, then updating the factors.
    blocks = float((chains.widths**3.0).sum() / 200 + len(chains.X) / 20)
    microseconds = 3 + blocks + rows * (len(chains.X) / 8000 + slots / 300)
    return max(2 * _ROUND, int(_PATIENCE * 1e6 / microseconds / count))


def _precise(totals: estimates.InclusionTotals) -> bool:
    mcse = totals.probabilities()[2]
    return bool(mcse.max() <= _TARGET_MCSE and totals.rhat().max() <= _TARGET_RHAT)
