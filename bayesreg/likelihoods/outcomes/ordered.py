"""The ordered probit and logit: Pr(y ≤ level j) = F(cutⱼ − x'β), with increasing cut points.

A row's likelihood is F(upper cut − x'β) − F(lower cut − x'β). The cut points take the place of an
intercept, and their prior is flat.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import DataError, listing
from bayesreg.inference.contributions import Contributions
from bayesreg.likelihoods.outcomes.family import Family, Observations, Prediction, Values, index
from bayesreg.likelihoods.outcomes.links import Link, Tail
from bayesreg.posterior.base import Parameter

_MOST_LEVELS = 100
_ROUNDED = 1e-7  # an upper tail this small has few digits left as 1 − F


class Between(Tail):
    """Rows whose latent error lies between −v and u: log(F(u) − F(−v))."""

    def values(self, u: Array) -> Array:
        return self.link.log_between(u[0], u[1])

    def slopes(self, u: Array) -> Sequence[Array]:
        return list(np.exp(self.link.log_pdf(u) - self.values(u)))

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        own, cross = slopes * (self.link.log_pdf_slope(u) - slopes), -slopes[0] * slopes[1]
        return [[own[0], cross], [cross, own[1]]]


def _steps(heights: list[Array], last: float) -> Array:
    """The rises from 0, through some (S, m) arrays, to `last`. Each row's draws lie together."""
    rises = np.empty((len(heights) + 1, *heights[0].shape[::-1])).swapaxes(1, 2)
    ends: list[Array | float] = [0.0, *heights, last]
    for rise, below, above in zip(rises, ends, ends[1:], strict=False):
        np.subtract(above, below, out=rise)
    return rises


