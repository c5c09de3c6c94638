"""A region cut out by linear inequalities: its probability, and exact draws from it."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayesreg._util.arrays import Array
from bayesreg.distributions.student import log_sum_exp
from bayesreg.distributions.tails import log_t_interval
from bayesreg.exceptions import BayesRegError
from bayesreg.posterior.truncated.tilting import geometry
from bayesreg.posterior.truncated.tilting.plane import log_plane_probability
from bayesreg.posterior.truncated.tilting.proposal import Proposal, find_proposal

_LATTICE = 509  # points in one lattice rule; a prime
TARGET = 1e-3  # relative error of a probability
_UNRELIABLE = 0.1  # past this error a few weights dominate, and the error itself is a guess
_MOST_POINTS = 200_000  # spent on reaching that target
_BATCH = 16_384  # draws at a time, to stay in cache
_PILOT = 200  # draws that show whether the region is likely
_LIKELY = 0.2  # above this probability plain rejection is the quicker
_SET_UP = 4000  # finding the tilts costs as much as this many draws with them
_FEWEST_HITS = 6  # in the pilot, which a hopeless region could not pass by luck
_HOPELESS, _FAIR_TRIAL = 1e-3, 100_000  # give up if this share of this many is accepted
_EDGE = 1e-15  # uniforms stay this far from 0 and 1, whose quantiles are infinite
_TOO_HARD = (
    "The region that the inequalities leave is too thin or too remote to {}. "
    "State a very narrow range as an equality, or impose fewer inequalities."
)


class Polytope:
    """The region `lower < A @ z < upper`, for a standard multivariate Student t vector z.

    Parameters
    ----------
    A : array of shape (m, r)
        Rows of any scale and any rank.
    lower, upper : arrays of shape (m,)
        The bounds, which may be infinite.
    df : float
        Positive degrees of freedom; `np.inf` for the normal.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> quadrant = Polytope(np.eye(2), [0, 0], [np.inf, np.inf], df=5)
    >>> log_p, error = quadrant.log_probability(rng)
    >>> float(np.exp(log_p).round(3))
    0.25
    >>> z, radius = quadrant.sample(100, rng)
    >>> bool((z > 0).all())
    True
    """

    def __init__(self, A: ArrayLike, lower: ArrayLike, upper: ArrayLike, df: float) -> None:
        matrix = np.atleast_2d(np.asarray(A, float))
        lower, upper = (np.broadcast_to(np.asarray(v, float), len(matrix)) for v in (lower, upper))
        if not (np.isfinite(matrix).all() and df > 0) or np.isnan([lower, upper]).any():
            raise BayesRegError("Inequalities need finite weights, numeric bounds and df > 0.")
        self.df = float(df)
        with np.errstate(all="ignore"):
            region = geometry.simplify(matrix, lower, upper)
        inside = None if region is None else geometry.find_inside(region)
        self._region = None if region is None or inside is None else (region, inside)

    def log_probability(
        self, rng: np.random.Generator, size: int = 4000, target: float = TARGET
    ) -> tuple[float, float]:
        """The log probability and its standard error, which is 0 where the answer is exact.

        At least `size` points are used, and more while the error is above `target`.
        """
        if self._region is None:
            return -np.inf, 0.0
        region, _ = self._region
        if len(region.basis) <= 1:
            return float(log_t_interval(region.lower, region.upper, self.df).sum()), 0.0
        if len(region.basis) == 2:
            with np.errstate(all="ignore"):
                if (exact := log_plane_probability(region.faces(), self.df)) is not None:
                    return min(exact, 0.0), 0.0
        logs: list[float] = []
        while True:
            logs.extend(self._lattice_estimates(rng))
            if max(logs) == -np.inf:
                raise BayesRegError(_TOO_HARD.format("measure"))
            estimates = np.exp(np.array(logs) - max(logs))
            error = float(estimates.std(ddof=1) / estimates.mean() / np.sqrt(len(logs)))
            used = len(logs) * _LATTICE
            if used >= size and (error <= target or used >= _MOST_POINTS):
                if error > _UNRELIABLE:
                    raise BayesRegError(_TOO_HARD.format("measure"))
                return min(0.0, float(max(logs) + np.log(estimates.mean()))), error

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent draws z, one a row, and their radii: z · radius is the underlying normal."""
        region, _ = self._nonempty
        faces, basis = region.faces(), region.basis

        def plain(count: int, rng: np.random.Generator) -> Array:
            y = np.vstack([np.ones(count), rng.standard_normal((len(basis), count))])
            if self.df < np.inf:
                y[0] = np.sqrt(rng.chisquare(self.df, count) / self.df)
            return y[:, (faces @ y > 0).all(axis=0) & (y[0] > 0)]

        with np.errstate(all="ignore"):
            needed = max(_PILOT * _LIKELY * size / (size + _SET_UP), _FEWEST_HITS)
            if plain(_PILOT, rng).shape[1] > needed:
                y = _collect(plain, size, rng)
            else:
                proposal, rotation = self._tilted
                y = rotation.T @ _collect(proposal.accepted, size, rng)
            normal = y[1:].T @ basis
            if len(basis) < basis.shape[1]:  # the directions that no inequality touches
                free = rng.standard_normal(normal.shape)
                normal += free - (free @ basis.T) @ basis
            return normal / y[0][:, None], y[0]

    @property
    def _nonempty(self) -> tuple[geometry.Inequalities, Array]:
        if self._region is None:
            raise BayesRegError("No value satisfies all of the inequalities; check their signs.")
        return self._region

    @cached_property
    def _tilted(self) -> tuple[Proposal, Array]:
        """The proposal, and the rotation into its coordinates."""
        region, inside = self._nonempty
        faces, proposal = region.faces(), None
        if np.all(faces[:, 0] + faces[:, 1:] @ inside > 0):
            centre, spread = geometry.find_centre(faces, inside, self.df)
            rotation = geometry.find_rotation(faces, centre)
            limits = geometry.find_limits(faces @ rotation.T, rotation @ centre)
            proposal = find_proposal(limits, self.df, rotation @ centre, rotation @ spread)
        if proposal is None:
            raise BayesRegError(_TOO_HARD.format("explore"))
        return proposal, rotation

    def _lattice_estimates(self, rng: np.random.Generator, shifts: int = 8) -> list[float]:
        """Logs of independent unbiased estimates, each from one randomly shifted lattice."""
        with np.errstate(all="ignore"):
            proposal, _ = self._tilted
            dimension = len(proposal.limits) + (self.df < np.inf)
            points = _lattice(dimension)[:, None] + rng.random((dimension, shifts, 1))
            folded = np.abs(2 * (points - np.floor(points)) - 1).clip(_EDGE, 1 - _EDGE)
            weights = proposal.log_weights(folded.reshape(dimension, -1)).reshape(shifts, -1)
            if not np.isfinite(weights.max()):
                return [-np.inf] * shifts
            return list(log_sum_exp(weights, axis=1) - np.log(_LATTICE))


