"""Gathers each series' forecasts and its past, for a fan chart."""

import operator

import numpy as np
import pandas as pd

from bayesreg.design import Design, Role, Rows, periods_of
from bayesreg.design.data.table import Table
from bayesreg.report.plots.figures import MOST_SUBPLOTS
from bayesreg.report.plots.predictions import Fan

_PAST = 4  # observed periods drawn for each that is forecast
_LEAST_PAST = 20


def fans(
    design: Design, rows: Rows, table: pd.DataFrame, variable: str | None
) -> tuple[list[Fan], str]:
    """The first few series among new rows, and a note on any others; none if they are not series.

    `variable` is the column that was predicted, if that is not the response.
    """
    if rows.times is None or design.calendar is None or (design.units and rows.units is None):
        return [], ""
    periods, dated = periods_of(design.calendar, rows.times)
    new = _cells(rows, periods)[dated].query("unit >= 0").sort_values(["unit", "period"])
    if new.duplicated().any() or new["period"].nunique() < 2:
        return [], ""

    def observed(block: Rows, raw: Table) -> list[pd.DataFrame]:
        y = block.y if variable is None else raw.columns[variable]
        return [_cells(block, block.periods).assign(time=raw.columns[Role.TIME], y=y)]

    blocks = design.fold(observed, operator.add, [variable] if variable else [], expand=False)
    past, found = pd.concat(blocks).sort_values("period"), []
    names, units = design.totals.labels.get(Role.UNIT, ()), new["unit"].unique()
    for unit in units[:MOST_SUBPLOTS]:
        at = new.index[new["unit"] == unit]
        own = past[past["unit"] == unit].tail(max(_PAST * len(at), _LEAST_PAST))
        title = str(names[unit]) if unit < len(names) else "a new unit" * bool(design.units)
        times = pd.Index(rows.times[at])
        found.append(Fan(title, table.iloc[at].set_axis(times), own.set_index("time")["y"]))
    return found, f"The first {len(found)} of {len(units):,} units" * (len(found) < len(units))


def _cells(rows: Rows, periods: object) -> pd.DataFrame:
    units = np.zeros(len(rows.X), np.intp) if rows.units is None else rows.units
    return pd.DataFrame({"unit": units, "period": periods})
