"""The expression tree of a quantity, and the arithmetic that builds it.

Every value is a weighted sum, so an expression that is linear arrives already collected into its
weights. Only what is not linear becomes a `Call`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array

Variable: TypeAlias = int | str  # a coefficient's position, or the name of a parameter or term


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
                total += weight * _evaluate(term, beta, parameters)
            else:
                total += weight * (beta[:, term] if isinstance(term, int) else parameters[term])
        return total

    def is_finite(self) -> bool:
        return math.isfinite(self.constant) and all(map(math.isfinite, self.terms.values()))


def canonical(node: Sum | Call | Variable) -> Hashable:
    """The canonical form of a subtree, which is the same however its terms are ordered."""
    if isinstance(node, Sum):
        terms = Counter((canonical(term), weight) for term, weight in node.terms.items())
        return frozenset(terms.items()), node.constant
    if not isinstance(node, Call):
        return node
    arguments = tuple(map(canonical, node.arguments))
    ordered = node.function == "^"
    return node.function, arguments if ordered else frozenset(Counter(arguments).items())


def _evaluate(call: Call, beta: Array, parameters: Mapping[str, Array]) -> Array:
    """A call's values. Where a part may overflow, as in exp(a) / (1 + exp(a)), it uses logs."""
    values = _OPERATIONS[call.function](*(a.evaluate(beta, parameters) for a in call.arguments))
    lost = ~np.isfinite(values) | (values == 0)
    inner = (t for argument in call.arguments for t in argument.walk() if isinstance(t, Call))
    if lost.any() and any(term.function == "exp" for term in inner):
        given = {name: draws[lost] for name, draws in parameters.items()}
        logs, signs = _in_logs(call, beta[lost], given)
        values[lost] = signs * np.exp(logs)
    return values


def _in_logs(
    node: Sum | Call | Variable, beta: Array, parameters: Mapping[str, Array]
) -> tuple[Array, Array]:
    """The log of the absolute value, and the sign."""
    if isinstance(node, Sum):
        ones = np.ones(len(beta))
        parts = [(0 * ones, ones), *(_in_logs(term, beta, parameters) for term in node.terms)]
        logs, signs = np.stack(parts, axis=1)
        signs = signs * np.array([node.constant, *node.terms.values()])[:, None]
        logs = np.where(signs == 0, -np.inf, logs)
        largest = np.nan_to_num(logs.max(axis=0), posinf=0, neginf=0)
        total = (signs * np.exp(logs - largest)).sum(axis=0)
        return largest + np.log(np.abs(total)), np.sign(total)
    if isinstance(node, Call):
        logs, signs = np.stack([_in_logs(a, beta, parameters) for a in node.arguments], axis=1)
        plain = signs * np.exp(logs)
        if node.function == "*":
            return logs.sum(axis=0), signs.prod(axis=0)
        if node.function == "exp":
            return plain[0], np.ones(len(beta))
        if node.function in ("^", "sqrt"):
            exponent = np.array(0.5)
            if node.function == "^":
                given = node.arguments[1]
                exponent = plain[1] if given.terms else np.array(given.constant)
            sign = _power(signs[0], exponent)
            return np.where(exponent == 0, 0.0, logs[0] * exponent) + 0 * sign, sign
        values = _OPERATIONS[node.function](*plain)
        if node.function == "log":
            values = np.where(signs[0] > 0, logs[0], np.nan)
    else:
        values = beta[:, node] if isinstance(node, int) else parameters[node]
    return np.log(np.abs(values)), np.sign(values)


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


def substitute(value: Sum, old: Variable, new: Variable) -> Sum:
    """The same expression with one variable in place of another."""

    def changed(term: Variable | Call) -> Variable | Call:
        if isinstance(term, Call):
            return Call(term.function, [substitute(part, old, new) for part in term.arguments])
        return new if term == old else term

    parts = [(weight, Sum({changed(term): 1.0})) for term, weight in value.terms.items()]
    return add([(1.0, Sum({}, value.constant)), *parts])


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
