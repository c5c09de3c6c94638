"""Which moments a nonlinear quantity has. No finite sample can tell, so its form must."""

import math
from collections.abc import Collection
from typing import TypeAlias

from bayesreg.expressions.meaning import Quantity
from bayesreg.expressions.tree import Call, Sum, Variable

#: The power of each input that a quantity grows like; None stands for several, or any.
Degrees: TypeAlias = dict[Variable | None, float]


def moment_order(quantity: Quantity, order: float) -> float:
    """The order below which the quantity has moments, if its inputs have them below `order`.

    A product of d inputs has moments below order/d. A ratio has none, and nor has the
    exponential of anything with the polynomial tails of a t.
    """
    degrees = _degrees(quantity.tree, quantity.names.positive, light=order == math.inf)
    degree = _total(degrees)
    if degree == math.inf:
        return 0.0
    return order / degree if degree else math.inf


def _total(degrees: Degrees) -> float:
    return sum(max(degree, 0.0) for degree in degrees.values())


def _never_negative(tree: Sum, positive: Collection[str], sign: int = 1) -> bool:
    def term_is(term: Variable | Call) -> bool:
        if not isinstance(term, Call):
            return term in positive
        even = term.function == "^" and term.arguments[1].constant % 2 == 0
        return even or term.function in ("exp", "abs", "sqrt")

    weights = (tree.constant, *tree.terms.values())
    return all(sign * weight >= 0 for weight in weights) and all(map(term_is, tree.terms))


def _degrees(tree: Sum, positive: Collection[str], light: bool) -> Degrees:
    """A sum grows as fast as its fastest term."""
    each = [_term_degrees(term, positive, light) for term in tree.terms]
    if len(each) == 1 and (tree.constant == 0 or min(each[0].values(), default=0) >= 0):
        return each[0]
    return {None: max(map(_total, each), default=0.0)}


def _term_degrees(term: Variable | Call, positive: Collection[str], light: bool) -> Degrees:
    if not isinstance(term, Call):
        return {term: 1.0}
    parts = [_degrees(argument, positive, light) for argument in term.arguments]
    first, fastest = term.arguments[0], max(map(_total, parts))
    if term.function == "*":
        return {key: sum(part.get(key, 0) for part in parts) for part in parts for key in part}
    if term.function == "^":
        return _power_degrees(first, term.arguments[1], parts[0], positive)
    if term.function in ("exp", "expm1"):
        if fastest == 0 or _never_negative(first, positive, sign=-1):
            return {}
        # Any degree above 1 marks it as too fast for a second exponential.
        return {None: 2.0 if light and fastest <= 1 else math.inf}
    if term.function.startswith("log"):
        return {None: 1e-9 if fastest < math.inf else 1.0}
    return {None: fastest / (2 if term.function == "sqrt" else 1)}


def _power_degrees(
    base: Sum, exponent: Sum, degrees: Degrees, positive: Collection[str]
) -> Degrees:
    power = exponent.constant
    if exponent.terms or (power < 0 and not _never_negative(base, positive)):
        return {None: math.inf}
    if power >= 0:
        return {key: power * degree for key, degree in degrees.items()} if power else {}
    if base.constant > 0:  # bounded, and it cancels its own variable, as in g / (1 + g)
        return {key: power for key in base.terms if isinstance(key, str) and len(base.terms) == 1}
    # Positive parameters vanish at zero quickly enough; anything else has a pole there.
    return {None: -power if all(name in positive for name in base.terms) else math.inf}
