"""Priors that need no tuning and ignore units: g-priors and shrinkage.

All leave the intercept flat, take p(σ²) ∝ 1/σ², and centre the slopes on zero. With weights, σ² is
here the variance of a row of average weight, so the scale of the weights does not matter either.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.exceptions import IdentificationError, PriorError, listing, suggest
from bayesreg.priors.bound import BoundPrior, Columns, Prior
from bayesreg.priors.hyper import HalfCauchyDensity, HyperGDensity, Hyperprior, InverseGammaDensity
from bayesreg.priors.values import number
from bayesreg.sufficient import triangle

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
    return f"{slopes}{intercept}; p(σ²) ∝ 1/σ²"


class ZellnerPrior(Prior):
    """Slopes ~ N(0, g σ² (X̃'X̃)⁻¹) on centred columns, with g fixed or given a prior."""

    @abstractmethod
    def choose_g(self, n: int, p: int) -> float | Hyperprior:
        """g, or its prior, for n rows and p slopes."""

    def bind(self, columns: Columns) -> BoundPrior:
        flat, root = centred_slopes(columns)
        g = self.choose_g(columns.statistic.n, max(len(root), 1))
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
        p = len(columns.names) - (columns.intercept is not None)
        g = self.choose_g(columns.statistic.n, max(p, 1))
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

    _form: ClassVar[dict[str, Any]]

    def bind(self, columns: Columns) -> BoundPrior:
        flat, centred = centred_slopes(columns)
        lengths = np.linalg.norm(centred, axis=0)
        raw_lengths = np.linalg.norm(columns.statistic.R[:, :-1], axis=0)[~flat]
        if (constant := lengths <= 1e-13 * raw_lengths).any():
            names = np.array(columns.names)[~flat][constant].tolist()
            raise IdentificationError(
                f"{listing(names)} does not vary, so it cannot be standardised for the "
                f"{type(self).__name__} prior. Drop it from the formula."
            )
        root = np.diag(lengths / np.sqrt(columns.statistic.n))
        return BoundPrior(columns.names, flat, np.zeros(len(flat)), root, **self._form)

    def describe(self, columns: Columns) -> str:
        name = type(self).__name__.lower()
        return _in_words(f"{name} prior on the standardised slopes, its strength learnt", columns)


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(ShrinkagePrior):
    """Standardised slopes ~ N(0, σ²τ²), with τ half-Cauchy(0, 1). Exact, also for k > n.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("y ~ .", br.datasets.load("crime"), br.Ridge())
    >>> fit.marginal("tau").mcse
    0.0
    """

    _form: ClassVar[dict[str, Any]] = {"hyper": HalfCauchyDensity()}


@dataclass(frozen=True, eq=False, repr=False)
class Lasso(ShrinkagePrior):
    """Park and Casella's Bayesian lasso on standardised slopes, with λ² ~ gamma(1, rate 1).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ .", br.datasets.load("attitude"), br.Lasso())
    >>> fit.prob("complaints > 0") > 0.95
    True
    """

    _form: ClassVar[dict[str, Any]] = {"local": "lasso"}


@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(ShrinkagePrior):
    """Standardised slopes ~ N(0, σ²τ²λⱼ²), with τ and each λⱼ half-Cauchy(0, 1).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ .", br.datasets.load("attitude"), br.Horseshoe())
    >>> fit.prob("complaints > 0") > 0.95
    True
    """

    _form: ClassVar[dict[str, Any]] = {"hyper": HalfCauchyDensity(), "local": "horseshoe"}
