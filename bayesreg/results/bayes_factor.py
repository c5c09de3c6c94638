"""A Bayes factor, kept as its logarithm so that e^5000 still prints and compares."""

import bisect
import math
import numbers
from dataclasses import dataclass, replace
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_choice
from bayesreg.exceptions import BayesRegError

_LARGEST_LOG = 709.78  # of a float
_TIE = 1e-9  # a log Bayes factor this small is rounding error
_BARE = "not worth more than a bare mention"
#: For each scale, cuts in ln BF and the words for what lies between them.
_SCALES: dict[str, tuple[list[float], list[str]]] = {
    "kass-raftery": ([1, 3, 5], [_BARE, "positive", "strong", "very strong"]),
    "jeffreys": (
        [math.log(10) * power for power in (0.5, 1, 1.5, 2)],
        [_BARE, "substantial", "strong", "very strong", "decisive"],
    ),
    "conservative": ([6.9, 11.5], ["positive", "strong", "decisive"]),
}
_TITLES = {
    "exact": "Bayes factor",
    "bic": "BIC approximation to the Bayes factor",
    "fractional": "Fractional Bayes factor",
}


def format_exp(log: float) -> str:
    """exp(log) to three digits, whatever its size."""
    if abs(log) >= 500:  # near a float's limits
        return f"{Context(Emax=MAX_EMAX, Emin=MIN_EMIN).exp(Decimal(log)):.2e}"
    value = math.exp(log)
    return f"{value:,.0f}" if 1e3 <= value < 1e6 else f"{value:.3g}"


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor:
    """The ratio of `model`'s marginal likelihood to `other`'s. Values above 1 favour `model`.

    Attributes
    ----------
    log : float
        The natural logarithm.
    mcse : float
        The Monte Carlo error of `log`; 0 when exact.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("rating ~ complaints + learning", br.datasets.load("attitude"), "g")
    >>> bf = fit.bayes_factor("learning = 0")
    >>> bf < 1, bf.evidence()
    (True, 'not worth more than a bare mention')
    """

    log: float
    mcse: float
    model: str
    other: str
    method: str = "exact"

    def __float__(self) -> float:
        return math.exp(self.log) if self.log < _LARGEST_LOG else math.inf

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(float(self), dtype=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy sees a float, but its logarithms are exact also where that would overflow."""
        bases = {"log": math.e, "log2": 2, "log10": 10}
        if method == "__call__" and ufunc.__name__ in bases and not options:
            return self.log / math.log(bases[ufunc.__name__])
        plain = (float(value) if isinstance(value, BayesFactor) else value for value in inputs)
        return getattr(ufunc, method)(*plain, **options)

    def _excess(self, other: object) -> float:
        """A number with the sign of self − other; NaN if they cannot be compared."""
        if isinstance(other, BayesFactor):
            return self.log - other.log
        number = float(other) if isinstance(other, numbers.Real) else math.nan
        if number == math.inf or number <= 0:
            return 1.0 if number <= 0 else -1.0
        return float(self) - number

    def __eq__(self, other: object) -> bool:
        comparable = isinstance(other, BayesFactor | numbers.Real)
        return self._excess(other) == 0 if comparable else NotImplemented

    def __lt__(self, other: "BayesFactor | float") -> bool:
        return self._excess(other) < 0

    def __le__(self, other: "BayesFactor | float") -> bool:
        return self._excess(other) <= 0

    def __gt__(self, other: "BayesFactor | float") -> bool:
        return self._excess(other) > 0

    def __ge__(self, other: "BayesFactor | float") -> bool:
        return self._excess(other) >= 0

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __rtruediv__(self, number: float) -> float:
        return number * float(replace(self, log=-self.log))

    def __hash__(self) -> int:
        return hash(float(self))

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else repr(self)

    def posterior_prob(self, prior_odds: float = 1) -> float:
        """The probability of `model`, if one of the two is true."""
        if not isinstance(prior_odds, numbers.Real) or not 0 < prior_odds < math.inf:
            raise BayesRegError(f"prior_odds must be a positive number, not {prior_odds!r}.")
        return float(special.expit(self.log + math.log(prior_odds)))

    def evidence(self, scale: str = "kass-raftery") -> str:
        """The strength of the evidence for whichever model is favoured, in words.

        Parameters
        ----------
        scale : {"kass-raftery", "jeffreys", "conservative"}
            They cut 2 ln BF at 2, 6, 10; log₁₀ BF at ½, 1, 1½, 2; and ln BF at 6.9, 11.5.
        """
        check_choice("scale", scale, tuple(_SCALES))
        cuts, words = _SCALES[scale]
        return words[bisect.bisect_right(cuts, abs(self.log))]

    def __repr__(self) -> str:
        error = f" +/- {self.mcse:.2g}" if self.mcse else ""
        if abs(self.log) < _TIE:
            verdict = "The data favour neither model."
        else:
            verdict = (
                f"The data favour the {'first' if self.log > 0 else 'second'} model by "
                f"{format_exp(abs(self.log))} to 1.\n"
                f"Evidence: {self.evidence()} (Kass and Raftery)."
            )
        return (
            f"{_TITLES[self.method]}: {format_exp(self.log)} (log {self.log:.3f}{error})\n"
            f"  of    {self.model}\n  over  {self.other}\n{verdict}"
        )
