"""The logit and the probit: Pr(y = 1) = F(x'β).

F is symmetric, so a row's likelihood is F(±x'β), with the plus sign for a success.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.exceptions import DataError, listing
from bayesreg.inference.contributions import Contributions
from bayesreg.likelihoods.outcomes.family import Family, Observations, Values, index
from bayesreg.likelihoods.outcomes.links import Link, Tail


@dataclass(frozen=True)
class Binary(Family):
    """A response of two levels, of which the second is success."""

    link: Link
    labels: tuple[Hashable, ...] = (0, 1)
    codes: tuple[int, int] = (0, 1)  # that stand for them in the design's rows
    kind, labelled = "binary", True

    @property
    def name(self) -> str:
        return self.link.name

    def describe(self, response: str) -> str:
        return f"{self.name}; success is {response} = {self.labels[1]!r}"

    @property
    def unit(self) -> float:
        return self.link.unit

    @property
    def levels(self) -> Array:
        return np.array([0.0, 1.0])

    def for_design(self, design: Design, kept: Rows | None) -> Self:
        if (levels := design.response_levels) is None:
            return self
        if len(levels.labels) < 2:
            raise DataError(
                f"{design.response} is {levels.labels[0]!r} in every row used, so it is unknown "
                "whether that is success or failure. Code it as 0 or 1."
            )
        if len(levels.labels) == 2:
            return replace(self, labels=levels.labels)
        # The fit will be refused. Take the two commonest levels to be the ones that were meant.
        rows = kept or design.rows(ordered=False, expand=False)
        counts = np.bincount(rows.y.astype(int), rows.counts, len(levels.labels))
        first, second = sorted(np.argsort(-counts, kind="stable")[:2].tolist())
        return replace(
            self, labels=(levels.labels[first], levels.labels[second]), codes=(first, second)
        )

    def possible(self, y: Array) -> Mask:
        return np.asarray((y == self.codes[0]) | (y == self.codes[1]))

    def complaint(self, response: str, found: str) -> str:
        return (
            f"A {self.name} needs a response of two values, but beside "
            f"{listing([repr(label) for label in self.labels])}, {response} is {found}. Recode "
            f"it, or say what success is, as in I(y == {self.labels[1]!r}) ~ x."
        )

    def contributions(self, data: Observations) -> list[Contributions]:
        n = len(data.y)
        signed = index(data.X, np.zeros((0, n)), data.offset) * (2 * data.y - 1)
        return [Tail(signed[None], data.weights, rows=np.arange(n), link=self.link)]

    def start(self, data: Observations) -> Array:
        return data.coefficients(0.0)

    def mean(self, eta: Array, values: Values) -> Array:
        return self.link.cdf(eta)

    def slopes(self, eta: Array, values: Values) -> Array:
        return self.link.pdf(eta)[None]

    def variance(self, eta: Array, values: Values) -> Array:
        return self.link.cdf(eta) * self.link.cdf(-eta)

    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        return np.where(y >= 1, 1.0, (y >= 0) * self.link.cdf(-eta))

    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        return np.asarray(rng.random(eta.shape) < self.link.cdf(eta), dtype=float)
