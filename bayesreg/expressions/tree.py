"""The tree of a quantity, and the arithmetic that builds it.

Every value is a weighted sum, so an expression that is linear arrives already collected into its
weights. Only what is not linear becomes a `Call`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from bayesreg.arrays import Array

Variable: TypeAlias = int | str  # a coefficient's position, or another parameter's name


def _power(base: Array, exponent: Array) -> Array:
    undefined = np.isnan(base) | np.isnan(exponent) | ((base == 0) & (exponent < 0))
    return np.where(undefined, np.nan, base**exponent)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": lambda x: np.log(np.where(x > 0, x, np.nan)),
    "log10": lambda x: np.log10(np.where(x > 0, x, np.nan)),
    "log1p": lambda x: np.log1p(np.where(x > -1, x, np.nan)),
    "sqrt": np.sqrt,
    "abs": np.abs,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}
_OPERATIONS = FUNCTIONS | {"^": _power, "*": lambda *values: reduce(np.multiply, values)}


@dataclass(frozen=True, eq=False)
class Linear:
    """The quantity `weights @ beta + constant`."""

    weights: Array
    constant: float


@dataclass(eq=False, slots=True)
class Call:
    """A function or a nonlinear operator, applied to something random."""

    function: str
    arguments: Sequence[Sum]


@dataclass(eq=False, slots=True)
class Sum:
    """A constant plus weighted variables and calls."""

    terms: dict[Variable | Call, float]
    constant: float = 0.0

    def linear(self, k: int) -> Linear | None:
        """The weights on k coefficients, if there is nothing else in the sum."""
        weights = np.zeros(k)
        for term, weight in self.terms.items():
            if not isinstance(term, int):
                return None
            weights[term] = weight
        return Linear(weights, self.constant)

    def walk(self) -> Iterator[Variable | Call]:
        """Every variable and call, at any depth."""
        pending = [self]
        while pending:
            for term in pending.pop().terms:
                yield term
                if isinstance(term, Call):
                    pending.extend(term.arguments)

    def evaluate(self, beta: Array, parameters: Mapping[str, Array]) -> Array:
        total = np.full(len(beta), self.constant)
        for term, weight in self.terms.items():
            if isinstance(term, Call):
                arguments = [argument.evaluate(beta, parameters) for argument in term.arguments]
                total += weight * _OPERATIONS[term.function](*arguments)
            else:
                total += weight * (beta[:, term] if isinstance(term, int) else parameters[term])
        return total

    def is_finite(self) -> bool:
        return math.isfinite(self.constant) and all(map(math.isfinite, self.terms.values()))


def add(parts: Iterable[tuple[float, Sum]]) -> Sum:
    """The weighted sum of sums."""
    terms: dict[Variable | Call, float] = {}
    constant = 0.0
    for factor, part in parts:
        constant += factor * part.constant
        for term, weight in part.terms.items():
            terms[term] = terms.get(term, 0.0) + factor * weight
    # A variable that cancels is gone, but 0 * log(x) is still undefined for negative x.
    return Sum({t: w for t, w in terms.items() if w or isinstance(t, Call)}, constant)


def multiply(factors: Sequence[Sum]) -> Sum:
    scale = math.prod(factor.constant for factor in factors if not factor.terms)
    random = [factor for factor in factors if factor.terms]
    if not random:
        return Sum({}, scale)
    return add([(scale, random[0])]) if len(random) == 1 else Sum({Call("*", random): scale})


def power(base: Sum, exponent: Sum) -> Sum:
    if not exponent.terms and exponent.constant == 1:
        return base
    if exponent.terms and not base.terms and base.constant > 0:
        return call("exp", [add([(math.log(base.constant), exponent)])])
    return call("^", [base, exponent])


def call(function: str, arguments: Sequence[Sum]) -> Sum:
    """Apply a function, at once if its arguments are constants."""
    if any(argument.terms for argument in arguments):
        return Sum({Call(function, arguments): 1.0})
    with np.errstate(all="ignore"):
        return Sum({}, float(_OPERATIONS[function](*(np.array(a.constant) for a in arguments))))
