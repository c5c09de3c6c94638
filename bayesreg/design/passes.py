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
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.progress import Progress
from bayesreg._util.threads import threads_for
from bayesreg.design.data.checksum import NO_ROWS, Checksum, table_checksum
from bayesreg.design.data.part import Part
from bayesreg.design.data.precision import merge_samples, sample_floats
from bayesreg.design.data.roles import Role
from bayesreg.design.data.sources import ONE_SHOT, Source, merge_all
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import is_numeric
from bayesreg.design.formula.evaluation import Site, Transforms, failure
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import Coding, FactorSummary, join
from bayesreg.design.formula.locality import reads_other_rows, refuse_nonlocal
from bayesreg.design.formula.operations import Column
from bayesreg.design.formula.transforms import TransformState
from bayesreg.design.moments import Block, Pooled, Within, block_rows
from bayesreg.design.recipe import Piece, Pieces, Recipe
from bayesreg.exceptions import DataError, FormulaError, listing

K = TypeVar("K")
M = TypeVar("M", FactorSummary, TransformState)


@dataclass(frozen=True)
class Totals:
    """Sums over some rows, which add up across chunks and updates."""

    n: int = 0
    n_dropped: int = 0
    weight_sum: float = 0.0
    log_weight_sum: float = 0.0
    identity: Checksum = NO_ROWS  # of which positions are dropped, and of the responses
    moments: Any = None  # Pooled or Within; None if some rows could not be factored yet
    labels: dict[Role, pd.Index] = field(default_factory=dict)  # of each role but the absorbed one

    def merge(self, other: Self, compatible: bool = True) -> Self:
        """Add later rows. Their factors merge only if their columns are `compatible`."""
        moments, labels = self.moments if self.n else other.moments, self.labels | other.labels
        if self.n and other.n:
            both = compatible and self.moments is not None and other.moments is not None
            moments = self.moments.merge(other.moments) if both else None
        for key, own in self.labels.items():
            if len(own) and len(theirs := other.labels.get(key, own[:0])):
                labels[key] = join(own, theirs, "The grouping factor")[0]
            elif len(own):
                labels[key] = own
        return type(self)(
            self.n + other.n,
            self.n_dropped + other.n_dropped,
            self.weight_sum + other.weight_sum,
            self.log_weight_sum + other.log_weight_sum,
            self.identity.merge(other.identity),
            moments,
            labels,
        )


@dataclass(frozen=True)
class Findings:
    """What one pass found in some rows."""

    totals: Totals = Totals()
    seen: dict[str, FactorSummary] = field(default_factory=dict)
    lessons: dict[Site, TransformState] = field(default_factory=dict)
    provisional: bool = False  # more rows may be dropped once the transforms are known
    crossing: frozenset[str] = frozenset()  # factors that read other rows
    gap_counts: Counter[str] = field(default_factory=Counter)
    sizes: tuple[int, ...] = ()
    checksum: Checksum = NO_ROWS
    samples: dict[str, Array] = field(default_factory=dict)  # some values of each float column

    def merge(self, other: Self) -> Self:
        """Add what later rows showed."""
        seen = _merged(self.seen, other.seen)
        shared = self.seen.keys() & other.seen.keys()
        compatible = all(self.seen[name].coding == other.seen[name].coding for name in shared)
        return type(self)(
            self.totals.merge(other.totals, compatible),
            seen,
            _merged(self.lessons, other.lessons),
            self.provisional or other.provisional,
            self.crossing | other.crossing,
            self.gap_counts + other.gap_counts,
            self.sizes + other.sizes,
            self.checksum.merge(other.checksum),
            merge_samples(self.samples, other.samples),
        )


def _merged(left: Mapping[K, M], right: Mapping[K, M]) -> dict[K, M]:
    return {**left, **{k: left[k].merge(v) if k in left else v for k, v in right.items()}}


