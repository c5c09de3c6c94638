"""A log density that is a sum over rows of functions of linear indices:

    log p(θ) = Σᵢ wᵢ f(uᵢ₁, uᵢ₂; yᵢ)        uᵢⱼ = aᵢⱼ'θ + oᵢⱼ

Likelihoods of limited dependent variables take this form, and so do their priors. The chain rule
gives the gradient Σ w f′ a and the Hessian Σ w f″ aa', so a model states only f, f′ and f″.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Indices, single
from bayesreg.inference.mcmc.density import Density, blocks, newton, rounding_bias
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.linalg.triangular import add_rows, compress, inverse_if_regular

_RUNAWAY = 1e3  # how many times an sd grows at the least, where Newton's method finds no mode


@dataclass(frozen=True)
class Contributions(ABC):
    """The terms of a log density that n rows contribute, each a function f of J indices.

    The methods take each index as an (S, n) array, in single or double precision.
    """

    indices: Array  # (J, d + 1, n): index j of row i is [θ 1] @ indices[j, :, i]
    weights: Array  # (n,)
    y: Array | None = None
    rows: Indices | None = None  # the rows of the data that these are, if they are any

    @abstractmethod
    def values(self, u: Array) -> Array:
        """f, less `constants`, from the (J, S, n) indices, which it may overwrite."""

    @abstractmethod
    def slopes(self, u: Array) -> Sequence[Array]:
        """The J first derivatives of f."""

    @abstractmethod
    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        """The J × J second derivatives of f."""

    def in_first_index(self, u: Array) -> tuple[Array, Array]:
        """The slope and curvature of f in its first index alone, which may cost far less."""
        slopes = self.slopes(u)
        return slopes[0], self.curvatures(u, slopes)[0][0]

    def gradient(self, u: Array) -> Array:
        """The (S, d) gradients Σ w f′ a."""
        pairs = zip(self.slopes(u), self.indices, strict=True)
        return np.asarray(
            reduce(np.add, ((slope * self.weights) @ index[:-1].T for slope, index in pairs))
        )

    def constants(self) -> Array | float:
        """The part of f that does not depend on the indices."""
        return 0.0

    def signs(self) -> Array | float:
        """The way each index can go to infinity without f going to −∞: 1, −1, or 0 for neither."""
        return 0.0

    def compressed(self) -> Self:
        """Fewer rows with the same sum of `values`, if there are such."""
        return self

    def in_single(self) -> Self:
        """The same terms in single precision."""
        y = None if self.y is None else single(self.y)
        return replace(self, indices=single(self.indices), weights=single(self.weights), y=y)

    def take(self, rows: slice) -> Self:
        y = None if self.y is None else self.y[rows]
        return replace(self, indices=self.indices[:, :, rows], weights=self.weights[rows], y=y)

    def at(self, points: Array) -> Array:
        """The (J, S, n) indices at (S, d) points."""
        return np.asarray(np.column_stack([points, np.ones(len(points))]) @ self.indices)


class Squares(Contributions):
    """Standard normal indices: f = −u²/2 − log √(2π)."""

    def values(self, u: Array) -> Array:
        return np.asarray(-0.5 * u[0] ** 2)

    def slopes(self, u: Array) -> Sequence[Array]:
        return [-u[0]]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[np.full_like(u[0], -1)]]

    def constants(self) -> float:
        return -0.5 * float(np.log(2 * np.pi))

    def compressed(self) -> Self:
        if len(self.indices) > 1:
            return self
        R = compress((self.indices[0] * np.sqrt(self.weights)).T)
        return replace(self, indices=np.ascontiguousarray(R.T)[None], weights=np.ones(len(R)))


class Linear(Contributions):
    """f = u, which tilts a density by eᵘ."""

    def values(self, u: Array) -> Array:
        return np.asarray(u[0])

    def slopes(self, u: Array) -> Sequence[Array]:
        return [np.ones_like(u[0])]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[np.zeros_like(u[0])]]


@dataclass(frozen=True)
class IndexDensity(Density):
    """A sum of contributions, as a density of θ. Their own parameters are `basis` (θ − `origin`).

    Evaluation goes by blocks of rows and points, so it never holds rows × draws.
    """

    parts: Sequence[Contributions]  # whose indices are in terms of θ − origin
    constant: float
    basis: Array
    origin: Array | float = 0.0

    @classmethod
    def orthogonal(cls, parts: Sequence[Contributions], constant: float) -> Self | None:
        """The density in coordinates that make the indices orthonormal; None if they lack rank."""
        d = parts[0].indices.shape[1] - 1
        R, parts = np.zeros((d, d), order="F"), [part for part in parts if len(part.weights)]
        for part in parts if d else ():
            for index in part.indices:
                R = add_rows(R, (index[:-1] * np.sqrt(np.abs(part.weights))).T)
        if (basis := inverse_if_regular(R, np.linalg.norm(R, axis=0))) is None:
            return None
        change = np.eye(d + 1)
        change[:d, :d] = basis.T
        constant += sum(np.sum(part.weights * part.constants()) for part in parts)
        moved = [replace(part, indices=change @ part.indices) for part in parts]
        return cls(moved, constant + float(np.log(np.abs(basis.diagonal())).sum()), basis)

    @property
    def terms_held(self) -> int:
        return sum(len(part.weights) for part in self.parts)

    def _blocks(self, points: Array) -> Iterator[tuple[slice, Contributions, Array]]:
        """Yield some of the points, some of the rows, and the indices there."""
        lifted = np.ones((len(points), points.shape[1] + 1), self.parts[0].indices.dtype)
        lifted[:, :-1] = points - self.origin
        for part in self.parts:
            taken, block = None, part
            for which, rows in blocks(len(points), len(part.weights), lifted.itemsize):
                if rows != taken and rows.stop - rows.start < len(part.weights):
                    taken, block = rows, part.take(rows)
                yield which, block, lifted[which] @ block.indices

    @np.errstate(all="ignore")
    def log_density(self, points: Array) -> Array:
        total = np.full(len(points), self.constant)
        for which, block, u in self._blocks(points):
            total[which] += block.values(u) @ block.weights
        return np.where(np.isfinite(total), total, -np.inf)

    def gradient(self, points: Array) -> Array:
        total = np.zeros(points.shape)
        for which, block, u in self._blocks(points):
            total[which] += block.gradient(u)
        return total

    @np.errstate(all="ignore")
    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        total, gradients = np.full(len(points), self.constant), np.zeros(points.shape)
        for which, block, u in self._blocks(points):
            gradients[which] += block.gradient(u)  # first, since `values` may overwrite u
            total[which] += block.values(u) @ block.weights
        return np.where(np.isfinite(total), total, -np.inf), gradients

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        gradient, hessian = np.zeros(len(point)), np.zeros((len(point),) * 2)
        for _, block, u in self._blocks(point[None]):
            slopes, A = block.slopes(u), block.indices[:, :-1]
            for a, slope, row in zip(A, slopes, block.curvatures(u, slopes), strict=True):
                gradient += a @ (slope[0] * block.weights)
                for b, curvature in zip(A, row, strict=True):
                    hessian += (a * (curvature * block.weights)) @ b.T
        return gradient, hessian

    def probes(self, mode: Mode) -> Array:
        """Each parameter, and the 2d indices that bend the density most: large |f″| sd(u)³."""
        most, sizes, rows = 2 * len(mode.centre), [], []
        for _, block, u in self._blocks(mode.centre[None]):
            curvatures = block.curvatures(u, block.slopes(u))
            for j, a in enumerate(block.indices[:, :-1]):
                sd = np.linalg.norm(mode.root.T @ a, axis=0)
                size = np.abs(curvatures[j][j][0] * block.weights) * sd**3
                # Equal rows, as in a cell of dummies, add up and count once.
                distinct, first, counts = np.unique(size.astype(np.float32), True, False, True)
                largest = np.argsort(distinct * counts)[-most:]
                sizes.append((distinct * counts)[largest])
                rows.append(a.T[first[largest]])
        chosen = np.vstack(rows)[np.argsort(np.concatenate(sizes))[-most:]]
        return np.vstack([self.basis, chosen[chosen.any(axis=1)]])

    def has_exponential_moment(self, weights: Array, mode: Mode) -> bool:
        """Whether exp(weights'parameters) has a mean, which is when tilting by it leaves a mode."""
        a = weights @ self.basis
        tilt = Linear(np.append(a, 0)[None, :, None], np.ones(1))
        tilted = newton(replace(self, parts=[*self.parts, tilt]), mode.centre)
        return bool(np.linalg.norm(a @ tilted.root) <= _RUNAWAY * np.linalg.norm(a @ mode.root))

    def near(self, mode: Mode) -> Density:
        """In single precision, as deviations from the mode, if a trial shows that to be enough."""
        parts = []
        for part in (part.compressed() for part in self.parts):
            parts.append(part.in_single())
            parts[-1].indices[:, -1] = part.at((mode.centre - self.origin)[None])[:, 0]
        quick = replace(self, parts=parts, origin=mode.centre)
        if (bias := rounding_bias(quick, self, mode)) is None:
            return self
        return replace(quick, constant=self.constant - bias)
