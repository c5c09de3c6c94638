"""The unit and time of each row: where they come from, and the errors when they are unclear."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg.arrays import Indices
from bayesreg.design.periods import show
from bayesreg.design.sources import Source
from bayesreg.design.table import INDEX, TIME, UNIT, Frame
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)

DECLARE = (
    'For a panel pass unit= and time=, as in unit="firm", time="year". For one series pass time= '
    "alone."
)


def with_panel(source: S, time: Any, unit: Any) -> tuple[S, dict[str, str]]:
    """Add the time and the unit, where given. Also return the name of each, by its key."""
    names = {}
    for key, given, argument in ((TIME, time, "time"), (UNIT, unit, "unit")):
        if given is None:
            continue
        column = source.own_column(given) or given
        several = isinstance(column, list | tuple) and 0 < len(column) < 5
        if several and all(isinstance(name, str) and source.head.has(name) for name in column):
            raise DataError(f"{argument} takes the name of one column. Combine them into one.")
        source = source.with_column(key, column, argument)
        names[key] = source.aliases.get(key, argument)
    if names.get(TIME) == INDEX:
        names[TIME] = str(source.head.index.name or "the index")
    return source, names


def default_time(frame: Frame) -> str | None:
    """The index, if it holds dates or periods."""
    return INDEX if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) else None


def time_column(fitted: Source, new: Frame) -> str | None:
    """Where new rows have the time that a fit was given, or had by default."""
    name = fitted.aliases.get(TIME)
    if name is None and TIME not in getattr(fitted, "attached", ()):
        name = default_time(fitted.head)
    if name is None:
        return None
    own = str(fitted.head.index.name) if name == INDEX else name
    return own if new.has(own) else default_time(new)


def unit_without_time(subject: str) -> DataError:
    """Return the error for units whose rows have no known order."""
    return DataError(
        f"unit= without time= leaves the order of each unit's rows unknown, and {subject} depends "
        'on it. Pass time= too, as in time="year".'
    )


def repeated_period(names: dict[str, str], time: object, unit: object = None) -> DataError:
    """Return the error for a period that a series has twice."""
    if UNIT in names:
        return DataError(
            f"{names[UNIT]} {unit} has more than one row where {names[TIME]} is {show(time)}. "
            "Drop or combine the repeated rows, or pass as unit= a column that tells them apart."
        )
    return DataError(
        f"There is more than one row where {names[TIME]} is {show(time)}, but a series has one "
        'row a period. For a panel pass unit=, as in unit="firm". Otherwise drop or combine the '
        "repeated rows."
    )


def refuse_repeats(
    names: dict[str, str], cells: Indices, times: pd.Index, units: pd.Index | None
) -> None:
    """Refuse a repeat among cells, each a unit's code * len(times) + a time's code."""
    ordered = np.sort(cells)
    if len(repeats := ordered[1:][np.diff(ordered) == 0]):
        unit, time = divmod(int(repeats[0]), len(times))
        raise repeated_period(names, times[time], None if units is None else units[unit])
