"""What `errors=` takes: the models for errors that are not iid normal, each with its own prior."""

import numbers
from dataclasses import dataclass

from bayesreg.exceptions import PriorError, suggest
from bayesreg.priors.values import Value, number

_HIGHEST_ORDER = 24
_CHOICES = (
    '"normal", "t", StudentT(df=4), AR(1), Heteroskedastic("z1 + z2") or RandomIntercept("firm")'
)


class ErrorModel(Value):
    """A distribution of the errors, and the columns that it needs beside the formula's."""

    @property
    def cluster(self) -> str | None:
        """The column that holds each row's group."""
        return None

    @property
    def variance(self) -> str | None:
        """The terms that the variance depends on."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(ErrorModel):
    """Heavy-tailed errors with scale σ, so that outliers lose their pull.

    Parameters
    ----------
    df : float, optional
        The degrees of freedom. Left out, they are learnt under the prior 2 + gamma(2, rate 0.1).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors=br.StudentT())
    >>> fit.prob("df < 10") > 0.9
    True
    """

    df: float | None = None

    def __post_init__(self) -> None:
        if self.df is not None:
            self._store("df", number("df", self.df))


@dataclass(frozen=True, eq=False, repr=False)
class AR(ErrorModel):
    """Stationary errors εₜ = ρ₁εₜ₋₁ + … + uₜ. σ² is the variance of uₜ.

    The errors follow `time=` within each `unit=`, and otherwise the order of the rows.
    Each partial autocorrelation φ has prior density ∝ 1 − φ².

    Parameters
    ----------
    order : int
        The number of lags, at most 24.

    Examples
    --------
    >>> import bayesreg as br
    >>> phillips = br.datasets.load("phillips")
    >>> fit = br.bayes_ols("inflation ~ unemployment", phillips, errors=br.AR(1))
    >>> fit.prob("rho1 > 0.5") > 0.95
    True
    """

    order: int = 1

    def __post_init__(self) -> None:
        whole = isinstance(self.order, numbers.Integral) and not isinstance(self.order, bool)
        if not (whole and 1 <= self.order <= _HIGHEST_ORDER):
            raise PriorError(
                f"order must be a whole number from 1 to {_HIGHEST_ORDER}, not {self.order!r}. "
                'For no autocorrelation use errors="normal".'
            )
        self._store("order", int(self.order))


@dataclass(frozen=True, eq=False, repr=False)
class Heteroskedastic(ErrorModel):
    """Normal errors with variance σ² exp(z′γ), for standardised z and γ ~ N(0, sd²).

    Parameters
    ----------
    terms : str
        The right-hand side of a formula for z. σ² stands in for its intercept.
    sd : float, optional
        The prior sd of each γ. The default is twice the ratio of z's sd to its robust sd (from the
        median absolute deviation), kept between 2 and 10. So it is wider for a skewed z.

    Examples
    --------
    >>> import bayesreg as br
    >>> errors = br.Heteroskedastic("lotsize")
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors=errors)
    >>> fit.prob("gamma[lotsize] > 0") > 0.99
    True
    """

    terms: str
    sd: float | None = None

    def __post_init__(self) -> None:
        if self.sd is not None:
            self._store("sd", number("sd", self.sd))
        if not isinstance(self.terms, str) or not self.terms.strip().removeprefix("~").strip():
            raise PriorError(
                "Heteroskedastic takes the terms that the variance depends on as one string, "
                f'such as "z1 + log(z2)", not {self.terms!r:.60}.'
            )

    @property
    def variance(self) -> str:
        return self.terms.strip().removeprefix("~").strip()


@dataclass(frozen=True, eq=False, repr=False)
class RandomIntercept(ErrorModel):
    """An effect ~ N(0, σ²τ²) shared by the rows of each group, with τ half-Cauchy(0, 1).

    Parameters
    ----------
    groups : str
        The column that holds each row's group.

    Examples
    --------
    >>> import bayesreg as br
    >>> errors = br.RandomIntercept("firm")
    >>> fit = br.bayes_ols("invest ~ value", br.datasets.load("grunfeld"), errors=errors)
    >>> len(fit.random_effects)
    11
    """

    groups: str

    def __post_init__(self) -> None:
        if not isinstance(self.groups, str) or not self.groups.strip():
            raise PriorError(
                'RandomIntercept takes the name of one column, such as "firm", not '
                f"{self.groups!r:.60}. Put the groups in a column of the data."
            )

    @property
    def cluster(self) -> str:
        return self.groups


def read_errors(given: object) -> ErrorModel | None:
    """Return the model that an `errors=` argument stands for; None is iid normal errors."""
    if isinstance(given, ErrorModel):
        return given
    if isinstance(given, str) and given in ("normal", "t"):
        return StudentT() if given == "t" else None
    raise PriorError(f"errors={given!r:.60} is not an error model.{_hint(given)} Give {_CHOICES}.")


def _hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, ErrorModel):
        return f" Call it: {given.__name__}(...)."
    if not isinstance(given, str):
        return ""
    if given.casefold().startswith(("hc", "hac", "cluster", "robust")):
        return " For robust standard errors use cov_type=."
    return suggest(given, ("normal", "t"))
