"""Priors over which terms are in the model, for `bma`."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import PriorError, suggest
from bayesreg.priors.values import Value, number


@dataclass(frozen=True, eq=False, repr=False)
class Bernoulli(Value):
    """Each term is in the model with probability `p`, independently of the others.

    Parameters
    ----------
    p : float
        Strictly between 0 and 1. With 0.5, which is ``"uniform"``, all models are equally
        probable, so about half of the terms are expected to matter.

    Examples
    --------
    >>> Bernoulli(8 / 40)  # expect 8 of 40 terms
    Bernoulli(p=0.2)
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._store("p", number("p", self.p))
        if self.p >= 1:
            raise PriorError(
                f"p must be a probability below 1, not {self.p:g}. To expect m of T terms, give "
                "p = m / T; to keep terms in every model, name them in always=."
            )

    def describe(self) -> str:
        """The prior in words."""
        return "uniform" if self.p == 0.5 else f"each term with probability {self.p:.4g}"

    def log_probs(self, terms: int) -> Array:
        """The log probability of one model with 0, 1, ..., `terms` of the terms."""
        sizes = np.arange(terms + 1.0)
        return sizes * math.log(self.p) + (terms - sizes) * math.log1p(-self.p)


@dataclass(frozen=True, eq=False, repr=False)
class BetaBinomial(Value):
    """Each term is in the model with a probability that is itself unknown, and Beta(a, b).

    Learning that probability from the data guards against false discoveries when many
    candidates are noise. The default makes every model *size* equally probable.

    Parameters
    ----------
    a, b : float
        Positive. The share of terms expected in the model is a / (a + b).

    Examples
    --------
    >>> np.exp(BetaBinomial().log_probs(2)).round(3).tolist()  # one model of size 0, 1 and 2
    [0.333, 0.167, 0.333]
    """

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        self._store("a", number("a", self.a))
        self._store("b", number("b", self.b))

    def describe(self) -> str:
        """The prior in words."""
        return f"beta-binomial({self.a:g}, {self.b:g})"

    def log_probs(self, terms: int) -> Array:
        """The log probability of one model with 0, 1, ..., `terms` of the terms."""

        def log_rising(x: float) -> Array:
            # B(a + k, b + T − k) / B(a, b) as products, which keep their digits for huge a and b.
            return np.concatenate([[0.0], np.log(x + np.arange(terms)).cumsum()])

        total = float(log_rising(self.a + self.b)[-1])
        return log_rising(self.a) + log_rising(self.b)[::-1] - total


ModelPrior: TypeAlias = Bernoulli | BetaBinomial

_SHORTHANDS: dict[str, ModelPrior] = {"uniform": Bernoulli(0.5), "beta-binomial": BetaBinomial()}


def read_model_prior(value: object) -> ModelPrior:
    """Turn what was passed as `model_prior` into a prior."""
    if isinstance(value, Bernoulli | BetaBinomial):
        return value
    if isinstance(value, str) and value in _SHORTHANDS:
        return _SHORTHANDS[value]
    raise PriorError(
        'model_prior must be "uniform", "beta-binomial", BetaBinomial(a, b) or Bernoulli(p), '
        f"not {value!r}.{suggest(value, _SHORTHANDS)}"
    )
