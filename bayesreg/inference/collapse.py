"""A log likelihood of very many rows, collapsed to its quadratic about a point near the mode.

In coordinates z where the posterior is roughly N(0, I), an index with weights a has the sd |a|.
Where that is small, a row's f(u) is a parabola over all the posterior, and the parabolas add up to
one. Their third derivatives add the slope ½ Σ f‴|a|²a, which moves the mode towards the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.contributions import Contributions, Linear, Squares
from bayesreg.inference.mcmc.proposal import Mode

_STEP = 0.05  # of the difference that gives f‴, in sds of the index


def whitened(parts: Sequence[Contributions], frame: Mode) -> list[Contributions]:
    """The same terms as functions of z, where θ = centre + root z."""
    d = len(frame.centre)
    change = np.eye(d + 1)
    change[:d, :d], change[d, :d] = frame.root.T, frame.centre
    return [replace(part, indices=change @ part.indices) for part in parts if len(part.weights)]


def index_variances(part: Contributions) -> Array:
    """The largest variance among each row's whitened indices."""
    A = part.indices[:, :-1]
    return np.asarray(np.einsum("jdn,jdn->jn", A, A).max(axis=0))


@dataclass(frozen=True)
class Quadratic:
    """value + (gradient + skew)'z + z' hessian z / 2."""

    value: float
    gradient: Array
    hessian: Array
    skew: Array

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(**{name: own + getattr(other, name) for name, own in vars(self).items()})

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, parts: Sequence[Contributions], d: int, skewed: bool = False) -> "Quadratic":
        """The expansion of whitened terms at z = 0."""
        value, gradient, hessian, skew = 0.0, np.zeros(d), np.zeros((d, d)), np.zeros(d)
        for part in parts:
            A, u, w = part.indices[:, :-1], part.indices[:, None, -1], part.weights
            slopes = part.slopes(u)
            curvatures = np.array(part.curvatures(u, slopes))[:, :, 0]
            value += (part.values(u.copy())[0] + part.constants()) @ w
            for a, slope, row in zip(A, slopes, curvatures, strict=True):
                gradient += a @ (slope[0] * w)
                for b, curvature in zip(A, row, strict=True):
                    hessian += (a * (curvature * w)) @ b.T
            for step in _STEP * _index_roots(A) if skewed else ():
                moved = np.array(part.slopes(u + step[:, None]))[:, 0] - np.array(slopes)[:, 0]
                bend = (moved - (curvatures * step).sum(axis=1)) * (w / _STEP**2)
                skew += (A @ bend[:, :, None]).sum(axis=0)[:, 0]
        return cls(value, gradient, hessian, skew)

    def parts(self) -> list[Contributions]:
        """The same function, less `value`, as d squares and a line."""
        curvatures, axes = np.linalg.eigh(self.hessian)
        line = np.append(self.gradient + self.skew, 0)[None, :, None]
        return [
            Squares(np.pad(axes, [(0, 1), (0, 0)])[None], (-curvatures).clip(0)),
            Linear(line, np.ones(1)),
        ]


def _index_roots(A: Array) -> Array:
    """The (J, J, n) columns of a Cholesky root of each row's covariance of indices, last first."""
    left, columns = np.einsum("jdn,ldn->jln", A, A), []
    for j in reversed(range(len(A))):
        columns.append(left[j] / np.sqrt(np.where(left[j, j] > 0, left[j, j], np.inf)))
        left = left - columns[-1] * columns[-1][:, None]
    return np.array(columns)
