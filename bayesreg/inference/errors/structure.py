"""The protocol of a covariance structure, and the two whose Ω is diagonal."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sufficient import triangle


def factor(rows: Array) -> Array:
    """The triangular factor of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(rows, "r"))


def compress(rows: Array) -> Array:
    """Rows with the same cross-products, and no more of them than columns."""
    return rows if len(rows) <= rows.shape[1] else np.ascontiguousarray(triangle(rows))


class Whitened:
    """J versions of [X y] with iid errors, or rows with the same cross-products."""

    def __init__(self, rows: Array, log_jacobian: Array | float = 0.0) -> None:
        self.rows = rows  # (J, m, k + 1); J = 1 serves every point
        self.log_jacobian = log_jacobian  # −½ log|Ω|

    @cached_property
    def gram(self) -> Array:
        return self.rows.transpose(0, 2, 1) @ self.rows


class Structure(ABC):
    """Ω as a function of `size` unconstrained numbers θ. Methods take J points at a time."""

    size: int
    #: How many rows `whiten` returns.
    height: int

    @abstractmethod
    def whiten(self, theta: Array) -> Whitened: ...

    def log_prior(self, theta: Array) -> Array:
        return np.zeros(len(theta))

    def named(self, theta: Array) -> dict[str, Array]:
        """The parameters as users know them."""
        return {}

    def check(self, theta: Array) -> None:  # noqa: B027
        """Refuse, if typical points show that the posterior is improper."""

    def starts(self) -> Array:
        """A point near each mode that the posterior might have."""
        return np.zeros((1, self.size))


class Independent(Structure):
    """Ω = I."""

    size = 0

    def __init__(self, rows: Array) -> None:
        self.rows, self.height = rows, len(rows)
        self._whitened = Whitened(rows[None])

    def whiten(self, theta: Array) -> Whitened:
        return self._whitened


class LogLinear(Structure):
    """Ω = diag(exp(Zγ)), with independent γ ~ N(0, sd²)."""

    def __init__(self, rows: Array, Z: Array, names: tuple[str, ...], sd: Array) -> None:
        self._columns, self._Z, self._names = np.ascontiguousarray(rows.T), Z, names
        self.size, self.height, self._sd = len(names), len(rows), sd

    def whiten(self, theta: Array) -> Whitened:
        log_roots = (theta / -2) @ self._Z.T
        columns = self._columns * np.exp(log_roots)[:, None, :]
        return Whitened(columns.transpose(0, 2, 1), log_roots.sum(axis=1))

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(-((theta / self._sd) ** 2 + np.log(2 * np.pi * self._sd**2)).sum(1) / 2)

    def named(self, theta: Array) -> dict[str, Array]:
        return dict(zip(self._names, theta.T, strict=True))
