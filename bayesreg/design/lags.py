"""Computes lag, lead and diff as columns of the whole frame, and again for new rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices, Mask
from bayesreg.design import panel
from bayesreg.design.data.diagnosis import not_numbers
from bayesreg.design.data.periods import Calendar, TradingDays, calendar_of
from bayesreg.design.data.sources import Memory, Source
from bayesreg.design.data.table import PANEL, Role, Table
from bayesreg.design.data.values import Values, as_float, clean, is_numeric, missing_in, spread
from bayesreg.design.formula.evaluation import Evaluation, Transforms
from bayesreg.design.formula.factors import Factor, Lag
from bayesreg.design.formula.locality import reads_other_rows, refuse_nonlocal
from bayesreg.design.formula.operations import Column
from bayesreg.design.passes import fitted_transforms, transform_states
from bayesreg.design.recipe import missing_and_undefined
from bayesreg.exceptions import DataError, FormulaError


@dataclass(frozen=True)
class History:
    """The period and unit of some rows, and the values of what is lagged."""

    periods: Indices
    units: Indices  # -1 where the unit or the time is missing
    values: dict[str, Values] = field(default_factory=dict)

    def take(self, rows: Mask) -> "History":
        """Return some of the rows."""
        values = {name: values[rows] for name, values in self.values.items()}
        return History(self.periods[rows], self.units[rows], values)

    def join(self, other: "History") -> "History":
        """Return these rows and then the other's, with the values that these have."""
        if not len(self.periods):
            return other
        values = {name: _joined(own, other.values[name]) for name, own in self.values.items()}
        periods, units = np.append(self.periods, other.periods), np.append(self.units, other.units)
        return History(periods, units, values)

    def find(self, rows: "History", back: int = 0) -> Indices:
        """For each of `rows`, the first of these that is `back` periods before it, or -1."""
        dated = np.flatnonzero(self.units >= 0)
        if not len(dated):
            return np.full(len(rows.periods), -1)
        first, span = self.periods[dated].min(), np.ptp(self.periods[dated]) + 1
        cells = self.units[dated] * span + self.periods[dated] - first
        cells, at = np.unique(cells, return_index=True)
        wanted = rows.periods - back - first
        inside = (rows.units >= 0) & (wanted >= 0) & (wanted < span)
        found = pd.Index(cells).get_indexer(pd.Index(rows.units * span + wanted))
        return np.where(inside & (found >= 0), dated[at[found]], -1)

    def repeats(self) -> Mask:
        """Flag the rows whose unit and period an earlier row has."""
        return np.asarray((self.find(self) != np.arange(len(self.units))) & (self.units >= 0))


