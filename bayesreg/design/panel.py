"""The unit and time of each row: where they come from, and the errors when they are unclear."""

from typing import TypeVar

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices, Mask
from bayesreg.design.data.diagnosis import refuse_padding, refuse_two_encodings
from bayesreg.design.data.frame import INDEX, Frame
from bayesreg.design.data.inputs import column_name
from bayesreg.design.data.periods import Calendar, show
from bayesreg.design.data.sources import Source
from bayesreg.design.data.table import Role
from bayesreg.design.data.values import Values, factorize
from bayesreg.design.formula.levels import locate
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)

_UNNAMED = "the index"
DECLARE = (
    'For a panel pass unit= and time=, as in unit="firm", time="year". For one series pass time= '
    "alone."
)


def with_panel(source: S, time: object, unit: object) -> S:
    """Add the time and the unit, where given, each by name or values."""
    for role, given, argument in ((Role.TIME, time, "time"), (Role.UNIT, unit, "unit")):
        if given is None:
            continue
        column = column_name(source, given) or given
        names = column if isinstance(column, list | tuple) and len(column) < 5 else ()
        if names and all(isinstance(name, str) and source.head.has(name) for name in names):
            raise DataError(f"{argument} takes the name of one column. Combine them into one.")
        source = source.with_column(role, column, argument)
        name = source.aliases.get(role, argument)
        if name == INDEX:
            name = str(source.head.index.name or _UNNAMED)
        source = source.with_roles(source.roles | {role: name})
    return source


def default_time(frame: Frame) -> str | None:
    """The index, if it holds dates or periods."""
    return INDEX if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) else None


def with_default_time(source: S) -> S:
    """Make an index of dates the time, if none is declared."""
    time = None if Role.TIME in source.roles else default_time(source.head)
    return with_panel(source, time, None)


def like_fitted(new: S, fitted: Source, calendar: Calendar | None) -> S:
    """Add the time and the unit that new rows have under the fit's names, or as a date index."""
    time = default_time(fitted.head) if calendar is None else fitted.aliases.get(Role.TIME)
    if time is not None:
        time = str(fitted.head.index.name) if time == INDEX else time
        if not new.head.has(time):
            time = default_time(new.head) if calendar is None or calendar.kind == "dates" else None
    unit = fitted.aliases.get(Role.UNIT)
    return with_panel(new, time, unit if unit and new.head.has(unit) else None)


def periods_of(calendar: Calendar, column: Values) -> tuple[Indices, Mask]:
    """Return the period of each time in a column, and flag the rows that have one."""
    codes, times = factorize(column, "time")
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


def absent_role(role: Role, name: str, purpose: str) -> DataError:
    """Return the error for new rows that lack the time or the unit."""
    argument = role.name.lower()
    if name == argument:
        advice = f"Fit with the name of a column as {argument}=, and give the new rows that column."
    else:
        advice = "Give them an index of dates." if name == _UNNAMED else f"Add the column {name!r}."
    return DataError(f"Each new row needs its {argument}, {purpose}. {advice}")


def unit_without_time(subject: str) -> DataError:
    """Return the error for units whose rows have no known order."""
    return DataError(
        f"unit= without time= leaves the order of each unit's rows unknown, and {subject} depends "
        'on it. Pass time= too, as in time="year".'
    )


def repeated_period(names: dict[Role, str], time: object, unit: object = None) -> DataError:
    """Return the error for a period that a series has twice."""
    where = f"where {names[Role.TIME]} is {show(time)}"
    if Role.UNIT in names:
        return DataError(
            f"{names[Role.UNIT]} {unit} has more than one row {where}. "
            "Drop or combine the repeated rows, or pass as unit= a column that tells them apart."
        )
    return DataError(
        f"There is more than one row {where}, but a series has one "
        'row a period. For a panel pass unit=, as in unit="firm". Otherwise drop or combine the '
        "repeated rows."
    )
