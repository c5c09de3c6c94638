"""The model space: the subsets of terms that are allowed, and least squares on any of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import BLOCK, PERFECT, SINGULAR
from bayesreg.averaging.batched import solve_triangles, triangularize
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import solve, triangle

_COUNTABLE_PARENTS = 20  # counting the models lists every subset of these
_CODE_BITS = 62  # optional terms that fit in a model's integer code


@dataclass(frozen=True)
class ModelSpace:
    """The candidate terms: forced ones first, and each after its parents (its lower-order terms).

    A model is a boolean vector over the terms. Columns and response have unit length.
    """

    factor: Array  # (p + 1, p + 1) triangular factor of the centred [X y]
    lengths: Array  # (p + 1,) what each column was divided by
    rounding: Array  # (p + 1,) uncentred over centred length: how centring magnified rounding
    coarseness: Array | float  # the part of that which is due to storage in single precision
    k: int  # the caller's coefficients, including any that no model has
    df: int  # observations less flat coefficients
    intercept: int | None  # the caller's position of it
    means: Array  # (p + 1,) what centring took from each column
    weight_sum: float  # the intercept's precision given the slopes; 1 without an intercept
    terms: Indices  # the caller's position of each term
    columns: Indices  # the caller's position of each column
    widths: Indices  # columns in each term
    parents: tuple[tuple[int, ...], ...]  # the optional terms that each term needs
    forced: int  # leading terms that are in every model
    log_prior: Array  # of one model with 0, 1, 2, ... optional terms

    @classmethod
    def build(
        cls,
        statistic: Statistic,
        intercept: int | None,
        term_columns: Sequence[Sequence[int]],
        parents: Sequence[Sequence[int]],
        always: Sequence[int],
        log_prior: Callable[[int], Array],
    ) -> "ModelSpace":
        """Arrange the terms whose columns in `statistic` are `term_columns`."""
        placed: dict[int, None] = {}

        def place(term: int) -> None:
            if term not in placed:
                for parent in parents[term]:
                    place(parent)
                placed[term] = None

        for term in always:
            place(term)
        forced = len(placed)
        # Wide terms go first, where the enumeration's tree has few nodes.
        for term in sorted(range(len(term_columns)), key=lambda t: -len(term_columns[t])):
            place(term)
        position = {term: i for i, term in enumerate(placed)}
        placed_parents = ([position[p] for p in parents[term]] for term in placed)
        columns = np.array([c for term in placed for c in term_columns[term]], dtype=np.intp)

        R, chosen = statistic.R, [*columns, -1]
        if intercept:  # it must lead, for the rows under the first to be those of centred columns
            first = np.argsort(np.arange(len(R)) != intercept, kind="stable")
            R = triangle(R[:, first])[:, np.argsort(first)]
        centred = R[:, chosen] if intercept is None else R[1:, chosen]
        lengths, uncentred = np.linalg.norm(centred, axis=0), statistic.rank_norms[chosen]
        # A constant column becomes exactly zero, so no model can take it.
        varies = lengths > SINGULAR * uncentred
        lengths = np.where(varies, lengths, 1.0)
        scaled = centred * (varies / lengths)
        return cls(
            factor=triangle(scaled) if np.tril(scaled, -1).any() else scaled,
            lengths=lengths,
            rounding=np.where(varies, uncentred / lengths, 1.0),
            coarseness=1.0 if statistic.coarseness is None else statistic.coarseness[columns],
            k=len(R) - 1,
            df=statistic.free_rows - (intercept is not None),
            intercept=intercept,
            means=np.zeros(len(chosen)) if intercept is None else R[0, chosen] / R[0, intercept],
            weight_sum=1.0 if intercept is None else statistic.weight_sum,
            terms=np.array(list(placed), dtype=np.intp),
            columns=columns,
            widths=np.array([len(term_columns[term]) for term in placed], dtype=np.intp),
            parents=tuple(tuple(p for p in needed if p >= forced) for needed in placed_parents),
            forced=forced,
            log_prior=log_prior(len(placed) - forced),
        )

    @property
    def optional(self) -> int:
        """How many terms may be in or out."""
        return len(self.widths) - self.forced

    @property
    def forced_columns(self) -> int:
        """How many leading columns are in every model."""
        return int(self.widths[: self.forced].sum())

    @cached_property
    def starts(self) -> Indices:
        """The first column of each term."""
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def term_of_column(self) -> Indices:
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def full_rank(self) -> bool:
        """Whether the largest model has full rank, in which case all have."""
        X = (self.factor / self.rounding)[:-1, :-1]
        return len(X) <= self.df and bool(np.all(np.linalg.svd(X, compute_uv=False) >= SINGULAR))

    @property
    def unconstrained(self) -> bool:
        """Whether every subset of the optional terms is a model."""
        return self.full_rank and not any(self.parents)

    @cached_property
    def perfect(self) -> float:
        """The 1 − R² under which rounding cannot be told from an exact fit."""
        size = self.rounding[-1]
        if self.full_rank and len(self.columns) < self.df:
            slopes = solve(self.factor[:-1, :-1], self.factor[:-1, -1])
            size += np.abs(slopes) @ (self.rounding[:-1] / self.coarseness)
        return float(PERFECT * size) ** 2

    @cached_property
    def rows(self) -> Array:
        """The factor without the empty rows that it has when columns outnumber observations."""
        return np.asarray(self.factor[np.abs(self.factor).max(axis=1) > SINGULAR / 1000])

    def needs(self, term: int) -> int:
        """The parents of `term` as bits of a model's code, where bit i is optional term i."""
        return sum(1 << (parent - self.forced) for parent in self.parents[term])

    def with_parents(self, models: Mask) -> Mask:
        """The least models that hold these terms, the forced ones, and all that they need."""
        models = models | (np.arange(len(self.widths)) < self.forced)
        for term, parents in enumerate(self.parents):
            if parents:
                models[:, parents] |= models[:, [term]]
        return models

    def eligible(self, models: Mask) -> Mask:
        """The terms whose parents are all in each model."""
        eligible = np.ones_like(models)
        for term, parents in enumerate(self.parents):
            if parents:
                eligible[:, term] = models[:, parents].all(axis=1)
        return eligible

    def with_forced(self, optional: Mask) -> Mask:
        """Whole models, from rows that say which optional terms are in."""
        return np.concatenate([np.ones((len(optional), self.forced), dtype=bool), optional], axis=1)

    def decode(self, codes: Indices) -> Mask:
        """The models whose optional terms are the bits of `codes`."""
        octets = codes.astype("<i8").view(np.uint8).reshape(-1, 8)
        return self.with_forced(np.unpackbits(octets, 1, self.optional, bitorder="little") > 0)

    @cached_property
    def count(self) -> int:
        """How many models heredity allows; an upper bound where there are far too many."""
        needed = sorted({parent for parents in self.parents for parent in parents})
        if not needed or len(needed) > _COUNTABLE_PARENTS or self.optional > _CODE_BITS:
            return 1 << self.optional
        codes = np.zeros(1, dtype=np.intp)
        for term in needed:
            eligible = codes[codes & self.needs(term) == self.needs(term)]
            codes = np.concatenate([codes, eligible | 1 << (term - self.forced)])
        others = set(range(self.forced, len(self.widths))) - set(needed)
        choices = sum(codes & self.needs(term) == self.needs(term) for term in others)
        return sum(int(times) << free for free, times in enumerate(np.bincount(choices)))

    def factorize(self, models: Mask) -> Iterator[tuple[Indices, Indices, Array]]:
        """Yield, for batches of equal width, the rows of `models`, their columns and factors.

        Columns come as (q, batch), and the factors of [X y] as (q + 1, q + 1, batch).
        """
        chosen = models[:, self.term_of_column]
        counts = chosen.sum(axis=1)
        for q in np.flatnonzero(np.bincount(counts)).tolist():
            rows = np.flatnonzero(counts == q)
            source = self.rows if q < len(self.rows) else self.factor
            step = max(1, BLOCK // (len(source) * (q + 1)))
            for start in range(0, len(rows), step):
                batch = rows[start : start + step]
                columns = np.full((q + 1, len(batch)), len(self.columns))
                columns[:q] = np.nonzero(chosen[batch])[1].reshape(len(batch), q).T
                # A triangle's columns end early, which spares the reflections some rows.
                band = len(self.columns) - q
                yield batch, columns[:q], triangularize(source.take(columns, axis=1), band)

    def unexplained(self, models: Mask) -> Array:
        """Return 1 − R² of each model, or NaN for one that is rank-deficient."""
        result = np.empty(len(models))
        for batch, columns, R in self.factorize(models):
            regular = independent(R, self.rounding[columns], len(columns))
            result[batch] = np.where(regular & (len(columns) <= self.df), R[-1, -1] ** 2, np.nan)
        return result

    def signs(self, models: Mask) -> Array:
        """The sign of each term's slopes in each model: 0 where they differ, NaN if it is out."""
        signs = np.full((len(models), len(self.columns)), np.nan)
        for batch, columns, R in self.factorize(models):
            signs[batch, columns] = np.sign(solve_triangles(R)[0])
        return np.asarray(np.trunc(np.add.reduceat(signs, self.starts, axis=1) / self.widths))


def independent(R: Array, rounding: Array, count: int) -> Mask:
    """Whether the first `count` columns of each triangle `R[:, :, i]` stand clear of rounding.

    A small pivot is not the whole test: `end - start` inherits the rounding of two large
    columns. So `rounding`, one row a column, is updated in place with what each inherits.
    """
    clear = np.ones(R.shape[-1], dtype=bool)
    for j in range(count):
        pivot = np.abs(R[j, j])
        clear &= pivot > SINGULAR * rounding[j]
        inherited = R[j, j + 1 : len(rounding)] * (rounding[j] / np.where(clear, pivot, np.inf))
        rounding[j + 1 :] = np.sqrt(rounding[j + 1 :] ** 2 + inherited**2)
    return clear
