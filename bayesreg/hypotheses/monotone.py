"""Recognise a monotone function of one linear combination or parameter.

Such a quantity needs no simulation: Pr(exp(β) − 1 < y) is Pr(β < log(1 + y)).
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from bayesreg._util.arrays import Array
from bayesreg.hypotheses.tree import Call, Linear, Sum, canonical


class Step(NamedTuple):
    """The map x → scale · function(x) + shift."""

    function: str
    exponent: float  # of "^"
    scale: float
    shift: float | Array  # or one for each of several quantities


class _Rule(NamedTuple):
    """A monotone function with its inverse and log derivative. Only "^" reads the exponent p."""

    forward: Callable[[Array, float], Array]
    inverse: Callable[[Array, float], Array]
    log_slope: Callable[[Array, float], Array]
    domain: float  # the least argument
    image: float  # the least value


_INF, _LN10 = np.inf, np.log(10)
_RULES = {
    "identity": _Rule(lambda x, p: x, lambda y, p: y, lambda x, p: np.zeros_like(x), -_INF, -_INF),
    "exp": _Rule(lambda x, p: np.exp(x), lambda y, p: np.log(y), lambda x, p: x, -_INF, 0),
    "expm1": _Rule(lambda x, p: np.expm1(x), lambda y, p: np.log1p(y), lambda x, p: x, -_INF, -1),
    "sinh": _Rule(
        lambda x, p: np.sinh(x),
        lambda y, p: np.arcsinh(y),
        lambda x, p: np.logaddexp(x, -x) - np.log(2),
        -_INF,
        -_INF,
    ),
    "log": _Rule(lambda x, p: np.log(x), lambda y, p: np.exp(y), lambda x, p: -np.log(x), 0, -_INF),
    "log10": _Rule(
        lambda x, p: np.log10(x), lambda y, p: 10**y, lambda x, p: -np.log(x * _LN10), 0, -_INF
    ),
    "log1p": _Rule(
        lambda x, p: np.log1p(x), lambda y, p: np.expm1(y), lambda x, p: -np.log1p(x), -1, -_INF
    ),
    "share": _Rule(  # x / (1 + x), in forms that hold at 0 and at infinity
        lambda x, p: np.where(x > 1, 1 / (1 + 1 / x), x / (1 + x)),
        lambda y, p: np.where(y < -1, 1 / (1 / y - 1), y / np.maximum(1 - y, 0)),
        lambda x, p: -2 * np.log1p(x),
        -1,
        -_INF,
    ),
    "^": _Rule(
        lambda x, p: np.abs(x) ** p,  # abs, since 1 / -0.0 is -inf
        lambda y, p: np.abs(y) ** (1 / p),
        lambda x, p: np.log(abs(p)) + xlogy(p - 1, x),
        0,
        0,
    ),
}


@dataclass(frozen=True, eq=False)
class Monotone:
    """A strictly monotone function of `base`, which is a `Linear` or a parameter's name.

    It is defined where the base lies between `lower` and `upper`.
    """

    base: Linear | str
    lower: float
    upper: float
    steps: tuple[Step, ...]

    @classmethod
    def chain(cls, steps: Sequence[Step]) -> "Monotone":
        """Some steps on the whole line. Each is constant below its function's domain."""
        return cls("x", -_INF, _INF, tuple(steps))

    @property
    def increasing(self) -> bool:
        return sum((step.scale < 0) + (step.exponent < 0) for step in self.steps) % 2 == 0

    def forward(self, x: ArrayLike) -> Array:
        """The function of the base's value: its limit at the domain's edge, NaN beyond."""
        return self._follow(x)[0]

    def log_slope(self, x: ArrayLike) -> Array:
        """log |forward′(x)|."""
        return self._follow(x)[1]

    def inverse(self, y: ArrayLike) -> Array:
        """The base's value at which the function is y, or the domain's nearer edge."""
        with np.errstate(all="ignore"):
            return np.clip(_undo(self.steps, np.asarray(y, float)), self.lower, self.upper)

    def _follow(self, start: ArrayLike) -> tuple[Array, Array]:
        x = np.asarray(start, float)
        x = np.where((self.lower <= x) & (x <= self.upper), x, np.nan)
        log_slope = np.where(np.isnan(x), np.nan, 0.0)
        with np.errstate(all="ignore"):
            for step in self.steps:
                rule = _RULES[step.function]
                x = np.maximum(x, rule.domain)  # rounding may have left the edge
                log_slope = log_slope + rule.log_slope(x, step.exponent) + np.log(abs(step.scale))
                x = _apply(step, x)
        return x, log_slope


