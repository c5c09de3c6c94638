"""What the tests of combinations share: the manual's tables, and a few cells that cover them.

A cell has one option from each axis. An option's name is a list of words, and the tables in
docs/support.md say what is refused for each word.
"""

import itertools
import os
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

PAGE = (Path(__file__).parents[1] / "docs" / "support.md").read_text(encoding="utf-8")


def simulated(n=256):
    """Sixteen firms in sixteen years. `t` numbers the rows, and `f` counts them."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data = data.assign(w=rng.uniform(0.5, 2, n), f=rng.integers(1, 3, n), t=np.arange(n))
    data = data.assign(firm=data.t % 16, year=data.t // 16)
    shocks = rng.normal(size=(2, 16))
    noise = 1.7 * rng.normal(size=n) + 0.7 * shocks[0, data.firm] + 0.3 * shocks[1, data.year]
    return data.assign(y=1 + 0.4 * data.a + 0.1 * data.b + 0.2 * data.c + noise)


def source(data, kind):
    if kind == "polars":
        import polars

        return polars.DataFrame(data.to_dict("list"))
    if kind == "chunks Dask":
        import dask.dataframe

        return dask.dataframe.from_pandas(data, npartitions=2)
    return (lambda: iter([data[:100], data[100:]])) if kind else data


def documented(heading):
    """The rows of a table in the manual, as sets of the words in backticks."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.M)
    return [[set(re.findall("`(.*?)`", cell)) for cell in row] for row in rows]


def traits(cell):
    return set(" ".join(cell).split())


def name_of(cell):
    return " ".join(filter(None, cell))


def clashes(table, cell):
    words = traits(cell)
    return any(words & first and words & second for first, second in table)


def refused_calls(table, cell):
    return set().union(*(calls for having, calls in table if traits(cell) & having))


def working(axes, refused):
    """The cells that are not refused, built an axis at a time."""
    cells = [()]
    for axis in axes:
        cells = [(*cell, new) for cell in cells for new in axis if not refused((*cell, new))]
    return cells


def lone_clashes(axes, refused):
    """Each refused cell that leaves all but one or two axes at their first option."""
    plain = [next(iter(axis)) for axis in axes]
    options = [(i, option) for i, axis in enumerate(axes) for option in axis]
    pairs = (dict(pair) for pair in itertools.combinations(options, 2))
    cells = {tuple(pair.get(i, usual) for i, usual in enumerate(plain)) for pair in pairs}
    return sorted(filter(refused, cells))


def covering(cells):
    """Greedily, few cells in which every pair of options that can meet does; or all, if asked."""
    if os.environ.get("EVERY_CELL"):
        return cells
    columns = [pd.factorize(np.array(column))[0] for column in zip(*cells, strict=True)]
    most, meetings = np.max(columns) + 1, enumerate(itertools.combinations(columns, 2))
    pairs = np.column_stack([(at * most + i) * most + j for at, (i, j) in meetings])
    unmet, chosen = np.bincount(pairs.ravel()) > 0, []
    while unmet.any():
        chosen.append(unmet[pairs].sum(axis=1).argmax())
        unmet[pairs[chosen[-1]]] = False
    return [cells[at] for at in chosen]


def finite(*values):
    return all(np.isfinite(np.asarray(value, dtype=float)).all() for value in values)


def check_calls(calls, refused, attributes=("llf",)):
    """Each call gives finite numbers, or else a named error exactly where the manual says so."""
    for name, call in calls.items():
        error = AttributeError if name in attributes else br.BayesRegError
        try:
            with pytest.raises(error) if name in refused else nullcontext():
                assert finite(call()) or name in refused
        except BaseException as failure:
            failure.add_note(f"in the call {name}")
            raise
