"""Bounds on a quantity that follow from its form, by interval arithmetic.

Intervals alone miss that a²/(a² + b²) is at most 1, since they forget that top and bottom move
together. So a product is also read as a monomial over sums of positive monomials. That is bounded
if the top is a weighted geometric mean of terms of the bottom.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayesreg.hypotheses.tree import FUNCTIONS, Call, Sum, Variable, canonical

_MOST_MONOMIALS = 200  # in a product that is multiplied out
_MOST_PARTS = 30  # in a monomial that is opened up
_SOLVED = 1e-12  # a smaller residual in the powers is rounding


class Interval(NamedTuple):
    """The least and greatest values that something may approach."""

    lower: float = -math.inf
    upper: float = math.inf

    @property
    def size(self) -> float:
        """The bound on the absolute value."""
        return max(-self.lower, self.upper)

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b if a and b else 0.0 for a in self for b in other]
        return Interval(min(corners), max(corners))

    def absolute(self) -> "Interval":
        return Interval(max(self.lower, -self.upper, 0.0), self.size)

    def power(self, exponent: float) -> "Interval":
        if exponent % 2 == 1 and self.lower < 0:
            if exponent < 0 < self.upper:
                return Interval()
            if self.upper <= 0:
                return self.absolute().power(exponent).times(Interval(-1.0, -1.0))
            return Interval(*np.power(self, exponent).tolist())
        return Interval(*sorted(np.power(np.abs(self.absolute()), exponent).tolist()))


class _Monomial(NamedTuple):
    """The monomial factor · Π |part|^power, where each part is known by its canonical form."""

    factor: float
    powers: dict[Hashable, float]

    def times(self, other: "_Monomial", power: float = 1.0) -> "_Monomial":
        powers = dict(self.powers)
        for part, own in other.powers.items():
            powers[part] = powers.get(part, 0.0) + power * own
        factor = float(self.factor * np.power(other.factor, power))
        return _Monomial(factor, {part: p for part, p in powers.items() if p})


_ONE = _Monomial(1.0, {})


class Bounds:
    """Interval bounds on the parts of one quantity, given which parameters are `positive`."""

    def __init__(self, positive: Collection[str]) -> None:
        self._positive = positive
        self._known: dict[Call, Interval] = {}
        self._parts: dict[Hashable, Sum] = {}

    def of_sum(self, tree: Sum) -> Interval:
        each = self._of_terms(tree)
        return Interval(sum(i.lower for i in each), sum(i.upper for i in each))

    def _of_terms(self, tree: Sum) -> list[Interval]:
        each = [self.of(term).times(Interval(w, w)) for term, w in tree.terms.items()]
        return [*each, Interval(tree.constant, tree.constant)]

    def of(self, term: Variable | Call) -> Interval:
        if not isinstance(term, Call):
            return Interval(0.0) if term in self._positive else Interval()
        if term not in self._known:
            with np.errstate(all="ignore"):
                self._known[term] = self._of_call(term)
        return self._known[term]

    def _of_call(self, call: Call) -> Interval:
        first, *rest = each = [self.of_sum(argument) for argument in call.arguments]
        if call.function == "*":
            for other in rest:
                first = first.times(other)
            size = first.size if first.size < math.inf else self._size_of_ratio(call)
            return Interval(max(first.lower, -size), min(first.upper, size))
        if call.function == "^" and not call.arguments[1].terms:
            return first.power(call.arguments[1].constant)
        if call.function == "^":
            corners = np.power.outer(np.abs(first), rest[0])
            return Interval(corners.min(), corners.max()) if first.lower >= 0 else Interval()
        if call.function == "abs":
            return first.absolute()
        # The others rise with every argument, and are NaN below their domain.
        ends = FUNCTIONS[call.function](*np.array(each))
        widest = Interval(0.0) if call.function == "sqrt" else Interval()
        return Interval(*np.where(np.isnan(ends), widest, ends).tolist())

    def _size_of_ratio(self, call: Call) -> float:
        whole = self._monomial(call)
        below = {part: -p for part, p in whole.powers.items() if p < 0 and self._one_signed(part)}
        bottom = _Monomial(1.0, below)
        floors = list(islice(self._lower_bounds(bottom), _MOST_MONOMIALS))
        shared = {part for floor in floors for part in floor.powers}
        tops = list(islice(self._upper_bounds(whole.times(bottom), shared), _MOST_MONOMIALS))
        if len(tops) == _MOST_MONOMIALS:
            return math.inf
        return sum(_largest_ratio(top, floors) for top in tops)

    def _one_signed(self, part: Hashable) -> bool:
        """Whether it is a sum whose terms cannot cancel."""
        if (tree := self._parts.get(part)) is None or len(tree.terms) + bool(tree.constant) < 2:
            return False
        each = self._of_terms(tree)
        return all(i.lower >= 0 for i in each) or all(i.upper <= 0 for i in each)

    def _lower_bounds(self, monomial: _Monomial) -> Iterator[_Monomial]:
        """Monomials that are no larger: a sum that cannot cancel is at least each of its terms."""
        yield monomial
        if len(monomial.powers) > _MOST_PARTS:
            return
        for part, power in monomial.powers.items():
            if power > 0 and self._one_signed(part):
                rest = monomial.times(_Monomial(1.0, {part: 1.0}), -power)
                for term in self._terms(self._parts[part]):
                    yield from self._lower_bounds(rest.times(term, power))
                return

    def _upper_bounds(self, monomial: _Monomial, kept: Collection[Hashable]) -> Iterator[_Monomial]:
        """Monomials whose sum is no smaller, with the parts that are not `kept` opened up."""
        expandable = monomial.powers if len(monomial.powers) <= _MOST_PARTS else {}
        for part, power in expandable.items():
            if part in kept or (tree := self._parts.get(part)) is None:
                continue
            rest = monomial.times(_Monomial(1.0, {part: 1.0}), -power)
            if (size := self.of_sum(tree).absolute().power(power).upper) < math.inf:
                yield from self._upper_bounds(rest.times(_Monomial(size, {})), kept)
                return
            if power > 0 and len(terms := self._terms(tree)) > 1:
                rest = rest.times(_Monomial(len(terms), {}), max(power - 1, 0))  # Jensen
                for term in terms:
                    yield from self._upper_bounds(rest.times(term, power), kept)
                return
        yield monomial

    def _terms(self, tree: Sum) -> list[_Monomial]:
        terms = [_Monomial(abs(w), {}).times(self._monomial(t)) for t, w in tree.terms.items()]
        return [term for term in (*terms, _Monomial(abs(tree.constant), {})) if term.factor]

    def _monomial(self, term: Variable | Call) -> _Monomial:
        """The term's absolute value, exactly."""
        if not isinstance(term, Call):
            return _Monomial(1.0, {term: 1.0})
        first = term.arguments[0]
        if term.function == "exp":
            powers: dict[Hashable, float] = {}
            for part, weight in first.terms.items():
                powers["exp", canonical(part)] = powers.get(("exp", canonical(part)), 0.0) + weight
            return _Monomial(float(np.exp(first.constant)), powers)
        if term.function == "^" and not term.arguments[1].terms:
            return self._product([first], term.arguments[1].constant)
        if term.function in ("*", "abs", "sqrt"):
            return self._product(term.arguments, 0.5 if term.function == "sqrt" else 1.0)
        return self._part(Sum({term: 1.0}))

    def _product(self, factors: Sequence[Sum], power: float) -> _Monomial:
        whole = _ONE
        for factor in factors:
            terms = self._terms(factor)
            whole = whole.times(terms[0] if len(terms) == 1 else self._part(factor), power)
        return whole

    def _part(self, tree: Sum) -> _Monomial:
        self._parts[key := canonical(tree)] = tree
        return _Monomial(1.0, {key: 1.0})


def _largest_ratio(top: _Monomial, floors: list[_Monomial]) -> float:
    """A bound on top / max(floors), which exists if top's powers are an average of theirs."""
    from scipy.optimize import nnls

    parts = list(dict.fromkeys(part for m in (top, *floors) for part in m.powers))
    target, *rows = np.array([[1, *(m.powers.get(p, 0) for p in parts)] for m in (top, *floors)])
    weights, miss = nnls(np.transpose(rows), target)
    size = top.factor / np.prod(np.power([floor.factor for floor in floors], weights))
    return float(size) if miss < _SOLVED and size >= 0 else math.inf
