"""A prior laid over the columns of one design: the single form that inference reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.hypotheses.names import Names, Term
from bayesreg.linalg.statistic import Statistic
from bayesreg.priors.hyper import Hyperprior
from bayesreg.priors.values import Value


@dataclass(frozen=True)
class BoundPrior:
    """A prior as numbers for each column: the normal form that all the priors share.

    root (β − mean) ~ N(0, v I) on the columns that are not flat; σ² ~ scaled inverse χ²(nu, s2).
    v is 1 unless `scaled`. Then it is σ², times λ (g or τ²) if there is a `hyper`, and times a
    variance of each coefficient's own if the prior is `local`. `nu = 0` stands for 1/σ², and
    `nu = inf` for a σ² that is known to be `s2`.
    """

    names: tuple[str, ...]
    flat: Mask  # (k,)
    mean: Array  # (k,), zero where flat
    root: Array  # (p, p) upper-triangular root of the precision of the other p columns
    nu: float = 0.0
    s2: float = 0.0
    scaled: bool = True
    hyper: Hyperprior | None = None
    local: Literal["lasso", "horseshoe"] | None = None
    zellner: bool = False  # root is a multiple of the data's own factor

    @property
    def conjugate(self) -> bool:
        """Whether the posterior under independent normal errors has a closed form."""
        return self.hyper is None and (self.scaled or bool(self.flat.all()))

    def rows(self) -> Array:
        """The prior as p extra observations on all k columns."""
        rows = np.zeros((len(self.root), len(self.flat)))
        rows[:, ~self.flat] = self.root
        return rows

    def given(self, sigma2: float) -> "BoundPrior":
        """The prior of β given σ², which is conjugate whether or not it was scaled."""
        root = self.root if self.scaled else self.root * np.sqrt(sigma2)
        return replace(self, root=root, nu=np.inf, s2=sigma2, scaled=True)

    def widened(self, scale: float) -> "BoundPrior":
        """The same prior with every sd multiplied by `scale`."""
        return replace(self, root=self.root / scale)


def flat_prior(names: tuple[str, ...], nu: float = 0.0, s2: float = 0.0) -> BoundPrior:
    """The prior that leaves every coefficient flat."""
    k = len(names)
    return BoundPrior(names, np.ones(k, dtype=bool), np.zeros(k), np.zeros((0, 0)), nu, s2)


@dataclass(frozen=True)
class Columns:
    """What a prior may know of the design. It never looks at the response."""

    names: tuple[str, ...]
    intercept: int | None
    statistic: Statistic
    candidates: int = 0  # the slopes that an average chooses among, if it is one
    terms: tuple[Term, ...] = ()

    @property
    def spellings(self) -> Names:
        """Finds the coefficients and terms that a prior names."""
        return Names(self.names, terms=self.terms)


class Prior(Value, ABC):
    """A prior on the coefficients and the error variance."""

    @abstractmethod
    def bind(self, columns: Columns) -> BoundPrior:
        """Lay the prior over a design's columns."""

    @abstractmethod
    def describe(self, columns: Columns) -> str:
        """The prior in words, for the summary."""
