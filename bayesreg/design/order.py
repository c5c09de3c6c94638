"""Refuses terms that go by the order of the rows, such as x.shift(1), where it is not time's."""

import ast
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bayesreg._util.arrays import Indices
from bayesreg.design import panel
from bayesreg.design.data.periods import show
from bayesreg.design.data.roles import GROUPINGS, Role
from bayesreg.design.data.sources import Memory, Source
from bayesreg.design.data.table import Table
from bayesreg.design.formula.evaluation import Evaluation, Transforms
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.operations import Column, differing
from bayesreg.design.lags import Lags
from bayesreg.design.recipe import Recipe
from bayesreg.exceptions import BayesRegError, FormulaError

_IN_ORDER = frozenset(
    [
        "bfill",
        "convolve",
        "cumcount",
        "cummax",
        "cummin",
        "cumprod",
        "cumsum",
        "diff",
        "ediff1d",
        "ewm",
        "expanding",
        "ffill",
        "gradient",
        "interpolate",
        "nancumsum",
        "pct_change",
        "roll",
        "rolling",
        "shift",
    ]
)
_USE_LAG = "Write lag(x), lead(x) or diff(x), which follow time within each unit"


def check(recipe: Recipe, source: Source, crossing: Collection[str], lags: Lags | None) -> None:
    """Refuse any of a model's terms whose value rests on an order that is not known to be time."""
    assert isinstance(source, Memory)  # a stream refuses every term that reads other rows
    factors = [factor for factor in recipe.all_factors if factor.name in crossing]
    _refuse_wrong_order(factors, source, recipe.learnt)
    if lags is not None:
        operands = [call.operand for call in lags.calls if call.name in lags.crossing]
        _refuse_wrong_order(operands, source, lags.learnt)
        if Role.TIME not in recipe.roles:
            _refuse_lags_without_time(lags.calls[-1].name, recipe.roles)


def _refuse_lags_without_time(name: str, roles: dict[Role, str]) -> None:
    """Refuse a lag in row order where the rows belong to groups."""
    if groups := [roles[key] for key in GROUPINGS if key in roles]:
        raise FormulaError(
            f"{name} is ambiguous beside the groups of {groups[0]}: in row order it would run "
            f"from one unit into the next. {panel.DECLARE}"
        )


@np.errstate(all="ignore")
def _refuse_wrong_order(factors: Iterable[Factor], source: Memory, learnt: Transforms) -> None:
    """Try factors that read other rows on the rows in other orders, which should not matter."""
    source = panel.with_default_time(source)
    roles = source.roles
    for factor in factors if roles else ():
        table = source.table([*factor.variables, *roles]).take(slice(0, None))
        shifts = _shifts(factor.tree)
        if not (shifts or Evaluation(factor, table, learnt).may_read_other_rows):
            continue
        if not (shifts and all(shifts)):
            _check_groups(factor, table, roles, learnt)
        if Role.TIME in roles:
            _check_time(factor, table, roles, learnt)


def _shifts(tree: ast.AST) -> list[bool]:
    """For each method that goes by row order, whether it follows a groupby."""
    return [
        any(getattr(inner, "attr", "") == "groupby" for inner in ast.walk(node.value))
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in _IN_ORDER
    ]


def _check_groups(factor: Factor, table: Table, roles: dict[Role, str], learnt: Transforms) -> None:
    """A factor that keeps within some grouping is the same whichever group comes first."""
    keys = [Role.UNIT] if Role.UNIT in roles or Role.TIME in roles else GROUPINGS
    groups = [key for key in keys if key in roles]

    def crosses(key: str) -> bool:
        codes = table.coded(key)[0]
        orders = [np.argsort(sign * codes, kind="stable") for sign in (1, -1)]
        return _changes(factor, table, learnt, orders)

    if groups and all(map(crosses, groups)):
        raise FormulaError(
            f"{factor.name} goes by row order, so it runs from one {roles[groups[0]]} into the "
            f"next. {_USE_LAG}. {panel.DECLARE} x.groupby(firm).shift(1) also keeps within units."
        )


def _check_time(factor: Factor, table: Table, roles: dict[Role, str], learnt: Transforms) -> None:
    codes, labels = table.coded(Role.TIME)
    dated = np.flatnonzero(codes >= 0)
    ranks = np.argsort(labels.argsort())[codes[dated]]
    forward, ties_reversed = np.arange(len(table)), np.arange(len(table))
    forward[dated] = dated[np.argsort(ranks, kind="stable")]
    ties_reversed[dated] = dated[np.lexsort((-dated, ranks))]
    repeats = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    swap = np.argsort(forward)[ties_reversed]
    if Role.UNIT not in roles and _changes(factor, table.take(forward), learnt, [swap]):
        raise FormulaError(
            f"{factor.name} goes by row order, but there is more than one row where "
            f"{roles[Role.TIME]} is {show(labels[codes[dated[repeats[0]]]])}. {_USE_LAG}, and "
            'pass unit= and time=, as in unit="firm", time="year".'
        )
    if _changes(factor, table, learnt, [forward]):
        raise FormulaError(
            f"{factor.name} goes by row order, but the rows are not in the order of "
            f"{roles[Role.TIME]}. {_USE_LAG}, or sort the rows by time first."
        )


def _changes(factor: Factor, table: Table, learnt: Transforms, orders: Sequence[Indices]) -> bool:
    """Tell whether any row's value changes when the rows are put in one of these orders."""
    whole = Evaluation(factor, table, learnt).result
    assert isinstance(whole, Column)
    for order in (order for order in orders if (np.diff(order) != 1).any()):
        try:
            moved = Evaluation(factor, table.take(order), learnt).result
        except BayesRegError:
            return True
        if not isinstance(moved, Column) or differing(whole.values[order], moved.values).any():
            return True
    return False
