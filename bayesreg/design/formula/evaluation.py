"""Evaluates a factor's code on a table, one operation at a time.

Python's `eval` would give the same numbers on clean data. Stepping through the syntax tree lets
`I(x > 0)` be missing where x is, tells log(-1) from a missing value, and notices the factors that
read other rows.
"""

import ast
import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from types import ModuleType
from typing import TypeAlias

import numpy as np
import pandas as pd
import patsy.builtins
from pandas.api.typing import SeriesGroupBy

from bayesreg._util.arrays import Mask
from bayesreg.design.data.diagnosis import refuse_disguised, tally
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import (
    Values,
    as_float,
    as_times,
    by_row,
    clean,
    either,
    is_numeric,
    spread,
)
from bayesreg.design.formula import operations
from bayesreg.design.formula.environment import drop_missing, keep_missing
from bayesreg.design.formula.factors import UNSUPPORTED, Factor, placeholder
from bayesreg.design.formula.operations import (
    Call,
    Column,
    Function,
    Operand,
    Pending,
    labelled,
    method_at,
    set_missing,
    widen,
)
from bayesreg.design.formula.overflow import run_without_overflow
from bayesreg.design.formula.patsy_internals import picklable
from bayesreg.design.formula.row_use import RowUse, function_use, is_user_defined, method_use
from bayesreg.design.formula.transforms import Transform, as_transform
from bayesreg.design.formula.user_functions import filled_rows, on_complete_rows, run_as_stored
from bayesreg.exceptions import BayesRegError, DataError, FormulaError

Site: TypeAlias = tuple[str, int, int]  # a factor's name, and the span of a call in its code
Transforms: TypeAlias = Mapping[Site, Function]  # the stateful transforms that are fitted

_APPLIERS = ("apply", "map", "pipe", "transform")
_UNKNOWN_USES = (RowUse.UNKNOWN, RowUse.UNKNOWN_FILLS, RowUse.USER_DEFINED)
_QUOTED_LENGTH = 300  # of another library's error message


