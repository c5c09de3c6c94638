"""The textbook Gibbs sampler of the normal linear model, which alternates two draws:

    β | σ², y ~ N(C₁(C⁻¹m + X'y/σ²), C₁)        C₁ = (C⁻¹ + X'X/σ²)⁻¹
    σ² | β, y ~ (ν₀s₀² + ‖y − Xβ‖²) / χ²(ν₀ + n)

Under a conjugate prior C = σ²V₀, so the p coefficients that are not flat also inform σ²: they add
(β − m)'V₀⁻¹(β − m) to the squares, and p to the degrees of freedom. See Koop (2003, section 4.2).
Both draws are made in the coordinates u of `Spectrum`, where C₁ is diagonal.
"""

from dataclasses import replace

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import warn
from bayesreg.inference.base import Inference, Regression
from bayesreg.inference.mcmc.diagnostics import poor
from bayesreg.inference.mcmc.driver import CHAINS, Kernel, Tick, run
from bayesreg.inference.spectrum import spectrum_of
from bayesreg.posterior.base import Sample
from bayesreg.posterior.draws import Draws

WARM_UP = 100


class TwoBlocks(Kernel):
    """Chains that start from these values of σ². A state is (σ², u)."""

    most_thinning = 1  # every sweep is kept, so that the trace shows the sampler as it is

    def __init__(self, regression: Regression, sigma2: Array, rng: np.random.Generator) -> None:
        prior = regression.prior
        self.spectrum = spectrum = spectrum_of(regression.statistic, prior)
        self._sigma2, self._rng, self._scaled = sigma2[:, None], rng, prior.scaled
        # The data say z ~ N(s u, σ²), where a flat entry has s = 1 and z = 0.
        flat = int(prior.flat.sum())
        self._s = np.r_[spectrum.s, np.zeros(spectrum.unseen), np.ones(flat)]
        self._z = np.r_[spectrum.z, np.zeros(spectrum.unseen + flat)]
        self._proper = np.r_[np.ones(len(prior.root)), np.zeros(flat)]
        self._squares = prior.nu * prior.s2 + spectrum.sse
        self._df = prior.nu + regression.statistic.free_rows + prior.scaled * len(prior.root)

    def _draw_coefficients(self, sigma2: Array) -> Array:
        precision = self._s**2 / sigma2 + self._proper / (sigma2 if self._scaled else 1)
        mean = self._s * self._z / sigma2 / precision
        return np.asarray(mean + self._rng.standard_normal(mean.shape) / np.sqrt(precision))

    def _draw_variance(self, u: Array) -> Array:
        squares = self._squares + ((self._z - self._s * u) ** 2).sum(axis=1)
        if self._scaled:
            squares += u**2 @ self._proper
        return np.asarray(squares / self._rng.chisquare(self._df, len(u)))[:, None]

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        kept = np.empty((len(self._sigma2), count, 1 + len(self._s)))
        for i in range(count):
            for _ in range(thin):
                u = self._draw_coefficients(self._sigma2)
                self._sigma2 = self._draw_variance(u)
            kept[:, i, :1], kept[:, i, 1:] = self._sigma2, u
            tick(1)
        return kept


def sample_two_blocks(regression: Regression, exact: Inference) -> Inference:
    """Draws in place of the `exact` posterior, whose marginal likelihood is kept."""
    variance, simulation = exact.posterior.parameter("sigma2"), regression.simulation
    # Starts in both far tails let R-hat notice chains that do not meet.
    starts = variance.ppf(np.linspace(1e-4, 1 - 1e-4, CHAINS)[:, None])[:, 0]
    kernel = TwoBlocks(regression, starts, simulation.rng("chains"))
    kernel.advance(WARM_UP, 1, lambda _: None)

    def report(states: Array) -> Sample:
        return Sample(kernel.spectrum(states[:, 1:]), {"sigma2": states[:, 0].copy()}, CHAINS)

    _, sample, checks = run(kernel, report, simulation)
    if (problem := poor(*checks)) is not None:
        warn(problem)
    df, prior = regression.posterior_df, regression.prior
    tail_index = df if prior.scaled or prior.flat.any() else np.inf
    return replace(exact, posterior=Draws(sample, tail_index, {"sigma2": df / 2}))
