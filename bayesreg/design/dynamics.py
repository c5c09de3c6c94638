"""Lags of the response in periods that have not been observed, computed one period at a time.

Each of S simulated paths has lags of its own, so every array here is (S, rows). A lag is taken from
the new rows if they have it, else from the sample, and else from the path.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data.sources import Memory
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values, as_float, is_numeric
from bayesreg.design.design import Design
from bayesreg.design.formula.evaluation import Evaluation
from bayesreg.design.formula.factors import Lag
from bayesreg.design.formula.layout import Layout
from bayesreg.design.lags import History, ambiguous_lag, operand_values
from bayesreg.design.recipe import Piece, Recipe, variables_of
from bayesreg.design.response import Response
from bayesreg.design.rows import matrix
from bayesreg.exceptions import DataError, FormulaError, warn


class Period(NamedTuple):
    """The new rows of one period, on every path. NaN where an input is missing."""

    rows: Indices
    X: Array  # (S, rows, columns) of the columns that differ between paths
    Z: Array | None  # (S, rows, q)


#: Gives the (S, rows) responses of a period.
Respond: TypeAlias = Callable[[Period], Array]


class _Observed(NamedTuple):
    """What the data say of a call's operand, for each new row. NaN where they say nothing."""

    now: Array
    before: Array
    origin: Indices  # the new row whose path gives `before`, or -1
    logical: bool  # the operand is true or false


