"""The ways to give one number a coefficient: for all, in column order, or by name."""

import dataclasses
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import LARGEST
from bayesreg.exceptions import PriorError, listing, suggest
from bayesreg.hypotheses import Names


class ByName(Mapping[str, float]):
    """A read-only dict of numbers by coefficient name."""

    def __init__(self, names: Sequence[str], values: Array) -> None:
        self._values = dict(zip(names, values.tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        return float(self._values[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


Values: TypeAlias = float | Array | ByName | pd.DataFrame


class Value:
    """Base of the frozen dataclasses here: equal by content, and shown as the call to make them."""

    def _arguments(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        given = {field.name: getattr(self, field.name) for field in fields if field.repr}
        return {name: value for name, value in given.items() if value is not None}

    def _key(self) -> Any:
        return type(self), tuple((name, _hashable(v)) for name, v in self._arguments().items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={_show(value)}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({shown})"

    def _store(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def _hashable(value: Any) -> Any:
    if isinstance(value, ByName):
        return frozenset(value.items())
    if isinstance(value, pd.DataFrame):
        return tuple(value.index), _hashable(value.to_numpy())
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def _show(value: Any) -> str:
    if np.ndim(value) == 2 and (isinstance(value, pd.DataFrame) or value.size > 25):
        return f"<{len(value)} x {len(value)} matrix>"
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, tuple):
        return repr(list(value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)


def number(argument: str, value: object, *, above: float = 0.0, most: float = LARGEST**2) -> float:
    """Return `value` as a float, if it is a number greater than `above` and at most `most`."""
    real: Any = value if isinstance(value, numbers.Real) and not isinstance(value, bool) else np.nan
    if not above < real < np.inf:
        raise PriorError(f"{argument} must be a finite number above {above:g}, not {value!r}.")
    if not LARGEST**-2 <= real <= most:
        raise PriorError(f"{argument} must lie between {LARGEST**-2:g} and {most:g}.")
    return float(real)


def freeze(argument: str, given: Any, *, matrix: bool = False) -> Values:
    """Copy what the user gave into a form that cannot change later."""
    labels, raw = None, given
    if isinstance(given, Mapping):
        labels, raw = list(given), list(given.values())
    elif isinstance(given, pd.Series | pd.DataFrame) and not isinstance(given.index, pd.RangeIndex):
        labels = list(given.index)
    values = _numbers(argument, raw, dimensions=2 if matrix and raw is given else 1)
    if labels is None:
        return float(values) if values.ndim == 0 else values
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        raise PriorError(f"{argument} names a coefficient twice. Give each name once.")
    if values.ndim == 1:
        return ByName(names, values)
    if set(given.columns) != set(labels):
        raise PriorError(f"{argument} needs the same coefficient names on its rows and columns.")
    return pd.DataFrame(_numbers(argument, given[labels], 2), names, names, copy=False)


def _numbers(argument: str, raw: Any, dimensions: int) -> Array:
    forms = "a number, a sequence in column order, or a dict by coefficient name"
    try:
        values = np.array(raw, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise PriorError(f"{argument} must be {forms}, not {raw!r}.") from None
    if values.ndim > dimensions:
        raise PriorError(f"{argument} must be {forms}, not an array of shape {values.shape}.")
    if values.ndim == 2 and values.shape[0] != values.shape[1]:
        raise PriorError(f"{argument} must be a square matrix, not of shape {values.shape}.")
    if np.isnan(values).any():
        raise PriorError(f"{argument} holds a missing value. Give a number, or leave the name out.")
    values.flags.writeable = False
    return values


def entries(values: Values) -> Array:
    """The numbers alone, without their names."""
    return np.asarray(list(values.values()) if isinstance(values, ByName) else values, dtype=float)


def by_column(argument: str, values: Values, names: Names) -> tuple[list[int], Array]:
    """The columns that the numbers belong to, and the number (or matrix row) of each."""
    given, k = entries(values), len(names.coefficients)
    if isinstance(values, ByName | pd.DataFrame):
        found = _look_up(argument, [str(label) for label in values], names)
        if given.ndim == 2 and len(found) > len(given):
            raise PriorError(
                f"A row of {argument} is labelled by a term with several coefficients. Give each "
                "coefficient its own row and column."
            )
        return list(found), given[list(found.values())]
    if isinstance(values, np.ndarray) and len(values) != k:
        raise PriorError(
            f"{argument} has {len(values)} entries but the model has {k} coefficients: "
            f"{listing(names.coefficients)}. Give one for each in that order, or a dict by name."
        )
    return list(range(k)), given if given.ndim else np.full(k, given)


def _look_up(argument: str, labels: Sequence[str], names: Names) -> dict[int, int]:
    """For each column that is named, by itself or by its term, the position of that label."""
    found: dict[int, int] = {}
    for i, label in enumerate(labels):
        if not (columns := names.columns(label)):
            raise PriorError(
                f"The prior's {argument} names {label!r}, which is not a coefficient or a term."
                f"{suggest(label, names.exact)} The coefficients are {listing(names.coefficients)}."
            )
        if twice := [labels[found[j]] for j in columns if j in found]:
            raise PriorError(
                f"{twice[0]!r} and {label!r} in the prior's {argument} name the same "
                "coefficient. Give it once."
            )
        found |= dict.fromkeys(columns, i)
    return found


def stated_belief(name: str, mean: float, sd: float) -> str:
    """One coefficient's prior in words. "+/-" is kept for Monte Carlo errors."""
    return f"{name} (mean {mean:.4g}, sd {sd:.4g})"
