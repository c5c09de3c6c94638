"""Stateful transforms: center, standardize, poly and the splines.

Each is fitted to the rows of the fit and then stays fixed, so that new data get the same mean or
knots. Its state is a summary of some rows that merges with that of others, so chunks suffice.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
import patsy

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.frequencies import repeated
from bayesreg.design.formula.operations import Function
from bayesreg.design.formula.patsy_internals import (
    rebuild,
    spline_basis,
    spline_bounds,
    transform_class,
)
from bayesreg.exceptions import DataError, FormulaError

MAX_DEGREE = 30
MAX_SPLINE_COLUMNS = 1_000
_MAX_NODES = 4 * MAX_DEGREE  # poly keeps this many distinct values before it summarizes them


class StatefulTransform(Protocol):
    """patsy's protocol for a stateful transform, which a user's own may follow too."""

    def memorize_chunk(self, *args: Any, **kwargs: Any) -> None: ...
    def memorize_finish(self) -> None: ...
    def transform(self, *args: Any, **kwargs: Any) -> Array: ...


class TransformState(ABC):
    """The summary of some rows that a transform needs, such as their mean."""

    @abstractmethod
    def merge(self, other: Self) -> Self:
        """Return the state of both sets of rows."""

    @abstractmethod
    def finish(self) -> Function:
        """Return the fitted transform, which takes the same arguments."""


@dataclass(frozen=True)
class Transform:
    """A function in a formula that must be fitted to the data before it can be called."""

    summarize: Callable[..., TransformState]  # it takes the transform's arguments on some rows
    raw: Function | None = None  # what it is with raw=True, which needs no fitting


@dataclass(frozen=True)
class _Moments(TransformState):
    """The state of standardize, which gives (x - mean) / sd."""

    n: int
    mean: Array
    squares: Array  # about the mean

    @classmethod
    def of(cls, x: Array, center: bool = True, rescale: bool = True, ddof: int = 0) -> Self:
        x = np.asarray(x, dtype=float)
        mean = x[0] + (x - x[0]).mean(axis=0)  # exact for a constant
        return cls(len(x), mean, ((x - mean) ** 2).sum(axis=0))

    def merge(self, other: Self) -> Self:
        n, shift = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + shift**2 * (self.n * other.n / n)
        return type(self)(n, self.mean + shift * (other.n / n), squares)

    def finish(self) -> Function:
        return self.scale

    def scale(self, x: Array, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
        if rescale and not np.all(self.squares):
            raise DataError("It is constant in the rows used, so it has no scale. Drop the term.")
        x = np.asarray(x, dtype=float) - (self.mean if center else 0.0)
        return np.asarray(x / np.sqrt(self.squares / (self.n - ddof))) if rescale else x


class _Mean(_Moments):
    """The state of center, which gives x - mean."""

    def finish(self) -> Function:
        return self.center

    def center(self, x: Array) -> Array:
        return self.scale(x, rescale=False)


@dataclass(frozen=True)
class _Polynomials(TransformState):
    """The state of poly, which gives R's orthogonal polynomials.

    They depend on x only through its first 2·degree moments, and a Gauss rule with degree + 1
    nodes has the same moments, so that rule stands in for the rows.
    """

    degree: int
    nodes: Array
    counts: Array

    @classmethod
    def of(cls, x: Array, degree: int = 1) -> Self:
        nodes, counts = np.unique(np.asarray(x, dtype=float), return_counts=True)
        return cls(_checked(degree), nodes, counts.astype(float))._compressed()

    def merge(self, other: Self) -> Self:
        nodes, codes = np.unique(np.r_[self.nodes, other.nodes], return_inverse=True)
        counts = np.bincount(codes, np.r_[self.counts, other.counts]).astype(float)
        return type(self)(self.degree, nodes, counts)._compressed()

    def _compressed(self) -> Self:
        if len(self.nodes) <= _MAX_NODES:
            return self
        origin, jacobi = self._recurrence()
        nodes, vectors = np.linalg.eigh(jacobi)
        return type(self)(self.degree, origin + nodes, self.counts.sum() * vectors[0] ** 2)

    def _recurrence(self) -> tuple[float, Array]:
        """Return the mean, and the Jacobi matrix of x about it, by Lanczos's method."""
        origin = float(np.average(self.nodes, weights=self.counts))
        x = self.nodes - origin
        basis = np.sqrt(self.counts / self.counts.sum())[None, :]
        for _ in range(self.degree):
            vector = x * basis[-1]
            for _ in range(2):  # once is not orthogonal to rounding error
                vector -= (basis @ vector) @ basis
            basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        return origin, (basis * x) @ basis.T

    def finish(self) -> Function:
        if len(self.nodes) <= self.degree:
            raise DataError(
                f"The degree must be below the number of distinct values, {len(self.nodes)}."
            )
        origin, jacobi = self._recurrence()
        constant = 1 / np.sqrt(self.counts.sum())

        def polynomials(x: Array, degree: int = 1) -> Array:
            x = np.asarray(x, dtype=float) - origin
            columns = [np.zeros_like(x), np.full_like(x, constant)]
            for j in range(int(degree)):
                raised = (x - jacobi[j, j]) * columns[-1] - jacobi[j, j - 1] * columns[-2]
                columns.append(raised / jacobi[j, j + 1])
            return np.array(columns[2:]).T

        return polynomials


