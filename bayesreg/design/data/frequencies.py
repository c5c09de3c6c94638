"""Frequency weights: each row of the data stands for a whole number of identical observations."""

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.diagnosis import name_rows, not_numbers
from bayesreg.design.data.table import Role, Table
from bayesreg.design.data.values import as_float, by_row, is_numeric
from bayesreg.exceptions import DataError

_LARGEST = 1e12  # so that the total over a million rows is still an integer
_MOST_CELLS = 2 * 10**8  # in repeated rows that are held at once


def checked_frequencies(table: Table) -> Array:
    """Return the frequency weights of a table, with NaN where one is missing."""
    values = table.columns[Role.FREQUENCIES]
    if not is_numeric(values) or values.ndim != 1:
        raise not_numbers("freq_weights", values)
    counts = as_float(values)
    faults = {"negative": counts < 0, "too large": counts > _LARGEST, "fractions": counts % 1 > 0}
    for fault, mask in faults.items():
        if (flagged := by_row(mask)) is not None:
            raise DataError(
                f"freq_weights are {fault} in {name_rows(table.index, flagged)}. They count how "
                "often each row was observed: use whole numbers, and 0 to leave a row out. For a "
                "row's relative precision, use weights=."
            )
    return counts


def check_expansion(observations: int, width: int) -> None:
    """Refuse to repeat rows of so many columns beyond what memory can hold."""
    if observations * width > _MOST_CELLS:
        raise DataError(
            f"This needs each of the {observations:,} observations that freq_weights count as a "
            "row of its own, and they are too many. Fit a random sample of them, or use normal "
            "errors and no splines, which need only the counts."
        )


def repeated(positions: Indices, frequencies: Indices) -> Indices:
    """Each position as many times as its frequency."""
    check_expansion(int(frequencies.sum()), 2)
    return np.repeat(positions, frequencies)


def needs_order(subject: str) -> DataError:
    """Return the error for something that follows time, which repeated rows have no place in."""
    return DataError(
        f"freq_weights cannot be combined with {subject}: a series has one row a period, so the "
        "copies of a row have no order. Leave freq_weights out, or put any lagged values in a "
        'ready-made column and use normal errors or cov_type="cluster".'
    )
