"""Finds the factors whose value in a row depends on other rows, such as x.shift(1).

They fit on a whole frame, but would be silently wrong on a chunk or on new data.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesreg.arrays import Indices
from bayesreg.design.evaluation import Evaluation, Learnt
from bayesreg.design.operations import Column
from bayesreg.design.table import Table
from bayesreg.design.values import Values, as_float, is_numeric
from bayesreg.exceptions import BayesRegError, FormulaError, listing


def reads_other_rows(evaluation: Evaluation, table: Table, learnt: Learnt) -> bool:
    """Tell whether a factor reads other rows. An unknown function is tried on a few rows alone."""
    whole = evaluation.result
    if evaluation.crosses or not (evaluation.opaque and isinstance(whole, Column)):
        return evaluation.crosses
    assert isinstance(whole, Column)
    for rows in _trials([whole, *evaluation.inputs], len(table)):
        try:
            part = Evaluation(evaluation.factor, table.take(rows), learnt).result
        except BayesRegError:
            return True
        if not (isinstance(part, Column) and _agree(whole.values[rows], part.values)):
            return True
    return False


def _trials(columns: list[Column], n: int) -> list[Indices]:
    """Pick rows in reverse order, then singly those that trimming or imputing would change."""
    singles = {n // 2}
    for column in columns[:6]:
        if column.gaps is not None:
            singles.add(int(column.gaps.argmax()))
        if is_numeric(column.values) and column.values.ndim == 1:
            numbers = as_float(column.values)
            if not np.isnan(numbers).all():
                singles.update((int(np.nanargmin(numbers)), int(np.nanargmax(numbers))))
    return [np.arange(n - 1, -1, -max(2, n // 50)), *(np.array([row]) for row in singles)]


def _agree(left: Values, right: Values) -> bool:
    if left.shape != right.shape:
        return False
    if is_numeric(left) and is_numeric(right):
        return np.allclose(as_float(left), as_float(right), rtol=1e-9, atol=1e-300, equal_nan=True)
    present = ~pd.isna(left)
    same_gaps = np.array_equal(present, ~pd.isna(right))
    return same_gaps and list(left[present]) == list(right[present])


def refuse_crossing(names: Iterable[str], setting: str) -> None:
    """Refuse factors that read other rows, where only some rows are at hand."""
    if names := sorted(names):
        raise FormulaError(
            f"{listing(names)} reads other rows, or values from outside the data, so it cannot be "
            f"computed {setting}. Use a transform that remembers, such as center(x) or "
            "standardize(x), or put the values in a ready-made column of the data."
        )
