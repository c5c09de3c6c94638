"""AR(1) errors and random intercepts under a conjugate prior: closed form given one scalar t."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arrays import Array
from bayesreg.inference.conjugate import log_constant, log_variance_integral, posterior_df
from bayesreg.inference.errors.autoregression import EDGE, Autoregression
from bayesreg.inference.errors.coordinates import Coordinates
from bayesreg.inference.errors.few_groups import GroupMixture
from bayesreg.inference.errors.groups import Grouped
from bayesreg.inference.errors.marginals import CorrelationMixing
from bayesreg.inference.errors.structure import Structure, factor
from bayesreg.inference.outcome import Inference, Known
from bayesreg.posterior.mixture import Components, LogMixing, Mixture
from bayesreg.posterior.quadrature import Grid
from bayesreg.priors.bound import BoundPrior
from bayesreg.sufficient import Statistic
from bayesreg.threads import one_blas_thread

_NUMBERS_AT_ONCE = 2**19


@dataclass(frozen=True)
class _Given:
    """The conjugate update of the rows whitened at t."""

    structure: Structure
    frame: Coordinates
    prior: BoundPrior
    df: float
    #: Rounding error takes over above this t, so the log density goes on at its limiting slope.
    ceiling: float
    slope: float = 0.0
    #: Draws of t come from a histogram with bins this wide, so those in one bin share a factoring.
    bin_width: float = 1e-12

    def _factors(self, t: Array) -> Iterator[tuple[Array, Array]]:
        """In blocks: R with the prior stacked underneath, and the terms that R does not hold."""
        k, p = len(self.prior.flat), len(self.prior.root)
        extra = np.diag([*[1.0] * p, *[0.0] * (k - p), np.sqrt(self.prior.nu * self.prior.s2)])
        block = max(_NUMBERS_AT_ONCE // ((self.structure.height + k) * (k + 1)), 1)
        for start in range(0, len(t), block):
            theta = np.minimum(t[start : start + block, None], self.ceiling)
            whitened = self.structure.whiten(theta)
            rows = np.hstack([whitened.rows, np.broadcast_to(extra, (len(theta), k + 1, k + 1))])
            yield factor(rows), whitened.log_jacobian + self.structure.log_prior(theta)

    @one_blas_thread()
    @np.errstate(divide="ignore", invalid="ignore")
    def log_density(self, t: Array) -> Array:
        values = [np.zeros(0)]
        for R, rest in self._factors(t):
            diagonal = np.abs(np.diagonal(R, axis1=1, axis2=2))
            value = rest - np.log(diagonal[:, :-1]).sum(axis=1)
            value += log_variance_integral(self.df, diagonal[:, -1] ** 2)
            values.append(np.where(rest > -np.inf, value, rest))
        return np.concatenate(values) - self.slope * np.maximum(t - self.ceiling, 0)

    @one_blas_thread()
    def __call__(self, t: Array) -> Components:
        bins, which = np.unique(np.floor(t / self.bin_width), return_inverse=True)
        if 3 * len(bins) < len(t):
            return self((bins + 0.5) * self.bin_width).take(which)
        R = np.concatenate([R for R, _ in self._factors(t)])
        basis = self.frame.basis @ np.linalg.inv(R[:, :-1, :-1])
        mean = self.frame.origin + (basis @ R[:, :-1, -1:])[:, :, 0]
        s2 = R[:, -1, -1] ** 2 / self.df
        return Components(mean, basis, np.sqrt(s2)[:, None] * np.ones_like(mean), s2, self.df)

    def grid(self, span: tuple[float, float], tilts: tuple[float, ...] = ()) -> Grid:
        """Shorten the step until each third of the nodes gives nearly the whole integral."""
        step = 0.2
        for _ in range(8):
            grid = Grid(self.log_density, span, step, tilts)
            thirds = np.rint((grid.nodes - span[0]) / step).astype(np.intp) % 3
            if np.abs(3 * np.bincount(thirds, grid.weights, 3) - 1).max() < 5e-3:
                break
            around = self.log_density(grid.nodes[grid.weights.argmax()] + step * np.arange(-1, 2))
            step /= max(1.3, 1.7 * np.sqrt(min(abs(np.diff(around, 2)[0]), 1e6)))
        return grid

    def evidence(self, statistic: Statistic, grid: Grid) -> Known:
        constant = log_constant(statistic, self.prior) + self.frame.log_jacobian
        return Known(constant + grid.log_integral)


def integrate_rho(
    statistic: Statistic, prior: BoundPrior, frame: Coordinates, structure: Autoregression
) -> Inference:
    """AR(1), integrated over t = atanh ρ."""
    given = _Given(structure, frame, prior, posterior_df(statistic, prior), ceiling=EDGE)
    scan = np.arange(0.5 - EDGE, EDGE)
    structure.check(scan[None, [given.log_density(scan).argmax()]])
    grid = given.grid((0.0, 0.0))
    given = replace(given, bin_width=grid.step / 64)
    return Inference(Mixture(given, CorrelationMixing(grid)), given.evidence(statistic, grid))


def integrate_tau(
    statistic: Statistic, prior: BoundPrior, frame: Coordinates, structure: Grouped, order: float
) -> Inference:
    """Random intercepts, integrated over t = log τ². τ has moments below `order`."""
    given = _Given(structure, frame, prior, posterior_df(statistic, prior), ceiling=np.inf)
    low, high = structure.starts()[:, 0]
    scan = np.arange(min(low, 0) - 10, max(high, 0) + 50)
    span = min(low, 0), max(high, 0, scan[given.log_density(scan).argmax()])
    given = replace(given, ceiling=span[1] + 36, slope=order / 2)
    grid = given.grid(span, (1.0,) if order > 2 else ())
    given = replace(given, bin_width=grid.step / 64)
    mixing = LogMixing(structure.name, grid, (0.5, order / 2), 0.5)
    posterior = GroupMixture(given, mixing, order=order, far=span[1] + 16)
    return Inference(posterior, given.evidence(statistic, grid))
