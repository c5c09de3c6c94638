"""Builds rows to predict from new data, with the levels and transforms learnt in fitting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.arrays import exog_columns
from bayesreg.design.data.diagnosis import name_rows
from bayesreg.design.data.frame import is_frame
from bayesreg.design.data.inputs import with_grouping, with_weights
from bayesreg.design.data.sources import Memory
from bayesreg.design.data.table import PANEL, Role, Table
from bayesreg.design.data.values import missing_in
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import unseen_level
from bayesreg.design.panel import codes_among
from bayesreg.design.recipe import Piece, Recipe, checked_weights
from bayesreg.design.rows import Reader, Rows, matrix
from bayesreg.exceptions import DataError
from bayesreg.linalg.dummies import Dummies

_MOST_LABELS = 20_000  # of a Series, searched to see whether it is one row


def new_source(exog: Any, variables: Sequence[str], positional: Sequence[str] | None) -> Memory:
    """Read rows to predict. `positional` names the columns of an array, where one is allowed."""
    if isinstance(exog, pd.Series):
        if set(variables) <= set(map(str, exog.index[:_MOST_LABELS])):
            label = 0 if exog.name is None else exog.name
            exog = pd.DataFrame({key: [value] for key, value in exog.items()}, index=[label])
        elif list(variables) == [str(exog.name)] or positional is None:
            exog = exog.to_frame() if exog.name in variables else exog.to_frame().T
    if positional is not None and not is_frame(exog):
        one_row = len(positional) > 1 and np.ndim(exog[:1] if isinstance(exog, list) else exog) == 1
        exog = exog_columns([list(exog)] if one_row else exog, positional)
    if isinstance(exog, list) and exog and all(isinstance(row, dict) for row in exog):
        exog = pd.DataFrame(exog)
    if not is_frame(exog):
        raise DataError(
            "To predict, pass a frame in memory or a dict with the columns "
            f"{list(variables[:20])}, not {type(exog).__name__}."
        )
    return Memory(exog)


@np.errstate(all="ignore")
def new_rows(
    reader: Reader,
    source: Memory,
    weights: object,
    named: dict[Role, str],
    simulated: Indices | None = None,
) -> Rows:
    """Return a row of X for each row of the source; it is NaN where an input is missing.

    `named` has the columns in which to look for each row's absorbed levels or its group. The
    levels must be known in the complete rows or, if given, in those with `simulated` lags.
    """
    recipe = _for_prediction(reader, named)
    if Role.GROUP in named and not source.head.has(named[Role.GROUP]):
        raise DataError(
            f"Prediction needs each row's group in a column named {named[Role.GROUP]!r}. Add that "
            "column to the new data; a label that the fit has not seen predicts a new group."
        )
    source = with_weights(source, weights)
    for role, column in named.items():
        source = with_grouping(source, role, column, "The grouping factor")
    table = source.table(recipe.keys if weights is None else (*recipe.keys, Role.WEIGHTS))
    piece = Piece(recipe, table) if len(table) else None
    values = piece.encode(recipe.codings, reader.factors) if piece and piece.n else {}
    complete = piece.kept(np.arange(len(table))) if piece else np.arange(0)

    def columns(layout: Layout) -> Array:
        if len(complete) == len(table) > 0:
            return matrix(layout, values, slice(None), len(table))
        padded = np.full((len(table), len(layout.names)), np.nan)
        if len(complete):
            padded[complete] = matrix(layout, values, slice(None), len(complete))
        return padded

    offset = np.full(len(table), np.nan) if recipe.offsets else None
    if offset is not None and len(complete):
        offset[complete] = reader.offset(values, slice(None))
    rows = Rows(
        X=columns(reader.layout),
        y=np.full(len(table), np.nan),
        weights=None if weights is None else _positive_weights(table),
        index=table.index,
        positions=np.arange(len(table)),
        Z=None if reader.variance is None else columns(reader.variance),
        absorbed=_absorbed_levels(reader, table, complete if simulated is None else simulated),
        groups=_groups(reader, table),
        offset=offset,
    )
    return _in_panel(rows, reader, source)


def _for_prediction(reader: Reader, named: dict[Role, str]) -> Recipe:
    """The recipe without the response, the weights and whatever else new rows need not have."""
    recipe, needed = reader.recipe, set(reader.factors)
    if absent := [role for factor in recipe.absorbed for role in factor if role not in named]:
        raise DataError(
            f"Prediction needs each row's level of the absorbed factor in a column named "
            f"{recipe.roles[absent[0]]!r}. Add that column to the new data."
        )
    return replace(
        recipe,
        response=None,
        factors=tuple(factor for factor in recipe.factors if factor.name in needed),
        weighted=False,
        counted=False,
        roles=named,
        missing="drop",
    )


def own_weights(source: Memory, recipe: Recipe, usual: Array) -> Array:
    """The fit's column of weights in new rows, NaN unless positive; `usual` if they lack it."""
    if recipe.weights_column not in source.head.columns:
        return usual
    weights = checked_weights(with_weights(source, recipe.weights_column).table([Role.WEIGHTS]))
    return np.where(weights > 0, weights, np.nan)


