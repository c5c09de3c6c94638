"""Picks rows from all through a design, where a plot or a simulation cannot use them all."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values
from bayesreg.design.design import Design
from bayesreg.design.rows import Rows, stack

# Its multiples spread evenly over (0, 1), and fall in step with no period in the data.
_GOLDEN = (5**0.5 - 1) / 2


def subsample(
    design: Design, most: int, variables: Sequence[str] = ()
) -> tuple[Rows, dict[str, Values]]:
    """Return about `most` observations, and their `variables`, each a Series or a matrix."""
    share = most / design.statistic.n

    def thin(rows: Rows, raw: Table) -> list[tuple[Rows, dict[str, Values]]]:
        counts = rows.counts
        copies = np.minimum(np.ceil(share * counts - rows.positions * _GOLDEN % 1), counts)
        kept = np.repeat(np.arange(len(copies)), copies.astype(np.intp))
        columns = {name: raw.columns[name][kept] for name in variables}
        return [(replace(rows, frequencies=None).take(kept), columns)]

    blocks = design.fold(thin, operator.add, ordered=False, expand=False)
    columns = {name: _joined([raw[name] for _, raw in blocks]) for name in variables}
    return stack([rows for rows, _ in blocks]), columns


def _joined(parts: list[Values]) -> Values:
    if parts[0].ndim > 1:
        return np.concatenate(parts)
    return pd.concat(map(pd.Series, parts), ignore_index=True)
