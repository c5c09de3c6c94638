"""A fit over its data: predictions along one variable."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.design import Design, Rows, subsample
from bayesreg.exceptions import BayesRegError, IdentificationError, listing
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.problem import Solution
from bayesreg.report.plots.data import Curve
from bayesreg.report.plots.figures import short
from bayesreg.results.margins.request import check_variable
from bayesreg.results.prediction import PredictionResults

_MOST_POINTS = 5000  # in a scatter; more are a blot
_GRID = 100
_MOST_LEVELS = 60
_MOST_COUNTS = 25  # that each get a bar
_NEW_GROUP = "(new)"


def rows_shown(shown: int, design: Design) -> str:
    """A note for a plot that leaves rows out."""
    return "" if shown == design.statistic.n else f"{shown:,} of {design.statistic.n:,} rows"


def prediction_curve(solution: Solution, x: Any, at: Any, adjust: bool, alpha: float) -> Curve:
    """Predictions as `x` runs over its range and the other variables are held."""
    design = solution.problem.likelihood.design
    variables, categorical = design.variables, design.categorical_variables
    check_variable("x", x, variables)
    rows, raw = subsample(design, _MOST_POINTS, variables)
    held = {name: _typical(raw[name], name in categorical) for name in variables if name != x}
    if design.absorbed is not None:
        held |= {name: level for name, level in _commonest_cell(design, rows).items() if name != x}
    elif design.grouping is not None and design.grouping not in variables:
        held[design.grouping] = _NEW_GROUP
    held |= _read_at(at, x, [*variables, *design.effect_columns])

    grid, levels = _grid(x, raw[x], x in categorical)
    new = design.rows_with(held, {x: grid})
    if design.weighted:
        new = replace(new, weights=np.full(len(grid), design.statistic.mean_weight))
    # As rows of the fit, or AR errors would read the grid as the periods that follow it.
    table = PredictionResults(solution, new, fitted=True).summary_frame(alpha)
    if table["mean"].isna().all():
        raise IdentificationError(
            f"The data do not identify the curve at {listing(_shown(design, held), 6)}. Use at= to "
            "hold those columns at values that occur together."
        )
    # A residual added to another prediction is no longer a count or a level.
    additive = solution.problem.likelihood.kind == "continuous"
    y, adjust = rows.y, adjust and additive and bool(_shown(design, held))
    if adjust:
        on_curve = _expected(solution, design.rows_with(held, raw), held)
        y = y - _expected(solution, rows, held) + on_curve
    label = "adjusted data" if adjust else "data"
    shown = _shown(design, held) + (["the mean weight"] if design.weighted else [])
    where = f"at {listing(shown, 6)}" if shown else ""
    note = "; ".join(filter(None, [rows_shown(len(y), design), where]))
    points = raw[x]
    if levels is not None:  # levels are drawn at 0, 1, ...
        positions = pd.Index(grid).get_indexer(points)
        grid, points, y = np.arange(len(levels)), positions[positions >= 0], y[positions >= 0]
    outcomes = _levels(solution)
    if outcomes is not None and design.response_levels is None:
        outcomes = {}  # numbers keep their own axis
    return Curve(x, design.response, grid, levels, table, points, y, label, note, outcomes)


def _levels(solution: Solution) -> dict[float, str] | None:
    """The label of each value of a binary or ordered response."""
    likelihood = solution.problem.likelihood
    if not isinstance(likelihood, OutcomeLikelihood) or likelihood.outcome.levels is None:
        return None
    coding, values = likelihood.design.response_levels, likelihood.outcome.levels.tolist()
    return {v: f"{v:g}" if coding is None else str(coding.labels[int(v)]) for v in values}


def outcome_labels(solution: Solution, y: Array) -> dict[float, str] | None:
    """Those, or the small counts, with the last standing for the rest."""
    most = int(np.quantile(y, 0.995)) + 1
    if solution.problem.likelihood.kind != "count" or most > _MOST_COUNTS:
        return _levels(solution)
    return {float(count): str(count) for count in range(most)} | {float(most): f"{most}+"}


def _commonest_cell(design: Design, rows: Rows) -> dict[str, Any]:
    """The level of each absorbed column, in the combination that has the most rows."""
    cells, counts = np.unique(np.asarray(rows.absorbed), axis=0, return_counts=True)
    pairs = zip(design.absorbed_levels.values(), cells[counts.argmax()], strict=True)
    return {
        str(name): levels[[code]].get_level_values(str(name))[0]
        for levels, code in pairs
        for name in levels.names
    }


def _read_at(at: Any, x: str, variables: list[str]) -> dict[str, Any]:
    if at is None:
        return {}
    if not isinstance(at, Mapping | pd.Series) or any(np.ndim(v) for _, v in at.items()):
        raise BayesRegError(
            f"at must give one value for each column, as in {{'z': 1}}, not {at!r}."
        )
    for name, value in at.items():
        check_variable("Each key of at", name, variables)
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
    if column.dtype.kind in "fiu" and set(values) == {0, 1}:  # a dummy has nothing in between
        return values.sort_values(ignore_index=True), ["0", "1"]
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


def _expected(solution: Solution, rows: Rows, held: Mapping[str, Any]) -> Array:
    """Each row's expected response, with its group's effect only if the curve is for one group."""
    likelihood, design = solution.problem.likelihood, solution.problem.likelihood.design
    group = held.get(design.grouping or "", _NEW_GROUP)
    known = design.levels is not None and group in design.levels
    one_group = design.absorbed is not None or known
    if isinstance(likelihood, ErrorModel) and not one_group:
        return rows.X @ solution.posterior.centre()
    return likelihood.point_prediction(rows, solution.posterior, fitted=True)