def _checked(degree: object) -> int:
    if not (isinstance(degree, Integral | float) and degree in range(1, MAX_DEGREE + 1)):
        raise FormulaError(f"The degree must be an integer from 1 to {MAX_DEGREE}.")
    return int(degree)


def raw_powers(x: Array, degree: int = 1) -> Array:
    """Return the columns of poly(x, degree, raw=True)."""
    return np.vander(np.asarray(x, dtype=float), _checked(degree) + 1, increasing=True)[:, 1:]


@dataclass(frozen=True)
class _Gathered(TransformState):
    """The state of a `StatefulTransform`: all its arguments, since knots are quantiles."""

    kind: type[StatefulTransform]
    calls: tuple[tuple[tuple[object, ...], dict[str, object]], ...]

    def merge(self, other: Self) -> Self:
        return type(self)(self.kind, self.calls + other.calls)

    def finish(self) -> Function:
        transform = self.kind()
        for args, kwargs in self.calls:
            transform.memorize_chunk(*args, **kwargs)
        transform.memorize_finish()
        return _Memorized(self.kind, vars(transform))


@dataclass(frozen=True)
class _Memorized:
    """A fitted `StatefulTransform`, kept as its attributes since patsy's refuse to be pickled."""

    kind: type[StatefulTransform]
    state: dict[str, object]

    def __call__(self, x: Array, *args: object, **kwargs: object) -> Array:
        transform = rebuild(self.kind, self.state)
        if (bounds := spline_bounds(transform)) is None:
            return transform.transform(x, *args, **kwargs)
        # A row beyond the knots is undefined, which matters only if that row is kept.
        inside = np.clip(x, *bounds)
        basis = spline_basis(transform, inside, *args, **kwargs)
        basis[np.ravel(inside != x)] = np.nan
        return basis


