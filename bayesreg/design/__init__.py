"""From a formula and data to the sufficient statistic, and back to the rows when needed.

    tokens, terms, factors      text to terms, with names bound to columns and functions
    values, table, sources      any kind of data as tables of plain columns (partitions: Dask)
    evaluation, recipe          one table to factor values and kept rows
    levels, transforms, layout  what is learnt from the rows, and the columns it gives
    periods, panel              the data's regular steps, and each row's unit and time
    lag_calls, lags, order      lag, lead and diff as columns; shifts that row order misleads
    passes, moments             the fold that makes the statistic
    design, rows, prediction    the result, and what it can be asked

This is the only layer that knows patsy, polars or Dask.
"""

from bayesreg.design.build import ExtraColumns, RowOptions, from_arrays, from_formula
from bayesreg.design.comparison import columns_match, observation_mismatch, pair_rows
from bayesreg.design.data.roles import Role
from bayesreg.design.design import Design
from bayesreg.design.formula.environment import Environment, capture
from bayesreg.design.formula.layout import Layout, TermColumns
from bayesreg.design.moments import statistic_of
from bayesreg.design.panel import absent_role, periods_of
from bayesreg.design.rows import Rows
from bayesreg.design.subsample import subsample

__all__ = [
    "Design",
    "Environment",
    "ExtraColumns",
    "Layout",
    "Role",
    "RowOptions",
    "Rows",
    "TermColumns",
    "absent_role",
    "capture",
    "columns_match",
    "from_arrays",
    "from_formula",
    "observation_mismatch",
    "pair_rows",
    "periods_of",
    "statistic_of",
    "subsample",
]
