"""A model's instructions for turning raw rows into numbers, and their use on one piece of data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data.diagnosis import name_rows, not_numbers
from bayesreg.design.data.roles import Role
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values, as_float, by_row, clean, either, is_numeric
from bayesreg.design.formula.evaluation import Evaluation, Transforms, infinities
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.levels import Coding, Levels, coded, locate, unseen_level
from bayesreg.design.formula.operations import Column
from bayesreg.design.formula.terms import Term
from bayesreg.exceptions import BayesRegError, DataError

#: Why an expression of each form can be undefined.
_CAUSES = {
    r"\blog(?:2|10|1p)?\b": "A logarithm needs positive numbers. ",
    r"\bsqrt\b": "A square root needs numbers that are not negative. ",
    "/": "A divisor may be zero. ",
    r"\bbs\b": "A spline ends at the range it was fitted to: see its lower_bound and upper_bound. ",
}


@dataclass(frozen=True)
class Recipe:
    """Everything but the data. Passes over the rows fill in `learnt` and `codings`."""

    response: Factor | None  # None in prediction
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    variance: tuple[Term, ...] | None = None
    weighted: bool = False
    weights_column: str | None = None  # where new rows have their weights
    roles: dict[Role, str] = field(default_factory=dict)  # the name of each column of labels
    missing: str = "drop"
    learnt: Transforms = field(default_factory=dict)
    codings: dict[str, Coding] = field(default_factory=dict)

    @property
    def all_factors(self) -> tuple[Factor, ...]:
        """The response, if any, and then the other factors."""
        return self.factors if self.response is None else (self.response, *self.factors)

    @property
    def absorbs(self) -> bool:
        """Whether a factor's fixed effects are absorbed."""
        return Role.ABSORBED in self.roles

    @property
    def grouping(self) -> Role:
        """The role whose levels each have an effect, if the model has such effects."""
        return Role.GROUP if Role.GROUP in self.roles else Role.ABSORBED

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns to read."""
        weights = [Role.WEIGHTS] if self.weighted else []
        return (*variables_of(self.all_factors), *weights, *self.roles)


def variables_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    """Return the columns that some factors read."""
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


class Piece:
    """A recipe evaluated on a table: each factor's value, and the rows that are kept."""

    def __init__(self, recipe: Recipe, table: Table) -> None:
        self.table = table
        self._recipe = recipe
        self.evaluations = [Evaluation(f, table, recipe.learnt) for f in recipe.all_factors]
        self._by_name = {evaluation.factor.name: evaluation for evaluation in self.evaluations}
        flaws = [
            (e.factor.name, *flaws_of(e))
            for e in self.evaluations
            if e.factor.code is not None or e.factor.variables[0] not in table.complete
        ]
        gaps = {name: mask for name, mask, _ in flaws if mask is not None}
        weights = checked_weights(table) if recipe.weighted else None
        if weights is not None and (mask := by_row(np.isnan(weights))) is not None:
            gaps["weights"] = mask
        for key, name in recipe.roles.items():
            if (mask := by_row(table.coded(key)[0] < 0)) is not None:
                gaps[name] = mask
        weightless = None if weights is None else by_row(weights == 0)
        if weightless is not None:
            gaps = {name: mask & ~weightless for name, mask in gaps.items()}
        self._refuse_gaps(gaps)
        incomplete = either(*gaps.values())
        dropped = either(incomplete, weightless)

        self.keep: Mask | None = None if dropped is None else ~dropped
        self.n = len(table) if self.keep is None else int(np.count_nonzero(self.keep))
        self.n_dropped = 0 if incomplete is None else int(np.count_nonzero(incomplete))
        self.gap_counts = Counter({name: int(np.count_nonzero(m)) for name, m in gaps.items()})
        self.weights: Array | None = None if weights is None else self.kept(weights)
        for name, _, undefined in flaws:
            if undefined is not None:
                self._refuse_undefined(name, undefined)

    def _refuse_gaps(self, gaps: dict[str, Mask]) -> None:
        for name, mask in gaps.items() if self._recipe.missing == "raise" else ():
            if mask.any():
                raise DataError(
                    f"{name} is missing in {name_rows(self.table.index, mask)}. Fill the gaps, "
                    'or pass missing="drop" to leave those rows out.'
                )

    def _refuse_undefined(self, name: str, undefined: Mask) -> None:
        flagged = undefined if self.keep is None else undefined & self.keep
        if not flagged.any():
            return
        factor = self._by_name[name].factor
        code = name if factor.lagged else factor.code  # code holds no column's name
        computed = code is not None
        cause = "".join(text for form, text in _CAUSES.items() if re.search(form, code or ""))
        raise DataError(
            f"{name} is {'infinite or undefined' if computed else 'infinite'} in "
            f"{name_rows(self.table.index, flagged)}. {cause}Leave those rows out, or correct them."
        )

    def kept(self, values: Values) -> Any:
        """Return the kept rows of a column."""
        return values if self.keep is None else values[self.keep]

    def response(self) -> Array:
        """Return y on the kept rows."""
        return self._numbers(self.evaluations[0], 1)

    def encode(self, codings: dict[str, Coding], names: Iterable[str]) -> dict[str, Any]:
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
        return recode(self.kept(codes), labels, levels.index, evaluation.factor.name)


def recode(codes: Indices, labels: pd.Index, levels: pd.Index, name: str) -> Indices:
    """Turn positions among `labels` into positions among `levels`, which must have them all."""
    positions = locate(levels, labels)[codes]
    if (positions < 0).any():
        raise unseen_level(name, labels[np.unique(codes[positions < 0])], levels)
    return positions


def flaws_of(evaluation: Evaluation) -> tuple[Mask | None, Mask | None]:
    """Return the rows where a factor is missing, and those where it is infinite or undefined."""
    result, infinite = evaluation.result, None
    if isinstance(result, Column):
        values = result.values
        if values.dtype.kind == "f" and np.isfinite(np.einsum("i->", values.reshape(-1))):
            return None, None
        infinite = infinities(values)
    gaps = result.missing
    if gaps is None or evaluation.undefined is None:
        return gaps, infinite
    undefined = gaps & evaluation.undefined
    if (absent := either(*(column.missing for column in evaluation.inputs))) is not None:
        undefined &= ~absent
    return gaps & ~undefined, either(undefined, infinite)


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
        for key in recipe.roles if len(table) else ():
            table.coded(key)  # once, so that every slice has the same codes
        bare = not recipe.roles and not any(factor.code for factor in recipe.all_factors)
        whole_rows = not recipe.weighted and table.complete.issuperset(table.columns)
        self._slices = list(table.slices(only_viewed=bare and whole_rows))
        self._whole = None
        if len(self._slices) == 1 or (self._slices and not self._sliceable()):
            whole = table if table.selection is None else table.take(slice(0, None))
            self._whole = Piece(recipe, whole)

    def _sliceable(self) -> bool:
        head, learnt = self._table.take(slice(0, 1024)), self._recipe.learnt
        try:
            trials = [Evaluation(f, head, learnt) for f in self._recipe.all_factors if f.code]
        except BayesRegError:
            return False
        return not any(trial.reads_other_rows or trial.may_read_other_rows for trial in trials)

    def __iter__(self) -> Iterator[Piece]:
        if self._whole is not None:
            return iter([self._whole])
        return (Piece(self._recipe, self._table.take(rows)) for rows in self._slices)
