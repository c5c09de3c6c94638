"""The normal update that every sampler shares: y = Xu + σε, with proper entries of u ~ N(0, σ²D).

J problems are held at once. D is a common scale times each entry's local variance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg._util.arrays import Array
from bayesreg.inference.whitening import Whitened
from bayesreg.linalg.triangular import factor

_LEAST_PIVOT = 1e-4  # a Cholesky pivot that has shrunk further keeps under eight digits
_RUN = 160  # entries whose cross-products fit in the processor's cache


def _diagonal(matrices: Array) -> Array:
    return np.asarray(np.einsum("jii->ji", matrices))  # a view that can be written to


def roots_of(gram: Array, extra: Array, rows: Callable[[int], Array]) -> Array:
    """Lower roots of gram + diag(extra): by Cholesky, or where that loses digits by QR of rows."""
    roots = np.empty((len(extra), *gram.shape[1:]))
    roots[:] = gram
    diagonal = _diagonal(roots)
    diagonal += extra
    least = _LEAST_PIVOT * np.sqrt(diagonal)
    for root in roots:
        if lapack.dpotrf(root.T, 0, 1, 1)[1]:
            root[0, 0] = 0
    for j in np.flatnonzero((diagonal <= least).any(axis=1)).tolist():
        roots[j] = factor(np.vstack([rows(j), np.diag(np.sqrt(extra[j]))])).T
    return roots


class Gaussian(ABC):
    """The normal posterior of u given the variances, and the likelihood with u integrated out.

    That is p(y | σ²) ∝ exp(log_height − squares / 2σ²).
    """

    log_height: Array
    squares: Array
    #: How many normal numbers one draw takes.
    width: int

    @abstractmethod
    def draw(self, j: int, noise: Array) -> Array:
        """u in problem j, from N(0, σ²) noise; zero noise gives the mean."""


class Tall(Gaussian):
    """That posterior from the Cholesky factor of X'X + D⁻¹, with y as a last column."""

    def __init__(self, data: Whitened, variances: Array, squares: float) -> None:
        (J, p), k = variances.shape, data.rows.shape[2] - 1
        extra = np.zeros((max(J, len(data.rows)), k + 1))
        extra[:, :p], extra[:, k] = 1 / variances, squares
        self.roots = roots_of(data.gram, extra, lambda j: data.rows[j % len(data.rows)])
        self.width, self.squares = k, self.roots[:, k, k] ** 2
        self._gram, self._log_jacobian, self._variances = data.gram, data.log_jacobian, variances

    @cached_property
    def log_height(self) -> Array:  # type: ignore[override]
        log_root = np.log(np.abs(_diagonal(self.roots)[:, :-1])).sum(1)
        return np.asarray(self._log_jacobian - log_root - np.log(self._variances).sum(1) / 2)

    def draw(self, j: int, noise: Array) -> Array:
        return _back_substitute(self.roots[j].T, noise)

    def products(self, j: int) -> Array:
        """[X y]'V⁻¹[X y] in problem j, where V = I + XDX', by Woodbury's identity."""
        explained = blas.dtrsm(1, self.roots[j, :-1, :-1].T, self._gram[j, :, :-1], side=1)
        return np.asarray(self._gram[j] - explained @ explained.T)

    def standardise(self, u: Array) -> Array:
        """The noise that gives each row of u."""
        return np.asarray((u[:, None, :] @ self.roots[:, :-1, :-1])[:, 0] - self.roots[:, -1, :-1])


def _back_substitute(R: Array, noise: Array) -> Array:
    """Solve R₁₁u = r + noise for the triangle [[R₁₁, r], [0, e]], without copying R₁₁ out."""
    right = np.empty(len(R))
    right[:-1], right[-1] = noise, -R[-1, -1]
    return np.asarray(lapack.dtrtrs(R, right)[0][:-1])


class System:
    """Whitened rows and local variances: what stays the same while the common scale moves."""

    def __init__(self, data: Whitened, local: Array, squares: float) -> None:
        self.data, self.local, self.squares = data, local, squares

    def columns(self, j: int) -> Array:
        """The proper columns of problem j, times their local sds."""
        rows, local = self.data.rows[j % len(self.data.rows)], self.local[j % len(self.local)]
        return np.asarray(rows[:, : len(local)] * np.sqrt(local))

    @cached_property
    def kernel(self) -> Array:
        count = max(len(self.data.rows), len(self.local))
        return np.array([columns @ columns.T for columns in map(self.columns, range(count))])

    def at(self, scale: Array) -> Gaussian:
        """The cheaper of the two factorings."""
        if self.local.shape[1] > self.data.rows.shape[1]:
            return Wide(self, scale)
        return Tall(self.data, self.local * scale[:, None], self.squares)


