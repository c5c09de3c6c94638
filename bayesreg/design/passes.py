"""The passes over the data that make a design.

Every pass does the same thing. Where a piece's columns can be built, they are factored. Where
levels or transforms are still unknown, the piece is surveyed instead, and another pass follows.
So plain numeric columns take one pass, with no look ahead.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from threading import get_ident
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import Progress
from bayesreg._util.threads import threads_for
from bayesreg.design.cells import ByCell, Cells
from bayesreg.design.crossed import Crossed
from bayesreg.design.data.checksum import NO_ROWS, Checksum, table_checksum
from bayesreg.design.data.precision import merge_samples, sample_floats
from bayesreg.design.data.sources import ONE_SHOT, Fold, Source, merge_all
from bayesreg.design.data.table import ABSORBED, Role, Table
from bayesreg.design.data.values import either, is_numeric
from bayesreg.design.formula.evaluation import Evaluation, Site, Transforms, failure
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import Coding, FactorSummary, join
from bayesreg.design.formula.locality import reads_other_rows, refuse_nonlocal
from bayesreg.design.formula.operations import Call, Column
from bayesreg.design.formula.transforms import TransformState, state_of
from bayesreg.design.moments import NO_CODES, Block, Blocks, Pooled, Within, row_slices
from bayesreg.design.recipe import Piece, Pieces, Recipe
from bayesreg.design.reread import Part
from bayesreg.exceptions import DataError, FormulaError, listing

K = TypeVar("K")
V = TypeVar("V")
States = dict[Site, TransformState]


@dataclass(frozen=True)
class Totals:
    """Sums over some rows, which add up across chunks and updates."""

    n: int = 0
    n_dropped: int = 0
    weight_sum: float = 0.0
    log_weight_sum: float = 0.0
    fingerprint: Checksum = NO_ROWS  # of which positions are dropped, and of the responses
    missing_counts: Counter[str] = field(default_factory=Counter)  # rows that lack each factor
    moments: Pooled | ByCell | Within | Crossed | None = None  # None until all rows can be factored
    labels: dict[Role, pd.Index] = field(default_factory=dict)  # of each role that is not absorbed

    def merge(self, other: Self, compatible: bool = True) -> Self:
        """Add later rows. Their factors merge only if their columns are `compatible`."""
        moments = self.moments if self.n else other.moments
        if self.n and other.n:
            both = compatible and moments is not None and other.moments is not None
            moments = cast(Any, moments).merge(other.moments) if both else None  # of one kind
        return type(self)(
            self.n + other.n,
            self.n_dropped + other.n_dropped,
            self.weight_sum + other.weight_sum,
            self.log_weight_sum + other.log_weight_sum,
            self.fingerprint.merge(other.fingerprint),
            self.missing_counts + other.missing_counts,
            moments,
            _merged(self.labels, other.labels, _union),
        )


def _union(left: pd.Index, right: pd.Index) -> pd.Index:
    if len(left) and len(right):
        return join(left, right, "The grouping factor")[0]
    return left if len(left) else right


@dataclass(frozen=True)
class Findings:
    """What one pass found in some rows."""

    totals: Totals = Totals()
    summaries: dict[str, FactorSummary] = field(default_factory=dict)
    states: States = field(default_factory=dict)
    provisional: bool = False  # more rows may be dropped once the transforms are known
    nonlocals: frozenset[str] = frozenset()  # factors that read other rows
    sizes: tuple[int, ...] = ()
    checksum: Checksum = NO_ROWS
    samples: dict[str, Array] = field(default_factory=dict)  # some values of each float column

    def merge(self, other: Self) -> Self:
        """Add what later rows showed."""
        ours, theirs = self.summaries, other.summaries
        compatible = all(ours[name].coding == theirs[name].coding for name in ours.keys() & theirs)
        return type(self)(
            self.totals.merge(other.totals, compatible),
            _merged(ours, theirs, FactorSummary.merge),
            _merged(self.states, other.states, lambda a, b: a.merge(b)),
            self.provisional or other.provisional,
            self.nonlocals | other.nonlocals,
            self.sizes + other.sizes,
            self.checksum.merge(other.checksum),
            _merged(self.samples, other.samples, merge_samples),
        )


def _merged(left: Mapping[K, V], right: Mapping[K, V], merge: Callable[[V, V], V]) -> dict[K, V]:
    return {**left, **{k: merge(left[k], v) if k in left else v for k, v in right.items()}}


class _AbsorbedRows:
    """Gathers the absorbed levels of a table's rows: counts of one factor's, or else each row's."""

    def __init__(self, table: Table, factors: tuple[tuple[Role, ...], ...]) -> None:
        self._factors, self._labels = factors, [table.crossed(factor)[1] for factor in factors]
        self._counts = np.zeros(len(self._labels[0]), dtype=np.intp)
        self._cells: Indices = np.empty((len(factors), len(table) * (len(factors) > 1)), np.intp)
        self._weights: list[Array] = []
        self._frequencies: list[Indices] = []
        self._n = 0

    def add(self, piece: Piece) -> None:
        codes = [piece.kept(piece.table.crossed(factor)[0]) for factor in self._factors]
        if len(codes) == 1:
            np.add.at(self._counts, codes[0], 1 if piece.frequencies is None else piece.frequencies)
            return
        for row, own in zip(self._cells, codes, strict=True):
            row[self._n : self._n + piece.n] = own
        self._weights += [] if piece.total_weights is None else [piece.total_weights]
        self._frequencies += [] if piece.frequencies is None else [piece.frequencies]
        self._n += piece.n

    def moments(self, blocks: Blocks) -> Within | Crossed:
        if len(self._factors) == 1:
            return Within.of(blocks, self._counts, self._labels[0])
        weights = np.concatenate(self._weights) if self._weights else None
        counts = np.concatenate(self._frequencies) if self._frequencies else None
        return Crossed.of(blocks, self._cells[:, : self._n], self._labels, weights, counts)