@dataclass(frozen=True)
class Lags:
    """A formula's lags, with the data that new rows take theirs from."""

    calls: tuple[Lag, ...]  # the inner before the outer
    roles: dict[Role, str]  # the names of the time and the unit
    calendar: Calendar | None  # None in row order
    units: pd.Index | None
    history: History
    fitted: Mask  # the rows of the history that `subset` picks
    transforms: Transforms
    nonlocals: frozenset[str]  # the calls whose operands read other rows

    @classmethod
    @np.errstate(all="ignore")
    def take(cls, calls: Sequence[Lag], source: Source) -> tuple[Self, Memory]:
        """Return the lags of a frame, and the source with a column for each."""
        assert isinstance(source, Memory)  # a stream refuses lags when the formula is read
        source = panel.with_default_time(source)
        roles = {role: name for role, name in source.roles.items() if role in PANEL}
        if Role.TIME not in roles and Role.UNIT in roles:
            raise panel.unit_without_time(calls[0].name)
        if Role.TIME not in roles and source.head.index.nlevels > 1:
            raise FormulaError(
                f"{calls[0].name} is ambiguous on an index of several levels: in row order it "
                f"would run from one unit into the next. {panel.DECLARE} Each may name a level."
            )
        table, calendar, units = _whole(source, roles), None, None
        rows = History(np.arange(len(table)), np.zeros(len(table), dtype=np.intp))
        if Role.TIME in roles and len(times := table.coded(Role.TIME)[1]):
            calendar = calendar_of(times, roles[Role.TIME])
            rows, units = _place(table, calendar, None, roles)
            _refuse_repeats(rows.repeats(), table, roles)
        transforms: Transforms = {}
        nonlocals = set()
        for call in calls:
            own = _whole(source, call.operand.variables)
            transforms = _learn(call.operand, own, transforms)
            evaluation = Evaluation(call.operand, own, transforms)
            if len(own) and reads_other_rows(evaluation, own, transforms):
                nonlocals.add(call.name)
            values = rows.values[call.name] = operand_values(evaluation)
            lagged = _at(values, rows.find(rows, call.periods))
            source = source.with_values(call.name, _result(call, values, lagged))
        fitted = np.zeros(len(table), dtype=bool)
        fitted[slice(None) if source.selection is None else source.selection] = True
        reading = frozenset(nonlocals)
        return cls(tuple(calls), roles, calendar, units, rows, fitted, transforms, reading), source

    def for_prediction(self, source: Memory, variables: Iterable[str]) -> Memory:
        """Give new rows the lags among `variables`, unless they have columns of those names."""
        calls = self.needed(source, variables)
        return self.place(source, calls)[1] if calls else source

    def needed(self, source: Memory, variables: Iterable[str]) -> list[Lag]:
        """The calls that `variables` are computed from, and that new rows have no column for."""
        wanted = set(variables)
        calls: list[Lag] = []
        for call in reversed(self.calls):
            if call.name in wanted and not source.head.has(call.name):
                calls.insert(0, call)
                wanted.update(call.operand.variables)
        return calls

    def place(self, source: Memory, calls: Sequence[Lag]) -> tuple[History, Memory]:
        """New rows as a history of their own, and their source with a column for each call."""
        rows, _ = self._place_new(source, calls, "on new data")
        return rows, self._look_up(source, calls, rows, every_column=False)

    def extend(self, source: Memory) -> tuple[Self, Memory]:
        """Return the lags with new rows in their history, and those rows with their lags."""
        lags, table = self, _whole(source, source.aliases.keys() & self.roles)
        if isinstance(self.calendar, TradingDays) and Role.TIME in table.columns:
            lags = replace(self, calendar=self.calendar.including(table.coded(Role.TIME)[1]))
        rows, units = lags._place_new(source, self.calls, "on new rows alone")
        old = self.history.take(self.fitted)
        _refuse_repeats(rows.repeats() | (old.find(rows) >= 0), table, self.roles)
        for call in self.calls:
            lacking = self.history.find(old, call.periods) < 0
            if (lacking & (rows.find(old, call.periods) >= 0)).any():
                raise DataError(
                    f"The new rows give {call.name} a value in old rows, which an update does not "
                    "read again. Join the old and new rows, and fit again."
                )
        source = lags._look_up(source, self.calls, rows, every_column=True)
        stay = rows.find(self.history) < 0
        history = rows.join(self.history.take(stay))
        fitted = np.append(np.ones(len(table), dtype=bool), self.fitted[stay])
        return replace(lags, units=units, history=history, fitted=fitted), source

    def _place_new(
        self, source: Memory, calls: Sequence[Lag], setting: str
    ) -> tuple[History, pd.Index | None]:
        refuse_nonlocal(self.nonlocals.intersection(call.name for call in calls), setting)
        if self.calendar is None:
            raise FormulaError(
                f"{calls[-1].name} reads other rows, and without a time it cannot be computed "
                f'{setting}. Fit with the name of a column as time=, as in time="year".'
            )
        for role, name in self.roles.items():
            if role not in source.aliases:
                raise panel.absent_role(role, name, f"to find {calls[-1].name}")
        return _place(_whole(source, self.roles), self.calendar, self.units, self.roles)

    @np.errstate(all="ignore")
    def _look_up(
        self, source: Memory, calls: Sequence[Lag], rows: History, every_column: bool
    ) -> Memory:
        """Take each lag from the new rows where they have it, and else from the history."""
        for call in calls:
            variables = call.operand.variables
            known = replace(self.history, values={call.name: self.history.values[call.name]})
            given = all(name in source.attached or source.head.has(name) for name in variables)
            if len(rows.periods) and (given or every_column):
                evaluation = Evaluation(call.operand, _whole(source, variables), self.transforms)
                values = rows.values[call.name] = operand_values(evaluation)
                own, missing = replace(rows, values={call.name: values}), missing_in(values)
                own = own if missing is None else own.take(~missing)
                twice = own.take(own.repeats()).find(rows, call.periods) >= 0
                if twice.any():
                    raise ambiguous_lag(call)
                known = own.join(known)
            else:
                values = _at(known.values[call.name], known.find(rows))
            lagged = _at(known.values[call.name], known.find(rows, call.periods))
            source = source.with_values(call.name, _result(call, values, lagged))
        return source


