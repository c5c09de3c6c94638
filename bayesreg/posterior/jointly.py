"""A posterior of one vector that holds the coefficients and then a model's other parameters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.student import StudentMixture
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import Posterior, Sample
from bayesreg.posterior.embedded import Embedded

_QUANTILES = 4000
_KNOTS = np.linspace(-3.7, 3.7, 21)  # normal scores


def quantiles(marginals: Distribution) -> Array:
    """Evenly spaced quantiles, shuffled, which serve as draws that have no noise."""
    from scipy.interpolate import CubicSpline

    levels = (np.random.default_rng(0).permutation(_QUANTILES) + 0.5) / _QUANTILES
    knots = marginals.ppf(special.ndtr(_KNOTS)[:, None])
    # The spline is linear in its knots. On this scale a t's tails are nearly a parabola.
    middle, unit = knots[len(knots) // 2], knots[len(knots) // 2 + 3] - knots[len(knots) // 2]
    spline = CubicSpline(_KNOTS, np.eye(len(_KNOTS)))(special.ndtri(levels))
    scaled = np.arcsinh((knots - middle) / np.where(unit > 0, 4 * unit, 1))
    return np.asarray(middle + 4 * unit * np.sinh(spline @ scaled))


@dataclass(frozen=True)
class Coordinates:
    """How unbounded coordinates z stand for the parameters beside β.

    Cut points are their own coordinates. A positive one is its estimate times z + √(1 + z²). That
    is eᶻ to second order, but has a mean when z is a t. For "sigma2" it is σ that takes this form.
    """

    names: tuple[str, ...]
    estimates: Array
    positive: Mask
    lone: Mask  # those that rest on one cluster

    def value(self, j: int, z: Array) -> Array:
        power = 2 if self.names[j] == "sigma2" else 1
        return self.estimates[j] * np.exp(power * np.arcsinh(z)) if self.positive[j] else z

    def named(self, z: Array) -> dict[str, Array]:
        """The parameters at (S, m) coordinates. Cut points that have crossed are put in order."""
        z = z if self.positive.any() else np.sort(z, axis=1)
        return {name: self.value(j, z[:, j]) for j, name in enumerate(self.names)}

    def marginal(self, joint: Posterior, name: str, power: float) -> Distribution:
        """One parameter's marginal, from the posterior of the whole vector."""
        j, centre = self.names.index(name), joint.centre()
        row = np.eye(len(centre))[[j - len(self.names)]]
        if self.lone[j]:
            estimate = self.value(j, row @ centre)[None] ** power
            return StudentMixture(np.ones(1), estimate, np.full((1, 1), np.nan), np.inf)
        z = joint.linear(row)
        if not self.positive[j]:
            return z
        tail_index = np.min(z.tail_index) / (2 if name == "sigma2" else 1)
        marginal = Empirical(self.value(j, quantiles(z)), 0, tail_index)
        return marginal if power == 1 else marginal.power(power)


@dataclass(frozen=True)
class WithParameters(Embedded):
    """β and the other parameters' coordinates, both as affine functions of θ."""

    others: AffineMap
    coordinates: Coordinates

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.coordinates.names

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        return self.coordinates.marginal(whole(self), name, power)

    def _embed(self, sample: Sample) -> Sample:
        named = self.coordinates.named(self.others(sample.beta))
        return Sample(self.space(sample.beta), named, sample.chains)


class AdjustedWithParameters(Adjusted):
    """The same under CR2, where each of those parameters has degrees of freedom of its own."""

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        row = np.eye(self.weights.shape[1])[[self.parameters.index(name) - len(self.parameters)]]
        return self.at(float(self.sandwich.df_of(row)[0])).parameter(name, power)


def whole(posterior: Posterior) -> Posterior:
    """The posterior of β followed by the other parameters' coordinates."""
    m = len(posterior.parameters)
    if isinstance(posterior, Adjusted):
        d = posterior.weights.shape[1]
        weights = np.vstack([posterior.weights, np.eye(d)[d - m :]])
        return replace(posterior.then(whole), weights=weights)
    assert isinstance(posterior, Embedded)
    origin, basis = posterior.space.origin, posterior.space.basis
    if isinstance(posterior, WithParameters):
        others = posterior.others
        space = AffineMap(np.append(origin, others.origin), np.vstack([basis, others.basis]))
        return Embedded(posterior.free, space)
    padded = linalg.block_diag(basis, np.eye(m)) if m else basis
    return Embedded(whole(posterior.free), AffineMap(np.pad(origin, (0, m)), padded))
