"""How each variable of a design can change: along a continuum, between levels, or not alone."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bayesreg.design.changes import MovedTerms
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values, as_float, is_numeric
from bayesreg.design.design import Design
from bayesreg.design.formula.factors import Factor, placeholder
from bayesreg.design.formula.levels import Levels
from bayesreg.design.formula.patsy_internals import reference_level, sorted_levels
from bayesreg.design.recipe import variables_of
from bayesreg.design.rows import Rows
from bayesreg.exceptions import FormulaError, listing

_MOST_VALUES = 65  # of a variable, kept to describe it
_OWN_LEVELS = re.compile(rf"(C|factor)\s*\(\s*{placeholder(0)}\s*[,)]")


def log_argument(text: str) -> str | None:
    """The x of a factor or response that is written log(x), with no other base."""
    found = re.fullmatch(r"(?:np\.|numpy\.)?log\((.+)\)", text)
    if found is None or re.search("[(),]", re.sub(r"\([^()]*\)", "", found[1])):
        return None
    return found[1]


@dataclass(frozen=True)
class Regressor:
    """A variable and the terms that it moves. It has `levels`, or else a derivative."""

    name: str
    terms: MovedTerms
    levels: tuple[Hashable, ...] = ()  # the base first
    seen: Values = None  # some of a number's distinct values, with its extremes
    in_logs: bool = False  # it is a lag or a difference of a logarithm

    @property
    def labels(self) -> list[str]:
        """The name of each of its effects; a level is named as its dummy would be."""
        if not self.levels or self.levels == (0, 1):
            return [self.name]
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]


class Regressors:
    """The variables that a design's X is computed from. A lag is a variable of its own."""

    def __init__(self, design: Design) -> None:
        self._design, used = design, set(design.layout.factors)
        read = variables_of(factor for factor in design.recipe.factors if factor.name in used)
        self.names = tuple(name for name in read if name != design.constant_name)

    def terms(self, names: Sequence[str]) -> MovedTerms:
        """The terms that move with some variables, which must be free to move."""
        terms = MovedTerms(self._design, names)
        if reading := [f.name for f in terms.factors if f.name in self._design.nonlocals]:
            raise FormulaError(
                f"{listing(reading)} reads other rows, so {listing(names)} cannot change in one "
                "row alone. Use center(x), standardize(x) or lag(x), or a ready-made column."
            )
        for name in names:
            if name in variables_of(self._design.recipe.offsets.values()):
                raise FormulaError(
                    f"{name} is also in the offset, which may or may not be meant to move with "
                    "it. To hold the offset fixed, fit with a copy of the column as the offset."
                )
            own = self._periods[name]
            if tied := [
                other for other in self.names if other != name and own <= self._periods[other]
            ]:
                raise FormulaError(
                    f"{name} cannot change while {listing(tied)} stays fixed. Ask about the "
                    "coefficients with marginal(), or write the model in plain lags."
                )
        return terms

    @cached_property
    def _periods(self) -> dict[str, set[tuple[str, int]]]:
        """The columns of the data that each variable reads, each with how many periods back."""
        reads = {name: {(name, 0)} for name in self.names}
        for call in self._design.lags.calls if self._design.lags else ():
            inner = [cell for v in call.operand.variables for cell in reads.get(v, {(v, 0)})]
            shifts = (0, call.periods) if call.difference else (call.periods,)
            reads[call.name] = {(name, back + shift) for name, back in inner for shift in shifts}
        return reads

    def regressor(self, name: str, levels: Sequence[Hashable] = ()) -> Regressor:
        """A variable with the `levels` given, or its own, or else as a continuum."""
        if name in self._design.absorbed_columns:
            raise FormulaError(
                f"{name} is absorbed, so the fit has no posterior for its whole effect. Write "
                f"C({name}) in the formula in place of absorbing it."
            )
        terms = self.terms([name])
        if levels := tuple(levels) or self._coded_levels(terms.moved):
            return Regressor(name, terms, levels)
        table, seen = self._survey
        values, column = seen[name], table.columns[name]
        if column.ndim > 1 or (not is_numeric(column) and len(values) >= _MOST_VALUES):
            raise FormulaError(
                f"{name} is neither one number a row nor a factor. Put what the formula computes "
                "from it in columns of the data."
            )
        if not is_numeric(column):
            return Regressor(name, terms, sorted_levels(values.tolist()))
        if values.tolist() == [0, 1]:
            return Regressor(name, terms, (False, True) if column.dtype.kind == "b" else (0, 1))
        if steps := terms.jumping(table, name, values):
            raise FormulaError(
                f"{listing(steps)} moves in steps, which a derivative in {name} would miss. Ask "
                f"for the difference between two values, as in variables={{{name!r}: [1, 2]}}, or "
                f"make the step a column of the data. Write a kink as np.maximum({name} - 1, 0)."
            )
        return Regressor(name, terms, seen=values, in_logs=self._in_logs(name))

    def _in_logs(self, name: str) -> bool:
        """Whether a variable such as lag(log(x)) already measures proportional changes."""
        calls = {call.name: call for call in self._design.lags.calls} if self._design.lags else {}
        if name not in calls:
            return False
        operand = calls[name].operand
        return self._in_logs(operand.name) or log_argument(operand.name) is not None

    def _coded_levels(self, factors: Sequence[Factor]) -> tuple[Hashable, ...]:
        """A variable's levels with the reference first, if it is a factor in some term."""
        for factor in factors:
            coding = self._design.recipe.codings[factor.name]
            if isinstance(coding, Levels) and _OWN_LEVELS.match(
                factor.code or f"C({placeholder(0)})"
            ):
                labels, base = list(coding.labels), reference_level(coding.contrast)
                at = labels.index(base) if base in labels else base if isinstance(base, int) else 0
                return (labels.pop(at), *labels)
        return ()

    @cached_property
    def _survey(self) -> tuple[Table, dict[str, Values]]:
        """A few of the fit's rows, and some distinct values of each variable, with its extremes."""
        survey = partial(_survey, self.names)
        return self._design.fold(survey, _merge_surveys, ordered=False, expand=False)


def _survey(names: Sequence[str], _: Rows, raw: Table) -> tuple[Table, dict[str, Values]]:
    few = raw.take(np.arange(0, len(raw), -(-len(raw) // _MOST_VALUES)))
    return few, {name: _distinct(raw.columns[name]) for name in names}


def _merge_surveys(
    a: tuple[Table, dict[str, Values]], b: tuple[Table, dict[str, Values]]
) -> tuple[Table, dict[str, Values]]:
    return a[0], {name: _distinct(np.append(own, b[1][name])) for name, own in a[1].items()}


def _distinct(column: Values) -> Values:
    if not is_numeric(column):
        return np.asarray(pd.Series(column).dropna().unique()[:_MOST_VALUES], dtype=object)
    values = np.unique(as_float(column))
    values = values[np.isfinite(values)]
    count = min(len(values), _MOST_VALUES)
    return values[np.linspace(0, len(values) - 1, count).round().astype(int)]
