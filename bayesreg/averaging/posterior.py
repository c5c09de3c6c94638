"""The model-averaged posterior of the coefficients and σ²: Σ p(β, σ² | M, y) p(M | y).

Means and covariances come from the enumeration, which knows them exactly. The mixture that
intervals and probabilities need is built only when one is first asked for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.averaging.average import ModelAverage
from bayesreg.averaging.bayes_factors import MixedG
from bayesreg.averaging.components import Components, FittedModels
from bayesreg.averaging.exact_intervals import WholeMixture
from bayesreg.averaging.intervals import ComponentSample, samples_to_try
from bayesreg.averaging.spike_and_slab import SpikeAndSlab
from bayesreg.distributions.base import Blockwise, Distribution, existing_mean, existing_spread
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.distributions.sampled import LEAST_ALPHA
from bayesreg.posterior.base import Conditional, LinearPredictive, Posterior, Sample
from bayesreg.posterior.mixture import mask_covariance

_MANY_SLOPES = 200  # beyond this, a search finds sds without the covariance matrix
_LEAST_DF = 8  # with heavier tails, the variance says little about the body


class AveragedPosterior(Posterior):
    """The mixture over models. Given the slopes, the intercept is N(ȳ − x̄'β, σ²/Σw)."""

    def __init__(self, average: ModelAverage, seed: int) -> None:
        self.average, self.seed, self.space = average, seed, average.space

    def __reduce__(self) -> tuple[type["AveragedPosterior"], tuple[ModelAverage, int]]:
        return AveragedPosterior, (self.average, self.seed)  # without the mixture, which is large

    @cached_property
    def fitted(self) -> FittedModels:
        return FittedModels(self.average, np.random.default_rng(self.seed))

    @cached_property
    def samples(self) -> list[ComponentSample]:
        """Samples of the components, for predictive intervals."""
        return samples_to_try(self.fitted, lambda: self.root, np.random.default_rng(self.seed))

    @cached_property
    def whole(self) -> WholeMixture:
        """All the components, for exact predictive intervals."""
        return WholeMixture(self.fitted, lambda: self.root)

    @cached_property
    def mean(self) -> Array:
        """The mean of the slopes, in the space's units."""
        return self.average.moments.mean if self.average.moments else self.fitted.mean()

    @cached_property
    def root(self) -> Array:
        """F, where their covariance is F'F."""
        return self.average.moments.root if self.average.moments else self.fitted.root()

    @cached_property
    def squares(self) -> float:
        """(m − 2) E σ², for m degrees of freedom."""
        if self.average.moments:
            return self.average.moments.squares
        return float(self.fitted.weights @ self.fitted.moments.squares)

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("sigma2", "g") if isinstance(self.average.g_prior, MixedG) else ("sigma2",)

    def sampling_error(self) -> float:
        """The error that sampling models leaves in a mean, for each unit of posterior sd."""
        return float(np.sqrt(self.fitted.components.variance))

    def centre(self) -> Array:
        return self.linear(np.eye(self.space.k)).centre()

    def cov(self) -> Array:
        each = self.linear(np.eye(self.space.k))
        loadings = self.root @ each.A.T
        cov = (loadings.T @ loadings + np.diag(each.noise_variance)) * self.space.lengths[-1] ** 2
        return mask_covariance(cov, np.full(self.space.k, float(self.space.df)))

    def linear(self, A: Array, shift: Array | float = 0.0) -> "AveragedMarginals":
        return self._marginals(LinearPredictive(A, shift), few=False)

    def predictive(self, conditional: Conditional) -> Distribution:
        return self._marginals(conditional({}), few=True)

    def _marginals(self, quantities: LinearPredictive, few: bool) -> "AveragedMarginals":
        """Restate the quantities in terms of the slopes alone, as the space holds them."""
        space, A = self.space, quantities.A[:, self.space.columns]
        shift, noise = quantities.shift + np.zeros(len(A)), quantities.noise + np.zeros(len(A))
        if space.intercept is not None:
            level = quantities.A[:, space.intercept]
            A = A - np.outer(level, space.means[:-1])
            shift, noise = shift + level * space.means[-1], noise + level**2 / space.weight_sum
        return AveragedMarginals(self, A / space.lengths[:-1], shift, noise, few)

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        fitted = self.fitted
        if isinstance(fitted.g_prior, MixedG) and name == "g":
            forced = self.space.forced_columns
            return fitted.g_prior.marginal(fitted.q, fitted.u, fitted.weights, forced, power)
        mixture = fitted.components
        squares = mixture.squares * (self.squares / (mixture.weights @ mixture.squares))
        scales = squares * self.space.lengths[-1] ** 2 / 2
        return _Variance(mixture.weights, self.space.df / 2, scales, power, components=mixture)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        slopes, sigma2, g = self.fitted.draw(size, rng)
        space, unit = self.space, self.space.lengths[-1]
        slopes, sigma2 = slopes * (unit / space.lengths[:-1]), sigma2 * unit**2
        beta = np.zeros((size, self.space.k))
        beta[:, space.columns] = slopes
        if space.intercept is not None:
            noise = np.sqrt(sigma2 / space.weight_sum) * rng.standard_normal(size)
            beta[:, space.intercept] = space.means[-1] - slopes @ space.means[:-1] + noise
        return Sample(beta, dict(zip(self.parameters, (sigma2, g), strict=False)))


@dataclass(frozen=True)
class _Variance(InverseGammaMixture):
    """A power of σ², with the error that sampling models leaves in it."""

    components: Components | None = None

    def mcse(self) -> Array:
        assert self.components is not None
        typical = float(self.weights @ self.scales)
        relative = self.components.error((self.scales[:, None] / typical) ** self.exponent)
        return np.asarray(relative * (typical / self.shape) ** self.exponent)


@dataclass(frozen=True)
class AveragedMarginals(Blockwise):
    """The quantities shift + ‖y‖ (A β + σ √noise ε), with β and σ in the space's units."""

    posterior: AveragedPosterior
    A: Array
    shift: Array
    noise: Array
    few: bool  # whether to mix over the smaller set of components

    @cached_property
    def tail_index(self) -> Array:  # type: ignore[override]
        return np.where(self._variance > 0, float(self.posterior.space.df), np.inf)

    @property
    def _unit(self) -> float:
        return float(self.posterior.space.lengths[-1])

    def centre(self) -> Array:
        return self.shift + self._unit * (self.A @ self.posterior.mean)

    @property
    def noise_variance(self) -> Array:
        """The variance of σ √noise ε, in the space's units."""
        return self.noise * self.posterior.squares / max(self.posterior.space.df - 2, 1)

    @cached_property
    def _variance(self) -> Array:
        posterior = self.posterior
        if posterior.average.moments or self.A.shape[1] <= _MANY_SLOPES:
            slopes = ((posterior.root @ self.A.T) ** 2).sum(axis=0)
        else:
            blocks = (self.A[rows] for rows in self._row_blocks())
            slopes = np.concatenate([posterior.fitted.variances(A) for A in blocks])
        return np.asarray(slopes + self.noise_variance)

    def mean(self) -> Array:
        return existing_mean(self.centre(), self.tail_index)

    def std(self) -> Array:
        return existing_spread(self._unit * np.sqrt(self._variance), self.tail_index)

    def mcse(self) -> Array:
        """The error in the location of the mixture that intervals and probabilities come from."""
        if self._components.exact:
            return np.zeros(len(self.A))
        errors = [self._components.error(self._project(rows)[0]) for rows in self._row_blocks()]
        return self._unit * np.concatenate(errors)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        ends, pending = np.empty((2, len(self.A))), np.ones(len(self.A), dtype=bool)
        many = self.few and (not self._components.exact or self.posterior.whole.pays(len(self.A)))
        if many and alpha >= LEAST_ALPHA and self.posterior.space.df > _LEAST_DF:
            ends, pending = self._matched_intervals(alpha)
        if pending.all():
            return self._ends(SpikeAndSlab.interval, alpha)
        if pending.any():
            A, shift, noise = self.A[pending], self.shift[pending], self.noise[pending]
            rest = replace(self, A=A, shift=shift, noise=noise)
            ends[:, pending] = rest._ends(SpikeAndSlab.interval, alpha)
        return ends[0], ends[1]

    def _matched_intervals(self, alpha: float) -> tuple[Array, Mask]:
        """Each one's ends from the smallest sample that serves it, and those that none does."""
        ends, pending = np.zeros((2, len(self.A))), np.ones(len(self.A), dtype=bool)
        variance = np.where(self._variance > 0, self._variance, 1)
        A, noise = self.A / np.sqrt(variance)[:, None], self.noise / variance
        share = 1 - self.noise_variance / variance
        for sample in self.posterior.samples:
            if len(at := np.flatnonzero(pending & (share <= sample.most_share))):
                found, trusted = sample.intervals(
                    A[at], noise[at], A[at] @ self.posterior.mean, alpha
                )
                ends[:, at[trusted]], pending[at[trusted]] = found, False
        if self._components.exact and len(at := np.flatnonzero(~pending)):
            centre = A[at] @ self.posterior.mean
            found, near = self.posterior.whole.mend(A[at], noise[at], centre + ends[:, at], alpha)
            ends[:, at], pending[at] = found - centre, ~near
        return self.centre() + self._unit * np.sqrt(variance) * ends, pending

    @property
    def pieces(self) -> int:
        return 500  # the components are mixed a few rows at a time

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        return self._ends(SpikeAndSlab.hpd, alpha)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        ((_, one),) = self._blocks()
        weights = np.append(one.weights, one.spike_mass)
        chosen = rng.choice(len(weights), (size, 1), p=weights / weights.sum())
        loc, scale = np.append(one.loc, one.spike), np.append(one.scale, 0.0)
        return np.asarray(loc[chosen] + scale[chosen] * rng.standard_t(one.df, (size, 1)))

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.shift.shape))
        if len(self.A) == 1:  # then every value on the last axis is a point of that one quantity
            return method(self._first, x[..., None])[..., 0]
        parts = [method(part, x[..., rows]) for rows, part in self._blocks()]
        return np.concatenate(parts, axis=-1)

    def _ends(
        self, method: Callable[[SpikeAndSlab, float], tuple[Array, Array]], alpha: float
    ) -> tuple[Array, Array]:
        lower, upper = np.concatenate([method(part, alpha) for _, part in self._blocks()], axis=1)
        return lower, upper

    @property
    def _components(self) -> Components:
        fitted = self.posterior.fitted
        return fitted.fewer_components if self.few else fitted.components

    def _row_blocks(self) -> list[slice]:
        step = max(SMALL_BLOCK // len(self._components.weights), 8)
        return [slice(start, start + step) for start in range(0, max(len(self.A), 1), step)]

    def _blocks(self) -> Iterator[tuple[slice, SpikeAndSlab]]:
        for rows in self._row_blocks():
            yield rows, self._first if rows.start == 0 else self._mixture(rows)

    @cached_property
    def _first(self) -> SpikeAndSlab:
        return self._mixture(self._row_blocks()[0])

    def _project(self, rows: slice) -> tuple[Array, Array]:
        """Locations and squared scales, (components, quantities), in the space's units."""
        components = self._components
        least_squares = self.posterior.fitted.project(self.A[rows], components.model)
        loc, variance = components.given(*least_squares)
        noise = np.outer(components.squares, self.noise[rows])
        return loc, (variance + noise) / self.posterior.space.df

    def _mixture(self, rows: slice) -> SpikeAndSlab:
        space, average = self.posterior.space, self.posterior.average
        A, shift, weights = self.A[rows], self.shift[rows], self._components.weights
        loc, variance = (part.T for part in self._project(rows))
        slab = variance > 0
        in_slabs, in_spike = slab @ weights, ~slab @ weights
        # For the slopes of one term, its inclusion probability gives the spike's mass better.
        terms = np.where(A != 0, space.term_of_column, -1)
        term = terms.max(axis=1, initial=-1)
        single = np.all((terms < 0) | (terms == term[:, None]), axis=1)
        single &= (self.noise[rows] == 0) & (in_slabs > 0)
        rescale = np.ones(len(A))
        rescale[single] = average.inclusion[term[single]] / in_slabs[single]
        in_spike[single] = average.exclusion[term[single]]
        # A quantity that is certain keeps one component, of no weight.
        rescale[in_slabs == 0], in_spike[in_slabs == 0] = 0.0, 1.0
        slab[in_slabs == 0, 0], variance[in_slabs == 0, 0] = True, 1.0
        return SpikeAndSlab(
            spike=shift,
            spike_mass=in_spike,
            counts=slab.sum(axis=1),
            weights=np.outer(rescale, weights)[slab],
            loc=(shift[:, None] + self._unit * loc)[slab],
            scale=self._unit * np.sqrt(variance[slab]),
            df=float(space.df),
        )
