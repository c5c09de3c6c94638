"""Checks of the scalar arguments that many public calls share."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError, suggest


def check_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value of `argument` that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        options = ", ".join(map(repr, choices))
        raise BayesRegError(
            f"{argument} must be one of {options}, not {value!r}.{suggest(value, choices)}"
        )


def check_probability(argument: str, value: Any) -> float:
    """Return a level or tail probability, refusing percentages and the like."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        percent = isinstance(value, numbers.Real) and 1 < float(value) < 100
        hint = f" For {value}% write {float(value) / 100:g}." if percent else ""
        raise BayesRegError(f"{argument} must lie strictly between 0 and 1, not {value!r}.{hint}")
    return float(value)


def check_count(argument: str, value: Any, least: int = 1) -> int:
    """Return a whole number of draws."""
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not whole or value < least:
        raise BayesRegError(
            f"{argument} must be a whole number of at least {least}, not {value!r}."
        )
    if value > 10**9:
        raise BayesRegError(f"{argument} must be at most a billion, not {value!r}.")
    return int(value)


def as_numbers(argument: str, value: Any) -> Array:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise BayesRegError(f"{argument} must be a number or numbers, not {value!r:.60}.") from None


def generator(seed: Any) -> np.random.Generator:
    """A generator from a user's seed; never NumPy's global one."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise BayesRegError(
            f"seed must be None, a nonnegative whole number or a NumPy Generator, not {seed!r}."
        ) from None
