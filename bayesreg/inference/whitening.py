"""Normal errors with covariance σ²Ω(θ), seen as a way to whiten the rows.

Multiplying [X y] by Ω^−½ leaves independent errors, so every routine for those applies given θ.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array


class Whitened:
    """J versions of [X y] with iid errors, or rows with the same cross-products."""

    def __init__(self, rows: Array, log_jacobian: Array | float = 0.0) -> None:
        self.rows = rows  # (J, m, k + 1); J = 1 serves every point
        self.log_jacobian = log_jacobian  # −½ log|Ω|

    @cached_property
    def gram(self) -> Array:
        return self.rows.transpose(0, 2, 1) @ self.rows


class ErrorCovariance(ABC):
    """The errors' covariance Ω, a function of `size` unconstrained numbers θ.

    Methods take J points at a time, as a (J, size) array.
    """

    size: int
    #: How many rows `whiten` returns.
    height: int

    @abstractmethod
    def whiten(self, theta: Array) -> Whitened:
        """Ω^−½[X y] and −½ log|Ω| at each point."""

    def log_prior(self, theta: Array) -> Array:
        """The normalised log prior density of θ."""
        return np.zeros(len(theta))

    def named(self, theta: Array) -> dict[str, Array]:
        """The parameters as users know them."""
        return {}

    def check(self, theta: Array) -> None:  # noqa: B027
        """Refuse, if typical points show that the posterior is improper."""

    def starts(self) -> Array:
        """A point near each mode that the posterior might have."""
        return np.zeros((1, self.size))


class Independent(ErrorCovariance):
    """Independent errors of equal variance: Ω = I."""

    size = 0

    def __init__(self, rows: Array) -> None:
        self.rows, self.height = rows, len(rows)
        self._whitened = Whitened(rows[None])

    def whiten(self, theta: Array) -> Whitened:
        return self._whitened
