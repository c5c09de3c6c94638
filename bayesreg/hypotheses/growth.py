"""Which moments a nonlinear quantity has. No finite sample can tell, so its form must."""

import math
from itertools import combinations

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.hypotheses.bounds import Bounds
from bayesreg.hypotheses.meaning import Quantity
from bayesreg.hypotheses.tree import Call, Sum, Variable

# These have almost no probability near zero. The reciprocal of anything else has a pole there.
_VANISHING = frozenset({"sigma2", "sigma", "precision", "df", "g", "lambda"})
_MOST_FACTORS = 6  # in a product that is searched for a bounded part
_LOG_DEGREE = 1e-9  # a logarithm is unbounded, but grows more slowly than any power


def moment_tail_index(quantity: Quantity, tail_index: float) -> float:
    """The order below which the quantity has moments, if its inputs have them below `tail_index`.

    A bounded quantity has them all, and a product of d inputs those below 1/d of that. Any other
    ratio has none, and nor has the exponential of anything with the polynomial tails of a t.
    """
    degree = _degree(quantity.tree, Bounds(quantity.names.positive), light=tail_index == math.inf)
    if degree == math.inf:
        return 0.0
    return tail_index / degree if degree else math.inf


def exponents(quantity: Quantity) -> list[Array]:
    """The coefficients' weights in each exponential, unless the quantity is bounded anyway."""
    if not _degree(quantity.tree, Bounds(quantity.names.positive), light=True) >= 1:
        return []
    calls = (node for node in quantity.tree.walk() if isinstance(node, Call))
    sums = (call.arguments[0].terms for call in calls if call.function in ("exp", "expm1"))
    k = len(quantity.names.coefficients)
    return [np.array([terms.get(j, 0.0) for j in range(k)]) for terms in sums]


def _degree(tree: Sum, bounds: Bounds, light: bool) -> float:
    """The power of its inputs that a sum grows like, which is that of its fastest term."""
    return max((_term_degree(term, bounds, light) for term in tree.terms), default=0.0)


def _term_degree(term: Variable | Call, bounds: Bounds, light: bool) -> float:
    if not isinstance(term, Call):
        return 1.0
    if bounds.of(term).size < math.inf:
        return 0.0
    if term.function == "*":
        return sum(_degree(factor, bounds, light) for factor in _free_factors(term, bounds))
    fastest = max(_degree(argument, bounds, light) for argument in term.arguments)
    if term.function == "^":
        return _power_degree(term.arguments[0], term.arguments[1], fastest)
    if term.function in ("exp", "expm1"):
        # Any degree above 1 marks it as too fast for a second exponential.
        return 2.0 if light and fastest <= 1 else math.inf
    if term.function.startswith("log"):
        return _LOG_DEGREE if fastest < math.inf else 1.0
    return fastest / (2 if term.function == "sqrt" else 1)


def _free_factors(product: Call, bounds: Bounds) -> list[Sum]:
    """The fewest factors without which a product is bounded, as a is in a * g / (1 + g)."""
    factors = list(product.arguments)
    if len(factors) > _MOST_FACTORS:
        return factors
    for count in range(1, len(factors) - 1):
        for free in combinations(factors, count):
            if bounds.of(Call("*", [f for f in factors if f not in free])).size < math.inf:
                return list(free)
    return factors


def _power_degree(base: Sum, exponent: Sum, degree: float) -> float:
    power = exponent.constant
    if exponent.terms:
        return math.inf
    if power > 0:
        return power * degree
    vanishing = all(name in _VANISHING and weight > 0 for name, weight in base.terms.items())
    return -power if vanishing and base.constant == 0 else math.inf
