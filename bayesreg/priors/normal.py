"""Priors whose numbers the user states: `Flat`, `Conjugate` and `Normal`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import LARGEST
from bayesreg.exceptions import PriorError, listing
from bayesreg.linalg.triangular import triangle
from bayesreg.priors.base import BoundPrior, Columns, Prior, flat_prior
from bayesreg.priors.values import ByName, by_column, entries, freeze, number, stated_belief


@dataclass(frozen=True, eq=False, repr=False)
class Flat(Prior):
    """The noninformative prior p(β, σ²) ∝ 1/σ², whose intervals equal those of OLS.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), br.Flat())
    >>> round(float(fit.params["lotsize"]), 3)
    6.599
    """

    def bind(self, columns: Columns) -> BoundPrior:
        return flat_prior(columns.names)

    def describe(self, columns: Columns) -> str:
        return "flat on every coefficient; p(sigma^2) ~ 1/sigma^2"


@dataclass(frozen=True, eq=False, repr=False)
class _NormalCoefficients(Prior):
    """What `Conjugate` and `Normal` share: a mean, a spread, and the prior on σ²."""

    mean: Any = None
    _: KW_ONLY
    sd: Any = None
    nu: float = 0.0
    s2: float | None = None
    sigma2: float | None = None
    # The root of a matrix's inverse. A posterior passes on its own, which inverting would blur.
    _root: Array | None = field(default=None, init=False, repr=False)

    def _arguments(self) -> dict[str, Any]:
        given = super()._arguments()
        order = ("mean", "V", "cov", "sd", *(["sigma2"] if self.sigma2 else ["nu", "s2"]))
        return {name: given[name] for name in order if name in given}

    def _validate(self, matrix: str) -> None:
        if self.sd is not None and getattr(self, matrix) is not None:
            raise PriorError(f"Give sd or {matrix}, not both.")
        for argument in ("mean", "sd", matrix):
            if (given := getattr(self, argument)) is not None:
                values = freeze(argument, given, matrix=argument == matrix)
                _check_entries(argument, entries(values))
                self._store(argument, values)
                if entries(values).ndim == 2:
                    self._store("_root", _precision_root(argument, entries(values)))
        if self.mean is not None and self.sd is None and getattr(self, matrix) is None:
            raise PriorError(
                f"A mean was given with no sd or {matrix}, so every coefficient is flat and has "
                f"no mean. Add sd= or {matrix}=, or leave the mean out."
            )
        self._validate_variance()

    def _validate_variance(self) -> None:
        if self.sigma2 is not None:
            if self.s2 is not None or np.any(self.nu):
                raise PriorError(
                    "sigma2 says that the error variance is known, and nu and s2 give it a prior. "
                    "Give sigma2 alone, or leave it out."
                )
            self._store("sigma2", number("sigma2", self.sigma2))
            self._store("s2", self.sigma2)
            self._store("nu", np.inf)  # a guess that no data can move
            return
        if self.nu is None or (np.ndim(self.nu) == 0 and self.nu == 0):
            if self.s2 is not None:
                raise PriorError(
                    "s2 has no effect while nu = 0. Give nu, the number of observations that your "
                    "guess of sigma^2 is worth, or leave s2 out."
                )
            self._store("nu", 0.0)
            return
        self._store("nu", number("nu", self.nu, most=1e15))
        if self.s2 is None:
            raise PriorError(f"nu = {self.nu:g} needs s2, your prior guess of the error variance.")
        self._store("s2", number("s2", self.s2))

    def _bind(self, columns: Columns, matrix: str, sd_unit: float, scaled: bool) -> BoundPrior:
        """Bind, given that an `sd` of `sd_unit` is one unit of the matrix's square root."""
        names, argument = columns.names, matrix if self.sd is None else "sd"
        if (spread := getattr(self, argument)) is None:
            return flat_prior(names, self.nu, self.s2 or 0.0)
        where, values = by_column(argument, spread, columns.spellings)
        sd = np.full(len(names), np.inf)
        if self._root is not None:
            sd[where] = 1.0
            root = triangle(self._root[:, np.argsort(where)])
        else:
            sd[where] = values / sd_unit if argument == "sd" else np.sqrt(values)
            root = np.diag(1 / sd[sd < np.inf])
        flat = sd == np.inf
        mean = self._bind_mean(columns, flat, argument)
        bound = BoundPrior(names, flat, mean, root, self.nu, self.s2 or 0.0, scaled or flat.all())
        return bound if self.sigma2 is None else bound.given(self.sigma2)

    def _bind_mean(self, columns: Columns, flat: Mask, spread: str) -> Array:
        mean = np.zeros(len(flat))
        if isinstance(self.mean, float):
            mean[~flat] = self.mean
        elif self.mean is not None:
            where, values = by_column("mean", self.mean, columns.spellings)
            mean[where] = values
            # A sequence needs a placeholder in a flat coefficient's position, and 0 is that.
            stated = where if isinstance(self.mean, ByName) else np.flatnonzero(mean).tolist()
            if stray := [columns.names[j] for j in stated if flat[j]]:
                raise PriorError(
                    f"The prior gives a mean for {listing(stray)} but no {spread}, and a flat "
                    f"coefficient has no mean. Add it to {spread}, or take it out of mean."
                )
        return mean

    def _describe(self, columns: Columns, family: str) -> str:
        bound = self.bind(columns)
        stated = [name for name, flat in zip(bound.names, bound.flat, strict=True) if not flat]
        if not stated:
            coefficients = "flat on every coefficient"
        elif not bound.flat.any() and len(stated) > 3:
            coefficients = f"{family} on every coefficient"
        else:
            if self.sd is not None:
                sd = dict(zip(*by_column("sd", self.sd, columns.spellings), strict=True))
                proper = np.flatnonzero(~bound.flat).tolist()
                stated = [stated_belief(bound.names[j], bound.mean[j], sd[j]) for j in proper]
            rest = ", flat on the rest" if bound.flat.any() else ""
            coefficients = f"{family} on {listing(stated, 4)}{rest}"
        if self.sigma2 is not None:
            return f"{coefficients}; sigma^2 = {self.sigma2:.4g}, known"
        if self.s2 is None:
            return f"{coefficients}; p(sigma^2) ~ 1/sigma^2"
        variance = f"scaled inverse chi^2(nu = {self.nu:.4g}, s2 = {self.s2:.4g})"
        return f"{coefficients}; sigma^2 ~ {variance}"