class _Pass:
    """Visits the tables of one pass. With Dask it runs on the workers."""

    def __init__(self, recipe: Recipe, source: Source, audit: bool, layout: Layout | None) -> None:
        self._recipe, self._audit, self._fixed_layout = recipe, audit, layout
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
            self._layouts[key] = layout.without_intercept() if self._recipe.absorbs else layout
        return self._layouts[key]

    @np.errstate(all="ignore")
    def __call__(self, table: Table) -> Findings:
        checksum = table_checksum(table, self._recipe.keys) if self._audit else NO_ROWS
        pieces = Pieces(self._recipe, table)
        roles = [key for key in self._recipe.roles if len(table)]
        counts = {key: np.zeros(len(table.coded(key)[1]), dtype=np.intp) for key in roles}

        def findings() -> Iterator[Findings]:
            for piece in pieces:
                yield self._examine(piece)
                for key, count in counts.items():
                    np.add.at(count, piece.kept(piece.table.coded(key)[0]), 1)
                if table.advance:
                    table.advance(len(piece.table))

        found = merge_all(findings(), Findings.merge) or Findings()
        totals = found.totals
        if counts and self._recipe.absorbs:
            levels, rows = table.coded(Role.ABSORBED)[1], counts.pop(Role.ABSORBED)
            if totals.n and (codings := self._codings(found)) is not None:
                with threads_for(totals.n, len(self.layout(codings).names)):
                    moments = Within.of(partial(self._blocks, pieces, codings), rows, levels)
                totals = replace(totals, moments=moments)
        if counts:
            labels = {key: table.coded(key)[1][count > 0] for key, count in counts.items()}
            if Role.TIME in labels:  # a period is one even if all its rows are left out
                labels[Role.TIME] = table.coded(Role.TIME)[1]
            totals = replace(totals, labels=labels)
        samples = sample_floats(table)
        return replace(
            found, totals=totals, sizes=(len(table),), checksum=checksum, samples=samples
        )

    def _examine(self, piece: Piece) -> Findings:
        found = self._survey(piece)
        codings = self._codings(found) if piece.n else None
        if piece.n and codings is None and not self._repeatable:
            unknown = {site[0] for site in found.lessons}
            unknown |= {name for name, seen in found.seen.items() if seen.coding is None}
            raise DataError(
                f"{listing(sorted(unknown))} must be learnt in a pass of its own, {ONE_SHOT}"
            )
        y = np.zeros(piece.n) if codings is None else piece.response()
        moments = None
        if codings is not None and not self._recipe.absorbs:
            with threads_for(piece.n, len(self.layout(codings).names)):
                moments = Pooled.of(partial(self._blocks, [piece], codings), piece.n)
        weights = piece.weights
        sums = (piece.n, 0.0) if weights is None else (weights.sum(), np.log(weights).sum())
        totals = Totals(
            piece.n, piece.n_dropped, float(sums[0]), float(sums[1]), _identity(piece, y), moments
        )
        return replace(found, totals=totals)

    def _survey(self, piece: Piece) -> Findings:
        recipe, table = self._recipe, piece.table
        crossing = frozenset(
            e.factor.name for e in piece.evaluations if reads_other_rows(e, table, recipe.learnt)
        )
        if self._streamed:
            refuse_nonlocal(crossing, "chunk by chunk")
        seen, lessons = {}, {}
        for position, evaluation in enumerate(piece.evaluations if piece.n else ()):
            factor, result = evaluation.factor, evaluation.result
            if not isinstance(result, Column):
                lessons.update(study(table, piece.keep, evaluation))
            elif position == 0:
                FactorSummary.of(factor, result, table, piece.keep)  # refuses a text response
            elif factor.name not in recipe.codings:
                seen[factor.name] = FactorSummary.of(factor, result, table, piece.keep)
        provisional = any(evaluation.provisional for evaluation in piece.evaluations)
        return Findings(Totals(), seen, lessons, provisional, crossing, piece.gap_counts)

    def _codings(self, found: Findings) -> dict[str, Coding] | None:
        """Return every factor's coding, if none needs another pass."""
        evident = {
            name: seen.coding for name, seen in found.seen.items() if seen.coding is not None
        }
        codings = self._recipe.codings | evident
        waiting = found.lessons or found.provisional or len(codings) < len(self._recipe.factors)
        return None if waiting else codings

    def _blocks(
        self, pieces: Iterable[Piece], codings: dict[str, Coding], cells: int
    ) -> Iterator[Block]:
        """Yield blocks of [X y] with their absorbed levels, or else of [1 X y]."""
        layout, absorbs = self.layout(codings), self._recipe.absorbs
        lead = int(not (absorbs or layout.has_intercept))
        width = lead + len(layout.names) + 1
        for piece in (piece for piece in pieces if piece.n):
            values, y = piece.encode(codings, layout.factors), piece.response()
            codes = piece.kept(piece.table.coded(Role.ABSORBED)[0]) if absorbs else None
            step = -(-piece.n // max(1, round(piece.n / block_rows(cells, width))))  # equal blocks
            for start in range(0, piece.n, step):
                rows = slice(start, start + step)
                columns = self._workspace(width, min(step, piece.n - start))
                columns[:lead], columns[-1] = 1.0, y[rows]
                layout.fill(values, rows, columns[lead:-1])
                weights = None if piece.weights is None else piece.weights[rows]
                yield Block(columns, weights, None if codes is None else codes[rows])

    def _workspace(self, width: int, rows: int) -> Array:
        """Lend a thread one array again and again: fresh memory costs more than filling it."""
        space = self._spaces.get(get_ident())
        if space is None or len(space) < width * rows:
            space = self._spaces[get_ident()] = np.empty(width * rows)
        return space[: width * rows].reshape(width, rows)


def study(table: Table, keep: Mask | None, evaluation: Any) -> dict[Site, TransformState]:
    """Let a factor's transforms learn from the kept rows."""
    lessons = {}
    for site, call in evaluation.requests.items():
        rows = np.ones(len(table), dtype=bool) if keep is None else keep.copy()
        for column in call.columns:
            if column.missing is not None:
                rows &= ~column.missing
        try:
            if not all(is_numeric(column.values) for column in call.columns):
                raise TypeError("it needs numbers")
            if rows.any():
                lessons[site] = call.run(lambda v, rows=rows: np.asarray(v[rows], dtype=float))
        except Exception as error:
            raise failure(evaluation.factor, table, error) from error
    return lessons


def _identity(piece: Piece, y: Array) -> Checksum:
    size, dropped = len(piece.table), None
    if piece.keep is not None:
        dropped, y, compact = np.where(piece.keep, 0.0, 1.0), np.zeros(size), y
        y[piece.keep] = compact
    return Checksum.of([dropped, y], size)


@dataclass(frozen=True)
class Reading:
    """The outcome of all passes over a source."""

    recipe: Recipe
    layout: Layout
    totals: Totals
    part: Part
    crossing: frozenset[str]
    samples: dict[str, Array]


def read(
    recipe: Recipe, source: Source, progress: Progress, layout: Layout | None = None
) -> Reading:
    """Pass over a source until it is factored. Given a `layout`, it adds rows to an earlier fit."""
    part = None
    while True:
        visit = _Pass(recipe, source, part is None or source.streamed, layout)
        sizes = part.sizes if part else ()
        found = source.fold(recipe.keys, visit, Findings.merge, progress, sizes) or Findings()
        if part is not None and source.streamed:
            part.verify(found.checksum)
        part = part or Part(source, found.sizes, found.checksum)
        if not found.totals.n and layout is None:
            raise _no_rows(found)
        learner, recipe = recipe, _learn(recipe, found)
        if found.totals.moments is not None or not found.totals.n:
            columns = visit.layout(recipe.codings)
            return Reading(recipe, columns, found.totals, part, found.crossing, found.samples)
        if (len(recipe.learnt), len(recipe.codings)) == (len(learner.learnt), len(learner.codings)):
            raise FormulaError("A transform in the formula has no complete rows to learn from.")


def finished(lessons: dict[Site, TransformState], factors: Iterable[Factor]) -> Transforms:
    """Return the transforms that these lessons give."""
    learnt: dict[Site, Callable[..., Any]] = {}
    for site, lesson in lessons.items():
        try:
            with np.errstate(all="ignore"):
                learnt[site] = lesson.finish()
        except Exception as error:
            factor = next(factor for factor in factors if factor.name == site[0])
            raise failure(factor, None, error) from error
    return learnt


def _learn(recipe: Recipe, found: Findings) -> Recipe:
    learnt = {**recipe.learnt, **finished(found.lessons, recipe.all_factors)}
    seen = {} if found.provisional else found.seen
    codings = recipe.codings | {name: seen[name].finish() for name in seen}
    return replace(recipe, learnt=learnt, codings=codings)


def _no_rows(found: Findings) -> DataError:
    total, dropped = sum(found.sizes), found.totals.n_dropped
    if not total:
        return DataError("There are no rows to fit: the data are empty, or subset selects none.")
    gaps = [f"{name} in {count:,}" for name, count in found.gap_counts.most_common() if count]
    reasons = [f"{dropped:,} have missing values ({listing(gaps)})"] * bool(dropped)
    reasons += [f"{total - dropped:,} have zero weight"] * (total > dropped)
    return DataError(
        f"No rows are left: of {total:,}, {' and '.join(reasons)}. Drop the term that is most "
        "often missing, or fill its gaps."
    )
