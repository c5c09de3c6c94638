"""The probability outside the credible ellipsoid that just reaches a hypothesis.

Write the r restrictions as d = Aβ + c = 0, and let d have posterior mean m and covariance S. Then

    p = Pr[(d − m)'S⁻¹(d − m) ≥ m'S⁻¹m].

If d is a Student t on ν degrees of freedom, with scale matrix S, that is the tail of F(r, ν) beyond
m'S⁻¹m / r (Box and Tiao 1973, section 2.7.2). Under the flat prior it is the classical F test.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.distributions.student import t_variance
from bayesreg.linalg.triangular import inverse, triangle
from bayesreg.posterior.base import Estimate, Posterior, Sample
from bayesreg.posterior.embedded import Embedded
from bayesreg.posterior.mixture import Components, Mixture

_SCRAMBLES, _POINTS = 8, 128  # independent sets of lines through a component, and lines in each
_BATCHES = 20  # of draws, which the jackknife leaves out in turn
_EM_STEPS = 20
_REGULAR = 1e-7  # the least singular value of a correlation's root that is not rounding error


class SingularSpread(np.linalg.LinAlgError):
    """Some combination of the restrictions has no posterior variance."""


class Ellipsoid(NamedTuple):
    """The squared distance m'S⁻¹m of a hypothesis, and the probability of a greater one."""

    distance: float
    tail: Estimate


class Contrasts(NamedTuple):
    """The posterior of d = Aβ + c as a mixture of t distributions."""

    weights: Array
    parts: Components  # of d

    @property
    def is_t(self) -> bool:
        return len(self.weights) == 1

    def root(self, j: int = 0) -> Array:
        """L, where component j has the scale matrix LL'."""
        basis = self.parts.basis
        return np.asarray((basis if basis.ndim == 2 else basis[j]) * self.parts.scales[j])


def contrasts(joint: Posterior, A: Array, c: Array) -> Contrasts | None:
    """The posterior of Aβ + c, if it is a t or a mixture of them."""
    while isinstance(joint, Embedded):
        (A, c), joint = joint.space.restate(A, c), joint.free
    if not isinstance(joint, Mixture):
        return None
    used = np.flatnonzero(joint.weights)
    parts = joint.components.take(used)
    mean, basis = parts.mean @ A.T + c, A @ parts.basis
    return Contrasts(joint.weights[used], parts._replace(mean=mean, basis=basis))


def f_tail(distance: Array | float, r: float, df: float) -> Array:
    """Pr(‖t‖² > distance), for a standard t in r dimensions."""
    if df == np.inf:
        return np.asarray(special.chdtrc(r, distance))
    return np.asarray(special.fdtrc(r, df, np.divide(distance, r)))


def whitener(root: Array) -> Array:
    """W, where W S W' = I for S = root root'. It is as accurate in any units."""
    lengths = np.linalg.norm(root, axis=1)
    if not lengths.all() or root.shape[1] < len(root):
        raise SingularSpread
    upper = triangle(root.T / lengths)
    if np.linalg.svd(upper, compute_uv=False).min() < _REGULAR:
        raise SingularSpread
    return np.asarray(inverse(upper).T / lengths)


def under_t(d: Contrasts) -> Ellipsoid:
    """The exact F tail."""
    z = whitener(d.root()) @ d.parts.mean[0]
    return Ellipsoid(float(z @ z), Estimate(float(f_tail(z @ z, len(z), d.parts.df))))


def under_mixture(d: Contrasts, rng: np.random.Generator) -> Ellipsoid:
    """The tail of a mixture: exact along each of many random lines, and averaged over them.

    In a component, d = μ + ρLu with u uniform on the sphere and ρ²/r ~ F(r, ν). The line through μ
    along Lu leaves the ellipsoid at the two roots of a quadratic in ρ.
    """
    centre, r, df = d.weights @ d.parts.mean, d.parts.mean.shape[1], d.parts.df
    W = whitener(_covariance_root(d, centre))
    distance = float(np.sum((W @ centre) ** 2))
    u = _directions(r, rng)
    outside = np.zeros(len(u))
    for j, weight in enumerate(d.weights):
        root, offset = W @ d.root(j), W @ (d.parts.mean[j] - centre)
        values, vectors = np.linalg.eigh(root @ root.T)
        lines = u @ (vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)
        a = np.maximum(np.einsum("ij,ij->i", lines, lines), 1e-200)
        b, gap = lines @ offset, offset @ offset - distance
        half_chord = np.sqrt(np.maximum(b**2 - a * gap, 0))
        for rho in ((half_chord - b) / a, (half_chord + b) / a):
            beyond = f_tail(rho**2, r, df) / 2
            outside += weight * np.where(rho > 0, beyond, 1 - beyond)
    error = outside.reshape(_SCRAMBLES, -1).mean(axis=1).std(ddof=1) / np.sqrt(_SCRAMBLES)
    return Ellipsoid(distance, Estimate(float(outside.mean()), float(error)))


