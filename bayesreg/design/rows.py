"""Gives the rows back, for what the triangular factor cannot answer: residuals and the like."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.roles import CLUSTERS, Role
from bayesreg.design.data.table import Table
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import locate
from bayesreg.design.recipe import Piece, Pieces, Recipe
from bayesreg.exceptions import DataError

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Rows:
    """Rows of a design, neither weighted nor demeaned."""

    X: Array  # (n, k)
    y: Any  # (n,), or None for new rows
    weights: Array | None
    index: pd.Index
    positions: Indices  # row numbers in the input, after `subset`
    Z: Array | None = None  # columns of the variance formula
    absorbed: Indices | None = None  # positions among the levels of the absorbed factor
    groups: Indices | None = None  # among the groups of random intercepts; new ones come after
    clusters: Indices | None = None  # (n, ways) positions among each way's labels
    periods: Indices | None = None  # numbered on one clock for all units, with gaps kept
    units: Indices | None = None  # positions among the units; new ones come after them
    times: Any = None  # of new rows, as given: `Design.calendar` numbers them


def stack(blocks: Sequence[Rows]) -> Rows:
    """Join blocks of rows."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(name: str) -> Any:
        arrays = [getattr(block, name) for block in blocks]
        return None if arrays[0] is None else np.concatenate(arrays)

    index = blocks[0].index.append([block.index for block in blocks[1:]])
    return Rows(index=index, **{name: joined(name) for name in vars(blocks[0]) if name != "index"})


def matrix(layout: Layout, values: Mapping[str, Any], rows: slice, n: int) -> Array:
    """Return `n` rows of a layout's columns."""
    transposed = np.empty((len(layout.names), n))
    layout.fill(values, rows, transposed)
    return transposed.T


@dataclass(frozen=True)
class Reader:
    """Turns tables into blocks of rows."""

    recipe: Recipe
    layout: Layout
    variance: Layout | None
    labels: dict[Role, pd.Index]  # of each role
    periods: Indices | None = None  # the number of each label of time

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors of X and Z."""
        return (*self.layout.factors, *(self.variance.factors if self.variance else ()))

    def blocks(self, table: Table, offset: int) -> Iterator[tuple[Rows, Table]]:
        """Yield the kept rows in blocks, each with its raw columns."""
        known = {key: locate(own, table.coded(key)[1]) for key, own in self.labels.items() if table}
        with np.errstate(all="ignore"):
            pieces = iter(Pieces(self.recipe, table))
        while True:
            with np.errstate(all="ignore"):
                piece = next(pieces, None)
            if piece is None:
                return
            if piece.n:
                yield from self._cut(piece, known, offset)

    def _cut(
        self, piece: Piece, known: dict[Role, Indices], offset: int
    ) -> Iterator[tuple[Rows, Table]]:
        values, y = piece.encode(self.recipe.codings, self.factors), piece.response()
        kept = piece.kept(np.arange(len(piece.table)))
        step = max(512, _BLOCK_CELLS // max(1, len(self.layout.names)))
        for start in range(0, piece.n, step):
            rows = slice(start, start + step)
            n, raw = len(kept[rows]), piece.table.take(rows if piece.keep is None else kept[rows])
            codes = {key: positions[raw.coded(key)[0]] for key, positions in known.items()}
            if new := [self.recipe.roles[key] for key in codes if codes[key].min() < 0]:
                raise DataError(f"The source yielded new levels of {new[0]} on a later pass.")
            ways = [codes[key] for key in CLUSTERS if key in codes]
            block = Rows(
                X=matrix(self.layout, values, rows, n),
                y=y[rows].copy(),
                weights=None if piece.weights is None else piece.weights[rows].copy(),
                index=raw.index,
                positions=offset + piece.table.start + kept[rows],
                Z=None if self.variance is None else matrix(self.variance, values, rows, n),
                absorbed=codes.get(Role.ABSORBED),
                groups=codes.get(Role.GROUP),
                clusters=np.column_stack(ways) if ways else None,
                periods=None if self.periods is None else self.periods[codes[Role.TIME]],
                units=codes.get(Role.UNIT),
            )
            yield block, raw