class _NaturalSpline:
    """R's splines::ns: a cubic spline that is linear beyond its bounds, without an intercept."""

    def __init__(self) -> None:
        self._chunks: list[Array] = []

    def memorize_chunk(
        self,
        x: Array,
        df: int | None = None,
        knots: Sequence[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        if df is not None and df not in range(1, MAX_SPLINE_COLUMNS + 1):
            raise FormulaError(f"df must be an integer from 1 to {MAX_SPLINE_COLUMNS:,}.")
        if df is not None and knots is not None and df != np.size(knots) + 1:
            raise FormulaError("Give either df or knots.")
        self._chunks.append(x)
        self._options = int(df or 1), knots, lower_bound, upper_bound

    def memorize_finish(self) -> None:
        from scipy.interpolate import BSpline  # slow to import

        x, self._chunks = np.concatenate(self._chunks), []
        df, knots, lower, upper = self._options
        lower = x.min() if lower is None else lower
        upper = x.max() if upper is None else upper
        x = x[(lower <= x) & (x <= upper)]
        inner = np.quantile(x, np.arange(1, df) / df) if knots is None else np.unique(knots)
        self._bounds = np.array([lower, upper], dtype=float)
        if not np.all(np.diff(np.r_[lower, inner, upper]) > 0):
            raise DataError(
                f"Its knots must be distinct and lie strictly between {lower:g} and {upper:g}, "
                f"but they are {inner[:20].tolist()}. Choose such knots with knots=[...]."
            )
        all_knots = np.r_[[lower] * 4, inner, [upper] * 4]
        basis = np.eye(len(inner) + 4)[:, 1:]  # the first B-spline goes with the intercept
        curvature = BSpline(all_knots, basis, 3)(self._bounds, nu=2)
        natural = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
        self._spline = BSpline(all_knots, basis @ natural, 3)

    def transform(self, x: Array, *args: object, **kwargs: object) -> Array:
        x = np.asarray(x, dtype=float)
        inside = np.clip(x, *self._bounds)
        basis: Array = self._spline(inside)
        beyond = inside != x
        basis[beyond] += (x - inside)[beyond, None] * self._spline(inside[beyond], nu=1)
        return basis


def state_of(
    summarize: Callable[[Indices], TransformState], rows: Indices, frequencies: Indices | None
) -> TransformState:
    """The state of some rows, each counted as many times as any frequency weights say."""
    state = summarize(rows)
    if frequencies is None:
        return state
    if isinstance(state, _Gathered):
        return summarize(repeated(rows, frequencies))
    # A state merged with itself counts its rows twice, so go by the counts' binary digits.
    top = int(frequencies.max()).bit_length() - 1
    state = summarize(rows[frequencies >> top == 1])
    for digit in reversed(range(top)):
        state = state.merge(state)
        if len(ones := rows[(frequencies >> digit) % 2 == 1]):
            state = state.merge(summarize(ones))
    return state


def _gathering(kind: type[StatefulTransform]) -> Transform:
    """Return the transform for a class that follows patsy's protocol."""

    def summarize(*args: object, **kwargs: object) -> TransformState:
        from_patsy = kind.__module__.startswith("patsy.")
        if from_patsy and _spline_width(args, kwargs) > MAX_SPLINE_COLUMNS:
            raise FormulaError(f"A spline may have at most {MAX_SPLINE_COLUMNS:,} columns.")
        return _Gathered(kind, ((args, kwargs),))

    return Transform(summarize)


def _spline_width(args: tuple[object, ...], kwargs: dict[str, object]) -> float:
    """Estimate a spline's columns: its df or degree, or the product of a tensor's margins."""
    sizes = [*args[1:2], *args[3:4], kwargs.get("df"), kwargs.get("degree")]
    margins = (a.shape[1] for a in args if isinstance(a, np.ndarray) and a.ndim == 2)
    return max([math.prod(margins), *(size for size in sizes if isinstance(size, int | float))])


poly = Transform(_Polynomials.of, raw_powers)
ns = _gathering(_NaturalSpline)
_REPLACEMENTS = {  # these need not keep the column
    transform_class(patsy.center): Transform(_Mean.of),
    transform_class(patsy.standardize): Transform(_Moments.of),
}


def as_transform(function: object) -> Transform | None:
    """Return the stateful transform that a function stands for, if it is one."""
    if isinstance(function, Transform):
        return function
    kind = transform_class(function)
    return None if kind is None else _REPLACEMENTS.get(kind) or _gathering(kind)
