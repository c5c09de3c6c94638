"""A design as statsmodels holds one: labelled frames, and patsy's description of their terms."""

import copy
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from bayesreg._util.arrays import Indices
from bayesreg.design.design import Design
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import Coding, Levels, sorting
from bayesreg.design.rows import Rows, matrix
from bayesreg.exceptions import DataError

_MOST_CELLS = 10**8  # of a matrix that the data in memory do not already hold


class Frames(NamedTuple):
    """The rows of a design, in the order of time if it has one."""

    y: "pd.Series[float]"
    X: pd.DataFrame  # with an intercept and dummies for any absorbed effects
    rows: Rows
    description: Any  # patsy's DesignInfo, or None for arrays


def frames(design: Design) -> Frames:
    """Build the whole design matrix."""
    statistic = design.statistic
    width = len(design.names) + statistic.n - statistic.free_rows
    if (design.streamed or design.absorbed) and statistic.n * width > _MOST_CELLS:
        raise DataError(
            f"statsmodels needs the whole matrix in memory, with a dummy for each absorbed level: "
            f"{statistic.n:,} rows by {width:,} columns. Fit a sample of the rows or groups."
        )
    rows = design.rows()
    if rows.periods is not None:
        keys = [rows.periods] if rows.units is None else [rows.periods, rows.units]
        rows = rows.take(np.lexsort(keys))
    layout, X, codings = design.layout, rows.X, dict(design.recipe.codings)
    factors = {name: _Factor(name, design) for name in layout.factors}
    if effects := _absorbed(design, rows):
        factors |= {f"C({name})": _Factor(f"C({name})", design, name) for name in effects}
        codings |= {f"C({name})": Levels(tuple(levels)) for name, (levels, _) in effects.items()}
        codes = {f"C({name})": codes for name, (_, codes) in effects.items()}
        dummies = Layout.of([(), *((name,) for name in codes)], codings)
        layout = Layout(dummies.products + layout.products)
        X = np.hstack([matrix(dummies, codes, slice(None), len(X)), X])
    return Frames(
        pd.Series(rows.y, rows.index, name=design.response),
        pd.DataFrame(X, rows.index, list(layout.names)),
        rows,
        None if design.formula is None else _describe(layout, factors, codings),
    )


def _absorbed(design: Design, rows: Rows) -> dict[str, tuple[pd.Index, Indices]]:
    """Each absorbed factor's sorted levels, and each row's position among them."""
    factors = {}
    for f, (name, levels) in enumerate(design.absorbed_levels.items()):
        order = sorting(levels)
        factors[name] = levels[order], np.argsort(order)[np.asarray(rows.absorbed)[:, f]]
    return factors


@dataclass(frozen=True, eq=False)
class _Factor:
    """A factor in patsy's protocol, which evaluates new rows as the fit's `predict` does."""

    label: str
    design: Design
    absorbed: str | None = None  # its name, if it is an absorbed factor
    origin = None

    def name(self) -> str:
        return self.label

    def eval(self, state: object, data: Any) -> Any:
        if self.absorbed is not None:
            columns = [data[name] for name in self.design.absorbed_levels[self.absorbed].names]
            if len(columns) == 1:
                return columns[0]
            return pd.Series(list(zip(*columns, strict=True)), pd.Series(columns[0]).index)
        design, coding = copy.copy(self.design), self.design.recipe.codings[self.label]
        plain = replace(coding, contrast=None) if isinstance(coding, Levels) else coding
        alone = Layout.of([(self.label,)], {self.label: plain})  # a dummy for every level
        recipe = replace(design.recipe, offsets={})  # statsmodels' predict takes its own
        vars(design)["reader"] = replace(design.reader, layout=alone, recipe=recipe)
        vars(design).pop("variables", None)
        rows = design.new_rows(data)
        if not isinstance(coding, Levels):
            return pd.DataFrame(rows.X, rows.index)
        labels = pd.Series(coding.index[rows.X.argmax(axis=1)], rows.index, object)
        return labels.mask(np.isnan(rows.X[:, 0]))


def _describe(layout: Layout, factors: Mapping[str, _Factor], codings: Mapping[str, Coding]) -> Any:
    """patsy's record of the terms and their codings, which `anova_lm` and `predict` read."""
    infos = {}
    for name in layout.factors:
        factor, coding = factors[name], codings[name]
        if isinstance(coding, Levels):
            infos[factor] = patsy.FactorInfo(factor, "categorical", {}, categories=coding.labels)
        else:
            infos[factor] = patsy.FactorInfo(factor, "numerical", {}, num_columns=coding)
    terms: OrderedDict[Any, list[Any]] = OrderedDict()
    for product in layout.products:
        contrasts = {
            factors[part.factor]: patsy.ContrastMatrix(
                part.contrast.T, [name.removeprefix(part.factor) for name in part.names]
            )
            for part in product.parts
            if part.contrast is not None
        }
        used = [factors[part.factor] for part in product.parts]
        term = patsy.Term([factors[name] for name in product.term])
        terms.setdefault(term, []).append(patsy.SubtermInfo(used, contrasts, len(product.names)))
    return patsy.DesignInfo(list(layout.names), infos, terms)
