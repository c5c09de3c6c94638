"""The columns of X that some variables move: their values at other values, and their slopes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import BLOCK
from bayesreg.design.data.diagnosis import name_rows
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values, as_float, by_row, clean
from bayesreg.design.derivatives import derivative, jumps, sorted_derivative
from bayesreg.design.design import Design
from bayesreg.design.formula.evaluation import Evaluation
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.operations import Column
from bayesreg.design.recipe import Piece, Recipe, variables_of
from bayesreg.design.rows import Rows, matrix
from bayesreg.exceptions import BayesRegError, DataError, listing


def with_values(table: Table, values: Mapping[str, object]) -> Table:
    """Return a table with some variables set to one value in every row."""
    changed = {name: _repeated(v, len(table), table.columns[name]) for name, v in values.items()}
    return Table(table.columns | changed, table.index)


def _repeated(value: object, n: int, like: Values = None) -> Values:
    declared = isinstance(like, pd.Categorical) and value in like.categories
    one = pd.Categorical([value], dtype=like.dtype) if declared else clean(pd.Series([value]))
    return one[np.zeros(n, dtype=np.intp)]


def new_blocks(
    design: Design, data: object, keys: Sequence[str], values: Mapping[str, object]
) -> Iterator[tuple[Rows, Table]]:
    """Yield the complete rows of new data as `Design.fold` does, with some variables set."""
    source = design.new_source(data)
    for name, value in values.items():
        source = source.with_values(name, _repeated(value, len(source.head.index)))
    rows, raw = design.rows_of(source), source.table([*design.variables, *keys])
    weights = 0 if rows.weights is None else rows.weights
    complete = np.flatnonzero(~np.isnan(rows.X.sum(axis=1) + weights))
    step = max(BLOCK // len(design.names), 512)
    for start in range(0, len(complete), step):
        yield rows.take(complete[start : start + step]), raw.take(complete[start : start + step])


class MovedTerms:
    """The terms of a design that read some variables, with the levels and transforms of the fit.

    Its methods take a table of complete rows, and give one column for each of `columns`. They give
    a single row if it would be the same in all.
    """

    def __init__(self, design: Design, variables: Collection[str]) -> None:
        recipe, layout = design.recipe, design.layout
        reading = {f.name for f in recipe.factors if not set(variables).isdisjoint(f.variables)}
        terms = [term for term in layout.columns if reading.intersection(term)]
        #: Their positions in X.
        self.columns = sorted(j for term in terms for j in layout.columns[term])
        self._layout = layout.only(terms)
        #: Every factor of these terms, and those that read the variables themselves.
        self.factors = tuple(f for f in recipe.factors if f.name in self._layout.factors)
        self.moved = tuple(f for f in self.factors if f.name in reading)
        self._recipe = Recipe(None, self.factors, (), transforms=recipe.transforms)
        self._codings = recipe.codings
        self._same_in_all: dict[object, Array] = {}  # kept from block to block

    def _encoded(self, table: Table, factors: tuple[Factor, ...]) -> dict[str, Values]:
        piece = Piece(replace(self._recipe, factors=factors), table)
        if piece.keep is not None:
            raise DataError(f"{listing(list(piece.missing_counts))} is missing at those values.")
        return piece.encode(self._codings, [factor.name for factor in factors])

    def at(self, table: Table, values: Mapping[str, object]) -> Array:
        """The columns with some variables set to one value in every row."""
        if not set(variables_of(self.factors)) <= set(values):
            return self._columns_at(table, values)
        if (key := tuple(values.items())) not in self._same_in_all:
            self._same_in_all[key] = self._columns_at(table.take(slice(0, 1)), values)
        return self._same_in_all[key]

    def _columns_at(self, table: Table, values: Mapping[str, object]) -> Array:
        try:
            encoded = self._encoded(with_values(table, values), self.factors)
        except BayesRegError as error:
            where = listing([f"{name} = {value}" for name, value in values.items()])
            raise type(error)(f"At {where}: {error}") from error
        return matrix(self._layout, encoded, slice(None), len(table))

    def slopes(self, table: Table, name: str, seen: Array) -> Array:
        """The columns' derivatives by the product rule. `seen` are values of the variable."""
        if len(self.factors) == 1 and self.factors[0].code is None:
            return np.ones((1, 1))
        n, encoded = len(table), self._encoded(table, self.factors)
        total = np.zeros((n, len(self.columns)))
        for factor in self.moved:
            slope = self._slope(factor, table, name, seen).reshape(encoded[factor.name].shape)
            for product, span in zip(self._layout.products, self._layout.spans, strict=True):
                if factor.name in product.term and product.names:
                    part = np.empty((len(product.names), n))
                    product.fill(encoded | {factor.name: slope}, slice(None), part)
                    total[:, span] += part.T
        return total

    def _slope(self, factor: Factor, table: Table, name: str, seen: Array) -> Array:
        if factor.code is None:
            return np.ones(len(table))
        x, rows = as_float(table.columns[name]), np.arange(len(table))
        if alone := factor.variables == (name,):  # each distinct value is differenced only once
            x, rows = np.unique(x, return_inverse=True)
        # In skewed data the range says little about the scale at which most rows vary.
        scale = np.minimum(np.ptp(seen) or np.inf, np.abs(x) + (np.quantile(abs(seen), 0.75) or 1))
        moved = partial(self._moved_to, factor, table, name)
        slope = (sorted_derivative if alone else derivative)(moved, x, scale)[rows]
        if (lacking := by_row(np.isnan(slope))) is not None:
            raise DataError(
                f"{factor.name} has no finite derivative in {name} in "
                f"{name_rows(table.index, lacking)}. Set {name} with at=, or ask for the "
                f"difference between two values, as in variables={{{name!r}: [1, 2]}}."
            )
        return slope

    def jumping(self, table: Table, name: str, points: Array) -> list[str]:
        """The factors that jump as a number runs through sorted `points`, in the table's rows."""
        rows = table.take(np.arange(len(points)) % len(table))
        return [
            factor.name
            for factor in self.moved
            if not isinstance(self._codings[factor.name], int)
            or (factor.code and jumps(partial(self._moved_to, factor, rows, name), points))
        ]

    def _moved_to(self, factor: Factor, table: Table, name: str, x: Array, rows: Indices) -> Array:
        """A numeric factor in some rows, with a variable moved to x; NaN where it is undefined."""
        others = {key: table.columns[key][rows] for key in factor.variables if key != name}
        moved = Table({name: x, **others}, pd.RangeIndex(len(x)))
        try:
            result = Evaluation(factor, moved, self._recipe.transforms).result
        except BayesRegError:  # a user's function may raise outside its domain
            result = None
        shape = (len(x), cast(int, self._codings[factor.name]))
        if not isinstance(result, Column) or np.size(result.values) != np.prod(shape):
            return np.full(shape, np.nan)
        return as_float(result.values).reshape(shape)