def _positive_weights(table: Table) -> Array:
    weights = checked_weights(table)
    if (weights == 0).any():
        raise DataError(
            f"weights are 0 in {name_rows(table.index, weights == 0)}, which would make the "
            "predictive variance infinite. Use positive weights."
        )
    return weights.copy()


def _groups(reader: Reader, table: Table) -> Indices | None:
    """Each row's group: -1 if it is missing, and past the fitted ones if it is new."""
    if (levels := reader.labels.get(Role.GROUP)) is None:
        return None
    if Role.GROUP not in table.columns:
        return np.full(len(table), len(levels))
    return codes_among(levels, *table.coded(Role.GROUP), reader.recipe.roles[Role.GROUP])[0]


def _absorbed_levels(reader: Reader, table: Table, wanted: Indices) -> Indices | None:
    """Each row's level of each absorbed factor, or -1 if it is missing.

    Only the `wanted` rows need a known level: the first period of a model with lags has none.
    """
    columns = []
    for factor, levels in zip(reader.recipe.absorbed, reader.absorbed, strict=True):
        name = reader.recipe.name_of(factor)
        codes, labels = codes_among(levels, *table.crossed(factor), name)
        if len(labels) > len(levels):
            needed = codes[wanted]
            if len(unseen := np.unique(needed[needed >= len(levels)])):
                raise unseen_level(name, labels[unseen], levels)
            codes = np.where(codes < len(levels), codes, -1)
        columns.append(codes)
    return np.column_stack(columns) if columns else None


def without_unidentified(rows: Rows, dummies: Dummies) -> Rows:
    """Mark as missing the rows whose levels no chain of the fit's rows connects."""
    assert rows.absorbed is not None
    if len(dummies.sizes) > 1:
        unknown = ~dummies.identifies(dummies.rows(rows.absorbed))
        rows.X[unknown], rows.absorbed[unknown] = np.nan, -1
    return rows


def _in_panel(rows: Rows, reader: Reader, source: Memory) -> Rows:
    """Give new rows the time and unit that they have. X is NaN where a declared one is missing."""
    roles = reader.recipe.roles
    if not (keys := [key for key in PANEL if key in source.aliases]):
        return rows
    table = source.table(keys)
    if Role.TIME in keys:
        rows = replace(rows, times=table.columns[Role.TIME].copy())
    if Role.UNIT in keys:
        units, _ = codes_among(reader.labels[Role.UNIT], *table.coded(Role.UNIT), roles[Role.UNIT])
        rows = replace(rows, units=units)
    for role in roles.keys() & keys:
        if (missing := missing_in(table.columns[role])) is not None:
            rows.X[missing] = np.nan
    return rows