class Evaluation:
    """The value of one factor on one table, with its undefined rows and its use of other rows."""

    def __init__(self, factor: Factor, table: Table, fitted: Transforms) -> None:
        self.factor = factor
        self.undefined: Mask | None = None  # rows where arithmetic gave NaN
        self.requests: dict[Site, Call] = {}  # calls of transforms that can be fitted now
        self.reads_other_rows = False
        self.may_read_other_rows = False  # it calls a function that is not known
        self.provisional = False  # its missing rows are unknown until its transforms are fitted
        self.filled: Mask | None = None  # rows in which a user's function hid a missing input
        self._missing_rule: object = None  # keep_missing or drop_missing, while inside one
        self._grouping: tuple[object, Call] | None = None  # the last groupby, and its call
        self._table = table
        self._fitted = fitted
        self.inputs = [Column(table.columns[name]) for name in factor.variables]
        self.result: Column | Pending = self.inputs[0] if factor.code is None else self._evaluate()

    def _evaluate(self) -> Column | Pending:
        stored = [column.values for column in self.inputs]
        columns = (Column(widen(v), stored=v.dtype.type) for v in self.factor.as_first_read(stored))
        self._names = self.factor.scope | {placeholder(i): c for i, c in enumerate(columns)}
        try:
            return self._as_column(self._value(self.factor.tree))
        except Exception as error:
            # A chunk in which a text column is wholly missing reads it as numbers.
            if any(column.missing is not None and column.missing.all() for column in self.inputs):
                self.may_read_other_rows = True
                return self._all_missing()
            raise failure(self.factor, self._table, error) from error

    def _all_missing(self) -> Column:
        return Column(np.full(len(self._table), np.nan))

    def _as_column(self, value: object) -> Column | Pending:
        if isinstance(value, Column | Pending):
            return value
        if not self._has_rows(clean(value) if isinstance(value, list) else value):
            raise FormulaError(f"It must give one value for each of the {len(self._table):,} rows.")
        self.reads_other_rows = True  # the values are tied to the order of these rows
        return self._column(value)

    def _has_rows(self, value: object) -> bool:
        shape = getattr(value, "shape", ())
        return isinstance(shape, tuple) and shape[:1] == (len(self._table),)

    def _column(self, value: Values) -> Column:
        index = self._table.index
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
            renumbered = value.index.equals(pd.RangeIndex(len(index)))
            if index.is_unique and index.isin(value.index).all():
                return Column(widen(clean(value.reindex(index))), unaligned=value)
            if not renumbered:
                raise DataError("Its index does not match the data's. Compute it as a column.")
        return Column(widen(clean(value)))

    def _value(self, node: ast.expr | None) -> Operand:
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._names[node.id]
            case ast.BinOp():
                return self._chain(node)
            case ast.UnaryOp():
                return self._operate(node.op, self._value(node.operand))
            case ast.Compare():
                return self._compare(node)
            case ast.Call():
                return self._call(node)
            case ast.Attribute():
                return self._attribute(*self._receiver(node))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Slice():
                return slice(*map(self._value, (node.lower, node.upper, node.step)))
            case ast.List() | ast.Set():
                return [self._value(item) for item in node.elts]
            case ast.Tuple():
                return tuple(self._value(item) for item in node.elts)
            case ast.Dict():
                keys, values = map(self._value, node.keys), map(self._value, node.values)
                return dict(zip(keys, values, strict=True))
        raise FormulaError(UNSUPPORTED)

    def _chain(self, node: ast.expr) -> object:
        """Evaluate a + b + c + ... in a loop, since recursion would limit its length."""
        steps = []
        while isinstance(node, ast.BinOp):
            steps.append(node)
            node = node.left
        value = self._value(node)
        for step in reversed(steps):
            value = self._operate(step.op, value, self._value(step.right))
        return value

    def _compare(self, node: ast.Compare) -> object:
        for middle in node.comparators[:-1]:  # Python reads a > 1 & b > 2 as a > (1 & b) > 2
            if isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr):
                raise FormulaError("Put each comparison in brackets, as in (a > 1) & (b > 2).")
        values = [self._value(item) for item in (node.left, *node.comparators)]
        comparisons = list(map(self._operate, node.ops, values, values[1:]))
        return reduce(partial(self._operate, ast.BitAnd()), comparisons)

    def _operate(self, op: ast.AST, *operands: object) -> object:
        if type(op) not in operations.OPERATORS:
            raise FormulaError(UNSUPPORTED)
        operands = tuple(map(_dates_as_times, operands))
        use = RowUse.UNKNOWN if isinstance(op, ast.MatMult) else RowUse.ARITHMETIC
        if use is RowUse.ARITHMETIC and any(isinstance(v, Column) for v in operands):
            operands = tuple(self._as_column(v) if self._has_rows(v) else v for v in operands)
        call = Call(operations.OPERATORS[type(op)], operands, {})
        tested = either(*(v.tested for v in operands if isinstance(v, Column)))
        if tested is None:
            return self._apply(call, use)
        logical = all(column.values.dtype.kind == "b" for column in call.columns)
        if logical and isinstance(op, ast.BitAnd | ast.BitOr):
            # x.isna() | (x > 0) is True where x is missing; other missing values stay missing.
            untested = None if call.missing is None else by_row(call.missing & ~tested)
            result = set_missing(self._apply(call, RowUse.FILLS), untested)
        else:
            result = self._apply(call, use)
        return replace(result, tested=tested) if isinstance(result, Column) else result

    def _receiver(self, node: ast.expr) -> tuple[Operand, list[str]]:
        """Split x.str.lower into the value of x and the attributes after it."""
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            if node.attr.startswith("__"):
                raise FormulaError(f"A formula cannot use {node.attr}.")
            path.insert(0, node.attr)
            node = node.value
        owner = self._value(node)
        return _dates_as_times(owner) if path[:1] == ["dt"] else owner, path

    def _attribute(self, owner: object, path: list[str]) -> object:
        get = operator.attrgetter(".".join(path))
        if isinstance(owner, ModuleType):
            return get(owner)
        call = Call(get, (owner,), {})
        return self._apply(call, method_use(path, call))

    def _subscript(self, node: ast.Subscript) -> object:
        key = self._value(node.slice)
        owner, path = self._receiver(node.value)
        if path and isinstance(owner, Column | Pending):  # such as name.str[0]
            call = Call(method_at([*path, "__getitem__"]), (owner, key), {})
            return self._apply(call, RowUse.ROWWISE if path == ["str"] else RowUse.UNKNOWN)
        owner = self._attribute(owner, path) if path else owner
        return self._apply(Call(operator.getitem, (owner, key), {}), RowUse.UNKNOWN)

    def _call(self, node: ast.Call) -> object:
        undefined = self.undefined
        owner, path = self._receiver(node.func)
        method = bool(path) and isinstance(owner, Column | Pending)
        function = method_at(path) if method else reduce(getattr, path, owner)
        if function is np.where and len(node.args) == 3:
            return self._where(node.args)
        if (function is keep_missing or function is drop_missing) and len(node.args) == 1:
            outer, self._missing_rule = self._missing_rule, function
            term, self._missing_rule = self._value(node.args[0]), outer
            return term
        grouping = self._grouping
        args = tuple(self._value(arg) for arg in node.args)
        kwargs = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        if method and path[0] in _APPLIERS and not kwargs and list(map(type, args)) == [np.ufunc]:
            # Called directly, since pandas would hide that np.log(-1) is undefined.
            function, args = args[0], (owner,)
        elif method:
            if path in (["where"], ["mask"]):
                self.undefined = undefined  # the caller is choosing the missing rows
                return self._masked(function, owner, *args, **kwargs)
            call = Call(function, (owner, *args), kwargs)
            result = self._apply(call, method_use(path, call))
            self._grouping = (result, call) if isinstance(result, SeriesGroupBy) else grouping
            return result
        if grouping and owner is grouping[0] and any(map(is_user_defined, filter(callable, args))):
            # x.groupby(g).transform(f) is one function of x and g.
            group, then = grouping[1], operator.methodcaller(path[0], *args, **kwargs)
            whole = Call(lambda *a, **k: then(group.function(*a, **k)), group.args, group.kwargs)
            return self._apply(whole, RowUse.USER_DEFINED)
        if function is patsy.builtins.I:
            return function(*args, **kwargs)
        if function is patsy.builtins.C:
            return self._categorical(*args, **kwargs)
        if isinstance(function, Transform) and function.raw and kwargs.pop("raw", False):
            function = function.raw
        if transform := as_transform(function):
            site = (self.factor.name, node.col_offset, node.end_col_offset or 0)
            args = (self._as_column(args[0]), *args[1:]) if args else args
            return self._transform(site, Call(transform.summarize, args, kwargs))
        call = Call(function, args, kwargs)
        return self._apply(call, function_use(call))

    def _categorical(self, data: object, contrast: object = None, levels: Values = None) -> object:
        """Evaluate C(data, contrast, levels)."""
        column = self._as_column(data)
        if isinstance(column, Pending):
            return column
        if isinstance(contrast, Column) or isinstance(levels, Column):
            raise FormulaError("C() takes one column. For combinations of two, write C(a):C(b).")
        contrast = column.contrast if contrast is None else contrast
        levels = column.levels if levels is None else tuple(pd.Index(levels).tolist())
        return Column(column.values, True, picklable(contrast), levels)

    def _transform(self, site: Site, call: Call) -> object:
        """Apply a stateful transform, or ask for it to be fitted."""
        if site in self._fitted:
            return self._apply(replace(call, function=self._fitted[site]), RowUse.ARITHMETIC)
        if len(call.columns) == len(call.inputs):
            self.requests[site] = call
        infinite = either(*(infinities(column.values) for column in call.columns))
        self.undefined = either(self.undefined, infinite)
        return Pending(either(infinite, call.missing))

    def _where(self, nodes: list[ast.expr]) -> object:
        """Evaluate np.where, which ignores what is missing or undefined in the branch not taken."""
        condition = self._value(nodes[0])
        before, branches = self.undefined, []
        undefined: list[Mask | None] = []
        for node in nodes[1:]:
            self.undefined = None
            branches.append(self._value(node))
            undefined.append(self.undefined)
        if isinstance(condition, Column) and either(*undefined) is not None:
            first, second = (False if mask is None else mask for mask in undefined)
            before = either(before, np.where(as_float(condition.values) != 0, first, second))
        self.undefined = before
        return self._choose(np.where, 0, condition, *branches)

    def _masked(self, where: Function, x: object, cond: object, other: object = np.nan) -> object:
        return self._choose(where, 1, x, cond, other)

    def _choose(self, function: Function, at: int, *args: object) -> object:
        """Call a function whose result is missing where its condition, `args[at]`, is."""
        condition, missing = args[at], None
        if isinstance(condition, Column):
            missing = condition.missing
            args = (*args[:at], Column(as_float(condition.values) != 0), *args[at + 1 :])
        return set_missing(self._apply(Call(function, args, {}), RowUse.FILLS), missing)

    def _apply(self, call: Call, use: RowUse) -> object:
        """Make a call, treating missing values as its use of rows requires."""
        # What follows x.sort_values(), such as .values or .shift(1), must see that order.
        alone = len(call.inputs) == 1 and use is not RowUse.ARITHMETIC
        unaligned = call.columns[0].unaligned if alone and call.columns else None
        if not call.inputs or unaligned is not None:
            result = call.run(lambda _: unaligned)
            if isinstance(result, pd.Series | pd.DataFrame) and self._has_rows(result):
                self.reads_other_rows = True  # a group summary, or a column of another frame
                return self._column(result)
            self.may_read_other_rows |= self._has_rows(result)
            return result
        self.reads_other_rows |= use in (RowUse.OTHER_ROWS, RowUse.RECODES)
        self.may_read_other_rows |= use in _UNKNOWN_USES
        rowwise = use in (RowUse.ARITHMETIC, RowUse.ROWWISE)
        if len(call.columns) < len(call.inputs):
            self.provisional |= not rowwise
            return Pending(call.missing if rowwise else None)
        if use is RowUse.USER_DEFINED:
            return self._user_defined(call.in_single_precision() or call)
        run = self._on_complete_rows if rowwise else self._on_all_rows
        result = run(call, use)
        if not isinstance(result, Column) or result.values.dtype.kind == "f":
            return result
        # Tests and bins use a column's own precision: widened, a float32 0.1 exceeds 0.1.
        if as_stored := call.in_single_precision():
            result = run(as_stored, use)
        return replace(result, tested=call.missing) if use is RowUse.TESTS_MISSING else result

    def _user_defined(self, call: Call) -> object:
        """Call a user's function, and make missing the rows in which it hides a missing input."""
        index = self._table.index
        try:
            result = self._on_all_rows(call, RowUse.USER_DEFINED)
        except Exception as error:
            complete = on_complete_rows(call, index)
            if complete is None:
                raise
            if self._missing_rule is drop_missing:
                return complete
            raise DataError(
                f"It fails on missing values ({_reason(error)}). "
                f"To drop those rows, write drop_missing({self.factor.name})."
            ) from error
        if self._missing_rule is keep_missing or not isinstance(result, Column):
            return result
        filled = filled_rows(call, result, lambda other: self._column(run_as_stored(other, index)))
        if self._missing_rule is None:
            self.filled = either(self.filled, filled)
        return set_missing(result, filled)

    def _on_complete_rows(self, call: Call, use: RowUse) -> Column:
        missing = call.missing
        if missing is not None and missing.all():
            return self._all_missing()
        index = self._table.index if missing is None else self._table.index[~missing]

        def convert(values: Values) -> object:
            if missing is not None:
                values = values[~missing]
                values = values if values.dtype.kind == "f" else widen(clean(values))
            bare = use is RowUse.ARITHMETIC and is_numeric(values)
            return values if bare else labelled(values, index)

        values = widen(clean(run_without_overflow(call, convert, elementwise=True)))
        if values.shape[:1] != (len(index),):
            raise FormulaError("Each of its parts must give one value a row.")
        values = values[:, 0] if values.shape[1:] == (1,) else values  # or it would broadcast
        result = Column(values if missing is None else spread(values, ~missing))
        if all(is_numeric(column.values) for column in call.columns):
            self._note_undefined(result, missing)
        return result

    def _on_all_rows(self, call: Call, use: RowUse) -> Operand:
        def convert(values: Values) -> object:
            if is_numeric(values) and not isinstance(values, np.ndarray):
                if values.dtype.kind != "b":
                    values = as_float(values)
                elif use is RowUse.UNKNOWN:
                    values = values.to_numpy(dtype=bool, na_value=False)
            # A copy, since an unknown function may write to its argument.
            return labelled(values.copy(), self._table.index)

        invalid: list[str] = []
        with np.errstate(invalid="call", call=lambda kind, _: invalid.append(kind)):
            if use is RowUse.USER_DEFINED:
                value = run_as_stored(call, self._table.index)
            else:
                value = run_without_overflow(call, convert)
        if not self._has_rows(value):
            self.reads_other_rows = True  # a summary, such as x.mean()
            return value
        result = self._column(value)
        if invalid or (use is RowUse.OTHER_ROWS and self.undefined is not None):
            self._note_undefined(result, call.missing if invalid else None)
        stays_missing = use in (RowUse.UNKNOWN, RowUse.RECODES)
        return set_missing(result, call.missing) if stays_missing else result

    def _note_undefined(self, result: Column, missing: Mask | None) -> None:
        if result.missing is not None:
            new = result.missing if missing is None else by_row(result.missing & ~missing)
            self.undefined = either(self.undefined, new)


def _dates_as_times(value: object) -> object:
    """Turn `datetime.date` into pandas' times, since it has no `.dt` and equals none of them."""
    if not isinstance(value, Column):
        return as_times(value)
    times = as_times(value.values)
    return value if times is value.values else Column(times)


def infinities(values: Values) -> Mask | None:
    """Flag the rows that are infinite."""
    return by_row(np.isinf(values)) if values.dtype.kind == "f" else None


def failure(factor: Factor, table: Table | None, error: Exception) -> BayesRegError:
    """Return the error for a factor that cannot be computed, blaming its text columns first."""
    if isinstance(error, BayesRegError):
        return type(error)(f"Cannot compute {factor.name}. {error}")
    notes = ""
    for name in factor.variables:
        if table is not None and not is_numeric(values := table.columns[name]):
            counts = tally(values)
            if values.dtype.kind not in "Mm":
                refuse_disguised(name, counts, factor_allowed=False)
            notes += f" {name} is not numeric: it holds values such as {next(iter(counts), '')!r}."
    kind = DataError if notes else FormulaError
    return kind(f"Cannot compute {factor.name} ({_reason(error).rstrip('.')}).{notes}")


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:_QUOTED_LENGTH]}"
