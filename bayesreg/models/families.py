"""One model class for each family of priors, for y = Xβ + ε with ε ~ N(0, σ²I).

The `routines` of these classes are the one table of which routine serves which prior. Below, n is
the number of rows, k that of columns, b is least squares and SSE its sum of squared residuals.
"""

from typing import ClassVar

from bayesreg.exceptions import PriorError
from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.mcmc.fit import sample_shrinkage
from bayesreg.inference.quadrature import independent_normal, scale_mixture
from bayesreg.models.base import BayesModel, Routines
from bayesreg.priors.base import Prior
from bayesreg.priors.g import GPrior, HyperG, HyperGN, ZellnerSiow
from bayesreg.priors.normal import Conjugate, Flat, Normal
from bayesreg.priors.shrinkage import Horseshoe, Lasso, Ridge


class FlatModel(BayesModel):
    """Regression under the flat prior p(β, σ²) ∝ 1/σ².

    With ν = n − k and s² = SSE/ν, the posterior is::

        β | y ~ t(b, s²(X'X)⁻¹, ν)        σ² | y ~ scaled inverse χ²(ν, s²)

    Examples
    --------
    >>> FlatModel([1.0, 3.0, 2.0, 5.0], [[1, 0], [1, 1], [1, 2], [1, 3]]).fit().params.round(1)
    const    1.1
    x1       1.1
    dtype: float64
    """

    routines: ClassVar[Routines] = {Flat: conjugate}
    default = Flat()


class ConjugateModel(BayesModel):
    """Regression under the normal–inverse gamma prior, `Conjugate`.

    If β | σ² ~ N(μ₀, σ²V₀) and σ² ~ scaled inverse χ²(ν₀, s₀²), the posterior has that form too::

        V₁ = (V₀⁻¹ + X'X)⁻¹        μ₁ = V₁(V₀⁻¹μ₀ + X'y)        ν₁ = ν₀ + n
        ν₁s₁² = ν₀s₀² + ‖y − Xμ₁‖² + (μ₁ − μ₀)'V₀⁻¹(μ₁ − μ₀)

    Examples
    --------
    >>> model = ConjugateModel([1.0, 3.0], [[1], [1]], Conjugate(0, V=0.5, nu=3, s2=1))
    >>> model.fit().params.round(1).tolist()
    [1.0]
    """

    routines: ClassVar[Routines] = {Conjugate: conjugate}


class NormalModel(BayesModel):
    """Regression under `Normal`, a prior on β that is independent of σ².

    If β ~ N(m, C), the posterior is normal given σ², and one integral over σ² remains::

        β | σ², y ~ N(C₁(C⁻¹m + X'y/σ²), C₁)        C₁ = (C⁻¹ + X'X/σ²)⁻¹

    Examples
    --------
    >>> model = NormalModel([1.0, 3.0, 2.0], [[1], [1], [1]], Normal(2, sd=1))
    >>> model.fit().params.round(1).tolist()
    [2.0]
    """

    routines: ClassVar[Routines] = {Normal: independent_normal}


class GPriorModel(BayesModel):
    """Regression under `GPrior` (the default), `HyperG`, `HyperGN` or `ZellnerSiow`.

    The intercept is flat, and the p slopes are N(0, gσ²(X'X)⁻¹) on centred columns. Given g::

        slopes | σ², y ~ N(b g/(1 + g), σ²(X'X)⁻¹ g/(1 + g))
        p(y) / p(y | no slopes) = (1 + g)^((n − 1 − p)/2) (1 + g(1 − R²))^(−(n − 1)/2)

    Where g has a prior of its own, one integral over g remains.

    Examples
    --------
    >>> import bayesreg as br
    >>> GPriorModel.from_formula("price ~ lotsize", br.datasets.load("houses")).prior
    Prior: Zellner's g-prior on the slopes, g = 546 (n); flat intercept; p(sigma^2) ~ 1/sigma^2
    """

    routines: ClassVar[Routines] = {
        GPrior: conjugate,
        HyperG: scale_mixture,
        HyperGN: scale_mixture,
        ZellnerSiow: scale_mixture,
    }
    default = GPrior()


class ShrinkageModel(BayesModel):
    """Regression under `Ridge` (the default), `Lasso` or `Horseshoe`.

    The standardised slopes are N(0, σ²τ²λⱼ²). With Λ = diag(λⱼ²)::

        slopes | σ², τ, λ, y ~ N(VX'y, σ²V)        V = (X'X + Λ⁻¹/τ²)⁻¹

    Under the ridge every λⱼ is 1, and one integral over τ remains. The others need a sampler.

    Examples
    --------
    >>> import bayesreg as br
    >>> ShrinkageModel.from_formula("y ~ .", br.datasets.load("growth")).fit().nobs
    72
    """

    routines: ClassVar[Routines] = {
        Ridge: scale_mixture,
        Lasso: sample_shrinkage,
        Horseshoe: sample_shrinkage,
    }
    default = Ridge()


def model_class(prior: Prior) -> type[BayesModel]:
    """The class that has a routine for this prior."""
    for family in (FlatModel, ConjugateModel, NormalModel, GPriorModel, ShrinkageModel):
        if isinstance(prior, tuple(family.routines)):
            return family
    raise PriorError(f"No model class takes a {type(prior).__name__}.")
