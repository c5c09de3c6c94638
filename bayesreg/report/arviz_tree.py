"""Lays draws out as ArviZ's DataTree: one variable a parameter, by chain and draw."""

import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesreg._util.arrays import Array

_ROWS = "observation"
_RESERVED = ("chain", "draw", "sample", _ROWS)


def arviz() -> Any:
    """ArviZ 1.x, or the way to get it."""
    if sys.version_info < (3, 12):
        raise ImportError(
            "to_arviz needs ArviZ 1.x, which needs Python 3.12 or later. Under that Python, run "
            'pip install ".[arviz]" in a clone of bayesreg. fit.sample(size), fit.loo() and '
            "fit.diagnostics() need no ArviZ."
        )
    try:
        import arviz_base
    except ImportError as error:
        raise ImportError(
            'to_arviz needs ArviZ 1.x. Run pip install ".[arviz]" in a clone of bayesreg, or '
            'pip install "arviz>=1".'
        ) from error
    return arviz_base


def _variable(name: str) -> str:
    """A tree reads "/" as a path, so it becomes a division slash; dimensions keep their names."""
    return f"{name} (variable)" if name in _RESERVED else name.replace("/", "∕")


def data_tree(
    parameters: Mapping[str, Mapping[str, Array]],
    by_row: Mapping[str, Array],
    response: str,
    labels: pd.Index,
) -> Any:
    """Join groups of (chain, draw) parameters, and groups whose last axis is the rows `labels`."""
    response = _variable(response)
    groups = {
        group: {_variable(name): values for name, values in draws.items()}
        for group, draws in parameters.items()
    }
    rows = labels.to_numpy() if labels.is_unique and labels.nlevels == 1 else range(len(labels))
    tree = arviz().from_dict(groups, sample_dims=["chain", "draw"])
    if by_row:
        tree.update(
            arviz().from_dict(
                {group: {response: values} for group, values in by_row.items()},
                sample_dims=["chain", "draw"],
                dims={response: [_ROWS]},
                coords={_ROWS: rows},
            )
        )
    return tree
