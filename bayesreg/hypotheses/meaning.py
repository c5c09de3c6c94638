"""What parsing returns: quantities and statements, ready to be solved exactly or evaluated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.hypotheses.monotone import Monotone, find_monotone
from bayesreg.hypotheses.names import Names
from bayesreg.hypotheses.tree import Linear, Sum

OPERATORS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "=": np.equal,
    "!=": np.not_equal,
}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}


@dataclass(frozen=True, eq=False)
class Quantity:
    """A function of the coefficients and the other parameters."""

    text: str
    tree: Sum = field(repr=False)
    names: Names = field(repr=False)

    @cached_property
    def linear(self) -> Linear | None:
        """Its weights, if it is affine in the coefficients alone. A constant's are all zero."""
        return self.tree.linear(len(self.names.coefficients))

    @cached_property
    def monotone(self) -> Monotone | None:
        """The same quantity as a monotone function of one base, if it is one."""
        return find_monotone(self.tree, len(self.names.coefficients), self.names.positive)

    @cached_property
    def coefficients(self) -> tuple[int, ...]:
        """The positions of the coefficients that it depends on, in order."""
        return tuple(sorted({term for term in self.tree.walk() if isinstance(term, int)}))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The other parameters that it depends on, sorted."""
        return tuple(sorted({term for term in self.tree.walk() if isinstance(term, str)}))

    def evaluate(self, beta: Array, parameters: Mapping[str, Array]) -> Array:
        """Its value at each row of `beta`: NaN where it is undefined, as x/0 and log(0) are."""
        with np.errstate(all="ignore"):
            return self.tree.evaluate(beta, parameters)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The claim `difference operator 0`."""

    difference: Quantity
    operator: str

    def negated(self) -> Comparison:
        return Comparison(self.difference, _OPPOSITE[self.operator])


@dataclass(frozen=True, eq=False)
class Junction:
    """A conjunction, which `needs_all` of its parts to hold, or a disjunction."""

    needs_all: bool
    parts: Sequence[Comparison | Junction]

    def negated(self) -> Junction:
        return Junction(not self.needs_all, [part.negated() for part in self.parts])


def _walk(claim: Comparison | Junction) -> Iterator[Comparison | Junction]:
    """The claim and all its parts, from left to right."""
    yield claim
    if isinstance(claim, Junction):
        for part in claim.parts:
            yield from _walk(part)


def _combine(claim: Comparison | Junction, truths: Iterator[Mask]) -> Mask:
    if isinstance(claim, Comparison):
        return next(truths)
    join = np.logical_and if claim.needs_all else np.logical_or
    return reduce(join, (_combine(part, truths) for part in claim.parts))


@dataclass(frozen=True, eq=False)
class Statement:
    """Comparisons joined by "and" and "or". A "not" has been moved into their operators."""

    text: str
    claim: Comparison | Junction = field(repr=False)

    @cached_property
    def comparisons(self) -> tuple[Comparison, ...]:
        """Every comparison, from left to right."""
        return tuple(part for part in _walk(self.claim) if isinstance(part, Comparison))

    @property
    def conjunction(self) -> bool:
        """Whether it says just that all of its comparisons hold."""
        return all(part.needs_all for part in _walk(self.claim) if isinstance(part, Junction))

    @property
    def coefficients(self) -> tuple[int, ...]:
        return tuple(sorted({j for c in self.comparisons for j in c.difference.coefficients}))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(sorted({name for c in self.comparisons for name in c.difference.parameters}))

    def combine(self, truths: Iterable[Mask]) -> Mask:
        """Its truth, given the truth of each of `comparisons`."""
        return _combine(self.claim, iter(truths))

    def holds(self, beta: Array, parameters: Mapping[str, Array]) -> Mask:
        """Where it is true."""
        return self.combine(self._truths(beta, parameters, if_undefined=False))

    def undefined(self, beta: Array, parameters: Mapping[str, Array]) -> Mask:
        """Where its truth hangs on an undefined value. `x > 0 & log(x) < 1` never does."""
        may_hold = self.combine(self._truths(beta, parameters, if_undefined=True))
        return may_hold & ~self.holds(beta, parameters)

    def _truths(
        self, beta: Array, parameters: Mapping[str, Array], if_undefined: bool
    ) -> Iterator[Mask]:
        for comparison in self.comparisons:
            values = comparison.difference.evaluate(beta, parameters)
            truth = OPERATORS[comparison.operator](values, 0)
            yield np.where(np.isnan(values), if_undefined, truth)