def _collect(
    draw: Callable[[int, np.random.Generator], Array], size: int, rng: np.random.Generator
) -> Array:
    """Call `draw` until it has given `size` columns."""
    batches: list[Array] = []
    kept = tried = 0
    while kept < size or not batches:
        if tried > _FAIR_TRIAL and kept < _HOPELESS * tried:
            raise BayesRegError(_TOO_HARD.format("draw from"))
        count = min(_BATCH, 32 + int(1.1 * (size - kept) * (tried + 1) / (kept + 1)))
        batches.append(draw(count, rng))
        kept, tried = kept + batches[-1].shape[1], tried + count
    return np.hstack(batches)[:, :size]


@cache
def _lattice(dimension: int) -> Array:
    """A rank-one lattice, one point a column, each multiplier chosen in turn for least error."""
    candidates = np.outer(np.arange(1, _LATTICE // 2 + 1), np.arange(_LATTICE)) % _LATTICE
    x = candidates / _LATTICE
    kernel = 2 * np.pi**2 * (x * (x - 1) + 1 / 6)
    product, chosen = np.ones(_LATTICE), []
    for j in range(dimension):
        chosen.append(int(np.argmin(kernel @ product)) if j else 0)
        product *= 1 + 0.3 / (j + 1) * kernel[chosen[-1]]
    return np.asarray(x[chosen])