def _check_entries(argument: str, values: Array) -> None:
    sizes, limit = np.abs(values[np.isfinite(values)]), LARGEST ** (1 + (argument in ("V", "cov")))
    spread = argument != "mean" and values.ndim < 2
    if (sizes > limit).any() or (spread and ((sizes > 0) & (sizes < 1 / limit)).any()):
        raise PriorError(
            f"{argument} is too extreme to compute with: keep it within {limit:g} and its "
            "reciprocal. To make a coefficient flat, omit its name; to fix it, use restrict."
        )
    if argument == "mean" or values.ndim == 2:
        if not np.isfinite(values).all():
            raise PriorError(
                f"{argument} must be finite. To make a coefficient flat, omit its name."
            )
        if values.ndim == 2:
            _check_symmetric(argument, values)
    elif (values <= 0).any():
        raise PriorError(
            f"{argument} must be positive, not {values.min():g}. To fix a coefficient at a value, "
            'fit first and then call fit.restrict("x = 0").'
        )


def _check_symmetric(argument: str, matrix: Array) -> None:
    _check_entries(argument, np.diag(matrix))
    sd = np.sqrt(np.diag(matrix))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(sd, sd)).any():
        raise PriorError(f"{argument} must be a symmetric matrix.")


def _precision_root(argument: str, covariance: Array) -> Array:
    """The upper triangle P with P'P = covariance⁻¹."""
    try:
        # Reversed, so that covariance = U U' with U upper triangular, and P = U⁻¹.
        upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    except np.linalg.LinAlgError:
        raise PriorError(
            f"{argument} must be positive definite: as given, some combination of coefficients "
            "has a variance of zero or less. For an exact relation use fit.restrict(...)."
        ) from None
    return np.asarray(linalg.solve_triangular(upper, np.eye(len(upper))))


