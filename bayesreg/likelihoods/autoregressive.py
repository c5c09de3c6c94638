"""Autoregressive errors: εₜ = ρ₁εₜ₋₁ + … + ρₚεₜ₋ₚ + uₜ, stationary, and restarting in each unit.

The likelihood is exact and uses all n rows. Samplers work with θ = atanh φ, where φ are the partial
autocorrelations, since the process is stationary for any θ.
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
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg.design import Design, Role, Rows, absent_role, periods_of
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.bounded import Bounded
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.grid import Grid
from bayesreg.exceptions import BayesRegError, DataError, IdentificationError, PriorError, listing
from bayesreg.inference.base import Inference, Known, Regression
from bayesreg.inference.error_quadrature import ConjugateGiven
from bayesreg.inference.mcmc.fit import sample_normal
from bayesreg.inference.spectrum import Coordinates
from bayesreg.inference.whitening import ErrorCovariance, Whitened
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.linear import SIGMA2
from bayesreg.linalg.least_squares import least_squares
from bayesreg.linalg.triangular import compress, triangle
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

_ROWS_AT_ONCE = 1024
_FORGOTTEN = 1e-10  # a weight on a past error that no forecast would show
_PRIOR_DRAWS = 100_000
_HIGHEST_ORDER = 24
_SHAPES = 2.0, 2.0
#: Beyond this θ, φ rounds to ±1. The prior leaves e^−68 out there.
EDGE = 17.0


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
        if min(self._shapes) < _SHAPES[0]:
            raise PriorError(
                "a and b must be at least 2: a prior with more weight near a unit root can leave "
                "the intercept without a variance. For persistent errors, use AR(1, a=8, b=2)."
            )

    @property
    def _shapes(self) -> tuple[float, float]:
        return self.a or _SHAPES[0], self.b or _SHAPES[1]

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
            return sample_normal(covariance, regression, coords)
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
        return np.column_stack([given[name] for name in rho_names(self.order)])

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
            if not obs:
                return LinearPredictive(X)
            return LinearPredictive(X, 0.0, predict_errors(self._rho(given), horizons[:1], 0)[1])

        def continued(given: Mapping[str, Array]) -> LinearPredictive:
            rho, beta = self._rho(given), given.get(COEFFICIENTS)
            near = (known > 0) & (horizons < _memory(rho, horizons[known > 0]))
            if not near.any():
                return stationary(given)
            shift, variance = np.zeros((len(rho), len(X))), predict_errors(rho, horizons, 0)[1]
            columns = np.tile(X, (len(rho), 1, 1)) if beta is None else X
            for count in np.unique(known[near]):
                at = np.flatnonzero(near & (known == count))
                carried, variance[:, at] = predict_errors(rho, horizons[at], count)
                units, which = np.unique(origins[at], return_inverse=True)
                last_X, last_y = (
                    self._series.last_X[units, :count],
                    self._series.last_y[units, :count],
                )
                if beta is None:
                    columns[:, at] -= (carried.swapaxes(0, 1) @ last_X[which]).swapaxes(0, 1)
                    shift[:, at] = np.einsum("jmp,mp->jm", carried, last_y[which])
                else:
                    errors = last_y - np.tensordot(beta, last_X, (1, 2))
                    own = errors if len(units) == 1 else errors[:, which]
                    shift[:, at] = np.einsum("jmp,jmp->jm", carried, own)
            return LinearPredictive(columns, shift, variance if obs else 0.0)

        return continued if known.any() else stationary

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        mean, (origins, horizons) = rows.X @ posterior.centre(), self._origins(rows, fitted)
        future = np.flatnonzero(origins >= 0)
        for start in range(0, len(future), _ROWS_AT_ONCE):
            at = future[start : start + _ROWS_AT_ONCE]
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
            _early_sds(partials(self._rho(sample.parameters))), [(0, 0), (0, 1)], constant_values=1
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


def rho_names(order: int) -> list[str]:
    return [f"rho{lag}" for lag in range(1, order + 1)]


def _log_unexplained(theta: Array) -> Array:
    """log(1 − φ²)."""
    return np.asarray(2 * (np.log(2) - np.logaddexp(theta, -theta)))


def log_partial_prior(theta: Array, a: float, b: float) -> Array:
    """The log density of θ when (1 + φ)/2, which is expit 2θ, is beta(a, b)."""
    kernel = a * special.log_expit(2 * theta) + b * special.log_expit(-2 * theta)
    return np.where(np.abs(theta) < EDGE, kernel + np.log(2) - special.betaln(a, b), -np.inf)


def predictors(partial: Array) -> Iterator[Array]:
    """The Durbin–Levinson recursion: (J, i) coefficients on i lags, for i = 0, …, p."""
    rho = partial[:, :0]
    yield rho
    for phi in partial.T[:, :, None]:
        rho = np.hstack([rho - phi * rho[:, ::-1], phi])
        yield rho


def partials(rho: Array) -> Array:
    """The partial autocorrelations of AR coefficients: that recursion run backwards."""
    partial = rho.copy()
    for i in range(rho.shape[1] - 1, 0, -1):
        phi, earlier = partial[:, i : i + 1], partial[:, :i]
        partial[:, :i] = (earlier + phi * earlier[:, ::-1]) / (1 - phi**2)
    return partial


def _unit_root() -> IdentificationError:
    return IdentificationError(
        "The residuals follow their own lags exactly, so the errors run to a unit root and sigma "
        "to zero, and the posterior is improper. Add the intercept, trend or cycle that they "
        "follow to the formula, and give sigma^2 a proper prior, as in prior=Conjugate(nu=1, s2=1)."
    )


class _Lagged:
    """Rows beside the `count` that precede each, factored together."""

    def __init__(self, rows: Array, at: Indices, count: int) -> None:
        lags = compress(np.hstack([rows[at - i] for i in range(count + 1)]))
        self.n, self.height = len(at), len(lags)
        self.lags = np.stack([block.ravel() for block in np.hsplit(lags, count + 1)])

    def innovations(self, coefficients: Array) -> Array:
        """(J, height × width): what is left of the rows after their predictions."""
        return np.asarray(self.lags[0] - coefficients @ self.lags[1:])


class Autoregression(ErrorCovariance):
    """The covariance of AR errors. Whitening leaves each row's innovation.

    The lags are factored once, so that whitening costs the same for any n.
    `steps` has the periods from each row's predecessor to it, and 0 where a series starts. Only
    AR(1) may have steps above 1. By default the rows are one unbroken series.
    """

    def __init__(
        self,
        rows: Array,
        order: int,
        steps: Indices | None = None,
        shapes: tuple[float, float] = _SHAPES,
    ) -> None:
        self._shapes = shapes
        at = np.arange(len(rows))
        steps = np.minimum(at, 1) if steps is None else steps
        known = np.minimum(at - np.maximum.accumulate(at * (steps == 0)), order)
        unbroken = steps < 2
        self._by_known = [_Lagged(rows, at[(known == i) & unbroken], i) for i in range(order + 1)]
        self._by_gap = {d: _Lagged(rows, at[steps == d], 1) for d in np.unique(steps[steps > 1])}
        self.size, self._width = order, rows.shape[1]
        self.height = sum(part.height for part in (*self._by_known, *self._by_gap.values()))

    def _parts(self, theta: Array) -> Iterator[tuple[_Lagged, Array, Array]]:
        """Each set of rows, its coefficients on the rows before, and −½ log(variance / σ²)."""
        phi, unexplained = np.tanh(theta), _log_unexplained(theta)
        # A row predicted from the i before it has variance σ² / Π_{j ≥ i} (1 − φⱼ²).
        log_roots = np.cumsum(unexplained[:, ::-1], axis=1)[:, ::-1].T / 2
        yield from zip(self._by_known, predictors(phi), [*log_roots, 0 * phi[:, 0]], strict=True)
        for gap, part in self._by_gap.items():  # the variance is σ²(1 − ρ²ᵈ)/(1 − ρ²)
            share = np.exp(unexplained[:, 0]).clip(1e-300, 1 - 1e-16)
            yield part, phi**gap, np.log(share / -np.expm1(gap * np.log1p(-share))) / 2

    def whiten(self, theta: Array) -> Whitened:
        blocks, log_jacobian = [], np.zeros(len(theta))
        for part, coefficients, log_root in self._parts(theta):
            blocks.append(part.innovations(coefficients) * np.exp(log_root)[:, None])
            log_jacobian += part.n * log_root
        return Whitened(np.hstack(blocks).reshape(len(theta), -1, self._width), log_jacobian)

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(log_partial_prior(theta, *self._shapes).sum(axis=1))

    def named(self, theta: Array) -> dict[str, Array]:
        *_, rho = predictors(np.tanh(theta))
        return dict(zip(rho_names(self.size), rho.T, strict=True))

    def check(self, theta: Array) -> None:
        if np.abs(theta).max() > EDGE - 4:
            raise _unit_root()

    def refuse_exact_cycle(self) -> None:
        """Under p(σ²) ∝ 1/σ², residuals that repeat exactly leave the posterior improper."""
        p = self.size
        lags = self._by_known[p].lags.reshape(p + 1, -1, self._width)
        columns = np.hstack([*lags[:, :, :-1], lags[::-1, :, -1].T])
        if len(columns) < columns.shape[1]:
            return
        fit = least_squares(triangle(columns), 100 * np.linalg.norm(columns, axis=0))
        rho = fit.b[: -p - 1 : -1]
        if fit.sse == 0 and (np.abs(np.abs(np.roots([1, *-rho])) - 1) < 1e-5).any():
            innovations = lags[0] - np.tensordot(rho, lags[1:], 1)
            if least_squares(triangle(innovations), 1e4 * np.linalg.norm(lags[0], axis=0)).sse == 0:
                raise _unit_root()

    def starts(self) -> Array:
        starts = np.zeros((2, self.size))
        starts[1, 0] = 3.0  # near a unit root, where the errors can stand in for the intercept
        return starts


def look_ahead(rho: Array, first: int, count: int) -> tuple[Array, Array]:
    """Forecasts at `count` horizons from `first`: weights on past errors, and variances."""
    J, p = rho.shape
    companion = np.zeros((J, p, p)) + np.eye(p, k=-1)
    companion[:, 0] = rho
    shock = np.zeros((p, p))
    shock[0, 0] = 1
    # Jump to the horizon before the first by repeated squaring, carrying the state's covariance.
    power, spread = np.zeros((J, p, p)) + np.eye(p), np.zeros((J, p, p))
    for bit in f"{first - 1:b}":
        spread, power = spread + power @ spread @ power.mT, power @ power
        if bit == "1":
            spread, power = spread + power @ shock @ power.mT, power @ companion
    weights, done = np.empty((J, count + 1, p)), 1
    weights[:, 0] = power[:, 0]
    while done <= count:  # each pass doubles the horizons that are known
        new = weights[:, done : 2 * done]
        np.matmul(weights[:, : new.shape[1]], companion, out=new)
        companion, done = companion @ companion, 2 * done
    variances = spread[:, 0, :1] + np.cumsum(weights[:, :count, 0] ** 2, axis=1)
    return weights[:, 1 : count + 1], variances


def _memory(rho: Array, horizons: Indices) -> float:
    """A horizon from which no draw's forecast recalls the past, or inf if that is past them all.

    The weights on past errors fall as the horizon's power of the largest root. Every root is
    below r if the coefficients ρᵢ / rⁱ are stationary.
    """
    horizon, lags = max(float(horizons.min()), 64), np.arange(1, rho.shape[1] + 1)
    while horizon <= horizons.max():
        with np.errstate(all="ignore"):
            if (np.abs(partials(rho / _FORGOTTEN ** (lags / horizon))) < 1).all():
                return horizon
        horizon *= 1.5
    return np.inf


def predict_errors(rho: Array, horizons: Indices, known: int) -> tuple[Array, Array]:
    """`look_ahead` at any horizons, for a series of which only the last `known` errors are seen."""
    J, p = rho.shape
    if known == 0:
        variance = 1 / np.prod(1 - partials(rho) ** 2, axis=1, keepdims=True)
        return np.zeros((J, len(horizons), 0)), variance * np.ones(len(horizons))
    distinct = np.unique(horizons)
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 16) + 1)
    weights, variances = np.empty((J, len(horizons), p)), np.empty((J, len(horizons)))
    for run in runs:
        rows = np.flatnonzero((horizons >= run[0]) & (horizons <= run[-1]))
        found = look_ahead(rho, run[0], run[-1] - run[0] + 1)
        if len(rows) == len(horizons) and (np.diff(horizons) == 1).all():  # as in one series
            weights, variances = found
        else:
            weights[:, rows], variances[:, rows] = (
                each[:, horizons[rows] - run[0]] for each in found
            )
    if known == p:
        return weights, variances
    # The process is reversible, so the errors before the series follow from those in it.
    impulses = [np.tile(impulse, (J, 1)) for impulse in np.eye(p)]
    earlier = np.stack([ar_paths(rho, e[:, known:], e[:, :known][:, ::-1]) for e in impulses], -1)
    through = weights[:, :, known:] @ earlier
    variances = variances + (through[:, :, known:] ** 2).sum(axis=2)
    return weights[:, :, :known] + through[:, :, :known], variances


def _early_sds(partial: Array) -> Array:
    """The sd over σ of an error given the 0, …, p − 1 before it."""
    return np.asarray(np.cumprod(1 - partial[:, ::-1] ** 2, axis=1)[:, ::-1] ** -0.5)


def ar_paths(rho: Array, shocks: Array, last: Array) -> Array:
    """(J, m) paths from shocks, after the `last` errors (latest first), if there are any."""
    p, known = rho.shape[1], last.shape[1]
    paths = np.vstack([last.T[::-1], shocks.T])
    if known < p:
        partial = partials(rho)
        sd = _early_sds(partial)
        for i, coefficients in zip(range(min(p, len(paths))), predictors(partial), strict=False):
            if i >= known:
                paths[i] = paths[i] * sd[:, i] + (coefficients.T * paths[:i][::-1]).sum(axis=0)
    for i in range(p, len(paths)):
        paths[i] += (rho.T[::-1] * paths[i - p : i]).sum(axis=0)
    return paths[len(paths) - shocks.shape[1] :].T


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