class _Pass:
    """Visits the tables of one pass. With Dask it runs on the workers."""

    def __init__(self, recipe: Recipe, source: Source, verify: bool, layout: Layout | None) -> None:
        self._recipe, self._verify, self._fixed_layout = recipe, verify, layout
        self._streamed, self._repeatable = source.streamed, source.repeatable
        self._layouts: dict[tuple[Coding, ...], Layout] = {}
        self._spaces: dict[int, Array] = {}

    def layout(self, codings: Mapping[str, Coding]) -> Layout:
        """Return the columns that these codings give."""
        if self._fixed_layout is not None:
            return self._fixed_layout
        key = tuple(codings[factor.name] for factor in self._recipe.factors)
        if key not in self._layouts:
            layout = Layout.of(self._recipe.terms, codings)
            implicit = self._recipe.absorbs or self._recipe.implicit_intercept
            self._layouts[key] = layout.without_intercept() if implicit else layout
        return self._layouts[key]

    @np.errstate(all="ignore")
    def __call__(self, table: Table) -> Findings:
        checksum = table_checksum(table, self._recipe.keys) if self._verify else NO_ROWS
        pieces, factors = Pieces(self._recipe, table), self._recipe.absorbed
        roles = [role for role in self._recipe.roles if role not in ABSORBED]
        labels = {role: table.coded(role)[1] for role in roles if len(table)}
        counts = {role: np.zeros(len(labels[role]), dtype=np.intp) for role in labels}
        absorbed = _AbsorbedRows(table, factors) if factors and len(table) else None

        def findings() -> Iterator[Findings]:
            for piece in pieces:
                yield self._examine(piece, len(table))
                for role, count in counts.items():
                    np.add.at(count, piece.kept(piece.table.coded(role)[0]), 1)
                if absorbed is not None:
                    absorbed.add(piece)
                if table.advance:
                    table.advance(len(piece.table))

        found = merge_all(findings(), Findings.merge) or Findings()
        moments = found.totals.moments
        if isinstance(moments, ByCell):
            with threads_for(moments.cells.count, len(moments.cells.layout.names)):
                moments = moments.pooled()
        if absorbed and found.totals.n and (codings := self._codings(found)) is not None:
            with threads_for(found.totals.n, len(self.layout(codings).names)):
                moments = absorbed.moments(partial(self._blocks, pieces, codings))
        for role in labels.keys() - {Role.TIME}:  # a period counts even if its rows are left out
            labels[role] = labels[role][counts[role] > 0]
        totals = replace(found.totals, moments=moments, labels=labels)
        sizes, samples = (len(table),), sample_floats(table)
        return replace(found, totals=totals, sizes=sizes, checksum=checksum, samples=samples)

    def _examine(self, piece: Piece, table_rows: int) -> Findings:
        """Survey a piece, and factor its rows if their columns are known."""
        found = self._survey(piece)
        codings = self._codings(found) if piece.n else None
        if piece.n and codings is None and not self._repeatable:
            unknown = {site[0] for site in found.states}
            unknown |= {name for name, own in found.summaries.items() if own.coding is None}
            raise DataError(
                f"{listing(sorted(unknown))} must be learnt in a pass of its own, {ONE_SHOT}"
            )
        y = np.zeros(piece.n) if codings is None else piece.response(codings)
        moments = None
        if codings is not None and not self._recipe.absorbs:
            moments = self._factor(piece, codings, table_rows)
        n, weight, log_weight = piece.nobs, float(piece.nobs), 0.0
        if piece.weights is not None:
            each = 1 if piece.frequencies is None else piece.frequencies
            weight = float(np.sum(each * piece.weights))
            log_weight = float(np.sum(each * np.log(piece.weights)))
        counts, fingerprint = piece.missing_counts, _fingerprint(piece, y)
        totals = Totals(n, piece.n_dropped, weight, log_weight, fingerprint, counts, moments)
        return replace(found, totals=totals)

    def _factor(self, piece: Piece, codings: dict[str, Coding], table_rows: int) -> Pooled | ByCell:
        """Factor a piece's rows, in the same way as the other pieces of its table."""
        layout = self.layout(codings)
        cells = Cells.quickest(layout, codings, table_rows)
        if cells is None:
            with threads_for(piece.n, len(layout.names)):
                return Pooled.of(partial(self._blocks, [piece], codings), piece.n)
        codes = cells.codes(piece.encode(codings, cells.sizes))
        order = cells.order(codes)
        blocks = partial(self._filled, piece, codings, cells.varying, codes, order=order)
        with threads_for(piece.n, len(cells.varying.names)):
            return ByCell.of(cells, blocks, piece.n)

    def _survey(self, piece: Piece) -> Findings:
        """Find the levels of a piece's factors, and the states of its unfitted transforms."""
        recipe, table = self._recipe, piece.table
        reading = (e for e in piece.evaluations if reads_other_rows(e, table, recipe.transforms))
        nonlocals = frozenset(evaluation.factor.name for evaluation in reading)
        if self._streamed:
            refuse_nonlocal(nonlocals, "chunk by chunk")
        if recipe.counted:
            refuse_nonlocal(nonlocals, "with freq_weights")
        summaries, states = {}, {}
        for position, evaluation in enumerate(piece.evaluations if piece.n else ()):
            factor, result = evaluation.factor, evaluation.result
            if not isinstance(result, Column):
                states.update(transform_states(table, piece.keep, evaluation, piece.frequencies))
            elif position == 0 and factor.numeric:
                FactorSummary.of(factor, result, table, piece.keep)  # refuses a text response
            elif factor.name not in recipe.codings:
                summaries[factor.name] = FactorSummary.of(factor, result, table, piece.keep)
        provisional = any(evaluation.provisional for evaluation in piece.evaluations)
        return Findings(Totals(), summaries, states, provisional, nonlocals)

    def _codings(self, found: Findings) -> dict[str, Coding] | None:
        """Return every factor's coding, if none needs another pass."""
        evident = {name: s.coding for name, s in found.summaries.items() if s.coding is not None}
        codings = self._recipe.codings | evident
        needed = {factor.name for factor in self._recipe.factors}.union(found.summaries)
        waiting = found.states or found.provisional or needed - codings.keys()
        return None if waiting else codings

    def _blocks(
        self, pieces: Iterable[Piece], codings: dict[str, Coding], cells: int
    ) -> Iterator[Block]:
        """Yield blocks of [X y] with their first absorbed levels, or else of [1 X y]."""
        layout, absorbed = self.layout(codings), self._recipe.absorbed
        lead = int(not (absorbed or layout.has_intercept))
        for piece in (piece for piece in pieces if piece.n):
            codes = piece.kept(piece.table.crossed(absorbed[0])[0]) if absorbed else NO_CODES
            yield from self._filled(piece, codings, layout, codes, cells, lead)

    def _filled(
        self,
        piece: Piece,
        codings: dict[str, Coding],
        layout: Layout,
        codes: Indices,
        cells: int,
        lead: int = 0,
        order: Indices | None = None,
    ) -> Iterator[Block]:
        """Yield blocks of `lead` columns of ones, a layout's columns and y, in any given order."""
        values, y = piece.encode(codings, layout.factors), piece.response(codings)
        width = lead + len(layout.names) + 1
        for part in row_slices(piece.n, cells, width):
            rows = part if order is None else order[part]
            columns = self._workspace(width, part.stop - part.start)
            columns[:lead], columns[-1] = 1.0, y[rows]
            layout.fill(values, rows, columns[lead:-1])
            weights = None if piece.total_weights is None else piece.total_weights[rows]
            yield Block(columns, weights, codes[rows])

    def _workspace(self, width: int, rows: int) -> Array:
        """Lend a thread one array again and again: fresh memory costs more than filling it."""
        space = self._spaces.get(get_ident())
        if space is None or len(space) < width * rows:
            space = self._spaces[get_ident()] = np.empty(width * rows)
        return space[: width * rows].reshape(width, rows)


