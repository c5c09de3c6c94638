"""Evaluates a factor's code on a table, one operation at a time.

Python's `eval` would give the same numbers on clean data. Stepping through the tree is what lets
`I(x > 0)` be missing where x is, tells log(-1) from a gap, and notices terms that read other rows.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeAlias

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
from bayesreg.design.formula.environment import portable
from bayesreg.design.formula.factors import UNSUPPORTED, Factor, placeholder
from bayesreg.design.formula.functions import (
    Habit,
    as_transform,
    drop_missing,
    function_habit,
    is_users,
    keep_missing,
    may_see_types,
    method_habit,
)
from bayesreg.design.formula.operations import (
    Call,
    Column,
    Pending,
    labelled,
    method_at,
    retyped,
    widen,
)
from bayesreg.design.formula.overflow import run_without_wrapping
from bayesreg.design.formula.transforms import Transform
from bayesreg.design.formula.user_functions import filled_rows, on_complete_rows, run_as_stored
from bayesreg.exceptions import BayesRegError, DataError, FormulaError

Site: TypeAlias = tuple[str, int, int]  # a factor's name, and the span of a call in its code
Transforms: TypeAlias = Mapping[Site, Callable[..., Any]]

_APPLIERS = ("apply", "map", "pipe", "transform")
_KINDS = "(kinds)"  # in a factor's scope, the dtype kinds of its columns when first read


class Evaluation:
    """The value of one factor on one table, and what was noticed on the way."""

    def __init__(self, factor: Factor, table: Table, learnt: Transforms) -> None:
        self.factor = factor
        self.undefined: Mask | None = None  # rows where arithmetic gave NaN
        self.requests: dict[Site, Call] = {}  # transforms whose arguments are ready to learn from
        self.reads_other_rows = False  # it certainly reads other rows
        self.may_read_other_rows = False  # it calls something that might
        self.provisional = False  # its gaps are unknown until its transforms are learnt
        self.filled: Mask | None = None  # rows blanked since a user's function filled their gaps
        self._gap_rule: object = None  # keep_missing or drop_missing, while inside one
        self._grouping: tuple[object, Call] | None = None  # the last groupby, and its call
        self._table = table
        self._learnt = learnt
        self.inputs = [Column(table.columns[name]) for name in factor.variables]
        self.result: Column | Pending = self.inputs[0] if factor.code is None else self._evaluate()

    def _evaluate(self) -> Column | Pending:
        columns = (Column(widen(v), stored=v.dtype.type) for v in self._as_first_read())
        self._names = self.factor.scope | {placeholder(i): c for i, c in enumerate(columns)}
        try:
            return self._as_column(self._value(self.factor.tree))
        except Exception as error:
            # A chunk in which a text column is wholly missing reads it as numbers.
            if any(column.missing is not None and column.missing.all() for column in self.inputs):
                self.may_read_other_rows = True
                return self._all_missing()
            raise failure(self.factor, self._table, error) from error

    def _as_first_read(self) -> list[Values]:
        """Give new rows the types of the first: a gap makes floats of integers, and 33 "33.0"."""
        stored = [column.values for column in self.inputs]
        kinds = [values.dtype.kind for values in stored]
        first = self.factor.scope.setdefault(_KINDS, kinds)
        if first == kinds or not may_see_types(self.factor.tree, self.factor.scope):
            return stored
        return list(map(retyped, stored, first))

    def _all_missing(self) -> Column:
        return Column(np.full(len(self._table), np.nan))

    def _as_column(self, value: Any) -> Column | Pending:
        if isinstance(value, Column | Pending):
            return value
        if not (
            self._has_rows(value) or (isinstance(value, list) and self._has_rows(clean(value)))
        ):
            raise FormulaError(f"It must give one value for each of the {len(self._table):,} rows.")
        self.reads_other_rows = True  # the values are tied to the order of these rows
        return self._column(value)

    def _has_rows(self, value: Any) -> bool:
        shape = getattr(value, "shape", ())
        return isinstance(shape, tuple) and shape[:1] == (len(self._table),)

    def _column(self, value: Any) -> Column:
        index = self._table.index
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
            renumbered = value.index.equals(pd.RangeIndex(len(index)))
            if index.is_unique and index.isin(value.index).all():
                return Column(widen(clean(value.reindex(index))), unaligned=value)
            if not renumbered:
                raise DataError("Its index does not match the data's. Compute it as a column.")
        return Column(widen(clean(value)))

    def _value(self, node: ast.expr | None) -> Any:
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

    def _chain(self, node: ast.expr) -> Any:
        """Evaluate a + b + c + ... in a loop, since recursion would limit its length."""
        steps = []
        while isinstance(node, ast.BinOp):
            steps.append(node)
            node = node.left
        value = self._value(node)
        for step in reversed(steps):
            value = self._operate(step.op, value, self._value(step.right))
        return value

    def _compare(self, node: ast.Compare) -> Any:
        for middle in node.comparators[:-1]:  # Python reads a > 1 & b > 2 as a > (1 & b) > 2
            if isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr):
                raise FormulaError("Put each comparison in brackets, as in (a > 1) & (b > 2).")
        values = [self._value(item) for item in (node.left, *node.comparators)]
        result, *rest = map(self._operate, node.ops, values, values[1:])
        for comparison in rest:
            result = self._operate(ast.BitAnd(), result, comparison)
        return result

    def _operate(self, op: ast.AST, *operands: Any) -> Any:
        if type(op) not in operations.OPERATORS:
            raise FormulaError(UNSUPPORTED)
        operands = tuple(map(_dates_as_times, operands))
        habit = Habit.UNKNOWN if isinstance(op, ast.MatMult) else Habit.ARITHMETIC
        if habit is Habit.ARITHMETIC and any(isinstance(v, Column) for v in operands):
            operands = tuple(self._as_column(v) if self._has_rows(v) else v for v in operands)
        call = Call(operations.OPERATORS[type(op)], operands, {})
        tested = either(*(v.tested for v in operands if isinstance(v, Column)))
        if tested is None:
            return self._apply(call, habit)
        logical = all(isinstance(c, Pending) or c.values.dtype.kind == "b" for c in call.columns)
        if logical and isinstance(op, ast.BitAnd | ast.BitOr):
            # x.isna() | (x > 0) is True where x is missing; any other gap stays a gap.
            gaps = either(*(column.missing for column in call.columns))
            untested = None if gaps is None else by_row(gaps & ~tested)
            result = self._blanked(self._apply(call, Habit.FILLS), untested)
        else:
            result = self._apply(call, habit)
        return replace(result, tested=tested) if isinstance(result, Column) else result

    def _receiver(self, node: ast.expr) -> tuple[Any, list[str]]:
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            if node.attr.startswith("__"):
                raise FormulaError(f"A formula cannot use {node.attr}.")
            path.insert(0, node.attr)
            node = node.value
        owner = self._value(node)
        return _dates_as_times(owner) if path[:1] == ["dt"] else owner, path

    def _attribute(self, owner: Any, path: list[str]) -> Any:
        get = operator.attrgetter(".".join(path))
        if isinstance(owner, ModuleType):
            return get(owner)
        call = Call(get, (owner,), {})
        return self._apply(call, method_habit(path, call))

    def _subscript(self, node: ast.Subscript) -> Any:
        key = self._value(node.slice)
        owner, path = self._receiver(node.value)
        if path and isinstance(owner, Column | Pending):  # such as name.str[0]
            call = Call(method_at([*path, "__getitem__"]), (owner, key), {})
            return self._apply(call, Habit.ROWWISE if path == ["str"] else Habit.UNKNOWN)
        owner = self._attribute(owner, path) if path else owner
        return self._apply(Call(operator.getitem, (owner, key), {}), Habit.UNKNOWN)

    def _call(self, node: ast.Call) -> Any:
        undefined = self.undefined
        owner, path = self._receiver(node.func)
        method = bool(path) and isinstance(owner, Column | Pending)
        function = method_at(path) if method else owner
        if path and not method:
            function = operator.attrgetter(".".join(path))(owner)
        if function is np.where and len(node.args) == 3:
            return self._where(node.args)
        if (function is keep_missing or function is drop_missing) and len(node.args) == 1:
            outer, self._gap_rule = self._gap_rule, function
            term, self._gap_rule = self._value(node.args[0]), outer
            return term
        grouping = self._grouping
        args = tuple(self._value(arg) for arg in node.args)
        kwargs = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        if method and path[0] in _APPLIERS and not kwargs and list(map(type, args)) == [np.ufunc]:
            # Called directly, since pandas would hide that np.log(-1) is undefined.
            function, args = args[0], (owner,)
        elif method:
            if path in (["where"], ["mask"]):
                self.undefined = undefined  # the caller is choosing the rows to blank
                return self._keep_where(function, owner, *args, **kwargs)
            call = Call(function, (owner, *args), kwargs)
            result = self._apply(call, method_habit(path, call))
            self._grouping = (result, call) if isinstance(result, SeriesGroupBy) else grouping
            return result
        if grouping and owner is grouping[0] and any(callable(a) and is_users(a) for a in args):
            # x.groupby(g).transform(f) is one function of x and g.
            group, then = grouping[1], operator.methodcaller(path[0], *args, **kwargs)
            whole = Call(lambda *a, **k: then(group.function(*a, **k)), group.args, group.kwargs)
            return self._apply(whole, Habit.USERS)
        if function is patsy.builtins.I:
            return function(*args, **kwargs)
        if function is patsy.builtins.C:
            return self._categorical(*args, **kwargs)
        if isinstance(function, Transform) and function.raw and kwargs.pop("raw", False):
            function = function.raw
        if as_transform(function):
            site = (self.factor.name, node.col_offset, node.end_col_offset or 0)
            return self._transform(site, function, args, kwargs)
        call = Call(function, args, kwargs)
        return self._apply(call, function_habit(call))

    def _categorical(self, data: Any, contrast: Any = None, levels: Any = None) -> Column | Pending:
        column = self._as_column(data)
        if isinstance(column, Pending):
            return column
        if isinstance(contrast, Column) or isinstance(levels, Column):
            raise FormulaError("C() takes one column. For combinations of two, write C(a):C(b).")
        contrast = column.contrast if contrast is None else contrast
        levels = column.levels if levels is None else tuple(pd.Index(levels).tolist())
        return Column(column.values, True, portable(contrast), levels)

    def _transform(self, site: Site, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args = (self._as_column(args[0]), *args[1:]) if args else args
        if site in self._learnt:
            return self._apply(Call(self._learnt[site], args, kwargs), Habit.ARITHMETIC)
        transform: Any = as_transform(function)
        call = Call(transform.study, args, kwargs)
        ready = [column for column in call.columns if isinstance(column, Column)]
        if len(ready) == len(call.columns):
            self.requests[site] = call
        infinite = either(*(infinities(column.values) for column in ready))
        self.undefined = either(self.undefined, infinite)
        return Pending(either(infinite, *(column.missing for column in call.columns)))

    def _where(self, nodes: list[ast.expr]) -> Any:
        """Evaluate np.where, in which a gap or a NaN in the branch not taken does no harm."""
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

    def _keep_where(self, method: Any, owner: Any, cond: Any, other: Any = np.nan) -> Any:
        return self._choose(method, 1, owner, cond, other)

    def _choose(self, function: Any, at: int, *args: Any) -> Any:
        """Call a function whose result is missing where its condition, `args[at]`, is."""
        condition = args[at]
        gaps = condition.missing if isinstance(condition, Column) else None
        if isinstance(condition, Column):
            args = (*args[:at], Column(as_float(condition.values) != 0), *args[at + 1 :])
        return self._blanked(self._apply(Call(function, args, {}), Habit.FILLS), gaps)

    def _apply(self, call: Call, habit: Habit) -> Any:
        # What follows x.sort_values(), such as .values or .shift(1), must see that order.
        alone = len(call.columns) == 1 and habit is not Habit.ARITHMETIC
        unaligned = getattr(call.columns[0], "unaligned", None) if alone else None
        if not call.columns or unaligned is not None:
            result = call.run(lambda _: unaligned)
            if isinstance(result, pd.Series | pd.DataFrame) and self._has_rows(result):
                self.reads_other_rows = True  # a group summary, or a column of another frame
                return self._column(result)
            self.may_read_other_rows |= self._has_rows(result)
            return result
        self.reads_other_rows |= habit in (Habit.CROSSES, Habit.RECODES)
        self.may_read_other_rows |= habit in (Habit.UNKNOWN, Habit.UNKNOWN_FILLS, Habit.USERS)
        gaps = either(*(column.missing for column in call.columns))
        rowwise = habit in (Habit.ARITHMETIC, Habit.ROWWISE)
        if any(isinstance(column, Pending) for column in call.columns):
            self.provisional |= not rowwise
            return Pending(gaps if rowwise else None)
        if habit is Habit.USERS:
            return self._users(call.in_single_precision() or call, gaps)
        run = self._on_complete_rows if rowwise else self._on_all_rows
        result = run(call, gaps, habit)
        # Tests and bins use a column's own precision: widened, a float32 0.1 exceeds 0.1.
        discrete = isinstance(result, Column) and result.values.dtype.kind != "f"
        if discrete and (as_stored := call.in_single_precision()):
            result = run(as_stored, gaps, habit)
        return replace(result, tested=gaps) if discrete and habit is Habit.TESTS else result

    def _users(self, call: Call, gaps: Mask | None) -> Any:
        """Call a user's function, and blank the rows in which it hides a missing input."""
        index = self._table.index
        try:
            result = self._on_all_rows(call, gaps, Habit.USERS)
        except Exception as error:
            complete = on_complete_rows(call, index)
            if complete is None:
                raise
            if self._gap_rule is drop_missing:
                return complete
            raise DataError(
                f"It fails on missing values ({type(error).__name__}: {str(error)[:300]}). "
                f"To drop those rows, write drop_missing({self.factor.name})."
            ) from error
        if self._gap_rule is keep_missing or not isinstance(result, Column):
            return result
        filled = filled_rows(call, result, lambda other: self._column(run_as_stored(other, index)))
        if self._gap_rule is None:
            self.filled = either(self.filled, filled)
        return self._blanked(result, filled)

    def _on_complete_rows(self, call: Call, gaps: Mask | None, habit: Habit) -> Any:
        if gaps is not None and gaps.all():
            return self._all_missing()
        index = self._table.index if gaps is None else self._table.index[~gaps]

        def convert(values: Values) -> Any:
            if gaps is not None:
                values = values[~gaps] if values.dtype.kind == "f" else widen(clean(values[~gaps]))
            bare = habit is Habit.ARITHMETIC and is_numeric(values)
            return values if bare else labelled(values, index)

        values = widen(clean(run_without_wrapping(call, convert, known=True)))
        if values.shape[:1] != (len(index),):
            raise FormulaError("Each of its parts must give one value a row.")
        values = values[:, 0] if values.shape[1:] == (1,) else values  # or it would broadcast
        result = Column(values if gaps is None else spread(values, ~gaps))
        if all(is_numeric(column.values) for column in call.columns):
            self._note_undefined(result, gaps)
        return result

    def _on_all_rows(self, call: Call, gaps: Mask | None, habit: Habit) -> Any:
        def convert(values: Values) -> Any:
            if is_numeric(values) and not isinstance(values, np.ndarray):
                if values.dtype.kind != "b":
                    values = as_float(values)
                elif habit is Habit.UNKNOWN:
                    values = values.to_numpy(dtype=bool, na_value=False)
            # A copy, since an unknown function may write to its argument.
            return labelled(values.copy(), self._table.index)

        troubles: list[str] = []
        with np.errstate(invalid="call", call=lambda kind, _: troubles.append(kind)):
            if habit is Habit.USERS:
                value = run_as_stored(call, self._table.index)
            else:
                value = run_without_wrapping(call, convert)
        if not self._has_rows(value):
            self.reads_other_rows = True  # a summary, such as x.mean()
            return value
        result = self._column(value)
        if troubles or (habit is Habit.CROSSES and self.undefined is not None):
            self._note_undefined(result, gaps if troubles else None)
        return self._blanked(result, gaps) if habit in (Habit.UNKNOWN, Habit.RECODES) else result

    def _note_undefined(self, result: Column, gaps: Mask | None) -> None:
        if result.missing is not None:
            new = result.missing if gaps is None else by_row(result.missing & ~gaps)
            self.undefined = either(self.undefined, new)

    @staticmethod
    def _blanked(column: Any, gaps: Mask | None) -> Any:
        if gaps is None or not isinstance(column, Column):
            return column
        return Column(spread(column.values[~gaps], ~gaps))


def _dates_as_times(value: Any) -> Any:
    """pandas has no `.dt` for `datetime.date`, and finds none equal to its own times."""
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
    for name in factor.variables if table is not None else ():
        assert table is not None
        if not is_numeric(values := table.columns[name]):
            counts = tally(values)
            if values.dtype.kind not in "Mm":
                refuse_disguised(name, counts, factor_allowed=False)
            notes += f" {name} is not numeric: it holds values such as {next(iter(counts), '')!r}."
    reason = f"{type(error).__name__}: {str(error)[:300].rstrip('.')}"
    return (DataError if notes else FormulaError)(
        f"Cannot compute {factor.name} ({reason}).{notes}"
    )
