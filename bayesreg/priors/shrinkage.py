"""Shrinkage priors: the ridge, the lasso and the horseshoe.

Each pulls the standardised slopes towards zero by a common scale that is learnt from the data. As
under the g-priors, the intercept and any terms in `flat` are flat, and p(σ²) ∝ 1/σ².
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from bayesreg._util.tolerances import SINGULAR
from bayesreg.exceptions import PriorError
from bayesreg.priors.base import BoundPrior, Columns
from bayesreg.priors.g import SlopePrior, centred_slopes
from bayesreg.priors.hyper import GammaPenalty, HalfCauchyDensity, HalfCauchyPenalty, Hyperprior
from bayesreg.priors.values import number


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkagePrior(SlopePrior):
    """Independent priors on the standardised slopes, whose common scale is learnt."""

    _local: ClassVar[Literal["lasso", "horseshoe"] | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self._arguments().items():
            if name != "flat":
                self._store(name, number(name, value))

    @abstractmethod
    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        """The prior of the common scale of p slopes, and the same in words."""

    def bind(self, columns: Columns) -> BoundPrior:
        flat, centred = centred_slopes(columns)
        lengths = np.linalg.norm(centred, axis=0)
        varies = lengths > SINGULAR * columns.statistic.column_norms[:-1][~flat]
        shrunk = varies & ~self.unshrunk(columns)[~flat]  # a constant cannot be standardised
        flat[~flat] = ~shrunk
        root = np.diag(lengths[shrunk] / np.sqrt(columns.statistic.informative_rows))
        hyper, _ = self.hyperprior(max(len(root), 1))
        mean = np.zeros(len(flat))
        return BoundPrior(columns.names, flat, mean, root, hyper=hyper, local=self._local)

    def describe(self, columns: Columns) -> str:
        _, words = self.hyperprior(max(len(self.bind(columns).root), 1))
        name = type(self).__name__.lower()
        return self.in_words(f"{name} prior on the standardised slopes, {words}", columns)


def _half_cauchy_tau(scale: float) -> tuple[Hyperprior, str]:
    return HalfCauchyDensity(2 * math.log(scale)), f"tau ~ half-Cauchy(0, {scale:.4g})"


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(ShrinkagePrior):
    """Standardised slopes ~ N(0, σ²τ²), with τ half-Cauchy(0, scale). Exact, also for k > n.

    Parameters
    ----------
    scale : float, optional
        The prior median of τ. With p slopes the default is 1/√p, which centres the prior of R² on
        a half however many there are.
    flat : str or list of str, optional
        Coefficients and terms to leave unshrunk, with a flat prior.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("y ~ .", br.datasets.load("crime"), br.Ridge())
    >>> fit.marginal("tau").mcse
    0.0
    """

    scale: float | None = None

    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        return _half_cauchy_tau(self.scale or p**-0.5)


@dataclass(frozen=True, eq=False, repr=False)
class Lasso(ShrinkagePrior):
    """The Bayesian lasso: standardised slopes ~ Laplace(0, σ/λ), with 1/λ half-Cauchy(0, scale).

    Parameters
    ----------
    scale : float, optional
        The prior median of 1/λ. With p slopes the default is 1/√(2p), which gives them the
        variance that they have under `Ridge`.
    shape, rate : float, optional
        Give both, in place of `scale`, for Park and Casella's λ² ~ gamma(shape, rate).
    flat : str or list of str, optional
        Coefficients and terms to leave unshrunk, with a flat prior.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ .", br.datasets.load("attitude"), br.Lasso())
    >>> fit.prob("complaints > 0") > 0.95
    True
    """

    scale: float | None = None
    shape: float | None = None
    rate: float | None = None
    _local = "lasso"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.shape is None) != (self.rate is None) or (self.scale and self.rate):
            raise PriorError(
                "Lasso takes either scale, or both shape and rate. Write Lasso(scale=1) for a "
                "half-Cauchy prior on 1/lambda, or Lasso(shape=1, rate=1) for a gamma prior on "
                "lambda^2."
            )

    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        if self.shape and self.rate:
            words = f"lambda^2 ~ gamma({self.shape:.4g}, rate {self.rate:.4g})"
            return GammaPenalty(math.log(self.rate), self.shape), words
        scale = self.scale or (2 * p) ** -0.5
        return HalfCauchyPenalty(2 * math.log(scale)), f"1/lambda ~ half-Cauchy(0, {scale:.4g})"


@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(ShrinkagePrior):
    """Standardised slopes ~ N(0, σ²τ²λⱼ²), with τ half-Cauchy(0, scale) and λⱼ half-Cauchy(0, 1).

    Parameters
    ----------
    scale : float, optional
        The prior median of τ. With p slopes the default is 1/p: the sum of the λⱼ² grows like p²,
        so the prior of R² then stays the same however many there are.
    flat : str or list of str, optional
        Coefficients and terms to leave unshrunk, with a flat prior.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ .", br.datasets.load("attitude"), br.Horseshoe())
    >>> fit.prob("complaints > 0") > 0.95
    True
    """

    scale: float | None = None
    _local = "horseshoe"

    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        return _half_cauchy_tau(self.scale or 1 / p)
