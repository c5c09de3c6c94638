"""Stationary autoregressive errors, which follow time and restart in each unit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Indices
from bayesreg.design import Design, Rows, panel
from bayesreg.design.table import TIME, UNIT
from bayesreg.design.values import factorize
from bayesreg.exceptions import BayesRegError, DataError, listing
from bayesreg.inference.errors import autoregression as ar
from bayesreg.inference.errors.marginals import Bounded
from bayesreg.inference.errors.quadrature import integrate_rho
from bayesreg.inference.outcome import Inference
from bayesreg.models.errors.base import Reduced, RowLikelihood
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.empirical import Empirical
from bayesreg.posterior.protocol import Forecast, Outlook, Posterior, Sample
from bayesreg.posterior.quadrature import Grid

_ROWS_AT_ONCE = 256
_PRIOR_DRAWS = 100_000


def _refuse_weights(rows: Rows) -> None:
    if rows.weights is not None:
        raise BayesRegError(
            "weights are not available with AR errors, whose variance is the same in every row. "
            'Leave them out, or use cov_type="HAC", cov_kwds={"maxlags": 4} with '
            "normal errors."
        )


def _periods_in_row_order(design: Design, rows: Rows) -> Indices:
    """Without a time each row of the data is a period, so those that `subset` skips are unclear."""
    selection = getattr(design.parts[0].source, "selection", None)
    if selection is not None:
        steps = np.diff(selection[rows.positions[0] : rows.positions[-1] + 1])
        if (steps != steps[:1]).any():
            raise DataError(
                "subset= skips rows inside the series, so AR errors cannot tell which of the rest "
                'are consecutive. Pass time=, as in time="year".'
            )
    return rows.positions


class Autoregressive(RowLikelihood):
    """The exact likelihood of all n rows: in the order of time, or else in that of the data."""

    def __init__(self, design: Design, order: int) -> None:
        super().__init__(design, f"AR({order}) errors")
        _refuse_weights(self.rows)
        timed = design.with_time()
        rows = self.rows if timed is design else timed.rows()
        if len(rows.X) < len(self.rows.X):
            raise DataError("AR errors need each row's date, but the index lacks some. Drop them.")
        self.order, self._calendar, self._roles = order, timed.calendar, timed.recipe.roles
        periods = _periods_in_row_order(design, rows) if rows.periods is None else rows.periods
        self._periods = periods
        self._units = np.zeros(len(periods), dtype=np.intp) if rows.units is None else rows.units
        self._sorted = np.lexsort((periods, self._units))
        self._steps = np.diff(periods[self._sorted], prepend=0)
        lengths = np.bincount(self._units)
        ends = np.cumsum(lengths)
        self._steps[ends - lengths] = 0
        self._refuse_broken(lengths.max())
        # Each unit's last rows, latest first. A last entry, with none known, serves new units.
        self._known = np.append(np.minimum(lengths, order), 0)
        latest = self._sorted[np.maximum(np.append(ends, 0)[:, None] - 1 - np.arange(order), 0)]
        self._last_X, self._last_y = rows.X[latest], rows.y[latest]
        self._last_period = periods[latest[:, 0]]

    def _refuse_broken(self, longest: int) -> None:
        if self.order > 1 and len(gaps := np.flatnonzero(self._steps > 1)):
            before = self.rows.index[self._sorted[gaps - 1]].tolist()
            raise DataError(
                f"AR({self.order}) errors need an unbroken series, but periods are missing after "
                f"row {listing(before, 5)}. Use AR(1), which allows gaps, or fill them in, or use "
                "subset= to keep one unbroken stretch."
            )
        if longest <= self.order or not (self._steps == 1).any():
            raise DataError(
                f"AR({self.order}) needs more than {self.order} consecutive rows in some series. "
                'Use a lower order, or errors="normal".'
            )

    def solve(self, reduced: Reduced) -> Inference:
        columns = reduced.columns(self.xy)[self._sorted]
        structure = ar.Autoregression(columns, self.order, self._steps)
        if reduced.prior.nu == 0:
            structure.refuse_exact_cycle()
        if self.order == 1 and reduced.conjugate:
            return integrate_rho(reduced.statistic, reduced.prior, reduced.frame, structure)
        return reduced.sample(reduced.target(structure))

    def _rho(self, given: Mapping[str, Array]) -> Array:
        return np.column_stack([given[name] for name in ar.rho_names(self.order)])

    def _place(self, rows: Rows) -> tuple[Indices, Indices, Indices]:
        """New rows' units and periods, and the unit that each continues (-1 for none)."""
        count = len(rows.X)
        for key, given in ((UNIT, rows.units), (TIME, rows.times)):
            if UNIT in self._roles and given is None:
                raise panel.absent_role(key, self._roles[key], "to continue its AR errors")
        units = np.zeros(count, dtype=np.intp) if rows.units is None else rows.units
        if rows.times is None or self._calendar is None:
            periods, dated = self._last_period[0] + 1 + rows.positions, np.ones(count, dtype=bool)
        else:
            periods, dated = panel.periods_of(self._calendar, *factorize(rows.times, "time"))
        seen = np.where(dated & (units < len(self._known) - 1), units, -1)
        units = np.where(dated, units, -1)
        return units, periods, np.where(periods > self._last_period[seen], seen, -1)

    def _origins(self, rows: Rows, fitted: bool) -> tuple[Indices, Indices]:
        """The unit that each row continues, or -1, and the periods since its last row."""
        if fitted:
            return np.full(len(rows.X), -1), np.zeros(len(rows.X), dtype=np.intp)
        _, periods, origins = self._place(rows)
        return origins, periods - self._last_period[origins]

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        _refuse_weights(rows)
        origins, horizons = self._origins(rows, fitted)
        return self._forecast(rows.X[part], origins[part], horizons[part], obs)

    def _forecast(self, X: Array, origins: Indices, horizons: Indices, obs: bool) -> Forecast:
        known = self._known[origins]

        def stationary(given: Mapping[str, Array]) -> Outlook:
            if not obs:
                return Outlook(X)
            return Outlook(X, 0.0, ar.conditional(self._rho(given), horizons, 0)[1])

        def continued(given: Mapping[str, Array]) -> Outlook:
            rho = self._rho(given)
            carried, variance = (
                np.zeros((len(rho), len(X), self.order)),
                np.empty((len(rho), len(X))),
            )
            for count in np.unique(known):
                at = known == count
                carried[:, at, :count], variance[:, at] = ar.conditional(rho, horizons[at], count)
            shift = np.einsum("jmp,mp->jm", carried, self._last_y[origins])
            columns = X - (carried.swapaxes(0, 1) @ self._last_X[origins]).swapaxes(0, 1)
            return Outlook(columns, shift, variance * obs)

        return continued if known.any() else stationary

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        mean, (origins, horizons) = rows.X @ posterior.centre(), self._origins(rows, fitted)
        future = np.flatnonzero(origins >= 0)
        for start in range(0, len(future), _ROWS_AT_ONCE):
            at = future[start : start + _ROWS_AT_ONCE]
            forecast = self._forecast(rows.X[at], origins[at], horizons[at], obs=False)
            mean[at] = posterior.predictive(forecast).mean()
        return mean

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        _refuse_weights(rows)
        of_fit = self._units, self._periods, np.full(len(self._units), -1)
        units, periods, origins = of_fit if fitted else self._place(rows)
        rho, sigma = self._rho(sample.parameters), np.sqrt(sample.parameters["sigma2"])[:, None]
        draws = np.asarray(sample.beta @ rows.X.T)
        usable = np.flatnonzero(units >= 0)
        paths = pd.Series(usable).groupby(2 * units[usable] + (origins[usable] >= 0))
        for members in paths.indices.values():
            at = usable[members]
            origin = origins[at[0]]
            steps = periods[at] - (
                periods[at].min() if origin < 0 else self._last_period[origin] + 1
            )
            last = self._last_y[origin] - sample.beta @ self._last_X[origin].T
            shocks = sigma * rng.standard_normal((len(sigma), steps.max() + 1))
            draws[:, at] += ar.colour(rho, shocks, last[:, : self._known[origin]])[:, steps]
        return draws

    def log_likelihood(self, sample: Sample) -> Array:
        raise BayesRegError(
            "loo is not available with AR errors: a row left out would be predicted from its own "
            "future. Use bayes_factor, or fit on early rows and predict the later ones."
        )

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Array]:
        *_, rho = ar.predictors(2 * rng.beta(2, 2, (size, self.order)) - 1)
        return dict(zip(ar.rho_names(self.order), rho.T, strict=True))

    def prior_parameters(self) -> Mapping[str, Distribution]:
        *earlier, last = ar.rho_names(self.order)
        draws = self.sample_prior(_PRIOR_DRAWS * bool(earlier), np.random.default_rng(0))
        marginals: dict[str, Distribution] = {n: Empirical(draws[n][:, None]) for n in earlier}
        return marginals | {last: Bounded(Grid(ar.log_partial_prior, (0.0, 0.0), 0.2))}
