"""A model's instructions for turning raw rows into numbers, and their use on one piece of data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data.diagnosis import name_rows, not_numbers
from bayesreg.design.data.frequencies import checked_frequencies
from bayesreg.design.data.table import ABSORBED, Role, Table
from bayesreg.design.data.values import Values, as_float, by_row, clean, either, is_numeric
from bayesreg.design.formula.evaluation import Evaluation, Transforms, infinities
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import Coding, Levels, coded, locate, unseen_level
from bayesreg.design.formula.operations import Column
from bayesreg.design.formula.terms import Term
from bayesreg.exceptions import BayesRegError, DataError

_TRIAL_ROWS = 1024  # on which a factor is tried, to see whether it reads other rows
#: Why an expression of each form can be undefined.
_CAUSES = {
    r"\blog(?:2|10|1p)?\b": "A logarithm needs positive numbers. ",
    r"\bsqrt\b": "A square root needs numbers that are not negative. ",
    "/": "A divisor may be zero. ",
    r"\bbs\b": "A spline ends at the range it was fitted to: see its lower_bound and upper_bound. ",
}


class Explained(NamedTuple):
    """A regressor's column that takes the place of the response, as in a first stage."""

    name: str
    layout: Layout  # which has that column
    codings: dict[str, Coding]


@dataclass(frozen=True)
class Recipe:
    """A model's terms and roles. Passes over the rows fill in its `transforms` and `codings`."""

    response: Factor | None  # None in prediction
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    variance: tuple[Term, ...] | None = None
    weighted: bool = False
    weights_column: str | None = None  # where new rows have their weights
    roles: dict[Role, str] = field(default_factory=dict)  # the name of each column of labels
    absorbed: tuple[tuple[Role, ...], ...] = ()  # the columns of each absorbed factor
    missing: str = "drop"
    transforms: Transforms = field(default_factory=dict)
    codings: dict[str, Coding] = field(default_factory=dict)
    offsets: dict[str, Factor] = field(default_factory=dict)  # of the index, by their arguments
    implicit_intercept: bool = False  # factors are coded beside one, but X does not have it
    explained: Explained | None = None  # the response then only decides which rows are kept
    counted: bool = False  # the rows have frequency weights

    @property
    def all_factors(self) -> tuple[Factor, ...]:
        """The response, if any, and then the other factors."""
        return self.factors if self.response is None else (self.response, *self.factors)

    @property
    def absorbs(self) -> bool:
        """Whether any fixed effects are absorbed."""
        return bool(self.absorbed)

    def name_of(self, factor: tuple[Role, ...]) -> str:
        """Return the name of an absorbed factor."""
        return ":".join(self.roles[role] for role in factor)

    @property
    def effect_roles(self) -> list[Role]:
        """The roles whose levels have effects, absorbed or random."""
        return [role for role in self.roles if role in (*ABSORBED, Role.GROUP)]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns to read."""
        weights = [Role.WEIGHTS] * self.weighted + [Role.FREQUENCIES] * self.counted
        return (*variables_of(self.all_factors), *weights, *self.roles)


def variables_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    """Return the columns that some factors read."""
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


class Piece:
    """A recipe evaluated on a table: each factor's value, and the rows that are kept."""

    @np.errstate(all="ignore")
    def __init__(self, recipe: Recipe, table: Table) -> None:
        self.table, self._explained = table, recipe.explained
        self.evaluations = [Evaluation(f, table, recipe.transforms) for f in recipe.all_factors]
        self._by_name = {evaluation.factor.name: evaluation for evaluation in self.evaluations}
        invalid = [
            (e.factor.name, *missing_and_undefined(e))
            for e in self.evaluations
            if e.factor.code is not None or e.factor.variables[0] not in table.complete
        ]
        missing = {name: mask for name, mask, _ in invalid if mask is not None}
        weights = checked_weights(table) if recipe.weighted else None
        if weights is not None and (mask := by_row(np.isnan(weights))) is not None:
            missing["weights"] = mask
        counts = checked_frequencies(table) if recipe.counted else None
        if counts is not None and (mask := by_row(np.isnan(counts))) is not None:
            missing["freq_weights"] = mask
        for role, name in recipe.roles.items():
            if (mask := by_row(table.coded(role)[0] < 0)) is not None:
                missing[name] = mask
        weightless = either(*(by_row(w == 0) for w in (weights, counts) if w is not None))
        if weightless is not None:
            missing = {name: mask & ~weightless for name, mask in missing.items()}
        for name, mask in missing.items():
            if recipe.missing == "raise" and mask.any():
                raise DataError(
                    f"{name} is missing in {name_rows(table.index, mask)}. Fill in the values, "
                    'or pass missing="drop" to leave those rows out.'
                )
        incomplete = either(*missing.values())
        dropped = either(incomplete, weightless)

        self.keep: Mask | None = None if dropped is None else ~dropped
        self.n = len(table) if self.keep is None else int(np.count_nonzero(self.keep))
        self.n_dropped = 0 if incomplete is None else int(np.count_nonzero(incomplete))
        self.missing_counts = Counter({k: int(np.count_nonzero(m)) for k, m in missing.items()})
        self.weights: Array | None = None if weights is None else self.kept(weights)
        self.frequencies = None if counts is None else self.kept(counts).astype(np.intp)
        if counts is not None and incomplete is not None:
            self.n_dropped = int(np.nan_to_num(counts[incomplete], nan=1).sum())
        for name, _, undefined in invalid:
            if undefined is not None:
                self._refuse_undefined(name, undefined)

    def _refuse_undefined(self, name: str, undefined: Mask) -> None:
        flagged = undefined if self.keep is None else undefined & self.keep
        if not flagged.any():
            return
        factor = self._by_name[name].factor
        code = name if factor.lagged else factor.code  # code holds no column's name
        fault = "infinite" if code is None else "infinite or undefined"
        cause = "".join(text for form, text in _CAUSES.items() if re.search(form, code or ""))
        rows = name_rows(self.table.index, flagged)
        raise DataError(
            f"{name} is {fault} in {rows}. {cause}Leave those rows out, or correct them."
        )

    @property
    def nobs(self) -> int:
        """The number of observations that the kept rows stand for."""
        return self.n if self.frequencies is None else int(self.frequencies.sum())

    @cached_property
    def total_weights(self) -> Array | None:
        """Each kept row's weight times its frequency: what it counts for in sums of squares."""
        if self.frequencies is None:
            return self.weights
        return np.asarray(self.frequencies * (1.0 if self.weights is None else self.weights))

    def kept(self, values: Values) -> Values:
        """Return the kept rows of a column."""
        return values if self.keep is None else values[self.keep]

    def response(self, codings: dict[str, Coding]) -> Array:
        """Return y on the kept rows. A response of labels is its position among the levels."""
        if self._explained is not None:
            name, layout, own = self._explained
            columns = np.empty((len(layout.names), self.n))
            layout.fill(self.encode(own, layout.factors), slice(None), columns)
            return np.asarray(columns[layout.names.index(name)])
        factor = self.evaluations[0].factor
        if not factor.numeric and isinstance(levels := codings[factor.name], Levels):
            return self._codes(self.evaluations[0], levels).astype(float)
        return self._numbers(self.evaluations[0], 1)

    def encode(self, codings: dict[str, Coding], names: Iterable[str]) -> dict[str, Values]:
        """Return the named factors on the kept rows: floats, or positions among the levels."""
        return {
            name: self._codes(self._by_name[name], coding)
            if isinstance(coding := codings[name], Levels)
            else self._numbers(self._by_name[name], coding)
            for name in names
        }

    def _numbers(self, evaluation: Evaluation, width: int) -> Array:
        assert isinstance(evaluation.result, Column)
        values, name = self.kept(evaluation.result.values), evaluation.factor.text
        if isinstance(values, pd.Categorical):
            values = clean(np.asarray(values))
        if not is_numeric(values):
            raise not_numbers(name, values)
        if values.shape[1:] != (width,) and not (values.ndim == width == 1):
            role = "A model has one response" if evaluation.factor.numeric else f"Expected {width}"
            raise DataError(f"{name} has {np.size(values[0])} columns. {role}.")
        return as_float(values.reshape(-1) if width == 1 and values.ndim > 1 else values)

    def _codes(self, evaluation: Evaluation, levels: Levels) -> Indices:
        assert isinstance(evaluation.result, Column)
        codes, labels = coded(evaluation.factor, evaluation.result, self.table)
        codes = self.kept(codes)
        positions: Indices = locate(levels.index, labels)[codes]
        if (positions < 0).any():
            unseen = labels[np.unique(codes[positions < 0])]
            raise unseen_level(evaluation.factor.name, unseen, levels.index)
        return positions


