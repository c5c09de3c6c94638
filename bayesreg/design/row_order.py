"""Refuses terms that go by the order of the rows, such as x.shift(1), where it is not time's."""

import ast
from collections.abc import Callable, Iterable, Set
from functools import partial

import numpy as np

from bayesreg._util.arrays import Indices
from bayesreg.design import panel
from bayesreg.design.data.periods import show
from bayesreg.design.data.sources import Memory, Source
from bayesreg.design.data.table import GROUPINGS, Role, Table
from bayesreg.design.formula.evaluation import Evaluation, Transforms
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.locality import changes_on
from bayesreg.design.lags import Lags
from bayesreg.design.recipe import Recipe
from bayesreg.exceptions import FormulaError

# The methods of pandas and NumPy that go by the order of the rows.
_SHIFTS = {"shift", "roll", "diff", "ediff1d", "pct_change", "gradient"}
_CUMULATIVE = {"cumcount", "cummax", "cummin", "cumprod", "cumsum", "nancumsum"}
_WINDOWS = {"rolling", "expanding", "ewm", "convolve"}
_FILLS = {"ffill", "bfill", "interpolate"}
_IN_ORDER = _SHIFTS | _CUMULATIVE | _WINDOWS | _FILLS
_USE_LAG = "Write lag(x), lead(x) or diff(x), which follow time within each unit"
_Changes = Callable[[Table, list[Indices]], bool]  # `_changes` for one factor


def check_row_order(recipe: Recipe, source: Source, nonlocals: Set[str], lags: Lags | None) -> None:
    """Refuse any of a model's terms whose value rests on an order that is not known to be time."""
    assert isinstance(source, Memory)  # a stream refuses every term that reads other rows
    factors = [factor for factor in recipe.all_factors if factor.name in nonlocals]
    _refuse_wrong_order(factors, source, recipe.transforms)
    if lags is None:
        return
    operands = [call.operand for call in lags.calls if call.name in lags.nonlocals]
    _refuse_wrong_order(operands, source, lags.transforms)
    groups = [name for role, name in recipe.roles.items() if role in GROUPINGS]
    if groups and Role.TIME not in recipe.roles:
        raise FormulaError(
            f"{lags.calls[-1].name} is ambiguous beside the groups of {groups[0]}: in row order it "
            f"would run from one unit into the next. {panel.DECLARE}"
        )


@np.errstate(all="ignore")
def _refuse_wrong_order(factors: Iterable[Factor], source: Memory, transforms: Transforms) -> None:
    """Try factors that read other rows on the rows in other orders, which should not matter."""
    source = panel.with_default_time(source)
    roles = source.roles
    for factor in factors if roles else ():
        table = source.table([*factor.variables, *roles]).take(slice(0, None))
        shifts = _shifts(factor.tree)
        if not (shifts or Evaluation(factor, table, transforms).may_read_other_rows):
            continue
        changes = partial(_changes, factor, transforms)
        if not (shifts and all(shifts)):
            _check_groups(factor.name, table, roles, changes)
        if Role.TIME in roles:
            _check_time(factor.name, table, roles, changes)


def _shifts(tree: ast.AST) -> list[bool]:
    """For each method that goes by row order, whether it follows a groupby."""
    return [
        any(getattr(inner, "attr", "") == "groupby" for inner in ast.walk(node.value))
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in _IN_ORDER
    ]


def _check_groups(name: str, table: Table, roles: dict[Role, str], changes: _Changes) -> None:
    """Refuse a factor that, under every grouping, depends on which group comes first."""
    keys = [Role.UNIT] if Role.UNIT in roles or Role.TIME in roles else GROUPINGS
    groups = [key for key in keys if key in roles]

    def crosses(key: str) -> bool:
        codes = table.coded(key)[0]
        return changes(table, [np.argsort(sign * codes, kind="stable") for sign in (1, -1)])

    if groups and all(map(crosses, groups)):
        raise FormulaError(
            f"{name} goes by row order, so it runs from one {roles[groups[0]]} into the "
            f"next. {_USE_LAG}. {panel.DECLARE} x.groupby(firm).shift(1) also keeps within units."
        )


def _check_time(name: str, table: Table, roles: dict[Role, str], changes: _Changes) -> None:
    """Refuse a factor whose values change when the rows are sorted by time."""
    codes, labels = table.coded(Role.TIME)
    dated = np.flatnonzero(codes >= 0)
    ranks = np.argsort(labels.argsort())[codes[dated]]
    forward, ties_reversed = np.arange(len(table)), np.arange(len(table))
    forward[dated] = dated[np.argsort(ranks, kind="stable")]
    ties_reversed[dated] = dated[np.lexsort((-dated, ranks))]
    repeats = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    swap = np.argsort(forward)[ties_reversed]
    if Role.UNIT not in roles and changes(table.take(forward), [swap]):
        raise FormulaError(
            f"{name} goes by row order, but there is more than one row where "
            f"{roles[Role.TIME]} is {show(labels[codes[dated[repeats[0]]]])}. {_USE_LAG}, and "
            'pass unit= and time=, as in unit="firm", time="year".'
        )
    if changes(table, [forward]):
        raise FormulaError(
            f"{name} goes by row order, but the rows are not in the order of "
            f"{roles[Role.TIME]}. {_USE_LAG}, or sort the rows by time first."
        )


def _changes(factor: Factor, transforms: Transforms, table: Table, orders: list[Indices]) -> bool:
    """Tell whether any row's value changes when the rows are put in one of these orders."""
    shuffles = [order for order in orders if (np.diff(order) != 1).any()]
    return changes_on(shuffles, Evaluation(factor, table, transforms), table, transforms)