@dataclass(frozen=True)
class Dynamics:
    """New rows, some of which need the responses of earlier ones."""

    design: Design
    response: Response
    table: Table  # their columns, with every lag that the data give
    periods: Indices
    calls: tuple[Lag, ...]  # those computed from the response, the inner before the outer
    observed: dict[str, _Observed]

    @classmethod
    def of(cls, design: Design, exog: object, levels: bool) -> "Dynamics | None":
        """None if nothing is lagged that depends on the response.

        With `levels`, the lags that a differenced response subtracts are wanted too.
        """
        if (lags := design.lags) is None:
            return None
        response, source = Response.of(design), design.new_source(exog)
        own = [link.difference for link in response.links if link.difference is not None]
        if not (_fed_by(response, lags.needed(source, design.variables)) or (levels and own)):
            return None
        needed = lags.needed(source, [*design.variables, *(call.name for call in own)])
        fed = _fed_by(response, needed)
        calls = tuple(call for call in lags.calls if call in fed or call in own)
        rows, filled = lags.place(source, needed)
        seen = {call.name: _observe(call, rows, lags.history) for call in calls}
        observed = {name: found for name, found in seen.items() if found is not None}
        calls = tuple(call for call in calls if call.name in observed)
        keys = {*design.variables, *variables_of(call.operand for call in calls)}
        table = filled.table([key for key in keys if _has(filled, key)])
        dynamics = cls(design, response, table, rows.periods, calls, observed)
        dynamics._warn_if_hidden()
        if design.recipe.absorbs:  # refuse a level that has no effect to forecast with
            design.rows_of(source, simulated=np.flatnonzero(dynamics.horizons()))
        return dynamics

    def _warn_if_hidden(self) -> None:
        """Warn of a lag that a simulated response does not settle, as abs(y) does not y."""
        inner = self.response.links[-1]
        hidden = set(inner.factor.variables if inner.steps is None else ())
        hidden -= {*self.table.columns} - {call.name for call in self.calls}
        for call in self.calls:
            other = call.operand.name != inner.factor.name and hidden & {*call.operand.variables}
            if other and (self.observed[call.name].origin >= 0).any():
                warn(
                    f"{call.name} does not follow from a forecast of {inner.factor.name}, so the "
                    "rows that need it are NaN. Put the response in a column of the data, and fit "
                    "with lags of that column."
                )

    @property
    def past(self) -> Array | float:
        """What the response's differences subtract in each row; NaN where the data do not say."""
        subtracted = self.response.differences.items()
        return sum(slope * self.observed[name].before for name, slope in subtracted)

    def linked(self) -> tuple[Indices, "Dynamics"]:
        """The rows that give or take a simulated lag, and the dynamics of those alone."""
        origins = np.array([observed.origin for observed in self.observed.values()])
        at = np.union1d(origins[origins >= 0], np.flatnonzero((origins >= 0).any(axis=0)))
        observed = {
            name: _Observed(
                now[at],
                before[at],
                np.where(origin[at] < 0, -1, at.searchsorted(origin[at])),
                logical,
            )
            for name, (now, before, origin, logical) in self.observed.items()
        }
        return at, replace(
            self, table=self.table.take(at), periods=self.periods[at], observed=observed
        )

    @cached_property
    def _layouts(self) -> tuple[Layout, Layout]:
        """The terms that are the same on every path, and the others."""
        names, layout = {call.name for call in self.calls}, self.design.layout
        moving = {f.name for f in self.design.recipe.factors if names.intersection(f.variables)}
        varying = {term for term in layout.columns if moving.intersection(term)}
        return layout.only(layout.columns.keys() - varying), layout.only(varying)

    @property
    def varying(self) -> Mask:
        """The columns of X that differ between paths."""
        return np.isin(self.design.names, self._layouts[1].names)

    def fixed_columns(self) -> Array:
        """The other columns of X."""
        return self._columns(self._layouts[0], self.table)

    def horizons(self) -> Indices:
        """For each row, the length of the longest chain of simulated responses that it needs."""
        horizons = np.zeros(len(self.periods) + 1, np.intp)
        for at in self._by_period():
            for origin in (observed.origin[at] for observed in self.observed.values()):
                horizons[at] = np.maximum(horizons[at], (horizons[origin] + 1) * (origin >= 0))
        return horizons[:-1]

    def _by_period(self) -> list[Indices]:
        order = np.argsort(self.periods, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.periods[order])) + 1)

    @np.errstate(all="ignore")
    def simulate(self, size: int, respond: Respond) -> Array | float:
        """Call `respond` on each period in turn, and return `past` on each path."""
        now = {name: np.tile(seen.now, (size, 1)) for name, seen in self.observed.items()}
        varying, variance = self._layouts[1], self.design.reader.variance
        used = {*varying.factors, *(variance.factors if variance else ())}
        factors = [factor for factor in self.design.recipe.factors if factor.name in used]
        names = variables_of([*factors, *(call.operand for call in self.calls)])
        read = Table(
            {k: v for k, v in self.table.columns.items() if k in names},
            pd.RangeIndex(len(self.table)),
        )
        for name, values in read.columns.items():
            if values.dtype.kind == "O":  # text is coded once, not once a path
                read.coded(name)
        for at in self._by_period():
            before = {name: self._before(name, now, at) for name in now}
            table = read.take(np.tile(at, size))
            known = self._with_calls(table, {}, at, now, before)
            X = self._columns(varying, known).reshape(size, len(at), -1)
            Z = (
                None
                if variance is None
                else self._columns(variance, known).reshape(*X.shape[:2], -1)
            )
            values = self._undone(respond(Period(at, X, Z)), before)
            self._with_calls(table, values, at, now, before)
        subtracted = self.response.differences.items()
        return sum(slope * self._before(name, now, slice(None)) for name, slope in subtracted)

    def _before(self, name: str, now: Mapping[str, Array], at: Indices | slice) -> Array:
        observed = self.observed[name]
        origin = observed.origin[at]
        return np.where(origin >= 0, now[name][:, origin], observed.before[at])

    def _undone(self, y: Array, before: Mapping[str, Array]) -> dict[str, Array]:
        """The response, and each expression and column inside it, by name."""
        values = {}
        for link in self.response.links:
            values[link.factor.name] = y
            if link.steps is not None:
                y = values[link.factor.variables[0]] = link.undo(y)
            if link.difference is not None:
                y = y + before[link.difference.name]
        return values

    def _with_calls(
        self,
        table: Table,
        values: Mapping[str, Array],
        at: Indices,
        now: dict[str, Array],
        before: Mapping[str, Array],
    ) -> Table:
        """Give a period's table its lags, and note in `now` the operands that `values` settle."""
        columns = table.columns | {name: y.ravel() for name, y in values.items()}
        for call in self.calls:
            operand, current = call.operand, now[call.name][:, at]
            found = values.get(operand.name)
            if found is None and columns.keys() >= set(operand.variables):
                found = self._operand(call, Table(columns, table.index)).reshape(current.shape)
            if found is not None:
                current = now[call.name][:, at] = np.where(np.isnan(current), found, current)
            column: Values = before[call.name].ravel()
            if call.difference:
                column = current.ravel() - column
            elif self.observed[call.name].logical:
                column = pd.array(column, dtype="boolean")
            columns[call.name] = column
        return replace(table, columns=columns)

    def _operand(self, call: Lag, table: Table) -> Array:
        assert self.design.lags is not None
        return as_float(
            operand_values(Evaluation(call.operand, table, self.design.lags.transforms))
        )

    @np.errstate(all="ignore")
    def _columns(self, layout: Layout, table: Table) -> Array:
        """A layout's columns, which are NaN in a row that lacks an input."""
        fitted, X = self.design.recipe, np.full((len(table), len(layout.names)), np.nan)
        factors = tuple(factor for factor in fitted.factors if factor.name in layout.factors)
        try:
            piece = Piece(Recipe(None, factors, (), transforms=fitted.transforms), table)
        except DataError as error:
            raise DataError(
                f"On some simulated paths, {str(error).partition(' in row')[0]}, so there is no "
                "dynamic forecast. Write the response on the scale of its lags, as in log(y) ~ "
                "lag(log(y)), or give the new rows the responses to assume."
            ) from error
        if piece.n:
            values = piece.encode(fitted.codings, layout.factors)
            X[piece.kept(np.arange(len(table)))] = matrix(layout, values, slice(None), piece.n)
        return X


