"""Decides whether a factor is numeric or categorical, and finds its levels.

No chunk need show every level, so each gives a summary, and the summaries are merged.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices, Mask
from bayesreg.design.data import diagnosis
from bayesreg.design.data.diagnosis import not_numbers, samples, twins
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import as_text, as_times, factorize, is_mixed, is_numeric
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.operations import Column
from bayesreg.design.formula.patsy_internals import Contrast, sorted_levels
from bayesreg.design.formula.terms import MAX_COLUMNS, too_many_columns
from bayesreg.exceptions import DataError, FormulaError


@dataclass(frozen=True)
class Levels:
    """The coding of a categorical factor: its levels in order, and its contrast."""

    labels: tuple[Hashable, ...]
    contrast: Contrast = field(default=None, compare=False)
    ordered: bool = field(default=False, compare=False)  # the order was declared, not guessed

    @cached_property
    def index(self) -> pd.Index:
        """The labels, for look-up."""
        index: pd.Index = pd.Index(self.labels, tupleize_cols=False)
        return index


Coding: TypeAlias = Levels | int  # a numeric factor's coding is its number of columns

_BOOLEAN = (False, True)
_NO_LABELS = pd.Index([])


def coded(factor: Factor, column: Column, table: Table) -> tuple[Indices, pd.Index]:
    """Return the codes and labels of a factor's value, reusing the table's for a bare column."""
    for name in factor.variables:
        if column.values is table.columns[name]:
            return table.coded(name)
    return factorize(column.values, factor.name)


@dataclass(frozen=True)
class FactorSummary:
    """A summary of one factor on some rows: its coding, or else a count of each label."""

    factor: Factor
    place: str  # such as "chunk 3", for messages
    coding: Coding | None = None
    labels: pd.Index = field(default_factory=lambda: _NO_LABELS)
    counts: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    categories: pd.Index | None = None  # of a Categorical, which fix the sequence of levels
    contrast: Contrast = None
    explicit: bool = False  # the formula says C()
    ordered: bool = False  # it is an ordered Categorical

    @classmethod
    def of(cls, factor: Factor, column: Column, table: Table, keep: Mask | None) -> Self:
        """Summarize a factor's value on the kept rows of a table."""
        values = column.values
        if factor.numeric and column.as_factor:
            raise DataError(f"{factor.name} is a factor, but the response must be numeric.")
        if factor.numeric and not is_numeric(values):
            raise not_numbers(factor.text, values)
        if values.ndim > 2 or values.dtype.kind == "c":
            raise DataError(f"{factor.name} must give real numbers or labels, one row each.")
        if column.levels is not None:
            if len(set(column.levels)) < len(column.levels):
                raise FormulaError(f"The levels in {factor.name} repeat.")
            return cls(factor, table.place, Levels(column.levels, column.contrast, True))
        if values.dtype.kind == "b" and values.ndim == 1 and not factor.numeric:
            return cls(factor, table.place, Levels(_BOOLEAN, column.contrast, True))
        if is_numeric(values) and not column.as_factor:
            return cls(factor, table.place, 1 if values.ndim == 1 else values.shape[1])
        codes, labels = coded(factor, column, table)
        counts = np.bincount(codes if keep is None else codes[keep], minlength=len(labels))
        categories = None
        if isinstance(values, pd.Categorical):  # the labels spell numbers among words as text
            categories = values.categories if len(values.categories) == len(labels) else labels
        present = counts > 0
        found = labels[present], counts[present], categories, column.contrast, column.as_factor
        ordered = isinstance(values, pd.Categorical) and bool(values.ordered)
        return cls(factor, table.place, None, *found, ordered)._within_limit()

    def merge(self, other: Self) -> Self:
        """Combine with what later rows show."""
        if self.coding is not None and self.coding == other.coding:
            return self
        if {self.coding, other.coding} == {1, Levels(_BOOLEAN)}:
            return replace(self, coding=1)  # True in one chunk is 1.0 in another
        if self.coding is not None or other.coding is not None:
            raise self._conflict(other)
        labels, positions = join(self.labels, other.labels, self.factor.name)
        if self.place != other.place:
            self._refuse_split_numbers(labels)
        counts = np.pad(self.counts, (0, len(labels) - len(self.counts)))
        counts[positions] += other.counts
        declared = [each for each in (self.categories, other.categories) if each is not None]
        longest = max(declared, key=len, default=None)
        return replace(self, labels=labels, counts=counts, categories=longest)._within_limit()

    def _refuse_split_numbers(self, labels: pd.Index) -> None:
        """Refuse year.astype(str) where a missing value has made one chunk's 2001 into 2001.0."""
        if self.factor.code is None or not re.search(r"\b(str|string)\b", self.factor.code):
            return
        if pair := twins(labels, lambda label: re.sub(r"(?<=\d)\.0(?!\d)", "", label)):
            raise DataError(
                f"{self.factor.name} has the levels {samples(pair)}, since a column is integers "
                "in some chunks and floats in others. Read it with one dtype, such as Int64."
            )

    def _conflict(self, other: Self) -> DataError:
        def holds(summary: FactorSummary) -> str:
            if summary.coding is None:
                labels = summary.labels
                odd = pd.to_numeric(labels.astype(str).to_series(), errors="coerce").isna()
                return f"labels such as {samples([*labels[odd], *labels[~odd]])}"
            return "numbers" if summary.coding == 1 else "values of another kind"

        return DataError(
            f"{self.factor.name} holds {holds(self)} in {self.place}, but {holds(other)} in "
            f"{other.place}. Give it one type in every chunk, with read_csv's dtype= or "
            f"na_values=, or write C({self.factor.text}) for one dummy a value."
        )

    def _within_limit(self) -> Self:
        if len(self.labels) > MAX_COLUMNS + 1:
            self._refuse_disguised()
            raise too_many_columns(f"{self.factor.name}, with over {MAX_COLUMNS:,} levels,")
        return self

    def _refuse_disguised(self) -> None:
        if self.explicit:
            return
        counts = dict(zip(self.labels[:MAX_COLUMNS].tolist(), self.counts.tolist(), strict=False))
        if self.categories is None:
            diagnosis.refuse_disguised(self.factor.text, counts)
        else:
            diagnosis.refuse_partly_labelled(self.factor.text, counts, self.categories)

    def finish(self) -> Coding:
        """Return the coding, once every row has been seen."""
        if self.coding is not None:
            return self.coding
        self._refuse_disguised()
        if not self.explicit:
            diagnosis.refuse_identifier(self.factor.text, self.labels, int(self.counts.sum()))
        diagnosis.refuse_padding(self.factor.name, self.labels)
        diagnosis.refuse_two_encodings(self.factor.name, self.labels.tolist())
        if not self.explicit and self.categories is None:
            diagnosis.warn_of_case(self.factor.text, self.labels.tolist())
        if self.categories is not None:
            positions = locate(self.categories, self.labels)
            if positions.min() >= 0:
                labels = tuple(self.categories[np.sort(positions)].tolist())
                return Levels(labels, self.contrast, self.ordered)
        return Levels(sorted_levels(self.labels.tolist()), self.contrast)


