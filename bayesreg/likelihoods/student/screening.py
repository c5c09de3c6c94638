"""Which of many starts lead away from a known mode, by reweighted least squares on all at once.

Most starts soon return to that mode, and change the weights of only a few rows on the way. So each
step updates the mode's X'WX for those rows, and does not form it again. The prior's common scale
and df are held fixed, and the prior's precision comes in as further rows.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.linalg import lapack

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.likelihoods.student.fit import APART, differ
from bayesreg.linalg.triangular import inverse, triangle, triangle_if_well_conditioned

_HELD_STEPS, _MOST_STEPS = 4, 40
_CONVERGED = 0.01  # a step's gain in log likelihood
#: A start is given up if this many more of its last gains would leave it so far below the mode.
_PATIENCE, _HOPELESS = 8, 35
_STALE = 0.25  # the relative change in a row's weight that X'WX must take in


def _root(rows: Array) -> Array:
    R = triangle_if_well_conditioned(rows.T @ rows)
    return triangle(rows) if R is None else R


def _solve(matrix: Array, right: Array) -> Array:
    *_, solution, singular = lapack.dgesv(matrix, right)
    return np.asarray(np.linalg.lstsq(matrix, right)[0] if singular else solution)


class Screen:
    """The neighbourhood of a mode, where the rows and then the p priors have these `residuals`.

    `columns` is X transposed, and `precisions` gives the priors' weights at (S, p) coefficients.
    Only the n `active` rows are reweighted. A triangular factor stands for the others.
    """

    def __init__(
        self,
        columns: Array,
        residuals: Array,
        active: Mask,
        sigma2: float,
        df: float,
        precisions: Callable[[Array], Array],
    ) -> None:
        self._sigma2, self._df, self._precisions = sigma2, df, precisions
        rows, priors = np.vstack([columns, residuals[: len(active)]]), residuals[len(active) :]
        roots = np.sqrt((df + 1) / (df + rows[-1] ** 2 / sigma2)) * ~active
        fixed = rows[:, :0] if active.all() else _root((rows * roots).T).T
        prior = np.vstack([np.eye(len(columns), len(priors)), priors])
        rows = np.hstack([rows[:, active], fixed, prior])
        self._residuals, self._count = rows[-1], len(active)
        self._n, self._priors = np.count_nonzero(active), rows.shape[1] - len(priors)
        (self._weights,) = weights = self._reweighted(rows[-1:], own := np.array([[sigma2]]))
        self._squares = (squares := self._weights * self._residuals**2).sum()
        # Elsewhere the prior could be higher, but by no more than its squares here.
        slack = _HOPELESS + squares[self._priors :].sum() / sigma2 / 2
        self._hopeless = self._heights(rows[-1:], weights, own)[0] - slack
        #: The rows in coordinates where X'WX = I.
        self._rows = rows[:-1].T @ inverse(_root((rows[:-1] * np.sqrt(self._weights)).T))
        self.rows, self.weights = self._rows[: self._n], self._weights[: self._n]

    def _reweighted(self, residuals: Array, sigma2: Array) -> Array:
        weights = (self._df + 1) / (self._df + residuals**2 / sigma2)
        weights[:, self._n : self._priors] = 1
        weights[:, self._priors :] = self._precisions(residuals[:, self._priors :])
        return np.asarray(weights)

    def _heights(self, residuals: Array, weights: Array, sigma2: Array) -> Array:
        """The log likelihood, up to a constant."""
        logs = (self._df + 1) * np.log(weights[:, : self._n]).sum(axis=1)
        squares = (residuals[:, self._n : self._priors] ** 2 / sigma2).sum(axis=1)
        return np.asarray((logs - squares - self._count * np.log(sigma2[:, 0])) / 2)

    def _step(self, residuals: Array, weights: Array) -> Array:
        """The residuals after weighted least squares."""
        scores, changes = (weights * residuals) @ self._rows, weights - self._weights
        for j, stale in enumerate(np.abs(changes) > _STALE * self._weights):
            if 3 * np.count_nonzero(stale) > len(stale):
                scores[j] = _solve(self._rows.T * weights[j] @ self._rows, scores[j])
                continue
            rows = self._rows[stale]
            (m, k), changed = rows.shape, rows.T * changes[j, stale]
            if m > k / 2:
                scores[j] = _solve(np.eye(k) + changed @ rows, scores[j])
            elif m:  # by Woodbury's identity
                scores[j] -= changed @ _solve(np.eye(m) + rows @ changed, rows @ scores[j])
        return np.asarray(residuals - scores @ self._rows.T)

    def departures(
        self, starts: Iterator[Array], scale: Callable[[Array], Array] | None = None
    ) -> Iterator[tuple[Array, float]]:
        """Yield the residuals and σ² at which each start ends, if that is not at the mode.

        A start is a weight for each row. `scale` gives the first σ² from (S, n) squared residuals.
        """
        while block := list(islice(starts, max(SMALL_BLOCK // len(self._rows), 1))):
            weights = np.tile(self._weights, (len(block), 1))
            weights[:, : self._n] = block
            residuals = self._step(self._residuals, weights)
            if scale is None:
                sigma2 = np.full((len(block), 1), self._sigma2)
                yield from self._follow(residuals, sigma2, weights, weights != self._weights)
            else:
                sigma2 = scale(residuals[:, : self._n] ** 2)
                yield from self._follow(residuals, sigma2, weights, np.zeros(weights.shape, bool))

    def _follow(
        self, residuals: Array, sigma2: Array, start: Array, held: Mask
    ) -> Iterator[tuple[Array, float]]:
        """Reweight, but leave the `held` rows their `start` until the others settle around them."""
        n, heights = self._n, np.full(len(residuals), -np.inf)
        for step in range(_MOST_STEPS + 1):
            weights = self._reweighted(residuals, sigma2)
            gains = (new := self._heights(residuals, weights, sigma2)) - heights
            own, widths = residuals[:, :n], min(self._df, 4) * sigma2
            alive = differ(own, self._residuals[:n], widths, APART).any(axis=1)
            alive &= new + _PATIENCE * abs(gains) > self._hopeless
            converged = (abs(gains) < _CONVERGED) & (step > _HELD_STEPS)
            ended = alive & (converged | (step == _MOST_STEPS))
            yield from zip(own[ended], sigma2[ended, 0], strict=True)
            if not (going := alive & ~ended).any():
                return
            weights, heights, start, held = (each[going] for each in (weights, new, start, held))
            forced = np.where(held, start, weights) if step < _HELD_STEPS else weights
            residuals, sigma2 = self._step(residuals[going], forced), sigma2[going]
            # σ² is in proportion to the weighted squares, and EM's step is too short for it.
            plain = self._sigma2 * np.vecdot(weights, residuals**2)[:, None] / self._squares
            sigma2 = sigma2 * (plain / sigma2) ** min(1 + 3 / self._df, 1.7)
            sigma2 = sigma2.clip(1e-8 * self._sigma2)  # lest residuals tie at 0
