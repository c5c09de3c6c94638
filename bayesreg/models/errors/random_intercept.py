"""Random intercepts. With s = τ²W/(1 + τ²W), a group's effect is N(s(ȳ − x̄β), σ²s/W)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Indices, Mask
from bayesreg.design import Design, Rows
from bayesreg.exceptions import DataError, IdentificationError
from bayesreg.inference.errors.few_groups import GroupDraws
from bayesreg.inference.errors.groups import Grouped, split
from bayesreg.inference.errors.quadrature import integrate_tau
from bayesreg.inference.least_squares import LeastSquares, column_norms, least_squares
from bayesreg.inference.outcome import Inference
from bayesreg.models.errors.base import PROPER_SIGMA, Reduced, RowLikelihood
from bayesreg.models.normal_errors import row_weights
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.positive import BetaPrime
from bayesreg.posterior.protocol import Forecast, Outlook, Posterior, Sample
from bayesreg.posterior.slab_marginals import Stacked
from bayesreg.posterior.tails import log_t_pdf
from bayesreg.priors.hyper import HalfCauchyDensity
from bayesreg.sufficient import triangle

_GROUPS_AT_ONCE = 256


def _centre(effects: Distribution) -> Array:
    """The mean, or the median where the tails are too heavy for one."""
    mean = effects.mean()
    return mean if np.isfinite(mean).all() else effects.ppf(np.array([0.5]))


class RandomEffects(RowLikelihood):
    """The random-intercept model: y = Xβ + the group's effect + noise.

    An effect has τ² times the variance of a row of average weight, so the weights' units cancel.
    A group that the fit has not seen is treated as one of weight zero.
    """

    def __init__(self, design: Design, column: str) -> None:
        super().__init__(design, f"random intercepts by {column}")
        assert design.levels is not None
        self.levels, self.column = design.levels, column
        if len(self.levels) < 2:
            raise DataError(f"{column} has one group, and random intercepts need at least two.")
        self.groups, self.within = split(self.xy, row_weights(self.rows), self._codes(self.rows))
        self._totals = np.append(self.groups.weights, 0)
        self._means = np.vstack([self.groups.means, np.zeros(self.within.shape[1])])

    def _codes(self, rows: Rows) -> Indices:
        """Each row's group, where all unseen groups share the last place."""
        assert rows.codes is not None
        return np.where(rows.codes < 0, len(self.levels), rows.codes.clip(max=len(self.levels)))

    def _tau2(self, given: Mapping[str, Array]) -> Array:
        """The variance of an effect over σ²."""
        tau = given["tau_group" if "tau_group" in given else "tau"]
        return tau[:, None] ** 2 / self.statistic.mean_weight

    def solve(self, reduced: Reduced) -> Inference:
        hyper, flat = reduced.prior.hyper, reduced.prior.flat
        within = self._fit_within(reduced, flat)
        # Each group that the flat columns cannot absorb gives τ one more moment.
        spread = float(1 + len(self.levels) - flat.sum() + within.rank)
        order = 1.0 if self._sigma_can_vanish(reduced) else spread
        name = "tau_group" if hyper is not None and hyper.name == "tau" else "tau"
        groups = replace(self.groups, means=reduced.columns(self.groups.means))
        structure = Grouped(groups, reduced.columns(self.within), name, self.statistic.mean_weight)
        if reduced.conjugate:
            return integrate_tau(reduced.statistic, reduced.prior, reduced.frame, structure, order)
        found = reduced.sample(reduced.target(structure), {name: order})
        if spread > 2:
            return found
        draws, between = found.posterior, flat.copy()
        assert isinstance(draws, Draws)
        between[flat] = within.dependent
        heavy = GroupDraws(
            draws.draws, draws.order, draws.parameter_orders, name=name, between=between
        )
        return replace(found, posterior=heavy)

    def _fit_within(self, reduced: Reduced, columns: Mask) -> LeastSquares:
        kept = np.append(columns, True)
        within = triangle(reduced.reduce(self.within)[:, kept])
        return least_squares(within, column_norms(reduced.statistic)[kept])

    def _sigma_can_vanish(self, reduced: Reduced) -> bool:
        """Whether σ can fall as τ grows with no loss of fit. Refuses a gain, which is improper."""
        prior, G = reduced.prior, len(self.levels)
        fit = self._fit_within(reduced, prior.flat | (not reduced.conjugate))
        if prior.nu > 0 or fit.sse > 0:
            return False
        if fit.rank < reduced.statistic.n - G:
            raise IdentificationError(
                f"The fit is perfect within the groups of {self.column}, so sigma runs to zero and "
                f"the posterior is improper. Use {PROPER_SIGMA}."
            )
        return True

    def _outlook(self, X: Array, codes: Indices, noise: Array | float) -> Forecast:
        totals, means = self._totals[codes], self._means[codes]

        def outlook(given: Mapping[str, Array]) -> Outlook:
            variance = 1 / (1 / self._tau2(given) + totals)
            share = variance * totals
            A = X - share[:, :, None] * means[:, :-1]
            return Outlook(A, share * means[:, -1], variance + noise)

        return outlook

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        return self._outlook(rows.X[part], self._codes(rows)[part], obs / row_weights(rows)[part])

    def _effects(self, posterior: Posterior, codes: Indices, X: Array) -> list[Distribution]:
        """x'β plus the effect of these groups, in blocks. X has a row for every group."""
        blocks = np.split(codes, np.arange(_GROUPS_AT_ONCE, len(codes), _GROUPS_AT_ONCE))
        return [posterior.predictive(self._outlook(X[block], block, 0.0)) for block in blocks]

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        # The intercept and an effect can be far less certain than their sum, so find the sum: the
        # group's level at its own mean x. Errors of simulation in each would not cancel.
        codes, levels, means = self._codes(rows), np.zeros(len(self._totals)), self._means[:, :-1]
        if len(known := np.unique(codes[codes < len(self.levels)])):
            levels[known] = np.concatenate(
                [_centre(part) for part in self._effects(posterior, known, means)]
            )
        return np.asarray((rows.X - means[codes]) @ posterior.centre() + levels[codes])

    def ssr(self, posterior: Posterior) -> float:
        residuals = self.rows.y - self.point_prediction(self.rows, posterior, fitted=True)
        return float(row_weights(self.rows) @ residuals**2)

    def random_effects(self, posterior: Posterior) -> tuple[pd.Index, Distribution]:
        origin = np.zeros_like(self._means[:, :-1])
        parts = self._effects(posterior, np.arange(len(self.levels)), origin)
        if len(parts) == 1:
            return self.levels, parts[0]
        columns = np.split(np.arange(len(self.levels)), _GROUPS_AT_ONCE * np.arange(1, len(parts)))
        return self.levels, Stacked(list(zip(columns, parts, strict=True)))

    def _gaps(self, sample: Sample, codes: Indices) -> Array:
        """(S, m) weighted sums of the residuals in these groups."""
        means = self._means[codes]
        return np.asarray((means[:, -1] - sample.beta @ means[:, :-1].T) * self._totals[codes])

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        _, first, member = np.unique(np.asarray(rows.codes), return_index=True, return_inverse=True)
        groups, sigma = self._codes(rows)[first], np.sqrt(sample.parameters["sigma2"])[:, None]
        variance = 1 / (1 / self._tau2(sample.parameters) + self._totals[groups])
        effects = rng.normal(variance * self._gaps(sample, groups), sigma * np.sqrt(variance))
        mean = sample.beta @ rows.X.T + effects[:, member]
        return np.asarray(rng.normal(mean, sigma / np.sqrt(row_weights(rows))))

    def log_likelihood(self, sample: Sample) -> Array:
        codes, weights = self._codes(self.rows), row_weights(self.rows)
        residuals = self.rows.y - sample.beta @ self.rows.X.T
        others = self._totals[codes] - weights
        variance = 1 / (1 / self._tau2(sample.parameters) + others)
        effects = variance * (self._gaps(sample, codes) - weights * residuals) * (others > 0)
        scale = np.sqrt(sample.parameters["sigma2"][:, None] * (variance + 1 / weights))
        return np.asarray(log_t_pdf((residuals - effects) / scale, np.inf) - np.log(scale))

    def prior_parameters(self) -> Mapping[str, Distribution]:
        density = HalfCauchyDensity()
        return {"tau": BetaPrime(density.orders, density.log_scale, density.power)}