@dataclass(frozen=True)
class Ordered(Family):
    """A response of ordered levels. Labels count as 0, 1, 2, ... wherever a number is needed."""

    link: Link
    labels: tuple[Hashable, ...] = ()
    numbers: tuple[float, ...] = ()  # that stand for the levels in the design's rows
    kind, labelled, cut_points = "ordered", True, True

    @property
    def name(self) -> str:
        return "ordered"

    def describe(self, response: str) -> str:
        shown = [repr(label) for label in self.labels]
        shown = shown if len(shown) <= 8 else [*shown[:4], "...", *shown[-2:]]
        return f"ordered {self.link.name}; {' < '.join(shown)}"

    @property
    def unit(self) -> float:
        return self.link.unit

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(Parameter, self.flat_parameters))

    @property
    def flat_parameters(self) -> tuple[str, ...]:
        return tuple(f"cut{j}" for j in range(1, len(self.labels)))

    @property
    def levels(self) -> Array:
        return np.array(self.numbers)

    def for_design(self, design: Design, kept: Rows | None) -> Self:
        def distinct(rows: Rows) -> Array:
            return np.unique(rows.y)

        if kept:
            seen = distinct(kept).tolist()
        else:
            seen = design.fold_rows(distinct, np.union1d, ordered=False, expand=False).tolist()
        name, labels = design.response, tuple(int(v) if v.is_integer() else v for v in seen)
        if (levels := design.response_levels) is not None:
            labels = tuple(levels.labels[int(code)] for code in seen)
            if not levels.ordered:
                raise DataError(
                    f"{name} has the levels {listing([repr(label) for label in labels])}, whose "
                    "order is unknown. Give it, lowest first, with "
                    "pd.Categorical(column, categories=[...], ordered=True)."
                )
        if not 2 <= len(labels) <= _MOST_LEVELS:
            raise DataError(
                f"An ordered response needs from 2 to {_MOST_LEVELS} levels, and {name} has "
                f"{len(labels):,} in the rows used. For a continuous response, use bayes_ols."
            )
        return replace(self, labels=labels, numbers=tuple(seen))

    def possible(self, y: Array) -> Mask:
        return np.isin(y, self.levels)

    def complaint(self, response: str, found: str) -> str:
        return f"{response} is {found}, which is not among its levels."

    def contributions(self, data: Observations) -> list[Contributions]:
        level, cuts = np.searchsorted(self.levels, data.y), np.arange(len(self.labels) - 1)[:, None]
        upper = index(-data.X, cuts == level, -data.offset)
        lower = -index(-data.X, cuts == level - 1, -data.offset)
        at_end = (level == 0) | (level == len(cuts))
        ends, middle = np.flatnonzero(at_end), np.flatnonzero(~at_end)
        one, both = np.where(level == 0, upper, lower)[None], np.stack([upper, lower])
        return [
            Tail(one[:, :, ends], data.weights[ends], rows=ends, link=self.link),
            Between(both[:, :, middle], data.weights[middle], rows=middle, link=self.link),
        ]

    def start(self, data: Observations) -> Array:
        counts = np.cumsum(np.bincount(np.searchsorted(self.levels, data.y), data.weights))
        centre = data.offset.mean()
        centred = data._replace(X=data.X - data.X.mean(axis=0), offset=data.offset - centre)
        beta = centred.coefficients(0.0)
        centre += data.X.mean(axis=0) @ beta
        return np.append(beta, centre + self.link.quantile(counts[:-1] / counts[-1]))

    def prior_parameters(self) -> Mapping[str, Distribution]:
        # Placeholders, which nobody is allowed to ask about.
        normal = StudentMixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)), np.inf)
        return dict.fromkeys(self.flat_parameters, normal)

    def describe_prior(self, linear: str) -> str:
        return f"{super().describe_prior(linear)}; flat cut points"

    def _cuts(self, values: Values) -> list[Array]:
        """The limits of every level, from −∞ to ∞."""
        inner = [values[name] for name in self.flat_parameters]
        return [np.full_like(inner[0], -np.inf), *inner, np.full_like(inner[0], np.inf)]

    def probability(self, level: int, eta: Array, values: Values) -> Array:
        """The probability of the level at this position."""
        lower, upper = self._cuts(values)[level : level + 2]
        return self.link.between(upper - eta, eta - lower)

    def _expected(self, scores: Array, eta: Array, values: Values) -> Array:
        steps = zip(np.diff(scores), self._cuts(values)[1:-1], strict=True)
        return np.asarray(scores[0] + sum(rise * self.link.cdf(eta - cut) for rise, cut in steps))

    def mean(self, eta: Array, values: Values) -> Array:
        return self._expected(self.levels, eta, values)

    def responses(self, eta: Array, values: Values) -> Array:
        shares = _steps([self.link.cdf(cut - eta) for cut in self._cuts(values)[1:-1]], 1.0)
        if len(tiny := np.flatnonzero(shares[-1].min(axis=0) < _ROUNDED)):
            for level, share in enumerate(shares):
                share[:, tiny] = self.probability(level, eta[:, tiny], values)
        return shares

    def slopes(self, eta: Array, values: Values) -> Array:
        return _steps([-self.link.pdf(cut - eta) for cut in self._cuts(values)[1:-1]], 0.0)

    def variance(self, eta: Array, values: Values) -> Array:
        scores = self.levels - self.levels[0]
        return self._expected(scores**2, eta, values) - self._expected(scores, eta, values) ** 2

    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        cuts = np.hstack(self._cuts(values))
        return self.link.cdf(cuts[:, np.searchsorted(self.levels, y, "right")] - eta)

    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        latent = eta + self.link.quantile(rng.random(eta.shape))
        return np.asarray(self.levels[sum(latent > cut for cut in self._cuts(values)[1:-1])])

    @property
    def shares(self) -> tuple[Hashable, ...]:
        return self.labels

    @property
    def predictions(self) -> dict[Hashable, Prediction]:
        levels = {label: partial(self.probability, j) for j, label in enumerate(self.labels)}
        return super().predictions | levels
