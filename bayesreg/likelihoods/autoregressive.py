"""Autoregressive errors: εₜ = ρ₁εₜ₋₁ + … + ρₚεₜ₋ₚ + uₜ, stationary, and restarting in each unit.

The likelihood is exact and uses all n rows; it is in `ar_covariance.py`. This file places the rows
in their series, for the fit and for forecasts.
"""

import functools
import numbers
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.design import Design, Role, Rows, absent_role, periods_of
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.bounded import Bounded
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.grid import Grid
from bayesreg.exceptions import BayesRegError, DataError, PriorError, listing
from bayesreg.inference.base import Inference, Known, Regression
from bayesreg.inference.error_quadrature import ConjugateGiven
from bayesreg.inference.mcmc.fit import sample_normal, sample_posterior
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.spectrum import Coordinates
from bayesreg.likelihoods.ar_covariance import (
    EDGE,
    SHAPES,
    Autoregression,
    log_partial_prior,
    rho_names,
)
from bayesreg.likelihoods.ar_process import (
    ar_paths,
    early_sds,
    memory,
    partials,
    predict_errors,
    predictors,
    stationary_variance,
)
from bayesreg.likelihoods.ar_target import LOW_ORDER, AutoregressiveTarget
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.linear import SIGMA2
from bayesreg.posterior.base import (
    COEFFICIENTS,
    Conditional,
    LinearPredictive,
    Parameter,
    Posterior,
    Sample,
)
from bayesreg.posterior.mixture import CorrelationMixing, Mixture
from bayesreg.priors.values import number

_NEAREST, _ROWS_AT_ONCE = 144, 1024
# A weight on a past error that no forecast would show, if it is exact and if it is from draws.
_FORGOTTEN, _FORGOTTEN_IN_DRAWS = 1e-10, 1e-4
_PRIOR_DRAWS = 100_000
_HIGHEST_ORDER = 24


class _Series(NamedTuple):
    """The rows of a fit as one series for each unit."""

    design: Design  # with its time, if it has one
    units: Indices
    periods: Indices
    by_time: Indices  # the rows, sorted by unit and period
    steps: Indices  # in that order, the periods since the row before; 0 where a unit starts
    # Each unit's last rows, latest first. A last entry, with none known, serves new units.
    last_X: Array
    last_y: Array
    last_period: Indices
    known: Indices


