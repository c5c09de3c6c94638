"""Gives the rows back, for what the triangular factor cannot answer: residuals and the like."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.table import CLUSTERS, Role, Table
from bayesreg.design.data.values import Values
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import locate
from bayesreg.design.recipe import Piece, Pieces, Recipe
from bayesreg.exceptions import DataError

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Rows:
    """Rows of a design, neither weighted nor demeaned."""

    X: Array  # (n, k)
    y: Array  # (n,), NaN in rows to predict
    weights: Array | None
    index: pd.Index
    positions: Indices  # row numbers in the input, after `subset`
    Z: Array | None = None  # columns of the variance formula
    absorbed: Indices | None = None  # (n, F) positions among the levels of each absorbed factor
    groups: Indices | None = None  # among the groups of random intercepts; new ones come after
    clusters: Indices | None = None  # (n, ways) positions among each way's labels
    periods: Indices | None = None  # numbered on one clock for all units, so skipped periods count
    units: Indices | None = None  # positions among the units; new ones come after them
    times: Values = None  # of new rows, as given: `Design.calendar` numbers them
    offset: Array | None = None  # the part of the index whose coefficient is 1
    frequencies: Indices | None = None  # the observations in each row, unless rows are repeated

    @property
    def counts(self) -> Indices:
        """The frequency weights, which are ones if there are none."""
        return np.ones(len(self.X), np.intp) if self.frequencies is None else self.frequencies

    def take(self, which: Indices | slice) -> "Rows":
        """Return some of the rows."""
        return replace(self, **{k: v[which] for k, v in vars(self).items() if v is not None})


def expanded(rows: Rows, raw: Table) -> Iterator[tuple[Rows, Table]]:
    """Yield blocks in which each row is repeated as many times as its frequency weight."""
    ends, once = np.cumsum(np.asarray(rows.frequencies)), replace(rows, frequencies=None)
    step = max(512, _BLOCK_CELLS // max(1, rows.X.shape[1]))
    for start in range(0, ends[-1], step):
        at = np.searchsorted(ends, np.arange(start, min(start + step, ends[-1])), side="right")
        yield once.take(at), raw.take(at)


def stack(blocks: Sequence[Rows]) -> Rows:
    """Join blocks of rows."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(name: str) -> Values:
        arrays = [getattr(block, name) for block in blocks]
        return None if arrays[0] is None else np.concatenate(arrays)

    index = blocks[0].index.append([block.index for block in blocks[1:]])
    return Rows(index=index, **{name: joined(name) for name in vars(blocks[0]) if name != "index"})


def matrix(layout: Layout, values: Mapping[str, Values], rows: slice, n: int) -> Array:
    """Return `n` rows of a layout's columns."""
    transposed = np.empty((len(layout.names), n))
    layout.fill(values, rows, transposed)
    return transposed.T


@dataclass(frozen=True)
class Reader:
    """The fitted recipe and layout, which turn a table into blocks of `Rows`."""

    recipe: Recipe
    layout: Layout
    variance: Layout | None
    labels: dict[Role, pd.Index]  # of each role that is not absorbed
    periods: Indices | None = None  # the number of each label of time
    absorbed: tuple[pd.Index, ...] = ()  # the levels of each absorbed factor

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors of X, Z and the offset."""
        offsets = (factor.name for factor in self.recipe.offsets.values())
        return (*self.layout.factors, *(self.variance.factors if self.variance else ()), *offsets)

    def offset(self, values: Mapping[str, Values], rows: slice) -> Array | None:
        """The sum of any offsets in some rows."""
        parts = [values[factor.name][rows] for factor in self.recipe.offsets.values()]
        return np.sum(parts, axis=0) if parts else None

    def blocks(self, table: Table, offset: int) -> Iterator[tuple[Rows, Table]]:
        """Yield the kept rows in blocks, each with its raw columns."""
        if not len(table):
            return
        levels: dict[tuple[Role, ...], pd.Index] = {
            (role,): own for role, own in self.labels.items()
        }
        levels |= zip(self.recipe.absorbed, self.absorbed, strict=True)
        known = {key: locate(own, table.crossed(key)[1]) for key, own in levels.items()}
        for piece in Pieces(self.recipe, table):
            if piece.n:
                yield from self._cut(piece, known, offset)
            if table.advance:
                table.advance(piece.n)

    def _cut(
        self, piece: Piece, known: dict[tuple[Role, ...], Indices], offset: int
    ) -> Iterator[tuple[Rows, Table]]:
        codings = self.recipe.codings
        values, y = piece.encode(codings, self.factors), piece.response(codings)
        kept = piece.kept(np.arange(len(piece.table)))
        step = max(512, _BLOCK_CELLS // max(1, len(self.layout.names)))
        for start in range(0, piece.n, step):
            rows = slice(start, start + step)
            n, raw = len(kept[rows]), piece.table.take(rows if piece.keep is None else kept[rows])
            codes = {key: positions[raw.crossed(key)[0]] for key, positions in known.items()}
            if new := [self.recipe.name_of(key) for key in codes if codes[key].min() < 0]:
                raise DataError(f"The source yielded new levels of {new[0]} on a later pass.")
            absorbed = [codes.pop(factor) for factor in self.recipe.absorbed]
            of = {key[0]: own for key, own in codes.items()}
            ways = [of[role] for role in CLUSTERS if role in of]
            block = Rows(
                X=matrix(self.layout, values, rows, n),
                y=y[rows].copy(),
                weights=None if piece.weights is None else piece.weights[rows].copy(),
                index=raw.index,
                positions=offset + piece.table.start + kept[rows],
                Z=None if self.variance is None else matrix(self.variance, values, rows, n),
                absorbed=np.column_stack(absorbed) if absorbed else None,
                groups=of.get(Role.GROUP),
                clusters=np.column_stack(ways) if ways else None,
                periods=None if self.periods is None else self.periods[of[Role.TIME]],
                units=of.get(Role.UNIT),
                offset=self.offset(values, rows),
                frequencies=None if piece.frequencies is None else piece.frequencies[rows],
            )
            yield block, raw
