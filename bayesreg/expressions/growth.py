"""Which moments a nonlinear quantity has. No finite sample can tell, so its form must."""

import math
from collections.abc import Collection

from bayesreg.expressions.meaning import Quantity
from bayesreg.expressions.tree import Call, Sum, Variable


def moment_order(quantity: Quantity, order: float) -> float:
    """The order below which the quantity has moments, if its inputs have them below `order`.

    A product of d inputs has moments below order/d. A ratio has none, and nor has the
    exponential of anything with the polynomial tails of a t.
    """
    degree = _degree(quantity.tree, quantity.names.positive, light=order == math.inf)
    if degree == math.inf:
        return 0.0
    return order / degree if degree else math.inf


def _degree(tree: Sum, positive: Collection[str], light: bool) -> float:
    return max((_term_degree(term, positive, light) for term in tree.terms), default=0.0)


def _term_degree(term: Variable | Call, positive: Collection[str], light: bool) -> float:
    if not isinstance(term, Call):
        return 1.0
    degrees = [_degree(argument, positive, light) for argument in term.arguments]
    if term.function == "*":
        return sum(degrees)
    if term.function == "^":
        base, exponent = term.arguments
        poles = exponent.constant < 0 and not all(name in positive for name in base.terms)
        poles |= exponent.constant < 0 and min(base.constant, *base.terms.values(), 0) < 0
        return math.inf if exponent.terms or poles else abs(exponent.constant) * degrees[0]
    if term.function in ("exp", "expm1"):
        # Any degree above 1 marks it as too fast for a second exponential.
        return 2.0 if light and degrees[0] <= 1 else math.inf
    if term.function.startswith("log"):
        return 0.0 if degrees[0] < math.inf else 1.0
    return max(degrees) / (2 if term.function == "sqrt" else 1)
