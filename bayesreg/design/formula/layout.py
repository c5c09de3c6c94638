"""The columns of a design matrix.

patsy decides their order, coding and names, so that they match statsmodels. They are filled here,
a block of rows at a time, which is quicker than patsy's builder and needs no copy of the matrix.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Number
from typing import Self, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.values import Values, is_plain
from bayesreg.design.formula.levels import Coding, Levels
from bayesreg.design.formula.patsy_internals import (
    contrast_matrix,
    full_rank_choices,
    reference_level,
)
from bayesreg.design.formula.terms import MAX_COLUMNS, Term, too_many_columns
from bayesreg.exceptions import FormulaError, listing

MAX_INTERACTED_FACTORS = 10  # patsy examines every subset of them

_Encoded: TypeAlias = Mapping[str, Values]  # each factor's numbers, or its codes among its levels


@dataclass(frozen=True)
class TermColumns:
    """One term of a design: its name, the positions of its columns, and its factors' names."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


@dataclass(frozen=True)
class _Part:
    """The columns that one factor brings to a product."""

    factor: str
    names: tuple[str, ...]
    contrast: Array | None = None  # (columns, levels); None for a numeric factor

    def columns(self, values: Values) -> Values:
        return values.T if self.contrast is None else self.contrast.take(values, axis=1)


@dataclass(frozen=True)
class _Product:
    """Adjacent columns that are products of factors' columns; the first factor varies fastest."""

    term: Term
    parts: tuple[_Part, ...]

    @cached_property
    def names(self) -> list[str]:
        combinations = itertools.product(*(part.names for part in reversed(self.parts)))
        return [":".join(reversed(names)) or "Intercept" for names in combinations]

    def fill(self, values: _Encoded, rows: slice | Indices, out: Array) -> None:
        if not self.parts:
            out[:] = 1.0
            return
        first, *others = self.parts
        if first.contrast is not None and not others:
            first.contrast.take(values[first.factor][rows], axis=1, out=out, mode="clip")
            return
        numbers = values[first.factor]
        if not (others or isinstance(rows, slice)) and is_plain(numbers):
            _gather(numbers, rows, out[0])
            return
        product = first.columns(numbers[rows])
        for part in others:
            columns = np.atleast_2d(part.columns(values[part.factor][rows]))
            product = (columns[:, None, :] * product).reshape(-1, out.shape[1])
        out[:] = product