def ambiguous_lag(call: Lag) -> DataError:
    """Return the error for new rows that repeat the period which a lag reads."""
    return DataError(
        f"{call.name} is ambiguous, since the new rows have the period that it reads more than "
        "once. Predict each scenario in a call of its own."
    )


def _whole(source: Memory, keys: Collection[str]) -> Table:
    """Some columns on every row, since a lag may come from outside `subset`."""
    return replace(source.table(list(keys)), selection=None)


def _place(
    table: Table, calendar: Calendar, known: pd.Index | None, roles: dict[Role, str]
) -> tuple[History, pd.Index | None]:
    """Return each row's period and unit, and the `known` units followed by any others."""
    periods, dated = panel.periods_of(calendar, table.columns[Role.TIME])
    units, labels = np.zeros(len(table), dtype=np.intp), None
    if Role.UNIT in roles:
        units, labels = table.coded(Role.UNIT)
        if known is not None:
            units, labels = panel.codes_among(known, units, labels, roles[Role.UNIT])
    return History(periods, np.where(dated, units, -1)), labels


def _refuse_repeats(repeated: Mask, table: Table, roles: dict[Role, str]) -> None:
    if repeated.any():
        row = int(repeated.argmax())
        unit = table.columns[Role.UNIT][row] if Role.UNIT in roles else None
        raise panel.repeated_period(roles, table.columns[Role.TIME][row], unit)


def _learn(operand: Factor, table: Table, transforms: Transforms) -> Transforms:
    """Let the transforms inside a lag learn from every row."""
    while not isinstance((evaluation := Evaluation(operand, table, transforms)).result, Column):
        if not (states := transform_states(table, None, evaluation)):
            raise FormulaError(f"{operand.name} has no complete rows to learn from.")
        transforms = {**transforms, **fitted_transforms(states, [operand])}
    return transforms


def operand_values(evaluation: Evaluation) -> Values:
    """An operand's values. Undefined ones become infinite, an error in the rows that use them."""
    column = evaluation.result
    assert isinstance(column, Column)
    if column.as_factor:
        raise FormulaError(f"{evaluation.factor.name} is a factor. Write C(diff(x)) or C(lag(x)).")
    values = column.values.copy()
    if (undefined := missing_and_undefined(evaluation)[1]) is not None:
        values = as_float(values) if is_numeric(values) else np.zeros(len(values))
        values[undefined] = np.inf
    return values


def _at(values: Values, positions: Indices) -> Values:
    present = positions >= 0
    return values[positions] if present.all() else spread(values[positions[present]], present)


def _result(call: Lag, values: Values, lagged: Values) -> Values:
    if not call.difference:
        return lagged
    if not (is_numeric(values) and is_numeric(lagged)):
        raise not_numbers(call.operand.text, lagged if is_numeric(values) else values)
    now, before = as_float(values), as_float(lagged)
    return np.where(np.isinf(now) & np.isinf(before), np.inf, now - before)


def _joined(left: Values, right: Values) -> Values:
    if left.ndim > 1:
        return np.concatenate([left, right])
    if not len(right):
        return left
    if is_numeric(left) == is_numeric(right):
        return clean(pd.concat([pd.Series(left), pd.Series(right)]))
    return clean(np.append(np.asarray(left, dtype=object), np.asarray(right, dtype=object)))
