"""From a formula and data to the sufficient statistic, and back to the rows when needed.

    data/                   any kind of data as tables of plain columns, and their roles
    formula/                text to terms, and a table to each factor's values
    build, recipe           the arguments as a recipe, and the rows of a table that it keeps
    panel, lags, row_order  each row's unit and time, and the terms that depend on them
    passes, moments         the passes over the data that make the statistic
    design, prediction      the result, and its columns for new rows
    rows, reread            the fitted rows again; `subsample` picks some
    regressors, changes     how each variable can change, and what that does to the columns
    instrumented            a design that also has endogenous regressors and instruments
    comparison              whether two designs have the same rows

This is the only layer that knows patsy, polars or Dask.
"""

from bayesreg.design.build import ExtraColumns, RowOptions, from_arrays, from_formula
from bayesreg.design.changes import MovedTerms, new_blocks, with_values
from bayesreg.design.comparison import columns_match, observation_mismatch, pair_rows
from bayesreg.design.crossed import statistic_of
from bayesreg.design.data.frame import match_labels
from bayesreg.design.data.table import Role, Table
from bayesreg.design.data.values import as_float
from bayesreg.design.design import Design
from bayesreg.design.formula.environment import Environment, capture
from bayesreg.design.formula.layout import Layout, TermColumns
from bayesreg.design.formula.patsy_internals import sorted_levels
from bayesreg.design.instrumented import InstrumentedDesign, from_instrumented_formula
from bayesreg.design.outcome import Outcome
from bayesreg.design.panel import absent_role, periods_of
from bayesreg.design.regressors import Regressor, Regressors
from bayesreg.design.rows import Rows
from bayesreg.design.subsample import subsample

__all__ = [
    "Design",
    "Environment",
    "ExtraColumns",
    "InstrumentedDesign",
    "Layout",
    "MovedTerms",
    "Outcome",
    "Regressor",
    "Regressors",
    "Role",
    "RowOptions",
    "Rows",
    "Table",
    "TermColumns",
    "absent_role",
    "as_float",
    "capture",
    "columns_match",
    "from_arrays",
    "from_formula",
    "from_instrumented_formula",
    "match_labels",
    "new_blocks",
    "observation_mismatch",
    "pair_rows",
    "periods_of",
    "sorted_levels",
    "statistic_of",
    "subsample",
    "with_values",
]