class Wide(Gaussian):
    """That posterior for k > n, from I + XDX' (Bhattacharya, Chakraborty and Mallick 2016)."""

    def __init__(self, system: System, scale: Array) -> None:
        rows, p = system.data.rows, system.local.shape[1]
        J, m = max(len(scale), len(system.kernel)), rows.shape[1]
        self._system, self._sd = system, np.sqrt(scale) + np.zeros(J)
        self._roots = roots_of(
            system.kernel * scale[:, None, None],
            np.ones((J, m)),
            lambda j: system.columns(j).T * self._sd[j],
        )
        self._rest = np.zeros((J, m + 1, rows.shape[2] - p))  # the flat columns and y, whitened
        for j, root in enumerate(self._roots):
            self._rest[j, :m] = lapack.dtrtrs(root.T, rows[j % len(rows), :, p:], 0, 1)[0]
        self._rest[:, m, -1] = np.sqrt(system.squares)
        self._flat = factor(self._rest)
        diagonal = np.abs(_diagonal(self._flat))
        self.width, self.squares = rows.shape[2] - 1 + m, diagonal[:, -1] ** 2
        log_root = np.log(np.abs(_diagonal(self._roots))).sum(1) + np.log(diagonal[:, :-1]).sum(1)
        self.log_height = system.data.log_jacobian - log_root

    def draw(self, j: int, noise: Array) -> Array:
        system, R, sd = self._system, self._roots[j].T, self._sd[j]
        sds = sd * np.sqrt(system.local[j % len(system.local)])
        X = system.data.rows[j % len(system.data.rows), :, : len(sds)]
        m, p = X.shape
        flat = _back_substitute(self._flat[j], noise[p:-m])
        gap = self._rest[j, :m, -1] - self._rest[j, :m, :-1] @ flat
        gap -= lapack.dtrtrs(R, X @ (sds * noise[:p]) + noise[-m:], 0, 1)[0]
        proper = noise[:p] + sds * (lapack.dtrtrs(R, gap)[0] @ X)
        return np.concatenate([sds * proper, flat])

    def products(self, j: int, columns: Array) -> Array:
        """[X y]'V⁻¹[X y] for these columns, X transposed, with the flat ones partialled out."""
        rest = self._rest[j, :-1].T
        white = np.vstack([blas.dtrsm(1, self._roots[j].T, columns, side=1), rest[-1]])
        if len(rest) > 1:
            basis = blas.dtrsm(1, self._flat[j, :-1, :-1], rest[:-1].T, side=1)
            white -= np.dot(white @ basis, basis.T)
        return np.asarray(white @ white.T)


class OneAtATime:
    """Draws each entry of u in turn, given all the others. `columns` is X transposed.

    For a run of entries, that is forward substitution in the lower triangle of X'X + D⁻¹, as in
    the Gauss–Seidel method, so a pass costs about as much as a product with X.
    """

    def __init__(self, columns: Array) -> None:
        self._columns, self.squares = columns, np.vecdot(columns, columns)
        runs = [slice(start, start + _RUN) for start in range(0, len(columns), _RUN)]
        self._grams = [(run, np.asfortranarray(columns[run] @ columns[run].T)) for run in runs]

    def draw(
        self, u: Array, residuals: Array, precisions: Array, sigma2: Array, rng: np.random.Generator
    ) -> None:
        """Update u and its residuals in place. `precisions` is the diagonal of D⁻¹."""
        totals = self.squares + precisions
        pulls = np.sqrt(totals * sigma2) * rng.standard_normal(u.shape) - precisions * u
        for run, gram in self._grams:
            steps = pulls[:, run] + residuals @ self._columns[run].T
            diagonal = _diagonal(gram[None])[0]
            for step, total in zip(steps, totals[:, run], strict=True):
                diagonal[:] = total
                step[:] = blas.dtrsv(gram, step, lower=1)
            u[:, run] += steps
            residuals -= steps @ self._columns[run]