def _has(source: Memory, key: str) -> bool:
    return key in source.attached or source.head.has(key)


def _fed_by(response: Response, calls: list[Lag]) -> list[Lag]:
    """The calls whose operands follow from the response, or read a column that it hides."""
    known = {link.factor.name for link in response.links}
    known.update(name for link in response.links for name in link.factor.variables)
    fed = []
    for call in calls:
        reads = call.operand.name in known or known.intersection(call.operand.variables)
        if reads and call.periods >= 0:
            known.add(call.name)
            fed.append(call)
    return fed


def _observe(call: Lag, rows: History, history: History) -> _Observed | None:
    """None for a lag of text or of several columns, which the data must then give in full."""
    values = history.values[call.name]
    if not is_numeric(values) or values.ndim > 1:
        known = history.find(rows, call.periods) >= 0
        if call.name in rows.values or (known | (rows.find(rows, call.periods) < 0)).all():
            return None
        raise FormulaError(
            f"{call.name} cannot be simulated forward, since it does not lag one number. Put the "
            "lag inside the function, as in poly(lag(y), 2) for lag(poly(y, 2)), and code a "
            "response of two levels as 0 and 1."
        )
    sample = np.append(as_float(values), np.nan)
    now, before = sample[history.find(rows)], sample[history.find(rows, call.periods)]
    if call.name in rows.values:
        own = as_float(rows.values[call.name])
        now = np.where(np.isnan(own), now, own)
    origin = rows.find(rows, call.periods)
    before = np.where(origin >= 0, now[origin], before)
    origin[~np.isnan(before)] = -1
    if (rows.take(rows.repeats()).find(rows, call.periods)[origin >= 0] >= 0).any():
        raise ambiguous_lag(call)
    return _Observed(now, before, origin, values.dtype.kind == "b")
