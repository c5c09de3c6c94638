"""One scalar distribution, with the interface of a frozen SciPy distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesreg._util.arrays import Array
from bayesreg._util.checks import as_numbers, check_count, check_probability, generator
from bayesreg._util.tolerances import BLOCK
from bayesreg.distributions.base import Distribution
from bayesreg.exceptions import BayesRegError, warn


def _alpha(confidence: float) -> float:
    level = check_probability("confidence", confidence)
    if level <= 0.1:
        percent = 100 * level
        warn(f"This is a {percent:g}% interval. For {100 - percent:g}%, pass {1 - level:g}.")
    return 1 - level


class Marginal:
    """The distribution of one quantity. It reads like a frozen SciPy distribution.

    A moment that does not exist is NaN or inf: a ratio of coefficients has no mean, and nor has
    the exponential of a Student t, so report those by `median` and `interval`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
    >>> slope = fit.marginal("lotsize")
    >>> round(slope.mean(), 2), [round(end, 2) for end in slope.interval(0.9)], slope.mcse
    (6.6, [5.86, 7.33], 0.0)
    """

    def __init__(self, name: str, distribution: Distribution) -> None:
        self.name = name
        self.distribution = distribution

    def _at(self, method: Callable[[Array], Array], points: ArrayLike) -> Any:
        x = as_numbers("x", points)
        if x.size == 0:
            return x
        step = max(2 * BLOCK // self.distribution.pieces, 1)
        flat = x.reshape(-1, 1)
        values = np.concatenate([method(flat[i : i + step]) for i in range(0, len(flat), step)])
        return values.reshape(x.shape) if x.ndim else float(values[0, 0])

    def _quantile(self, method: Callable[[Array], Array], q: ArrayLike) -> Any:
        levels = as_numbers("q", q)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise BayesRegError(f"q must lie between 0 and 1, such as 0.975, not {q!r}.")
        return self._at(method, levels)

    @property
    def mcse(self) -> float:
        """The Monte Carlo error of the mean (without a variance, of the median); 0 when exact."""
        return float(self.distribution.mcse()[0])

    def mean(self) -> float:
        """The mean."""
        return float(self.distribution.mean()[0])

    def std(self) -> float:
        """The standard deviation."""
        return float(self.distribution.std()[0])

    def var(self) -> float:
        """The variance."""
        return self.std() ** 2

    def median(self) -> float:
        """The median."""
        return float(self.ppf(0.5))

    def pdf(self, x: ArrayLike) -> Any:
        """The density, leaving out any point mass."""
        return self._at(lambda at: np.exp(self.distribution.logpdf(at)), x)

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density."""
        return self._at(self.distribution.logpdf, x)

    def cdf(self, x: ArrayLike) -> Any:
        """Pr(X ≤ x)."""
        return self._at(self.distribution.cdf, x)

    def sf(self, x: ArrayLike) -> Any:
        """Pr(X > x)."""
        return self._at(self.distribution.sf, x)

    def ppf(self, q: ArrayLike) -> Any:
        """The q quantile."""
        return self._quantile(self.distribution.ppf, q)

    def isf(self, q: ArrayLike) -> Any:
        """The value exceeded with probability q."""
        return self._quantile(self.distribution.isf, q)

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval."""
        lower, upper = self.distribution.interval(_alpha(confidence))
        return float(lower[0]), float(upper[0])

    def hpd(self, confidence: float = 0.95) -> tuple[float, float]:
        """The shortest interval."""
        lower, upper = self.distribution.hpd(_alpha(confidence))
        return float(lower[0]), float(upper[0])

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random draws: one float, or an array of shape `size`. Fresh unless seeded."""
        shape = () if size is None else tuple(check_count("size", n, 0) for n in np.ravel(size))
        count = int(np.prod(shape))
        draws = self.distribution.rvs(max(count, 1), generator(random_state))[:count]
        return float(draws[0, 0]) if size is None else draws.reshape(shape)

    def __repr__(self) -> str:
        lower, upper = self.interval()
        if np.isfinite(self.std()):
            centre = f"mean {self.mean():.4g}, sd {self.std():.4g}"
        else:
            centre = f"median {self.median():.4g}"
        error = f", mcse {self.mcse:.2g}" if self.mcse else ""
        return f"<Marginal of {self.name}: {centre}, 95% in [{lower:.4g}, {upper:.4g}]{error}>"
