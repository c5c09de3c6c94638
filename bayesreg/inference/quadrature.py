"""Priors that leave one integral, which the trapezoid rule does to rounding error.

`Normal` is conjugate given σ², and the mixtures of g and `Ridge` are conjugate given the scale λ of
the slopes' variance. The posterior is a mixture of those closed forms over a grid.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.grid import Grid
from bayesreg.inference.base import Inference, Known, Regression, Routine
from bayesreg.inference.conjugate import log_variance_integral
from bayesreg.inference.propriety import check_proper
from bayesreg.inference.spectrum import Spectrum, decompose
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.mixture import Components, HeavyTails, LogMixing, Mixture
from bayesreg.priors.base import BoundPrior
from bayesreg.priors.hyper import Hyperprior


def _checked_spectrum(statistic: Statistic, prior: BoundPrior) -> Spectrum:
    """The decomposition, once the posterior is known to be proper."""
    check_proper(statistic, prior)
    spectrum = decompose(statistic, prior)
    return spectrum if prior.nu > 0 or statistic.ols.sse > 0 else replace(spectrum, sse=0.0)


@dataclass(frozen=True)
class _GivenVariance:
    """The `Normal` prior at t = log σ², where λσ² = 1."""

    spectrum: Spectrum
    df: float
    squares: float  # ν₀s₀² + SSE

    def log_density(self, t: Array) -> Array:
        """log p(y, t), about the peak of its first term so that large n loses no digits."""
        log_determinant, gap = self.spectrum.penalty(-t)
        u = t - np.log(self.squares / self.df)
        with np.errstate(over="ignore"):
            conflict = np.where(gap > 0, np.exp(np.log(np.where(gap > 0, gap, 1)) - t), 0)
            return np.asarray(-(self.df * (u + np.expm1(-u)) + log_determinant + conflict) / 2)

    def __call__(self, t: Array) -> Components:
        return self.spectrum.components(-t, np.exp(t), np.inf)


def _log_peak_width(a: float) -> float:
    """log ∫ exp(−a(u + e⁻ᵘ − 1)) du, by Stirling's series where the exact form would cancel."""
    if a > 1e3:
        return math.log(2 * math.pi / a) / 2 + 1 / (12 * a) - 1 / (360 * a**3)
    return math.lgamma(a) + a - a * math.log(a)


def independent_normal(regression: Regression) -> Inference:
    """β ~ N(m, C) independent of σ²: normal given σ², integrated over log σ²."""
    return independent_normal_for(regression)(regression)


def independent_normal_for(regression: Regression) -> Routine:
    """`independent_normal` for these data and this prior on β, under any prior on σ²."""
    return partial(_over_variance, _checked_spectrum(regression.statistic, regression.prior))


def _over_variance(spectrum: Spectrum, regression: Regression) -> Inference:
    prior, df = regression.prior, regression.posterior_df
    squares = prior.nu * prior.s2 + spectrum.sse
    given = _GivenVariance(spectrum, df, squares)
    # Either the data are right, or the prior is and the gap between them is noise: two modes.
    spare_df = max(df - len(spectrum.s), min(df, 1e-3))
    span = math.log(squares / df), math.log((squares + spectrum.z @ spectrum.z) / spare_df)
    grid = Grid(given.log_density, span, min(0.25, df**-0.5), tilts=(1.0,) if df > 2 else ())
    k, f = len(prior.flat), prior.flat.sum()
    heavy = HeavyTails(df, np.arange(k) >= k - f, noise=True)
    posterior = Mixture(given, LogMixing("sigma2", grid, (np.inf, df / 2)), heavy)
    # The evidence of the residuals alone, times the mean of the rest under their posterior.
    of_residuals = log_variance_integral(regression, spectrum.sse) + spectrum.log_jacobian
    log_evidence = of_residuals + grid.log_integral - _log_peak_width(df / 2)
    return Inference(posterior, Known(float(log_evidence)))


def normal_prior(prior: BoundPrior) -> Mixture:
    """A proper `Normal` prior as such a mixture: its posterior given no rows."""
    k, nu, none = len(prior.flat), prior.nu, np.zeros(0)
    spectrum = Spectrum(prior.mean, inverse(prior.root), 0.0, none, none, k, 0.0)
    given, mode = _GivenVariance(spectrum, nu, nu * prior.s2), math.log(prior.s2)
    grid = Grid(given.log_density, (mode, mode), min(0.25, nu**-0.5), (1.0,) if nu > 2 else ())
    heavy = HeavyTails(nu, np.zeros(k, dtype=bool), noise=True)
    return Mixture(given, LogMixing("sigma2", grid, (np.inf, nu / 2)), heavy)


@dataclass(frozen=True)
class _GivenScale:
    """A conjugate prior at t = log λ, with σ² integrated out."""

    spectrum: Spectrum
    df: float
    hyper: Hyperprior

    def log_density(self, t: Array) -> Array:
        """log p(y, t), with the sum of squares in units of `unit`."""
        log_determinant, gap = self.spectrum.penalty(t)
        sse = self.spectrum.sse
        log_squares = np.log1p(gap / sse) if sse > 0 else np.log(gap / self.unit)
        return np.asarray(self.hyper.log_density(t) - (log_determinant + self.df * log_squares) / 2)

    @property
    def unit(self) -> float:
        return self.spectrum.sse or float(self.spectrum.z @ self.spectrum.z)

    def __call__(self, t: Array) -> Components:
        squares = self.spectrum.sse + self.spectrum.penalty(t)[1]
        return self.spectrum.components(t, squares / self.df, self.df)


def scale_mixture(regression: Regression) -> Inference:
    """Slopes ~ N(0, λσ²V): conjugate given λ, integrated over log λ."""
    prior, hyper = regression.prior, regression.prior.hyper
    assert hyper is not None
    spectrum, df = _checked_spectrum(regression.statistic, prior), regression.posterior_df
    given, r = _GivenScale(spectrum, df, hyper), len(spectrum.s)
    # The likelihood is level below the λ at which the fit starts, and falls once it is complete.
    signal = df * (spectrum.z @ spectrum.z) / given.unit
    knees = [*(-2 * np.log(spectrum.s[[0, -1]] if r else [1, 1])), hyper.log_scale]
    span = min(knees) - math.log1p(df), max(knees) + math.log1p(signal)
    lower, upper = hyper.tail_indices[0], hyper.tail_indices[1] + (r / 2 if spectrum.sse > 0 else 0)
    spreads = spectrum.unseen > 0 and spectrum.sse > 0  # unseen directions keep variance λσ²
    step = min(0.3, 1.15 / math.sqrt(r + 2 * hyper.tail_indices[1] + 3))
    grid = Grid(given.log_density, span, step, tilts=(1.0,) if spreads and upper > 1 else ())
    directions = np.arange(len(prior.flat))
    unseen = (directions >= r) & (directions < r + spectrum.unseen)
    posterior = Mixture(
        given,
        LogMixing(hyper.name, grid, (lower, upper), hyper.power),
        HeavyTails(2 * upper, unseen, noise=False) if spreads else None,
        precision_tail_index=np.inf if spectrum.sse > 0 else upper,
    )
    log_constant = log_variance_integral(regression, given.unit) + spectrum.log_jacobian
    return Inference(posterior, Known(float(log_constant + grid.log_integral)))