def _comparable(left: pd.Index, right: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Bring two sets of labels to one type, so that 7 finds "7" and 1 finds True."""
    kinds = {labels.dtype.kind for labels in (left, right)}
    if len(kinds) == 2 and "b" in kinds and kinds <= set("fiub"):
        return left.astype(float), right.astype(float)
    if kinds == {"M", "O"}:
        return pd.Index(as_times(left.to_numpy())), pd.Index(as_times(right.to_numpy()))
    if is_mixed(left) or is_mixed(right):
        return left.map(as_text), right.map(as_text)
    _refuse_rounded(left, right)
    texts = [labels.inferred_type == "string" for labels in (left, right)]
    if texts == [True, False] and right.dtype.kind in "fiub":
        return left, right.map(as_text)
    if texts == [False, True] and left.dtype.kind in "fiub":
        return left.map(as_text), right
    return left, right


def _refuse_rounded(left: pd.Index, right: pd.Index) -> None:
    """Refuse to match whole labels with floats so large that each stands for several."""
    for floats, exact in ((left, right), (right, left)):
        whole = floats.dtype.kind == "f" and exact.inferred_type in ("integer", "decimal")
        long = floats[np.abs(floats) >= 2.0**53] if whole else floats[:0]
        if len(long) and not exact.astype(float).is_unique:
            raise DataError(
                f"Labels such as {samples(long[:2].tolist())} are floats here and integers "
                "elsewhere, and floats round such long IDs. Read the column as text everywhere."
            )


def sorting(levels: pd.Index) -> Indices:
    """Return the order that sorts some levels, even if they are of several types."""
    mixed = levels.inferred_type == "mixed" and levels.nlevels == 1
    return (levels.map(str) if mixed else levels).argsort()


def locate(levels: pd.Index, labels: pd.Index) -> Indices:
    """Return the position of each label among the levels, or -1."""
    if isinstance(levels, pd.MultiIndex) and isinstance(labels, pd.MultiIndex):
        parts = zip(levels.levels, labels.levels, labels.codes, strict=True)
        codes = [locate(known, own)[at] for known, own, at in parts]
        return levels.get_indexer(_combinations(levels.levels, codes))
    levels, labels = _comparable(levels, labels)
    return levels.get_indexer(labels)


def join(left: pd.Index, right: pd.Index, name: str) -> tuple[pd.Index, Indices]:
    """Return the left labels followed by the new right ones, and where each right one is."""
    if isinstance(left, pd.MultiIndex) and isinstance(right, pd.MultiIndex):
        return _join_crossed(left, right, name)
    if (left.inferred_type == "string") != (right.inferred_type == "string"):
        text = left if left.inferred_type == "string" else right
        if (lossy := text.str.fullmatch(r"\s*(?:[0+]\d+|\d*\.\d*0)\s*")).any():
            raise DataError(
                f"{name} is numbers in some chunks and text such as {samples(list(text[lossy]))} "
                "in others, so its levels cannot be matched. Read it with dtype=str."
            )
    left, right = _comparable(left, right)
    positions = left.get_indexer(right)
    new = positions < 0
    positions[new] = len(left) + np.arange(np.count_nonzero(new))
    joined = left.append(right[new]) if new.any() else left
    return joined.astype(float) if left.dtype.kind + right.dtype.kind == "if" else joined, positions


def _combinations(levels: Any, codes: Any) -> pd.MultiIndex:
    return pd.MultiIndex(levels, list(codes))


def _join_crossed(left: pd.MultiIndex, right: pd.MultiIndex, name: str) -> tuple[pd.Index, Indices]:
    """`join` for combinations of several columns, whose labels are matched column by column."""
    parts = [join(*pair, name) for pair in zip(left.levels, right.levels, strict=True)]
    levels = [labels for labels, _ in parts]
    codes = np.array([at[own] for (_, at), own in zip(parts, right.codes, strict=True)])
    positions = _combinations(levels, left.codes).get_indexer(_combinations(levels, codes))
    new = positions < 0
    positions[new] = len(left) + np.arange(np.count_nonzero(new))
    return _combinations(levels, np.hstack([left.codes, codes[:, new]])), positions


def unseen_level(name: str, labels: pd.Index, levels: pd.Index) -> DataError:
    """Return the error for labels that are not among a factor's levels."""
    return DataError(
        f"{name} has the level {samples(labels.tolist())}, which the model does not know. Its "
        f"levels are {samples(levels[:4].tolist())}{', ...' * (len(levels) > 4)}. Drop or recode "
        "those rows, or fit on data that have the level."
    )