@dataclass(frozen=True, eq=False, repr=False)
class AR(ErrorModel):
    """Stationary errors εₜ = ρ₁εₜ₋₁ + … + uₜ. σ² is the variance of uₜ.

    The errors follow `time=` within each `unit=`, and otherwise the order of the rows.
    Each partial autocorrelation φ, which for AR(1) is ρ, has the prior (1 + φ)/2 ~ beta(a, b).

    Parameters
    ----------
    order : int
        The number of lags, at most 24.
    a, b : float, optional
        The shapes of that prior, whose mean for φ is (a − b)/(a + b). Each is at least 2, and by
        default 2, which gives the density ∝ 1 − φ².

    Examples
    --------
    >>> import bayesreg as br
    >>> phillips = br.datasets.load("phillips")
    >>> fit = br.bayes_ols("inflation ~ unemployment", phillips, errors=br.AR(1))
    >>> fit.prob("rho1 > 0.5") > 0.95
    True
    """

    order: int = 1
    _: KW_ONLY
    a: float | None = None
    b: float | None = None

    def __post_init__(self) -> None:
        whole = isinstance(self.order, numbers.Integral) and not isinstance(self.order, bool)
        if not (whole and 1 <= self.order <= _HIGHEST_ORDER):
            raise PriorError(
                f"order must be a whole number from 1 to {_HIGHEST_ORDER}, not {self.order!r}. "
                'For no autocorrelation use errors="normal".'
            )
        self._store("order", int(self.order))
        for name in ("a", "b"):
            if (shape := getattr(self, name)) is not None:
                self._store(name, number(name, shape, most=1e6))
        if min(self._shapes) < SHAPES[0]:
            raise PriorError(
                "a and b must be at least 2: a prior with more weight near a unit root can leave "
                "the intercept without a variance. For persistent errors, use AR(1, a=8, b=2)."
            )

    @property
    def _shapes(self) -> tuple[float, float]:
        return self.a or SHAPES[0], self.b or SHAPES[1]

    @property
    def description(self) -> str:
        prior = " (beta({:g}, {:g}) prior)".format(*self._shapes) if self.a or self.b else ""
        return f"AR({self.order}) errors{prior}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (SIGMA2, *map(Parameter, rho_names(self.order)))

    @property
    def refusals(self) -> dict[str, str]:
        loo = (
            "loo is not available with AR errors: a row left out would be predicted from its own "
            "future. Use bayes_factor, or fit on early rows and predict the later ones."
        )
        return super().refusals | {"loo": loo}

    def check(self) -> None:
        _refuse_weights(self.rows)
        self._refuse_broken()

    @cached_property
    def _series(self) -> _Series:
        timed = self.design.with_time()
        rows = self.rows if timed is self.design else timed.rows()
        if len(rows.X) < len(self.rows.X):
            raise DataError("AR errors need each row's date, but the index lacks some. Drop them.")
        periods = _periods_in_row_order(timed, rows) if rows.periods is None else rows.periods
        units = np.zeros(len(periods), dtype=np.intp) if rows.units is None else rows.units
        by_time, lengths = np.lexsort((periods, units)), np.bincount(units)
        steps, ends = np.diff(periods[by_time], prepend=0), np.cumsum(lengths)
        steps[ends - lengths] = 0
        last = by_time[np.maximum(np.append(ends, 0)[:, None] - 1 - np.arange(self.order), 0)]
        known = np.append(np.minimum(lengths, self.order), 0)
        latest = rows.X[last], rows.y[last], periods[last[:, 0]], known
        return _Series(timed, units, periods, by_time, steps, *latest)

    def before_data(self) -> Self:
        unseen = copy(self)  # with no error known, a series starts from its stationary distribution
        vars(unseen)["_series"] = self._series._replace(known=0 * self._series.known)
        return unseen

    def _refuse_broken(self) -> None:
        if self.order > 1 and len(gaps := np.flatnonzero(self._series.steps > 1)):
            before = self.rows.index[self._series.by_time[gaps - 1]].tolist()
            raise DataError(
                f"AR({self.order}) errors need an unbroken series, but periods are missing after "
                f"row {listing(before, 5)}. Use AR(1), which allows gaps, or fill them in, or use "
                "subset= to keep one unbroken stretch."
            )
        longest = np.bincount(self._series.units).max()
        if longest <= self.order or not (self._series.steps == 1).any():
            raise DataError(
                f"AR({self.order}) needs more than {self.order} consecutive rows in some series. "
                'Use a lower order, or errors="normal".'
            )

    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        columns = self.weighted_columns(regression, coords)[self._series.by_time]
        covariance = Autoregression(columns, self.order, self._series.steps, self._shapes)
        if regression.prior.nu == 0:
            covariance.refuse_exact_cycle()
        if self.order > 1 or not regression.prior.conjugate:
            scales = PriorVariances.of(regression.prior, regression.posterior_df)
            k = len(regression.prior.flat)
            target = AutoregressiveTarget(covariance, covariance.density(), scales, k)
            if self.order > LOW_ORDER or len(target.ridge.rivals):
                return sample_posterior(target, regression, coords)
            return sample_normal(covariance, regression, coords, density=target.errors)
        given = ConjugateGiven(covariance, coords, regression, ceiling=EDGE)  # t = atanh ρ
        scan = np.arange(0.5 - EDGE, EDGE)
        covariance.check(scan[None, [given.log_density(scan).argmax()]])
        given, grid = given.on_grid((0.0, 0.0))
        return Inference(Mixture(given, CorrelationMixing("rho1", grid)), Known(grid.log_integral))

    def joint_log_likelihood(self, sample: Sample) -> float:
        covariance = Autoregression(self.xy[self._series.by_time], self.order, self._series.steps)
        theta = np.arctanh(partials(self._rho(sample.parameters)))
        return self.whitened_log_likelihood(covariance.whiten(theta), sample)

    def _rho(self, given: Mapping[str, Array]) -> Array:
        return np.array([given[name] for name in rho_names(self.order)]).T

    def _place(self, rows: Rows) -> tuple[Indices, Indices, Indices]:
        """New rows' units and periods, and the unit that each continues (-1 for none)."""
        count = len(rows.X)
        for key, given in ((Role.UNIT, rows.units), (Role.TIME, rows.times)):
            if Role.UNIT in self._series.design.roles and given is None:
                raise absent_role(key, self._series.design.roles[key], "to continue its AR errors")
        units = np.zeros(count, dtype=np.intp) if rows.units is None else rows.units
        if rows.times is None or self._series.design.calendar is None:
            periods = self._series.last_period[0] + 1 + rows.positions
            dated = np.ones(count, dtype=bool)
        else:
            periods, dated = periods_of(self._series.design.calendar, rows.times)
        seen = np.where(dated & (units < len(self._series.known) - 1), units, -1)
        units = np.where(dated, units, -1)
        return units, periods, np.where(periods > self._series.last_period[seen], seen, -1)

    def _origins(self, rows: Rows, fitted: bool) -> tuple[Indices, Indices]:
        """The unit that each row continues, or -1, and the periods since its last row."""
        if fitted:
            return np.full(len(rows.X), -1), np.zeros(len(rows.X), dtype=np.intp)
        _, periods, origins = self._place(rows)
        return origins, periods - self._series.last_period[origins]

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        _refuse_weights(rows)
        origins, horizons = self._origins(rows, fitted)
        return self._conditional(rows.X[part], origins[part], horizons[part], obs)

    def _conditional(self, X: Array, origins: Indices, horizons: Indices, obs: bool) -> Conditional:
        known = self._series.known[origins]

        def stationary(given: Mapping[str, Array]) -> LinearPredictive:
            return LinearPredictive(X, 0.0, stationary_variance(self._rho(given)) if obs else 0.0)

        def continued(given: Mapping[str, Array]) -> LinearPredictive:
            rho, beta = self._rho(given), given.get(COEFFICIENTS)
            negligible = _FORGOTTEN if beta is None else _FORGOTTEN_IN_DRAWS
            near = (known > 0) & (horizons < memory(rho, horizons[known > 0], negligible))
            if not near.any():
                return stationary(given)
            shift, variance = np.zeros((2, len(X), len(rho))).mT
            variance += stationary_variance(rho)
            columns = np.tile(X, (len(rho), 1, 1)) if beta is None else X
            for count in np.unique(known[near]):
                at = np.flatnonzero(near & (known == count))
                units, which = np.unique(origins[at], return_inverse=True)
                last_X, last_y = (
                    self._series.last_X[units, :count],
                    self._series.last_y[units, :count],
                )
                if beta is None:
                    weights, variance[:, at] = _weights_on_errors(rho, horizons[at], count)
                    columns[:, at] -= (weights.swapaxes(0, 1) @ last_X[which]).swapaxes(0, 1)
                    shift[:, at] = np.einsum("jmp,mp->jm", weights, last_y[which])
                else:
                    errors = last_y - np.tensordot(beta, last_X, (1, 2))
                    shift[:, at], variance[:, at] = _carry(rho, horizons[at], errors, which)
            return LinearPredictive(columns, shift, variance if obs else 0.0)

        return continued if known.any() else stationary

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        mean, (origins, horizons) = rows.X @ posterior.centre(), self._origins(rows, fitted)
        future = np.flatnonzero(origins >= 0)
        future = future[horizons[future].argsort()]  # only the nearest recall the past
        for at in filter(len, np.split(future, range(_NEAREST, len(future), _ROWS_AT_ONCE))):
            conditional = self._conditional(rows.X[at], origins[at], horizons[at], obs=False)
            mean[at] = posterior.predictive(conditional).mean()
        return mean

    def _shocks(
        self, rows: Rows, size: int, rng: np.random.Generator, fitted: bool
    ) -> Iterator[tuple[Indices, int, Indices, Array]]:
        """Each series' rows, the unit that it continues, their steps, and N(0, 1) shocks."""
        of_fit = self._series.units, self._series.periods, np.full(len(self._series.units), -1)
        units, periods, origins = of_fit if fitted else self._place(rows)
        usable = np.flatnonzero(units >= 0)
        paths = pd.Series(usable).groupby(2 * units[usable] + (origins[usable] >= 0))
        for members in paths.indices.values():
            at = usable[members]
            origin = origins[at[0]]
            first = periods[at].min() if origin < 0 else self._series.last_period[origin] + 1
            steps = periods[at] - first
            yield at, origin, steps, rng.standard_normal((size, steps.max() + 1))

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        _refuse_weights(rows)
        rho, sigma = self._rho(sample.parameters), np.sqrt(sample.parameters["sigma2"])[:, None]
        draws = np.asarray(sample.beta @ rows.X.T)
        for at, origin, steps, shocks in self._shocks(rows, len(rho), rng, fitted):
            last = self._series.last_y[origin] - sample.beta @ self._series.last_X[origin].T
            last = last[:, : self._series.known[origin]]
            draws[:, at] += ar_paths(rho, sigma * shocks, last)[:, steps]
        return draws

    def simulate_mean(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        calm = {**sample.parameters, "sigma2": np.zeros(len(sample.beta))}
        return self.simulate(rows, sample._replace(parameters=calm), rng, fitted=fitted)

    def innovations(
        self, rows: Rows, sample: Sample, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The innovations of new rows that `simulate` draws from this `rng`, and their sds."""
        sds = np.pad(
            early_sds(partials(self._rho(sample.parameters))), [(0, 0), (0, 1)], constant_values=1
        )
        sds *= np.sqrt(sample.parameters["sigma2"])[:, None]
        shape = len(sds), len(rows.X)
        standard, scale = np.zeros(shape), np.ones(shape)
        for at, origin, steps, shocks in self._shocks(rows, len(sds), rng, False):
            standard[:, at] = shocks[:, steps]
            scale[:, at] = sds[:, np.minimum(self._series.known[origin] + steps, self.order)]
        return standard * scale, scale

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Array]:
        *_, rho = predictors(2 * rng.beta(*self._shapes, (size, self.order)) - 1)
        return dict(zip(rho_names(self.order), rho.T, strict=True))

    def prior_parameters(self) -> Mapping[str, Distribution]:
        *earlier, last = rho_names(self.order)
        draws = self.sample_prior(_PRIOR_DRAWS * bool(earlier), np.random.default_rng(0))
        marginals: dict[str, Distribution] = {n: Empirical(draws[n][:, None]) for n in earlier}
        a, b = self._shapes
        mode, step = float(np.log(a / b)) / 2, 0.2 * (1 / a + 1 / b) ** 0.5
        grid = Grid(functools.partial(log_partial_prior, a=a, b=b), (mode, mode), step)
        return marginals | {last: Bounded(grid)}


def _weights_on_errors(rho: Array, horizons: Indices, known: int) -> tuple[Array, Array]:
    """Forecasts' (J, m, known) weights on the last errors, and their (J, m) variances."""
    return predict_errors(rho, horizons, np.tile(np.eye(known), (len(rho), 1, 1)))


def _carry(rho: Array, horizons: Indices, errors: Array, units: Indices) -> tuple[Array, Array]:
    """The (J, m) forecasts and variances of rows of these units, from (J, units, known) errors."""
    if errors.shape[1] < errors.shape[2]:
        forecasts, variances = predict_errors(rho, horizons, errors.mT)
        return forecasts[:, np.arange(len(units)), units], variances
    weights, variances = _weights_on_errors(rho, horizons, errors.shape[2])
    return np.einsum("jmp,jmp->jm", weights, errors[:, units]), variances


def _refuse_weights(rows: Rows) -> None:
    if rows.weights is not None:
        raise BayesRegError(
            "weights are not available with AR errors, whose variance is the same in every row. "
            'Leave them out, or use cov_type="HAC", cov_kwds={"maxlags": 4} with '
            "normal errors."
        )


def _periods_in_row_order(design: Design, rows: Rows) -> Indices:
    """Periods where there is no `time`: one a row of the data, unless `subset` skips some."""
    selection = getattr(design.parts[0].source, "selection", None)
    if selection is not None:
        steps = np.diff(selection[rows.positions[0] : rows.positions[-1] + 1])
        if (steps != steps[:1]).any():
            raise DataError(
                "subset= skips rows inside the series, so AR errors cannot tell which of the rest "
                'are consecutive. Pass time=, as in time="year".'
            )
    return rows.positions
