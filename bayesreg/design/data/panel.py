"""The unit and time of each row: where they come from, and the errors when they are unclear."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices, Mask
from bayesreg.design.data.diagnosis import refuse_padding, refuse_two_encodings
from bayesreg.design.data.inputs import column_name
from bayesreg.design.data.periods import Calendar, show
from bayesreg.design.data.sources import Source
from bayesreg.design.data.table import INDEX, TIME, UNIT, Frame
from bayesreg.design.formula.levels import locate
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)

_UNNAMED = "the index"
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
        column = column_name(source, given) or given
        several = isinstance(column, list | tuple) and 0 < len(column) < 5
        if several and all(isinstance(name, str) and source.head.has(name) for name in column):
            raise DataError(f"{argument} takes the name of one column. Combine them into one.")
        source = source.with_column(key, column, argument)
        names[key] = source.aliases.get(key, argument)
    if names.get(TIME) == INDEX:
        names[TIME] = str(source.head.index.name or _UNNAMED)
    return source, names


def default_time(frame: Frame) -> str | None:
    """The index, if it holds dates or periods."""
    return INDEX if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) else None


def with_default_time(source: S, roles: dict[str, str]) -> tuple[S, dict[str, str]]:
    """Make an index of dates the time, if `roles` have none."""
    source, time = with_panel(source, None if TIME in roles else default_time(source.head), None)
    return source, roles | time


def like_fitted(new: S, fitted: Source, calendar: Calendar | None) -> S:
    """Add the time and the unit that new rows have under the fit's names, or as a date index."""
    time = default_time(fitted.head) if calendar is None else fitted.aliases.get(TIME)
    if time is not None:
        time = str(fitted.head.index.name) if time == INDEX else time
        if not new.head.has(time):
            time = default_time(new.head) if calendar is None or calendar.kind == "dates" else None
    unit = fitted.aliases.get(UNIT)
    return with_panel(new, time, unit if unit and new.head.has(unit) else None)[0]


def periods_of(calendar: Calendar, codes: Indices, times: pd.Index) -> tuple[Indices, Mask]:
    """Return each row's period from its position among `times`, and flag those that have one."""
    numbers, used = np.zeros(len(times) + 1, dtype=np.intp), np.unique(codes[codes >= 0])
    if len(used):
        numbers[used] = calendar.number(times[used])
    return numbers[codes], codes >= 0


def codes_among(
    known: pd.Index, codes: Indices, labels: pd.Index, name: str
) -> tuple[Indices, pd.Index]:
    """Turn positions among `labels` into those among `known` and then the labels that it lacks."""
    positions = locate(known, labels)
    unseen = (positions < 0) & np.isin(np.arange(len(labels)), codes)
    if unseen.any():
        positions[unseen] = len(known) + np.arange(unseen.sum())
        known = known.append(labels[unseen])
        refuse_padding(name, known)
        refuse_two_encodings(name, known.tolist())
    return np.append(positions, -1)[codes], known


def absent_role(key: str, name: str, purpose: str) -> DataError:
    """Return the error for new rows that lack the time or the unit."""
    role = "time" if key == TIME else "unit"
    if name == role:
        advice = f"Fit with the name of a column as {role}=, and give the new rows that column."
    else:
        advice = "Give them an index of dates." if name == _UNNAMED else f"Add the column {name!r}."
    return DataError(f"Each new row needs its {role}, {purpose}. {advice}")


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