def _gather(numbers: Array, rows: Indices, out: Array) -> None:
    """Copy some rows. A run of them reaches the cache much sooner in its own order than another."""
    some = rows[:: len(rows) // 64 + 1]
    if (run := numbers[some.min() : some.max()]).size < 4 * len(rows):
        run.max(initial=0)
    numbers.take(rows, out=out, mode="clip")


@dataclass(frozen=True)
class Layout:
    """The columns of a design matrix: their names, their terms and how each is computed."""

    products: tuple[_Product, ...]

    @classmethod
    def of(cls, terms: Sequence[Term], codings: Mapping[str, Coding]) -> "Layout":
        """Lay out terms as patsy would, counting columns before any contrast is built."""
        if all(isinstance(coding, int) for coding in codings.values()):
            return cls._numeric(tuple(terms), tuple(codings.items()))
        return cls._built(terms, codings)

    @staticmethod
    @lru_cache(maxsize=16)
    def _numeric(terms: tuple[Term, ...], widths: tuple[tuple[str, Coding], ...]) -> "Layout":
        """A layout that no levels or contrasts enter, kept for loops that refit one formula."""
        return Layout._built(terms, dict(widths))

    @classmethod
    def _built(cls, terms: Sequence[Term], codings: Mapping[str, Coding]) -> Self:
        plans, total = [], 0
        for term, ranks in _plans(terms, codings):
            total += math.prod(_width(codings[name], full) for name, full in ranks.items())
            if total > MAX_COLUMNS + 1:
                raise too_many_columns(term_name(term))
            plans.append((term, ranks))
        needed = dict.fromkeys(item for _, ranks in plans for item in ranks.items())
        parts = {(name, full): _part(name, codings[name], full) for name, full in needed}
        products = (_Product(t, tuple(parts[item] for item in ranks.items())) for t, ranks in plans)
        layout = cls(tuple(products))
        if len(set(layout.names)) < len(layout.names):
            repeated = [name for name, count in Counter(layout.names).items() if count > 1]
            raise FormulaError(f"Two columns would be named {listing(repeated)}. Rename one.")
        return layout

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(name for product in self.products for name in product.names)

    @cached_property
    def factors(self) -> tuple[str, ...]:
        """The names of the factors that `fill` needs."""
        return tuple(dict.fromkeys(part.factor for p in self.products for part in p.parts))

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each product."""
        ends = itertools.accumulate((len(product.names) for product in self.products), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def columns(self) -> dict[Term, list[int]]:
        """The positions of each term's columns."""
        columns: dict[Term, list[int]] = {}
        for product, span in zip(self.products, self.spans, strict=True):
            if product.names:  # a factor with one level has none, but still refuses other levels
                columns.setdefault(product.term, []).extend(range(span.start, span.stop))
        return columns

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is the formula's intercept."""
        return () in self.columns

    def dummies(self, term: Term) -> tuple[str, list[int | None]] | None:
        """A factor and each level's column, if a term has one for every level but a reference.

        The dummies may be multiplied by one other column, as in C(year):treated.
        """
        products = [p for p in self.products if p.term == term and p.names]
        factors = [part for part in products[0].parts if part.contrast is not None]
        part = max(factors, key=lambda part: len(part.names), default=None)
        if len(products) > 1 or part is None or len(part.names) != len(products[0].names):
            return None
        contrast, columns = np.asarray(part.contrast), self.columns[term]
        if not np.array_equal(contrast[:, contrast.any(axis=0)], np.eye(len(columns))):
            return None
        return part.factor, [columns[c.argmax()] if c.any() else None for c in contrast.T]

    def only(self, terms: Collection[Term]) -> Self:
        """Return the layout of some terms, each coded as it is here."""
        return type(self)(tuple(product for product in self.products if product.term in terms))

    def without_intercept(self) -> Self:
        """Return the other terms, each coded as it is here."""
        return type(self)(tuple(product for product in self.products if product.term))

    def fill(self, values: _Encoded, rows: slice | Indices, out: Array) -> None:
        """Write some rows of the design, transposed, given each factor's numbers or codes."""
        for product, span in zip(self.products, self.spans, strict=True):
            if product.names:
                product.fill(values, rows, out[span])


def term_name(term: Term) -> str:
    """Return a term's name in patsy."""
    return ":".join(term) or "Intercept"


def _plans(
    terms: Sequence[Term], codings: Mapping[str, Coding]
) -> Iterator[tuple[Term, dict[str, bool]]]:
    """Yield each product in patsy's order, with whether each factor is coded in full."""
    numeric = {name for name, coding in codings.items() if isinstance(coding, int)}
    buckets: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        buckets.setdefault(frozenset(numeric.intersection(term)), []).append(term)
    for shared, bucket in buckets.items():
        spanned: set[object] = set()
        for term in sorted(bucket, key=len):
            if len(term) - len(shared) > MAX_INTERACTED_FACTORS:
                raise FormulaError(
                    f"{term_name(term)} interacts over {MAX_INTERACTED_FACTORS} categorical "
                    "factors. Combine them into one column, and consider absorb= for it."
                )
            if len(bucket) == 1 and len(term) == len(shared):
                yield term, dict.fromkeys(term, True)  # nothing to decide
                continue
            for full in full_rank_choices(term, numeric, spanned):
                yield term, {f: full.get(f, True) for f in term if f in shared or f in full}


def _width(coding: Coding, full: bool) -> int:
    if isinstance(coding, int):
        return coding
    return len(coding.labels) if full else len(coding.labels) - 1


def _refuse_position(name: str, coding: Levels) -> None:
    """Refuse a reference that is meant as a level, where patsy would take it for a position."""
    labels, reference = coding.labels, reference_level(coding.contrast)
    if not isinstance(reference, int) or reference in labels:
        return
    if any(isinstance(label, Number) and not isinstance(label, bool) for label in labels):
        raise FormulaError(
            f"{name} names the level {reference}, which the rows used do not have. Choose one of "
            f"their levels: {listing([repr(label) for label in labels], 20)}."
        )
    text = str(reference)
    if text in labels and labels.index(text) not in (reference, reference + len(labels)):
        raise FormulaError(
            f"In {name}, {reference} could be a position or the level {text!r}, since the levels "
            f"are text. Write the level in quotes, as in {text!r}."
        )


def _part(name: str, coding: Coding, full: bool) -> _Part:
    if not isinstance(coding, Levels):
        return _Part(name, (name,) if coding == 1 else tuple(f"{name}[{j}]" for j in range(coding)))
    _refuse_position(name, coding)
    try:
        matrix, suffixes = contrast_matrix(coding.contrast, coding.labels, full)
        if matrix.shape[1] != len(coding.labels) or not np.isfinite(matrix).all():
            raise ValueError("the contrast needs one row of finite numbers for each level")
    except Exception as error:
        raise FormulaError(
            f"Cannot code {name}: {error}. The levels in the rows used are "
            f"{listing([repr(label) for label in coding.labels])}. To choose the reference, "
            "write C(x, Treatment(level))."
        ) from error
    return _Part(name, tuple(name + suffix for suffix in suffixes), matrix)
