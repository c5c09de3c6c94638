"""Zellner's g-prior and its mixtures, which need no tuning and ignore units.

All leave the intercept and any terms in `flat` flat, take p(σ²) ∝ 1/σ², and centre the slopes on
zero. With weights, σ² is here the variance of a row of average weight, so the scale of the weights
does not matter either.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import PriorError, listing, suggest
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


@dataclass(frozen=True, eq=False, repr=False)
class SlopePrior(Prior):
    """A prior that pulls the slopes towards zero, except those of the terms in `flat`."""

    flat: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        given = () if self.flat is None else self.flat
        names = (given,) if isinstance(given, str) or not np.iterable(given) else tuple(given)
        if not all(isinstance(name, str) for name in names):
            raise PriorError(f"flat must be a list of coefficients and terms, not {given!r:.60}.")
        self._store("flat", tuple(map(str, names)) or None)

    def _arguments(self) -> dict[str, Any]:
        return dict(sorted(super()._arguments().items(), key=lambda item: item[0] == "flat"))

    def unshrunk(self, columns: Columns) -> Mask:
        """The intercept and the columns in `flat`."""
        mask = np.arange(len(columns.names)) == columns.intercept
        if self.flat:
            mask[columns.spellings.select("flat", self.flat, PriorError)] = True
        return np.asarray(mask)

    def in_words(self, slopes: str, columns: Columns) -> str:
        intercept = "" if columns.intercept is None else "; flat intercept"
        others = f"; flat on {listing(self.flat, 4)}" if self.flat else ""
        return f"{slopes}{intercept}{others}; p(sigma^2) ~ 1/sigma^2"


@dataclass(frozen=True, eq=False, repr=False)
class ZellnerPrior(SlopePrior):
    """Slopes ~ N(0, g σ² (X̃'X̃)⁻¹), with g fixed or given a prior.

    X̃ is what the flat columns leave of the others: with only an intercept, the centred columns.
    """

    @abstractmethod
    def choose_g(self, n: int, p: int) -> float | Hyperprior:
        """g, or its prior, for n rows and p slopes."""

    def _count_slopes(self, columns: Columns) -> int:
        """p, without columns that are flat or redundant; 1 where there are no slopes."""
        statistic, flat = columns.statistic, int(columns.intercept is not None)
        if self.flat:
            flat = statistic.ols_on(self.unshrunk(columns)).rank
        return max(statistic.ols.rank - flat, 1)

    def bind(self, columns: Columns) -> BoundPrior:
        flat, root = centred_slopes(columns)
        if self.flat:
            flat, R = self.unshrunk(columns), columns.statistic.R[:, :-1]
            Q = R[:, flat] @ columns.statistic.ols_on(flat).basis  # orthonormal, even if collinear
            root = triangle(R[:, ~flat] - Q @ (Q.T @ R[:, ~flat]))
        g = self.choose_g(columns.statistic.informative_rows, self._count_slopes(columns))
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
    flat : str or list of str, optional
        Coefficients and terms to leave unshrunk, with a flat prior.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), br.GPrior(g=1))
    >>> round(float(fit.params["lotsize"]), 3)  # half of OLS's 6.599
    3.299
    """

    g: float | str = "n"

    def __post_init__(self) -> None:
        super().__post_init__()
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
        p = columns.candidates or self._count_slopes(columns)
        g = self.choose_g(columns.statistic.informative_rows, p)
        rule = f" ({self.g})" if isinstance(self.g, str) else ""
        return self.in_words(f"Zellner's g-prior on the slopes, g = {g:.8g}{rule}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class HyperG(ZellnerPrior):
    """A g-prior with p(g) ∝ (1 + g)^(−a/2), for a > 2 (Liang et al. 2008).

    `flat` names terms to leave unshrunk, as in `GPrior`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), br.HyperG())
    >>> fit.prob("g > 10") > 0.99
    True
    """

    a: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store("a", number("a", self.a, above=2, most=1e4))

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return HyperGDensity(self.a)

    def describe(self, columns: Columns) -> str:
        return self.in_words(f"hyper-g prior on the slopes, a = {self.a:g}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class HyperGN(HyperG):
    """A g-prior with p(g) ∝ (1 + g/n)^(−a/2), which also finds a true null model as n grows.

    `flat` names terms to leave unshrunk, as in `GPrior`.

    Examples
    --------
    >>> HyperGN()
    HyperGN(a=3)
    """

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return HyperGDensity(self.a, float(np.log(n)))

    def describe(self, columns: Columns) -> str:
        return self.in_words(f"hyper-g/n prior on the slopes, a = {self.a:g}", columns)


@dataclass(frozen=True, eq=False, repr=False)
class ZellnerSiow(ZellnerPrior):
    """Cauchy slopes: a g-prior with g ~ inverse gamma(1/2, n scale²/2).

    R's BayesFactor package uses ``scale = √2/4``. `flat` names terms to leave unshrunk.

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
        super().__post_init__()
        self._store("scale", number("scale", self.scale))

    def choose_g(self, n: int, p: int) -> Hyperprior:
        return InverseGammaDensity(float(np.log(n / 2) + 2 * np.log(self.scale)))

    def describe(self, columns: Columns) -> str:
        return self.in_words(f"Zellner-Siow prior on the slopes, scale = {self.scale:.4g}", columns)