def transform_states(
    table: Table, keep: Mask | None, evaluation: Evaluation, frequencies: Indices | None = None
) -> States:
    """Return what each transform of a factor needs from the kept rows, such as their mean."""
    states = {}
    for site, call in evaluation.requests.items():
        rows = np.ones(len(table), dtype=bool) if keep is None else keep
        if (missing := either(*(column.missing for column in call.columns))) is not None:
            rows = rows & ~missing
        try:
            if not all(is_numeric(column.values) for column in call.columns):
                raise TypeError("it needs numbers")
            if rows.any():
                counts = frequencies
                if counts is not None:
                    counts = counts[rows if keep is None else rows[keep]]
                states[site] = state_of(partial(_summarize, call), np.flatnonzero(rows), counts)
        except Exception as error:
            raise failure(evaluation.factor, table, error) from error
    return states


def _summarize(call: Call, rows: Indices) -> TransformState:
    return cast(TransformState, call.run(lambda v: np.asarray(v[rows], dtype=float)))


def _fingerprint(piece: Piece, y: Array) -> Checksum:
    """Fingerprint how many times each row counts, and the responses of those that do."""
    if piece.keep is None and piece.frequencies is None:
        return Checksum.of([None, y], len(y))
    kept = slice(None) if piece.keep is None else piece.keep
    counts, padded = np.zeros((2, len(piece.table)))
    counts[kept], padded[kept] = 1 if piece.frequencies is None else piece.frequencies, y
    return Checksum.of([1 - counts, padded], len(padded))


