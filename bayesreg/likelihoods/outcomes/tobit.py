"""The tobit: y is x'β + σε with ε ~ N(0, 1), but recorded as `left` or `right` when beyond them.

A row between the limits has the normal density, and a row at one has Φ(±(limit − x'β)/σ). The log
likelihood is concave in β/σ and t = s/σ (Olsen 1978), which are the working parameters. s is a
rough value of σ, which frees them of the response's units.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError, warn
from bayesreg.inference.contributions import Contributions, Squares
from bayesreg.inference.separation import Cone
from bayesreg.likelihoods.outcomes.family import Family, Observations, Prediction, Values, index
from bayesreg.likelihoods.outcomes.links import PROBIT, Tail
from bayesreg.linalg.triangular import log_determinant, triangle
from bayesreg.posterior.base import Parameter, Sample
from bayesreg.priors.base import BoundPrior

_PILE = 3  # rows at the least or greatest response, which a density would not give
_CLEARLY = 1e-8  # of the response's length, which rounding could not leave as a residual
_FAR = 40.0  # sds, beyond which a normal has no probability in floating point


class Log(Contributions):
    """log u: the factor 1/σ of a normal density."""

    def values(self, u: Array) -> Array:
        return np.asarray(np.log(u[0]))

    def slopes(self, u: Array) -> Sequence[Array]:
        return [1 / u[0]]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[-(slopes[0] ** 2)]]

    def signs(self) -> float:
        return 1.0


class Ratios(Squares):
    """Standard normal ratios u/t, as a normal prior on β is in the working parameters."""

    def values(self, u: Array) -> Array:
        return np.asarray(-0.5 * (u[0] / u[1]) ** 2)

    def slopes(self, u: Array) -> Sequence[Array]:
        return [-u[0] / u[1] ** 2, u[0] ** 2 / u[1] ** 3]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        cross = -2 * slopes[0] / u[1]
        return [[-1 / u[1] ** 2, cross], [cross, -3 * slopes[1] / u[1]]]


def _t(k: int, n: int = 1, multiple: float = 1.0) -> Array:
    """The index that is a multiple of t, in n rows."""
    return index(np.zeros((n, k)), np.full((1, n), multiple))


def _positive_part(z: Array) -> Array:
    """E max(z + ε, 0)."""
    return np.asarray(z * PROBIT.cdf(z) + PROBIT.pdf(z))


@dataclass(frozen=True)
class Tobit(Family):
    """A normal response that is censored at one or two known limits."""

    left: float
    right: float
    s: float = 1.0
    kind, has_variance = "censored", True

    @property
    def name(self) -> str:
        return "tobit"

    def describe(self, response: str) -> str:
        sides = {"below": self.left, "above": self.right}
        limits = [f"{side} at {limit:.10g}" for side, limit in sides.items() if np.isfinite(limit)]
        return f"normal, censored {' and '.join(limits)} (tobit)"

    @property
    def measure(self) -> Hashable:
        return f"densities with probabilities at the limits ({self.left:.15g}, {self.right:.15g})"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("sigma2", (0.0, np.inf)),)

    @property
    def support(self) -> tuple[float, float]:
        return self.left, self.right

    def for_design(self, design: Design, kept: Rows | None) -> Self:
        self._check_limits(design, kept)
        statistic = design.statistic
        squares = statistic.ols.sse or statistic.total_squares(None)
        return replace(self, s=float(np.sqrt(squares / statistic.weight_sum)) or 1.0)

    def _check_limits(self, design: Design, kept: Rows | None) -> None:
        """Warn if rows pile up short of a limit, as when it is mistaken, or they are rounded."""

        def ends(rows: Rows) -> list[tuple[float, float]]:
            extremes = {float(rows.y.min()), float(rows.y.max())} if len(rows.y) else set()
            return [(y, float(rows.counts[rows.y == y].sum())) for y in extremes]

        if kept:
            found = ends(kept)
        else:
            found = design.fold_rows(ends, list.__add__, ordered=False, expand=False)
        for side, limit, (end, _) in (
            ("left", self.left, min(found)),
            ("right", self.right, max(found)),
        ):
            tied = sum(count for y, count in found if y == end)
            if np.isfinite(limit) and self.left < end < self.right and tied >= _PILE:
                warn(
                    f"No row is censored at {side}={limit!r}, but {design.response} stops at "
                    f"{end!r}, in {tied:,.0f} rows. If those are censored, pass {side}={end!r}."
                )

    def possible(self, y: Array) -> Mask:
        return np.asarray((y >= self.left) & (y <= self.right))

    def complaint(self, response: str, found: str) -> str:
        return (
            f"A censored response lies between its limits, {self.left:.10g} and {self.right:.10g}, "
            f"but {response} is {found}. Give the true limits as left= and right=, with None for "
            "no limit."
        )

    def _uncensored(self, y: Array) -> Mask:
        return np.asarray((y > self.left) & (y < self.right))

    def contributions(self, data: Observations) -> list[Contributions]:
        errors = index(-data.X, (data.y - data.offset)[None] / self.s)  # (y − x'β)/σ
        between = self._uncensored(data.y)
        inside, outside = np.flatnonzero(between), np.flatnonzero(~between)
        limits = errors[:, outside] * np.where(data.y[outside] == self.left, 1, -1)
        precision = _t(data.X.shape[1], multiple=1 / self.s)
        return [
            Squares(errors[None, :, inside], data.weights[inside], rows=inside),
            Log(precision[None], data.weights[inside].sum(keepdims=True), rows=inside),
            Tail(limits[None], data.weights[outside], rows=outside),
        ]

    def start(self, data: Observations) -> Array:
        return np.append(data.coefficients(data.y) / self.s, 1.0)

    def other_starts(self, data: Observations, prior: BoundPrior) -> list[Array]:
        """A large σ can explain the data away, and leave β at a prior mean that they contradict."""
        if prior.scaled:
            return []
        beta, offset = prior.mean.copy(), data.offset + data.X @ prior.mean
        rest = data._replace(X=data.X[:, prior.flat], offset=offset)
        beta[prior.flat] = rest.coefficients(data.y)
        sigma = np.sqrt(np.mean((data.y - data.offset - data.X @ beta) ** 2)) or self.s
        return [np.append(beta, self.s) / sigma]

    def log_prior(self, prior: BoundPrior) -> tuple[list[Contributions], float]:
        root, k, p, nu = prior.rows(), len(prior.flat), len(prior.root), prior.nu
        gaps = index(root, -(root @ prior.mean)[None] / self.s)  # root (β − mean)/σ
        parts: list[Contributions] = [
            Squares(gaps[None], np.ones(p))
            if prior.scaled
            else Ratios(np.stack([gaps * self.s, _t(k, p)]), np.ones(p))
        ]
        # The Jacobian is σᵏ · 2σ²/t, and the priors bring powers of σ of their own.
        power = k - p * prior.scaled - nu
        parts.append(Log(_t(k)[None], np.array([-power - 1.0])))
        constant = log_determinant(prior.root) + power * np.log(self.s) + np.log(2)
        if nu:
            parts.append(Squares(_t(k, 1, np.sqrt(nu * prior.s2) / self.s)[None], np.ones(1)))
            constant += nu / 2 * np.log(nu * prior.s2 / 2) - special.gammaln(nu / 2)
            constant -= parts[-1].constants()
        return parts, float(constant)

    def _df(self, data: Observations, prior: BoundPrior) -> float:
        return float(prior.nu + data.weights[self._uncensored(data.y)].sum() - prior.flat.sum())

    def _has_residuals(self, data: Observations) -> bool:
        """Whether least squares leaves residuals in the uncensored rows, so no β fits them all."""
        rows = np.column_stack([data.X, data.y - data.offset])[self._uncensored(data.y)]
        return bool(abs(triangle(rows)[-1, -1]) > _CLEARLY * np.linalg.norm(rows[:, -1]))

    def check(self, data: Observations, prior: BoundPrior) -> None:
        cause = None
        if self._df(data, prior) <= 0:
            cause = (
                f"only {data.weights[self._uncensored(data.y)].sum():,.0f} rows are uncensored, "
                f"and there must be more than the {prior.flat.sum()} flat coefficients"
            )
        elif not (prior.nu or self._has_residuals(data)):
            # Unless it shrinks with σ, a prior on β does not stop σ going to 0 at a perfect fit.
            shrinking = self.log_prior(prior)[0] if prior.scaled else []
            if Cone([*self.contributions(data), *shrinking]).can_raise(len(prior.flat)):
                cause = "the columns fit the uncensored rows perfectly"
        if cause is not None:
            raise IdentificationError(
                f"The data cannot identify sigma: {cause}. Use fewer terms, or state a proper "
                "prior on everything, as in prior=Normal(0, sd=..., nu=..., s2=...)."
            )

    def tail_indices(self, data: Observations, prior: BoundPrior) -> tuple[float, dict[str, float]]:
        df = self._df(data, prior)
        return df if prior.scaled or prior.flat.any() else np.inf, {"sigma2": df / 2}

    def natural(self, points: Array) -> Sample:
        sigma = self.s / points[:, -1]
        return Sample(points[:, :-1] * sigma[:, None], {"sigma2": sigma**2})

    def working(self, sample: Sample) -> Array:
        sigma = np.sqrt(sample.parameters["sigma2"])
        return np.column_stack([sample.beta / sigma[:, None], self.s / sigma])

    def describe_prior(self, linear: str) -> str:
        return linear

    def _limits(self, eta: Array, values: Values) -> tuple[Array, list[Array]]:
        """σ, and for each finite limit how many sds the index lies inside it."""
        sigma = np.sqrt(values["sigma2"])
        sides = (self.left, 1), (self.right, -1)
        return sigma, [(eta - end) * (sign / sigma) for end, sign in sides if np.isfinite(end)]

    def mean(self, eta: Array, values: Values) -> Array:
        sigma, (z, *other) = self._limits(eta, values)
        part = _positive_part(z) - _positive_part(-other[0]) if other else _positive_part(z)
        return self.right - sigma * part if self.left == -np.inf else self.left + sigma * part

    def slopes(self, eta: Array, values: Values) -> Array:
        return self.probability(eta, values)[None]

    def probability(self, eta: Array, values: Values) -> Array:
        """The probability of being uncensored."""
        z = self._limits(eta, values)[1]
        return PROBIT.cdf(*z) if len(z) == 1 else PROBIT.between(*z)

    def conditional_mean(self, eta: Array, values: Values) -> Array:
        """The expected response, given that it is uncensored."""
        sigma, z = self._limits(eta, values)
        if len(z) == 1:
            return eta + (-sigma if self.left == -np.inf else sigma) * PROBIT.log_cdf_slope(*z)
        log_inside = PROBIT.log_between(*z)
        lower, upper = (np.exp(PROBIT.log_pdf(each) - log_inside) for each in z)
        return np.asarray(eta + sigma * (lower - upper))

    def variance(self, eta: Array, values: Values) -> Array:
        sigma = np.sqrt(values["sigma2"])
        a, b = (((limit - eta) / sigma).clip(-_FAR, _FAR) for limit in self.support)
        below, above, at_a, at_b = PROBIT.cdf(a), PROBIT.cdf(-b), PROBIT.pdf(a), PROBIT.pdf(b)
        first = a * below + b * above + at_a - at_b
        second = 1 + (a**2 - 1) * below + (b**2 - 1) * above + a * at_a - b * at_b
        return np.asarray(sigma**2 * np.maximum(second - first**2, 0))

    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        latent = PROBIT.cdf((y - eta) / np.sqrt(values["sigma2"]))
        return np.where(y >= self.right, 1.0, (y >= self.left) * latent)

    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        latent = eta + np.sqrt(values["sigma2"]) * rng.standard_normal(eta.shape)
        return np.asarray(np.clip(latent, self.left, self.right))

    @property
    def predictions(self) -> dict[Hashable, Prediction]:
        return super().predictions | {
            "prob": self.probability,
            "conditional": self.conditional_mean,
        }
