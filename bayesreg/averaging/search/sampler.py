"""A Markov chain sampler of the posterior over models.

Each chain is a jump process in continuous time that leaves the posterior over models invariant
(informed proposals; Zanella 2020). A term flips at a rate that grows with the posterior odds
of the flip, so no step is rejected, and a state counts for its expected holding time.

Flips alone cannot pass between two columns that exclude each other, such as duplicates. So an
included term is also, at a rate of its own, replaced by one of all that could take its place, drawn
by posterior probability × rate. That takes two steps, and the state between them has no weight.

Nor can flips cross a deep valley between two modes. Where there are such modes, a chain also tries,
at a constant rate, to flip at once all the terms in which two of them differ (a Metropolis step).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.search.chains import ScoredChains, log_weights_of
from bayesreg.averaging.search.estimates import InclusionTotals
from bayesreg.averaging.search.modes import separate_modes
from bayesreg.averaging.space import ModelSpace
from bayesreg.exceptions import IdentificationError
from bayesreg.linalg.least_squares import least_squares

# A term enters at rate min(odds, 5) and leaves at min(1, 5 / odds), whose ratio is the odds. On
# the growth data this gives two thirds of the variance that the usual √odds does.
_TILT = 5.0
_SWAP_RATES = 0.02, 1.0  # for a term like no other, and for one that has a duplicate
_JUMP_RATE = 0.5  # about as often as a doubtful term flips
_TRAPPED = 10.0  # log odds against a chain's whole region, beyond which it is moved
_MOST_AT_START = 24  # terms in a starting model, since large ones are slow to shed
_MAX_LOG_ODDS = 300.0  # keeps rates and holding times finite


class Round(NamedTuple):
    """Consecutive steps of every chain."""

    states: np.typing.NDArray[np.uint8]  # (steps, chains, bytes): optional terms, as packed bits
    sizes: Indices  # (steps, chains) optional terms in each
    weights: Array  # (steps, chains) holding times
    log_weights: Array  # (steps, chains) log of prior × Bayes factor


class Sampler:
    """Chains that start from scattered models and advance together."""

    def __init__(
        self, space: ModelSpace, g_prior: PriorOnG, count: int, rng: np.random.Generator
    ) -> None:
        self.space, self.g_prior, self.rng = space, g_prior, rng
        self.chains = ScoredChains(space, g_prior, np.zeros((count, space.optional), dtype=bool))
        self.swapping, self.swap_rates = np.zeros(count, dtype=bool), _swap_rates(space)
        self._scatter()
        modes = separate_modes(space, g_prior)
        first, second = np.triu_indices(len(modes), 1)
        self.jumps = np.unique(modes[first] ^ modes[second], axis=0)
        if len(self.jumps):  # half of the chains start at the modes, so R-hat shows if jumps fail
            self.chains.included[::2] = np.resize(modes, self.chains.included[::2].shape)

    def advance(self, steps: int, totals: InclusionTotals | None = None) -> Round:
        """Move every chain `steps` times."""
        chains = self.chains
        chains.rebuild()
        count, terms = chains.included.shape
        everyone = np.arange(count)
        states = np.empty((steps, count, terms), dtype=bool)
        weights, log_weights = np.empty((2, steps, count))
        for step in range(steps):
            inside = states[step] = chains.included
            log_weights[step], log_odds = self.chains.odds()
            possible = log_odds > -np.inf
            odds = np.exp(np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)) * possible
            flips = np.minimum(np.where(inside, _TILT * odds, odds), np.where(inside, 1.0, _TILT))
            rates = flips + self.swap_rates * (inside & possible)
            if self.swapping.any():
                entering = np.where(inside[self.swapping], -np.inf, log_odds[self.swapping])
                rates[self.swapping] = self.swap_rates * special.softmax(entering, axis=1)
            chosen, total = self._choose(rates)
            jumping = np.zeros(count, dtype=bool)
            if len(self.jumps):
                total = total + _JUMP_RATE * ~self.swapping
                jumping = ~self.swapping & (self.rng.random(count) * total < _JUMP_RATE)
            weights[step] = ~self.swapping / total
            if totals is not None:
                totals.add(inside, odds, flips, weights[step], chosen[~jumping])
            picked = everyone, chosen
            swap = self.rng.random(count) * rates[picked] > flips[picked]
            self.swapping = swap & inside[picked] & ~jumping
            chains.flip(everyone[~jumping], chosen[~jumping])
            if jumping.any():
                self._jump(everyone[jumping], log_weights[step, jumping])
        return Round(np.packbits(states, axis=2), states.sum(axis=2), weights, log_weights)

    def rescue(self, recent: Round) -> bool:
        """Move chains that are trapped where the posterior is negligible; say if there were any.

        With more candidates than rows, a chain can lose itself among the countless overfitted
        models. It is moved only if all the models of its size, were each as good as the best that
        it has met, would together be far outweighed by one model that another chain has found.
        """
        terms, sizes = self.space.optional, recent.sizes
        log_counts = -special.betaln(sizes + 1, terms - sizes + 1) - np.log(terms + 1)
        lost = (recent.log_weights + log_counts).max(axis=0) < recent.log_weights.max() - _TRAPPED
        guides = self.rng.choice(np.flatnonzero(~lost), lost.sum())
        self.chains.included[lost] = self.chains.included[guides]
        self.swapping[lost] = self.swapping[guides]
        return bool(lost.any())

    def _jump(self, chains: Indices, log_weights: Array) -> None:
        """Offer each of these chains the difference between two modes."""
        space, jumps = self.space, self.rng.choice(self.jumps, len(chains))
        offers = self.chains.included[chains] ^ jumps
        log_odds = log_weights_of(space, self.g_prior, space.with_forced(offers)) - log_weights
        accepted = log_odds + self.rng.standard_exponential(len(chains)) > 0
        self.chains.move(chains[accepted], offers[accepted])

    def _scatter(self) -> None:
        """Give each chain a random model, so that agreement between chains means something."""
        largest = min(self.space.optional, self.space.df // 4, _MOST_AT_START)
        sizes = self.rng.integers(largest + 1, size=len(self.swapping))
        if not np.isfinite(self.chains.odds()[1]).any():
            raise IdentificationError(
                "No candidate term can enter a model: each is constant, depends on the terms in "
                "`always`, or has more columns than the rows allow. Fit with bayes_ols instead."
            )
        for size in range(sizes.max()):
            open_terms = np.isfinite(self.chains.odds()[1]) & ~self.chains.included
            growing = np.flatnonzero((sizes > size) & open_terms.any(axis=1))
            self.chains.flip(growing, self._choose(open_terms[growing].astype(float))[0])

    def _choose(self, rates: Array) -> tuple[Indices, Array]:
        """Draw one term for each row in proportion to `rates`; also return the rows' totals."""
        running = rates.cumsum(axis=1)
        total = running[:, -1]
        return (running > (self.rng.random(len(total)) * total)[:, None]).argmax(axis=1), total


def _swap_rates(space: ModelSpace) -> Array:
    """How often to replace each optional term: rarely, unless others can stand in for it."""
    X = space.rows[:, :-1]
    correlations = np.abs(X.T @ X)
    np.fill_diagonal(correlations, 0.0)
    similarity = correlations.max(axis=0) ** 16
    if not space.full_rank and X.shape[1] <= space.df:
        similarity[least_squares(space.factor, space.rounding).dependent] = 1.0
    by_term = np.maximum.reduceat(similarity, space.starts)[space.forced :]
    return np.interp(by_term, (0, 1), _SWAP_RATES)
