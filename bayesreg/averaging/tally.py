"""Inclusion probabilities from a search's running totals, with their errors.

Each state contributes every term's probability given the others. Most of the noise left is then
removed by control variates (Dellaportas and Kontoyiannis). At equilibrium a term enters as often
as it leaves, so a chain's expected entries less exits has mean zero; and where it is positive, the
chain has spent too long without that term, and without the terms that go with it.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.sampling import pooled_share

_DAMPING = 50  # flips added to each term's count, so that a term that hardly moves corrects nothing
_EXCURSION = 64  # steps that a visit to a minor mode may last


class Tally:
    """Totals over the steps so far, each state weighted by its holding time."""

    def __init__(self, chains: int, terms: int) -> None:
        # Leaving out is totalled apart from taking in, so that small values keep their digits.
        self.inside, self.outside, self.drift = np.zeros((3, chains, terms))
        self.flips = np.zeros(terms)
        self.steps = 0
        # Sums of products of (1, indicators) and (1, probabilities), over every few steps.
        self.products = np.zeros((terms + 1, terms + 1))
        self._stride = 1 + terms // 16

    def add(self, inside: Mask, odds: Array, rates: Array, times: Array, chosen: Indices) -> None:
        """Count one step, in which each term would flip with these `odds` and at these `rates`."""
        staying = times[:, None] / (1 + odds)
        flipping = staying * odds
        included = np.where(inside, staying, flipping)
        self.inside += included
        self.outside += np.where(inside, flipping, staying)
        self.drift += times[:, None] * np.where(inside, -rates, rates)
        self.flips += np.bincount(chosen, minlength=len(self.flips))
        if self.steps % self._stride == 0:
            indicators = np.column_stack([np.ones(len(times)), inside])
            self.products += indicators.T @ np.column_stack([times, included])
        self.steps += 1

    def probabilities(self) -> tuple[Array, Array, Array]:
        """Each term's probability of being in, of being out, and the error of either."""
        inclusion, error = pooled_share(self.inside, self.outside)
        exclusion = pooled_share(self.outside, self.inside)[0]
        means = self.products / self.products[0, 0]
        cov = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:])
        total = (self.inside + self.outside)[:, 0].sum()
        correction = (self.drift * (2 / (self.flips + _DAMPING))) @ cov * total
        corrected, smaller = pooled_share(self.inside + correction, self.outside - correction)
        shift = corrected - inclusion
        # The correction is linear, so it is trusted only where it helps and is modest.
        rarer = np.minimum(inclusion, exclusion)
        helps = (smaller < error) & (np.abs(shift) < rarer / 2)
        shift, error = np.where(helps, shift, 0.0), np.where(helps, smaller, error)
        # Chains agree about what none of them met, so allow for one excursion that all missed.
        step = 1 / (self.steps * len(self.inside))
        missed = np.clip(rarer / 2, step, _EXCURSION * step)
        return inclusion + shift, exclusion - shift, np.hypot(error, missed)

    def rhat(self) -> Array:
        """Gelman and Rubin's ratio, √(total / within-chain variance), for each term."""
        shares = self.inside / (self.inside + self.outside)
        within = (shares * (1 - shares)).mean(axis=0)
        # The floor keeps terms that are all but certain from alarming anyone.
        rhat: Array = np.sqrt(1 + shares.var(axis=0, ddof=1) / (within + 1e-3))
        return rhat
