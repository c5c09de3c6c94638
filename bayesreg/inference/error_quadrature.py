"""Normal errors whose covariance has one parameter t, under a conjugate prior.

Given t the rows can be whitened, and the posterior is the closed form. Quadrature over t does the
rest. AR(1) errors and random intercepts are exact this way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.threads import one_blas_thread
from bayesreg._util.tolerances import BLOCK
from bayesreg.distributions.grid import Grid
from bayesreg.inference.base import Regression
from bayesreg.inference.conjugate import log_variance_integral
from bayesreg.inference.spectrum import Coordinates
from bayesreg.inference.whitening import ErrorCovariance
from bayesreg.linalg.triangular import factor
from bayesreg.posterior.mixture import Components

_THIRDS_AGREE = 5e-3  # the error of all the nodes is then about this to the ninth power


@dataclass(frozen=True)
class ConjugateGiven:
    """The conjugate posterior and p(y, t), as functions of t."""

    covariance: ErrorCovariance
    coords: Coordinates
    regression: Regression
    #: Rounding error takes over above this t, so the log density goes on at its limiting slope.
    ceiling: float
    slope: float = 0.0
    #: Draws of t come from a histogram with bins this wide, so those in one bin share a factoring.
    bin_width: float = 1e-12

    def _factors(self, t: Array) -> Iterator[tuple[Array, Array]]:
        """For each block of t: the factor with the prior stacked under it, and the other terms."""
        k = len(self.regression.prior.flat)
        extra = np.diag(1.0 * (np.arange(k + 1) < len(self.regression.prior.root)))
        block = max(BLOCK // ((self.covariance.height + k) * (k + 1)), 1)
        for start in range(0, len(t), block):
            theta = np.minimum(t[start : start + block, None], self.ceiling)
            whitened = self.covariance.whiten(theta)
            rows = np.hstack([whitened.rows, np.broadcast_to(extra, (len(theta), k + 1, k + 1))])
            yield factor(rows), whitened.log_jacobian + self.covariance.log_prior(theta)

    @one_blas_thread()
    @np.errstate(divide="ignore", invalid="ignore")
    def log_density(self, t: Array) -> Array:
        values = [np.zeros(0)]
        for R, rest in self._factors(t):
            diagonal = np.abs(np.diagonal(R, axis1=1, axis2=2))
            value = rest - np.log(diagonal[:, :-1]).sum(axis=1)
            value += log_variance_integral(self.regression, diagonal[:, -1] ** 2)
            values.append(np.where(rest > -np.inf, value + self.coords.log_jacobian, rest))
        return np.concatenate(values) - self.slope * np.maximum(t - self.ceiling, 0)

    @one_blas_thread()
    def __call__(self, t: Array) -> Components:
        bins, which = np.unique(np.floor(t / self.bin_width), return_inverse=True)
        if 3 * len(bins) < len(t):
            return self((bins + 0.5) * self.bin_width).take(which)
        R = np.concatenate([R for R, _ in self._factors(t)])
        basis = self.coords.basis @ np.linalg.inv(R[:, :-1, :-1])
        mean = self.coords.origin + (basis @ R[:, :-1, -1:])[:, :, 0]
        prior, df = self.regression.prior, self.regression.posterior_df
        s2 = (prior.nu * prior.s2 + R[:, -1, -1] ** 2) / df
        return Components(mean, basis, np.sqrt(s2)[:, None] * np.ones_like(mean), s2, df)

    def on_grid(
        self, span: tuple[float, float], tilts: tuple[float, ...] = ()
    ) -> tuple["ConjugateGiven", Grid]:
        """A grid for t, so fine that each third of its nodes gives nearly the whole integral."""
        step = 0.2
        for _ in range(8):
            grid = Grid(self.log_density, span, step, tilts)
            thirds = np.rint((grid.nodes - span[0]) / step).astype(np.intp) % 3
            if np.abs(3 * np.bincount(thirds, grid.weights, 3) - 1).max() < _THIRDS_AGREE:
                break
            around = self.log_density(grid.nodes[grid.weights.argmax()] + step * np.arange(-1, 2))
            step /= max(1.3, 1.7 * np.sqrt(min(abs(np.diff(around, 2)[0]), 1e6)))
        return replace(self, bin_width=grid.step / 64), grid
