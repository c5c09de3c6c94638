"""Priors that need no tuning and ignore units: g-priors and shrinkage.

All leave the intercept flat, take p(σ²) ∝ 1/σ², and centre the slopes on zero. With weights, σ² is
here the variance of a row of average weight, so the scale of the weights does not matter either.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.exceptions import PriorError, suggest
from bayesreg.priors.bound import BoundPrior, Columns, Prior
from bayesreg.priors.hyper import (
    GammaPenalty,
    HalfCauchyDensity,
    HalfCauchyPenalty,
    HyperGDensity,
    Hyperprior,
    InverseGammaDensity,
)
from bayesreg.priors.values import number
from bayesreg.sufficient import SINGULAR, column_norms, triangle

_G_RULES = ("n", "ric", "benchmark")


def centred_slopes(columns: Columns) -> tuple[Mask, Array]:
    """Mark the intercept, and return the triangular factor of the other columns, centred."""
    R = columns.statistic.R[:-1, :-1]
    flat = np.arange(len(R)) == columns.intercept
    if columns.intercept is None:
        return flat, R
    if columns.intercept != 0:
        R = triangle(R[:, np.argsort(~flat, kind="stable")])
    return flat, R[1:, 1:]


def _in_words(slopes: str, columns: Columns) -> str:
    intercept = "" if columns.intercept is None else "; flat intercept"
    return f"{slopes}{intercept}; p(sigma^2) ~ 1/sigma^2"


def _count_slopes(columns: Columns) -> int:
    """p, without columns that are redundant; 1 where there are no slopes."""
    return max(columns.rank - (columns.intercept is not None), 1)


class ZellnerPrior(Prior):
    """Slopes ~ N(0, g σ² (X̃'X̃)⁻¹) on centred columns, with g fixed or given a prior."""

    @abstractmethod
    def choose_g(self, n: int, p: int) -> float | Hyperprior:
        """g, or its prior, for n rows and p slopes."""

    def bind(self, columns: Columns) -> BoundPrior:
        flat, root = centred_slopes(columns)
        g = self.choose_g(columns.statistic.informative_rows, _count_slopes(columns))
        mean = np.zeros(len(flat))
        if isinstance(g, Hyperprior):
            return BoundPrior(columns.names, flat, mean, root, hyper=g, zellner=True)
        return BoundPrior(columns.names, flat, mean, root / np.sqrt(g), zellner=True)


@dataclass(frozen=True, eq=False, repr=False)
class GPrior(ZellnerPrior):
    """Zellner's g-prior: slopes ~ N(0, g σ² (X̃'X̃)⁻¹).

    Parameters
    ----------
    g : float or {"n", "ric", "benchmark"}
        "n" is the unit-information prior. With p slopes, "ric" is p² and "benchmark" max(n, p²).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), br.GPrior(g=1))
    >>> round(float(fit.params["lotsize"]), 3)  # half of OLS's 6.599
    3.299
    """

    g: float | str = "n"

    def __post_init__(self) -> None:
        if not isinstance(self.g, str):
            self._store("g", number("g", self.g))
        elif self.g not in _G_RULES:
            raise PriorError(
                f'g must be a positive number, "n", "ric" or "benchmark", not {self.g!r}.'
                f"{suggest(self.g, _G_RULES)}"
            )

    def choose_g(self, n: int, p: int) -> float:
        if isinstance(self.g, str):
            return float({"n": n, "ric": p**2, "benchmark": max(n, p**2)}[self.g])
        return self.g

    def describe(self, columns: Columns) -> str:
        g = self.choose_g(columns.statistic.informative_rows, _count_slopes(columns))
        rule = f" ({self.g})" if isinstance(self.g, str) else ""
        return _in_words(f"Zellner's g-prior on the slopes, g = {g:.8g}{rule}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class HyperG(ZellnerPrior):
    """A g-prior with p(g) ∝ (1 + g)^(−a/2), for a > 2 (Liang et al. 2008).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), br.HyperG())
    >>> fit.prob("g > 10") > 0.99
    True
    """

    a: float = 3.0

    def __post_init__(self) -> None:
        self._store("a", number("a", self.a, above=2, most=1e4))

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return HyperGDensity(self.a)

    def describe(self, columns: Columns) -> str:
        return _in_words(f"hyper-g prior on the slopes, a = {self.a:g}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class HyperGN(HyperG):
    """A g-prior with p(g) ∝ (1 + g/n)^(−a/2), which also finds a true null model as n grows.

    Examples
    --------
    >>> HyperGN()
    HyperGN(a=3)
    """

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return HyperGDensity(self.a, float(np.log(n)))

    def describe(self, columns: Columns) -> str:
        return _in_words(f"hyper-g/n prior on the slopes, a = {self.a:g}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class ZellnerSiow(ZellnerPrior):
    """Cauchy slopes: a g-prior with g ~ inverse gamma(1/2, n scale²/2).

    R's BayesFactor package uses ``scale = √2/4``.

    Examples
    --------
    >>> import bayesreg as br
    >>> attitude = br.datasets.load("attitude")
    >>> fit = br.bayes_ols("rating ~ complaints", attitude, br.ZellnerSiow(2**0.5 / 4))
    >>> round(float(fit.bayes_factor("complaints = 0")))
    417939
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._store("scale", number("scale", self.scale))

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return InverseGammaDensity(float(np.log(n / 2) + 2 * np.log(self.scale)))

    def describe(self, columns: Columns) -> str:
        return _in_words(f"Zellner-Siow prior on the slopes, scale = {self.scale:.4g}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkagePrior(Prior):
    """Independent priors on the standardised slopes, whose common scale is learnt."""

    _local: ClassVar[Literal["lasso", "horseshoe"] | None] = None

    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        """The prior of the common scale of p slopes, and the same in words."""
        raise NotImplementedError

    def bind(self, columns: Columns) -> BoundPrior:
        flat, centred = centred_slopes(columns)
        lengths = np.linalg.norm(centred, axis=0)
        varies = lengths > SINGULAR * column_norms(columns.statistic)[:-1][~flat]
        flat[~flat] = ~varies  # a constant cannot be standardised, and has no answer
        root = np.diag(lengths[varies] / np.sqrt(columns.statistic.informative_rows))
        hyper, _ = self.hyperprior(max(len(root), 1))
        mean = np.zeros(len(flat))
        return BoundPrior(columns.names, flat, mean, root, hyper=hyper, local=self._local)

    def describe(self, columns: Columns) -> str:
        _, words = self.hyperprior(max(len(self.bind(columns).root), 1))
        name = type(self).__name__.lower()
        return _in_words(f"{name} prior on the standardised slopes, {words}", columns)

    def _check_stated(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                self._store(name, number(name, value))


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

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("y ~ .", br.datasets.load("crime"), br.Ridge())
    >>> fit.marginal("tau").mcse
    0.0
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        self._check_stated("scale")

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
        self._check_stated("scale", "shape", "rate")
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

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ .", br.datasets.load("attitude"), br.Horseshoe())
    >>> fit.prob("complaints > 0") > 0.95
    True
    """

    scale: float | None = None
    _local = "horseshoe"

    def __post_init__(self) -> None:
        self._check_stated("scale")

    def hyperprior(self, p: int) -> tuple[Hyperprior, str]:
        return _half_cauchy_tau(self.scale or 1 / p)