def missing_and_undefined(evaluation: Evaluation) -> tuple[Mask | None, Mask | None]:
    """Return the rows where a factor is missing, and those where it is infinite or undefined."""
    result, infinite = evaluation.result, None
    if isinstance(result, Column):
        values = result.values
        if values.dtype.kind == "f" and np.isfinite(np.einsum("i->", values.reshape(-1))):
            return None, None
        infinite = infinities(values)
    missing = result.missing
    if missing is None or evaluation.undefined is None:
        return missing, infinite
    undefined = missing & evaluation.undefined
    if (absent := either(*(column.missing for column in evaluation.inputs))) is not None:
        undefined &= ~absent
    return missing & ~undefined, either(undefined, infinite)


def checked_weights(table: Table) -> Array:
    """Return the weights of a table, with NaN where one is missing."""
    values = table.columns[Role.WEIGHTS]
    if not is_numeric(values):
        raise not_numbers("weights", values)
    if values.ndim != 1:
        raise DataError("weights must hold one number a row.")
    weights = as_float(values)
    if (flagged := by_row((weights < 0) | np.isinf(weights))) is not None:
        raise DataError(
            f"weights are negative or infinite in {name_rows(table.index, flagged)}. A weight "
            "is a row's relative precision: use a positive number, or 0 to leave the row out."
        )
    return weights


class Pieces:
    """The pieces of one table: short slices, unless a factor may need all rows at once."""

    def __init__(self, recipe: Recipe, table: Table) -> None:
        self._recipe, self._table = recipe, table
        for roles in (*zip(recipe.roles), *recipe.absorbed) if len(table) else ():
            table.crossed(roles)  # once, so that every slice has the same codes
        whole_rows = not recipe.weighted and table.complete.issuperset(table.columns)
        computed = sum(bool(factor.code) for factor in recipe.all_factors)
        self._slices = list(table.slices(computed if whole_rows and not recipe.roles else None))
        self._whole = None
        if len(self._slices) == 1 or (self._slices and not self._sliceable()):
            whole = table if table.selection is None else table.take(slice(0, None))
            self._whole = Piece(recipe, whole)

    @np.errstate(all="ignore")
    def _sliceable(self) -> bool:
        head, transforms = self._table.take(slice(0, _TRIAL_ROWS)), self._recipe.transforms
        try:
            trials = [Evaluation(f, head, transforms) for f in self._recipe.all_factors if f.code]
        except BayesRegError:
            return False
        return not any(trial.reads_other_rows or trial.may_read_other_rows for trial in trials)

    def __iter__(self) -> Iterator[Piece]:
        if self._whole is not None:
            return iter([self._whole])
        return (Piece(self._recipe, self._table.take(rows)) for rows in self._slices)