def read(
    recipe: Recipe, source: Source, progress: Progress, layout: Layout | None = None
) -> tuple[Recipe, Layout, Part, Findings]:
    """Pass over a source until it is factored. Given a `layout`, it adds rows to an earlier fit."""
    part, tables = None, dict[tuple[str, ...], Table]()
    while True:
        visit = _Pass(recipe, source, part is None or source.streamed, layout)
        job = Fold(recipe.keys, visit, Findings.merge, progress, part.sizes if part else (), tables)
        found = source.fold(job) or Findings()
        if part is not None and source.streamed:
            part.verify(found.checksum)
        part = part or Part(source, found.sizes, found.checksum)
        if not found.totals.n and layout is None:
            raise _no_rows(found)
        summaries = {} if found.provisional else found.summaries
        transforms = {**recipe.transforms, **fitted_transforms(found.states, recipe.all_factors)}
        codings = recipe.codings | {name: summaries[name].finish() for name in summaries}
        learnt = len(transforms) > len(recipe.transforms) or len(codings) > len(recipe.codings)
        recipe = replace(recipe, transforms=transforms, codings=codings)
        if found.totals.moments is not None or not found.totals.n:
            return recipe, visit.layout(codings), part, found
        if not learnt:
            raise FormulaError("A transform in the formula has no complete rows to learn from.")


def fitted_transforms(states: States, factors: Iterable[Factor]) -> Transforms:
    """Return the fitted transforms, from their states after all the rows."""
    transforms = {}
    for site, state in states.items():
        try:
            with np.errstate(all="ignore"):
                transforms[site] = state.finish()
        except Exception as error:
            factor = next(factor for factor in factors if factor.name == site[0])
            raise failure(factor, None, error) from error
    return transforms


def _no_rows(found: Findings) -> DataError:
    total, dropped = sum(found.sizes), found.totals.n_dropped
    if not total:
        return DataError("There are no rows to fit: the data are empty, or subset selects none.")
    reasons = []
    if dropped:
        counts = [f"{name} in {n:,}" for name, n in found.totals.missing_counts.most_common() if n]
        reasons.append(f"{dropped:,} have missing values ({listing(counts)})")
    if total > dropped:
        reasons.append(f"{total - dropped:,} have zero weight")
    return DataError(
        f"No rows are left: of {total:,}, {' and '.join(reasons)}. Drop the term that is most "
        "often missing, or fill in its values."
    )
