"""Zellner's g-prior and its mixtures, which need no tuning and ignore units.

All leave the intercept flat, take p(σ²) ∝ 1/σ², and centre the slopes on zero. With weights, σ² is
here the variance of a row of average weight, so the scale of the weights does not matter either.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import PriorError, suggest
from bayesreg.linalg.triangular import triangle
from bayesreg.priors.base import BoundPrior, Columns, Prior
from bayesreg.priors.hyper import HyperGDensity, Hyperprior, InverseGammaDensity
from bayesreg.priors.values import number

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


def in_words(slopes: str, columns: Columns) -> str:
    intercept = "" if columns.intercept is None else "; flat intercept"
    return f"{slopes}{intercept}; p(sigma^2) ~ 1/sigma^2"


def _count_slopes(columns: Columns) -> int:
    """p, without columns that are redundant; 1 where there are no slopes."""
    return max(columns.statistic.ols.rank - (columns.intercept is not None), 1)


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
        p = columns.candidates or _count_slopes(columns)
        g = self.choose_g(columns.statistic.informative_rows, p)
        rule = f" ({self.g})" if isinstance(self.g, str) else ""
        return in_words(f"Zellner's g-prior on the slopes, g = {g:.8g}{rule}", columns)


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
        return in_words(f"hyper-g prior on the slopes, a = {self.a:g}", columns)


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
        return in_words(f"hyper-g/n prior on the slopes, a = {self.a:g}", columns)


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
        return in_words(f"Zellner-Siow prior on the slopes, scale = {self.scale:.4g}", columns)