def find_monotone(tree: Sum, k: int, positive: Collection[str]) -> Monotone | None:
    """Read the tree as a chain of monotone steps, if it is one."""
    chain = _decompose(tree, k)
    if chain is None:
        return None
    base, steps = chain
    domain = np.array([0 if isinstance(base, str) and base in positive else -_INF, _INF])
    image = domain.copy()  # where the steps so far take the two ends of the domain
    with np.errstate(all="ignore"):
        for done, step in enumerate(steps):
            least = _RULES[step.function].domain
            if image.min() < least:
                # A whole power or a ratio goes on below its edge, where it turns or jumps.
                goes_on = step.function in ("^", "share") and step.exponent % 1 == 0
                if image.max() <= least or goes_on:
                    return None
                end = image.argmin()
                domain[end], image[end] = _undo(steps[:done], np.array(float(least))), least
            image = _apply(step, image)
    if not domain[0] < domain[1]:
        return None
    return Monotone(base, float(domain[0]), float(domain[1]), tuple(steps))


def _decompose(tree: Sum, k: int) -> tuple[Linear | str, list[Step]] | None:
    """The base, and the steps from it outwards."""
    steps: list[Step] = []
    while len(tree.terms) == 1:
        [(term, scale)] = tree.terms.items()
        if isinstance(term, str):
            return term, [Step("identity", 1.0, scale, tree.constant), *steps]
        if not isinstance(term, Call):
            break
        if (share := _as_linear_fraction(term)) is not None and scale:
            inner, at_zero, rise = share
            steps.insert(0, Step("share", 1.0, scale * rise, tree.constant + scale * at_zero))
            tree = inner
            continue
        function, exponent = ("^", 0.5) if term.function == "sqrt" else (term.function, 1.0)
        if term.function == "^":
            exponent = 0.0 if term.arguments[1].terms else term.arguments[1].constant
        if function not in _RULES or exponent == 0 or scale == 0:
            return None
        steps.insert(0, Step(function, exponent, scale, tree.constant))
        tree = term.arguments[0]
    linear = tree.linear(k)
    return (linear, steps) if tree.terms and linear is not None else None


def _as_linear_fraction(call: Call) -> tuple[Sum, float, float] | None:
    """Read (au + b) / (cu + d) as b/d + (a/c − b/d) x / (1 + x); return x = cu/d and those two."""
    if call.function != "*" or len(call.arguments) != 2:
        return None
    for top, other in call.arguments, call.arguments[::-1]:
        (term, weight), *more = other.terms.items()
        if more or other.constant or not isinstance(term, Call) or term.function != "^":
            continue
        bottom, exponent = term.arguments
        if exponent.terms or exponent.constant != -1 or len(top.terms) + len(bottom.terms) != 2:
            continue
        [(u, a)], [(v, c)], d = top.terms.items(), bottom.terms.items(), bottom.constant
        if canonical(u) != canonical(v) or c == 0 or d == 0:
            continue
        if rise := weight * (a / c - top.constant / d):
            return Sum({u: c / d}), weight * top.constant / d, rise
    return None


def _apply(step: Step, x: Array) -> Array:
    return step.scale * _RULES[step.function].forward(x, step.exponent) + step.shift


def _undo(steps: Sequence[Step], y: Array) -> Array:
    for step in reversed(steps):
        rule = _RULES[step.function]
        y = rule.inverse(np.maximum((y - step.shift) / step.scale, rule.image), step.exponent)
    return y
