"""Gathers what is drawn over the data: predictions along one variable, and replicated responses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.design import Design, Rows, subsample
from bayesreg.exceptions import BayesRegError, FormulaError, IdentificationError, listing, suggest
from bayesreg.report.plots.data import Curve
from bayesreg.report.plots.figures import short
from bayesreg.results.estimates import Estimates
from bayesreg.results.prediction import PredictionResults

_MOST_POINTS = 5000  # in a scatter; more are a blot
_MOST_REPLICATED = 50_000  # rows
_GRID = 100
_MOST_LEVELS = 60
_NEW_GROUP = "(new)"


def _count(shown: int, design: Design) -> str:
    return "" if shown == design.statistic.n else f"{shown:,} of {design.statistic.n:,} rows"


def prediction_curve(fit: Estimates, x: Any, at: Any, adjust: bool, alpha: float) -> Curve:
    """Predictions as `x` runs over its range and the other variables are held."""
    design = fit.model.design
    variables, categorical = design.predictors, design.categorical_predictors
    _check_variable("x", x, variables)
    rows, raw = subsample(design, _MOST_POINTS, variables)
    held = {name: _typical(raw[name], name in categorical) for name in variables if name != x}
    if design.absorbed is not None and design.levels is not None and design.absorbed != x:
        held[design.absorbed] = design.levels[int(np.bincount(np.asarray(rows.absorbed)).argmax())]
    elif design.grouping is not None and design.grouping not in variables:
        held[design.grouping] = _NEW_GROUP
    held |= _read_at(at, x, [*variables, *filter(None, [design.grouping])])

    grid, levels = _grid(x, raw[x], x in categorical)
    new = design.rows_with(held, {x: grid})
    if design.weighted:
        new = replace(new, weights=np.full(len(grid), design.statistic.mean_weight))
    # As rows of the fit, or AR errors would read the grid as the periods that follow it.
    table = PredictionResults(fit._solution, new, fitted=True).summary_frame(alpha)
    if table["mean"].isna().all():
        raise IdentificationError(
            f"The data do not identify the curve at {listing(_shown(design, held), 6)}. Use at= to "
            "hold those columns at values that occur together."
        )
    y, adjust = rows.y, adjust and bool(_shown(design, held))
    if adjust:
        y = y - _expected(fit, rows, held) + _expected(fit, design.rows_with(held, raw), held)
    label = "adjusted data" if adjust else "data"
    notes = _shown(design, held) + ["the mean weight"] * design.weighted
    note = "; ".join(
        filter(None, [_count(len(y), design), f"at {listing(notes, 6)}" * bool(notes)])
    )
    if levels is None:
        return Curve(x, design.response, grid, None, table, raw[x], y, label, note)
    positions = pd.Index(grid).get_indexer(raw[x])
    known = positions >= 0
    grid = np.arange(len(levels))
    return Curve(x, design.response, grid, levels, table, positions[known], y[known], label, note)


def _check_variable(argument: str, name: Any, variables: Any) -> None:
    if not isinstance(name, str) or name not in variables:
        known = f"It reads {listing(variables)}." if variables else "It reads none."
        raise FormulaError(
            f"{argument} must name a column of the data that the model reads, not {name!r}."
            f"{suggest(name, variables)} {known}"
        )


def _read_at(at: Any, x: str, variables: list[str]) -> dict[str, Any]:
    if at is None:
        return {}
    if not isinstance(at, Mapping | pd.Series) or any(np.ndim(v) for _, v in at.items()):
        raise BayesRegError(
            f"at must give one value for each column, as in {{'z': 1}}, not {at!r}."
        )
    for name, value in at.items():
        _check_variable("Each key of at", name, variables)
        if pd.isna(value):
            raise BayesRegError(f"at gives a missing value for {name}. Give a value to hold it at.")
    return {str(name): value for name, value in at.items() if name != x}


def _typical(column: Any, categorical: bool) -> Any:
    """The mean of numbers, and the commonest value of anything else."""
    if column.ndim > 1:
        return column.mean(axis=0)
    if column.dtype.kind in "fiu" and not categorical:
        return float(column.mean())
    counts = column.value_counts(sort=False)
    if len(counts) > _MOST_LEVELS and column.dtype.kind in "fiuM":  # as under I(x > 0)
        return column.dropna().sort_values().iloc[column.count() // 2]
    return counts.idxmax()


def _grid(name: str, column: Any, categorical: bool) -> tuple[Any, list[str] | None]:
    """The values to predict at, and their labels if they are levels and not a continuum."""
    if column.ndim > 1:
        raise BayesRegError(f"{name} holds several columns, so it cannot be the x axis.")
    values = column.dropna().drop_duplicates()
    ordered = column.dtype.kind in "fiuM"
    if ordered and not categorical and column.dtype.kind != "M":
        return np.linspace(float(values.min()), float(values.max()), _GRID), None
    mixed = column.dtype == object and len(set(map(type, values))) > 1
    values = values.sort_values(key=(lambda v: v.map(str)) if mixed else None, ignore_index=True)
    if ordered and (len(values) > _MOST_LEVELS or not categorical):
        return values.iloc[np.unique(np.linspace(0, len(values) - 1, 3 * _GRID).astype(int))], None
    return values, [str(value) for value in values]


def _shown(design: Design, held: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} = {short(value)}"
        if isinstance(value, float)
        else f"{name} = {'its mean' if np.ndim(value) else value}"
        for name, value in held.items()
        if name != design.constant_name
    ]


def _expected(fit: Estimates, rows: Rows, held: Mapping[str, Any]) -> Array:
    """x'β, with each row's group effect if the curve is for one group."""
    design, solution = fit.model.design, fit._solution
    group = held.get(design.grouping or "", _NEW_GROUP)
    if design.absorbed is None and (design.levels is None or group not in design.levels):
        return rows.X @ solution.posterior.centre()
    return solution.problem.likelihood.point_prediction(rows, solution.posterior, fitted=True)


def replicates(
    fit: Estimates, count: int, rng: np.random.Generator
) -> tuple[Array, Iterator[Array], str]:
    """The responses, `count` simulations of them from the fit, and a note if some are left out."""
    design, solution = fit.model.design, fit._solution
    likelihood = solution.problem.likelihood
    # An error model may tie rows to each other, and holds them all in memory anyway.
    rows = subsample(design, _MOST_REPLICATED)[0] if fit.model.errors is None else design.rows()
    sample, step = solution.posterior.sample(count, rng), max(2**21 // len(rows.y), 1)
    blocks = (
        likelihood.simulate(rows, sample.take(slice(start, start + step)), rng, fitted=True)
        for start in range(0, count, step)
    )
    return rows.y, (y for block in blocks for y in block), _count(len(rows.y), design)