def _directions(r: int, rng: np.random.Generator) -> Array:
    """Points spread evenly over the unit sphere in r dimensions, from scrambled Sobol sequences."""
    from scipy.stats import qmc

    cube = np.vstack([qmc.Sobol(r, seed=rng).random(_POINTS) for _ in range(_SCRAMBLES)])
    z = special.ndtri(np.maximum(cube, 1e-12))
    return np.asarray(z / np.linalg.norm(z, axis=1, keepdims=True))


def _covariance_root(d: Contrasts, centre: Array) -> Array:
    """F, where the mixture has the covariance FF': that within components, and that between."""
    parts, shares = d.parts, np.sqrt(d.weights)
    if parts.basis.ndim == 2:
        within = parts.basis * np.sqrt(d.weights @ parts.scales**2)
    else:
        within = np.hstack([share * d.root(j) for j, share in enumerate(shares)])
    return np.hstack([within * np.sqrt(t_variance(parts.df)), (parts.mean - centre).T * shares])


def by_counting(sample: Sample, A: Array, c: Array, heavy: bool) -> Ellipsoid:
    """The share of draws outside. Its error, by the jackknife, includes that of m and S.

    If the tails are too `heavy` for a covariance, m and S are those of the best-fitting Cauchy, and
    S is scaled so that the median distance is a normal's.
    """
    d = A @ sample.beta.T + c[:, None]
    weights = _first_weights(d) if heavy else np.ones(d.shape[1])
    # In these coordinates sums of squares lose no digits, and zero is at `origin`.
    centre = d @ weights / weights.sum()
    d -= centre[:, None]
    W = whitener(d * np.sqrt(weights / weights.sum()))
    batches = np.array_split(W @ d, _BATCHES, axis=1)
    origin, each = -W @ centre, np.array_split(weights, _BATCHES)
    for _ in range(1 + _EM_STEPS if heavy else 1):
        moments = np.array(list(map(_moments, batches, each)))
        distance, others = _distances(batches, origin, moments.sum(axis=0))
        each = [1 / (1 + squares) for squares in others]
    shares = []
    for b in range(_BATCHES):
        kept = np.delete(moments, b, axis=0).sum(axis=0)
        own, rest = _distances(batches[:b] + batches[b + 1 :], origin, kept)
        shares.append(np.mean(np.concatenate(rest) >= own))
    squares, error = np.concatenate(others), np.std(shares) * np.sqrt(_BATCHES - 1)
    tail = Estimate(float(np.mean(squares >= distance)), float(max(error, 1 / len(squares))))
    if heavy:
        distance *= float(special.chdtri(len(A), 0.5) / np.median(squares))
    return Ellipsoid(distance, tail)


def _moments(d: Array, weights: Array) -> Array:
    """The weighted sums of the products of (1, d), for draws d that are columns."""
    rows = np.vstack([np.ones(len(weights)), d]) * np.sqrt(weights)
    return np.asarray(rows @ rows.T)


def _distances(batches: list[Array], origin: Array, moments: Array) -> tuple[float, list[Array]]:
    """The squared distances of the origin, and of each draw, from the mean in these `moments`."""
    centre, second = np.split(moments[1:] / moments[0, 0], [1], axis=1)
    variances, axes = np.linalg.eigh(second - centre * centre.T)
    W = whitener(axes * np.sqrt(variances.clip(0)))
    own, *others = (np.square(W @ (d - centre)).sum(axis=0) for d in [origin[:, None], *batches])
    return float(own[0]), others


def _first_weights(d: Array) -> Array:
    """Where EM starts. It finds the weights under which the mean and covariance fit a Cauchy."""
    deviations = np.abs(d - np.median(d, axis=1, keepdims=True))
    deviations /= deviations.mean(axis=1, keepdims=True).clip(1e-300)
    return np.asarray(1 / (1 + np.einsum("ij,ij->j", deviations, deviations)))