@dataclass(frozen=True, eq=False, repr=False)
class Conjugate(_NormalCoefficients):
    """The natural conjugate prior: β | σ² ~ N(mean, σ²V) and σ² ~ scaled inverse χ²(nu, s2).

    Parameters
    ----------
    mean : number, sequence, dict or Series, optional
        Prior means: one for all, one a column, or by name. A mean left out is 0.
    V : number, sequence, dict, Series, matrix or labelled frame, optional
        The diagonal of V, or all of it. Coefficients left out are flat.
    sd : number, sequence, dict or Series, optional
        In place of `V`: the marginal prior sd of each coefficient. Needs ``nu > 2``.
    nu : float
        How many observations the guess `s2` is worth. 0 means p(σ²) ∝ 1/σ².
    s2 : float, optional
        The prior guess of σ².
    sigma2 : float, optional
        In place of `nu` and `s2`: the value of σ², taken as known. The posterior is then normal.

    Examples
    --------
    >>> import bayesreg as br
    >>> br.Conjugate({"lotsize": 10}, sd={"lotsize": 5}, nu=5, s2=5000**2)
    Conjugate(mean={'lotsize': 10.0}, sd={'lotsize': 5.0}, nu=5, s2=25000000)
    """

    _: KW_ONLY
    V: Any = None

    def __post_init__(self) -> None:
        self._validate("V")
        if self.sd is not None and self.nu <= 2:
            raise PriorError(
                f"Conjugate(sd=...) needs nu > 2 and s2, but nu = {self.nu:g}: the coefficients "
                "then have no prior sd. Give V, or use Normal(mean, sd=...), which needs no nu."
            )

    @classmethod
    def from_inverse_gamma(
        cls,
        mean: Any = None,
        *,
        V: Any = None,
        sd: Any = None,
        shape: float,
        scale: float | None = None,
        inverse_scale: float | None = None,
    ) -> Self:
        """State σ² ~ inverse gamma by SciPy's `scale` or Tobias's `inverse_scale`.

        Examples
        --------
        >>> Conjugate.from_inverse_gamma(0, V=4, shape=3, inverse_scale=1 / 6)
        Conjugate(mean=0, V=4, nu=6, s2=2)
        """
        if (scale is None) == (inverse_scale is None):
            raise PriorError(
                "Give one of scale (SciPy's: exp(-scale/x) in the density) and inverse_scale "
                "(Tobias's b: exp(-1/(bx)))."
            )
        c = 1 / number("inverse_scale", inverse_scale) if scale is None else number("scale", scale)
        a = number("shape", shape)
        return cls(mean, V=V, sd=sd, nu=2 * a, s2=c / a)

    @classmethod
    def from_gamma(
        cls, mean: Any = None, *, V: Any = None, sd: Any = None, tau: float, nu: float
    ) -> Self:
        """State h = 1/σ² ~ gamma by its mean `tau` and degrees of freedom `nu`, as Koop does.

        Examples
        --------
        >>> Conjugate.from_gamma(0, V=4, tau=0.25, nu=5)
        Conjugate(mean=0, V=4, nu=5, s2=4)
        """
        return cls(mean, V=V, sd=sd, nu=number("nu", nu), s2=1 / number("tau", tau))

    def bind(self, columns: Columns) -> BoundPrior:
        # Var(β) = E(σ²) V, and E(σ²) = nu s2 / (nu − 2).
        unit = np.sqrt(self.s2 / (1 - 2 / self.nu)) if self.s2 and self.nu > 2 else 1.0
        return self._bind(columns, "V", unit, scaled=True)

    def describe(self, columns: Columns) -> str:
        return self._describe(columns, "conjugate normal")

    @classmethod
    def _from_posterior(cls, mean: Any, V: Any, root: Array, nu: float, s2: float) -> Self:
        variance: Any = {"sigma2": s2} if nu == np.inf else {"nu": nu, "s2": s2}
        prior = cls(mean, V=np.diag(V), **variance)
        prior._store("V", freeze("V", V, matrix=True))
        prior._store("_root", root)
        return prior


@dataclass(frozen=True, eq=False, repr=False)
class Normal(_NormalCoefficients):
    """β ~ N(mean, cov) in the data's own units, independent of σ² ~ scaled inverse χ²(nu, s2).

    The dict ``{"educ": (0.08, 0.02)}`` is short for ``Normal({"educ": 0.08}, sd={"educ": 0.02})``.

    Parameters
    ----------
    mean, sd : number, sequence, dict or Series, optional
        One for all, one a column, or by name. Coefficients left out of `sd` are flat.
    cov : matrix or labelled frame, optional
        In place of `sd`, for correlated beliefs.
    nu, s2, sigma2 : float
        The prior on σ², or its known value, as in `Conjugate`.

    Examples
    --------
    >>> import bayesreg as br
    >>> br.Normal({"educ": 0.08}, sd={"educ": 0.02})
    Normal(mean={'educ': 0.08}, sd={'educ': 0.02}, nu=0)
    """

    _: KW_ONLY
    cov: Any = None

    def __post_init__(self) -> None:
        self._validate("cov")

    def bind(self, columns: Columns) -> BoundPrior:
        return self._bind(columns, "cov", 1.0, scaled=False)

    def describe(self, columns: Columns) -> str:
        return self._describe(columns, "normal")
