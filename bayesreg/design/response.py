"""The way back from a response such as log(wage) or diff(log(gdp)) to the column it is made from.

Only functions that are known to be strictly monotone are undone. Trying a function on the data
would say nothing about the values beyond them, which is where a prediction's tails lie.
"""

import ast
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import patsy.builtins

from bayesreg._util.arrays import Array
from bayesreg.design.design import Design
from bayesreg.design.formula import operations
from bayesreg.design.formula.factors import Factor, Lag
from bayesreg.exceptions import FormulaError
from bayesreg.hypotheses.monotone import Monotone, Step


def _step(function: str, exponent: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Step:
    return Step(function, exponent, scale, shift)


def _exponential(base: float) -> list[Step]:
    return [_step("identity", scale=np.log(base)), _step("exp")]


#: The steps that undo each function.
_INVERSES: list[tuple[object, list[Step]]] = [
    (patsy.builtins.I, []),
    (operations.log, [_step("exp")]),
    (np.log, [_step("exp")]),
    (np.log2, _exponential(2)),
    (np.log10, _exponential(10)),
    (np.log1p, [_step("expm1")]),
    (np.sqrt, [_step("^", 2.0)]),
    (np.arcsinh, [_step("sinh")]),
]


class Link(NamedTuple):
    """An expression that is a function of one column, which may itself be a difference."""

    factor: Factor
    steps: list[Step] | None  # that undo it; None if it cannot be undone
    difference: Lag | None  # the call of diff that its column is

    def undo(self, values: Array) -> Array:
        """The column's values, given the expression's."""
        return Monotone.chain(self.steps or ()).forward(values)


@dataclass(frozen=True)
class Response:
    """A response as a chain of links: I(100 * diff(log(gdp))), and then log(gdp)."""

    links: tuple[Link, ...]

    @classmethod
    def of(cls, design: Design) -> "Response":
        """Follow a design's response inwards, as far as it can be undone."""
        calls = design.lags.calls if design.lags else ()
        differences = {call.name: call for call in calls if call.difference and call.periods}
        factor, links = design.recipe.all_factors[0], []
        while True:
            steps = [] if factor.code is None else _undo(factor.tree, factor.scope)
            difference = None if steps is None else differences.get(factor.variables[0])
            links.append(Link(factor, steps, difference))
            if difference is None:
                return cls(tuple(links))
            factor = difference.operand

    @property
    def variable(self) -> str | None:
        """The column on the original scale, or None if the response cannot be undone."""
        *outer, inner = self.links
        linear = all(step.function == "identity" for link in outer for step in link.steps or ())
        return inner.factor.variables[0] if linear and inner.steps is not None else None

    def require_variable(self, subject: str) -> str:
        """`variable`, or an error that says which responses have one."""
        if self.variable is None:
            raise FormulaError(
                f"{subject} needs the way back from {self.links[0].factor.name} to one column, "
                "which is known for log, log2, log10, log1p, sqrt, asinh, fractional powers, "
                "arithmetic with constants, and diff of these. Put what is inside the outermost "
                "such function in a column of the data, and fit again."
            )
        return self.variable

    @property
    def differences(self) -> dict[str, float]:
        """Each call of diff, with the multiple of its operand's lag that the response subtracts."""
        found, slope = {}, 1.0
        for link in self.links:
            if link.difference is not None:
                slope /= float(np.prod([step.scale for step in link.steps or ()]))
                found[link.difference.name] = slope
        return found

    def inverse(self, past: Array | float = 0.0) -> Monotone:
        """`variable` as a function of the response, where its differences subtracted `past`."""
        steps = [step for link in self.links for step in link.steps or ()]
        return Monotone.chain([Step("identity", 1.0, 1.0, past), *steps])


def original_values(design: Design, variable: str) -> tuple[Array, Array]:
    """A column on the rows of the fit, and the response beside it."""
    blocks = design.fold(
        lambda rows, raw: [np.array([np.asarray(raw.columns[variable], float), rows.y])],
        operator.add,
        [variable],
        expand=False,
    )
    values, y = np.hstack(blocks)
    return values, y


def _undo(node: ast.expr, scope: dict[str, object]) -> list[Step] | None:
    """The steps from an expression back to its column, if that appears once."""
    inner: ast.expr
    steps: Sequence[Step] | None
    match node:
        case ast.Name(id=name):
            return None if name in scope else []
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            steps = [_step("identity", scale=-1.0)]
        case ast.BinOp(left=left, op=op, right=right):
            first, second = _constant(left, scope), _constant(right, scope)
            inner, steps = left if first is None else right, _undo_arithmetic(op, first, second)
        case ast.Call(func=function, args=[inner, *rest], keywords=keywords):
            others = [_constant(arg, scope) for arg in (*rest, *(k.value for k in keywords))]
            steps = _undo_call(_named(function, scope), others)
        case _:
            return None
    further = None if steps is None else _undo(inner, scope)
    return None if steps is None or further is None else [*steps, *further]


def _undo_arithmetic(
    op: ast.operator, left: float | None, right: float | None
) -> list[Step] | None:
    """Undo x op c, or c op x. A reciprocal jumps at zero, and a whole power may turn there."""
    c = right if left is None else left
    if c is None:
        return None
    if isinstance(op, ast.Add) or (isinstance(op, ast.Sub) and left is None):
        return [_step("identity", shift=-c if isinstance(op, ast.Add) else c)]
    if isinstance(op, ast.Sub):
        return [_step("identity", scale=-1.0, shift=c)]
    if c and (isinstance(op, ast.Mult) or (isinstance(op, ast.Div) and left is None)):
        return [_step("identity", scale=1 / c if isinstance(op, ast.Mult) else c)]
    if isinstance(op, ast.Pow) and left is None and c > 0 and c % 1:
        return [_step("^", 1 / c)]
    return None


def _undo_call(function: object, others: list[float | None]) -> list[Step] | None:
    if not others:
        return next((steps for known, steps in _INVERSES if function is known), None)
    if function is operations.log and others[0] is not None:
        return _exponential(others[0])
    is_power = function is operations.power or function is np.power
    return _undo_arithmetic(ast.Pow(), None, others[0]) if is_power and len(others) == 1 else None


def _named(node: ast.expr, scope: dict[str, object]) -> object:
    """What a name such as np.log stands for; None for a column, or anything but a name."""
    if isinstance(node, ast.Attribute):
        return getattr(_named(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _constant(node: ast.expr, scope: dict[str, object]) -> float | None:
    """The value of arithmetic on numbers, or None for any other expression."""
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        parts = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        values = [_constant(part, scope) for part in parts]
        return None if None in values else float(operations.OPERATORS[type(node.op)](*values))
    value = node.value if isinstance(node, ast.Constant) else _named(node, scope)
    return float(value) if isinstance(value, Real) else None
