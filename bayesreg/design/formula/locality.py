"""Finds the factors whose value in a row depends on other rows, such as x.shift(1).

They fit on a whole frame, but would be silently wrong on a chunk or on new data.
"""

from collections.abc import Iterable

import numpy as np

from bayesreg._util.arrays import Indices
from bayesreg.design.data.diagnosis import name_rows
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import as_float, is_numeric
from bayesreg.design.formula.evaluation import Evaluation, Transforms
from bayesreg.design.formula.operations import Column, differing
from bayesreg.exceptions import BayesRegError, DataError, FormulaError, listing

_TRIAL_COLUMNS = 6  # the extreme rows of this many columns are tried alone
_TRIAL_ROWS = 50  # in the smallest random sample


def reads_other_rows(evaluation: Evaluation, table: Table, fitted: Transforms) -> bool:
    """Tell whether a factor reads other rows, and refuse one whose sample is ambiguous.

    An unknown function is tried on the rows shuffled, and on some of them alone.
    """
    _refuse_filled(evaluation, table)
    whole = evaluation.result
    if evaluation.reads_other_rows:
        return True
    if not (evaluation.may_read_other_rows and isinstance(whole, Column)):
        return False
    trials = _trials([whole, *evaluation.inputs], len(table))
    return changes_on(trials, evaluation, table, fitted)


def changes_on(trials: list[Indices], whole: Evaluation, table: Table, fitted: Transforms) -> bool:
    """Tell whether a factor fails or has other values when computed on any of these rows alone."""
    assert isinstance(whole.result, Column)
    values = whole.result.values
    for rows in trials:
        try:
            part = Evaluation(whole.factor, table.take(rows), fitted).result
        except BayesRegError:
            return True
        if not isinstance(part, Column) or differing(values[rows], part.values).any():
            return True
    return False


def _trials(columns: list[Column], n: int) -> list[Indices]:
    """Pick single rows that trimming or imputing would change, then ever more in random order."""
    singles = {n // 2}
    for column in columns[:_TRIAL_COLUMNS]:
        if column.missing is not None:
            singles.add(int(column.missing.argmax()))
        if is_numeric(column.values) and column.values.ndim == 1:
            numbers = as_float(column.values)
            if not np.isnan(numbers).all():
                singles.update((int(np.nanargmin(numbers)), int(np.nanargmax(numbers))))
    shuffled = np.random.default_rng(0).permutation(n)
    parts = [shuffled[:_TRIAL_ROWS], shuffled[: (n + 1) // 2], shuffled]
    return [*(np.array([row]) for row in singles), *parts]


def _refuse_filled(evaluation: Evaluation, table: Table) -> None:
    if evaluation.filled is not None:
        name = evaluation.factor.name
        raise DataError(
            f"{name} gives a value where its input is missing, in "
            f"{name_rows(table.index, evaluation.filled)}, which may or may not be meant. "
            f"To keep those rows, write keep_missing({name}). "
            f"To drop them, write drop_missing({name})."
        )


def refuse_nonlocal(names: Iterable[str], setting: str) -> None:
    """Refuse factors that read other rows, where only some rows are at hand."""
    if names := sorted(names):
        raise FormulaError(
            f"{listing(names)} reads other rows, or values from outside the data, so it cannot be "
            f"computed {setting}. Use a transform that remembers, such as center(x) or "
            "standardize(x), or put the values in a ready-made column of the data."
        )
