"""Averages over the rows of the change in the expected response μ.

Let dᵢ be the derivative of row i of X in a variable, or its difference between two levels. Where
μᵢ = xᵢ'β, the average effect is d̄'β: a linear combination, whose posterior is as exact as the fit.
Where μᵢ = g(xᵢ'β), it is the average of g′(xᵢ'β) dᵢ'β, or of the difference in g, at each draw of
β. An elasticity is the same with log μ for μ, and with each derivative multiplied by the variable.
See Wooldridge (2010), Econometric Analysis of Cross Section and Panel Data, section 2.2.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.design import Design, Regressor, Rows, Table, as_float, new_blocks, with_values
from bayesreg.exceptions import DataError
from bayesreg.inference.identification import Estimability
from bayesreg.likelihoods.linear import row_weights
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.request import Request

#: μ and its derivative in x'β, given rows and draws: (outcomes, draws, rows) each.
Response: TypeAlias = Callable[[Rows, Sample], tuple[Array, Array]]
Slope: TypeAlias = Callable[[Rows, Sample], Array]
Group: TypeAlias = tuple[Hashable, ...]


class Simulated(NamedTuple):
    """An expected response that is not linear in β, and the draws at which to average it."""

    response: Response
    sample: Sample
    estimability: Estimability
    slope: Slope | None = None  # a quicker way to the response's derivative


@dataclass(frozen=True)
class Sums:
    """Weighted sums over one group of rows. The arrays' first axes are settings and effects."""

    rows: int
    weight: float
    changes: Array  # Σ w d, with a last axis for the coefficients
    draws: Array  # Σ w × the effect, with axes for the outcomes and the draws; empty if linear
    unidentified: Mask  # whether the data leave some row's own effect open; False if linear

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(**{name: own + getattr(other, name) for name, own in vars(self).items()})


def sum_effects(
    design: Design, request: Request, simulated: Simulated | None, data: Any
) -> dict[Group, Sums]:
    """The sums in each group of the fit's rows, or of the rows of `data`."""
    block = partial(_sum_block, request, simulated)
    if data is None:
        sums = design.fold(block, _merge, request.by, ordered=False, expand=False)
    else:
        at_first = request.settings[0]  # what is set need not be in the data
        sums = {}
        for rows, raw in new_blocks(design, data, request.by, at_first):
            sums = _merge(sums, block(rows, raw))
    if not sums:
        raise DataError("Every row lacks a value that the effects need, so there is no average.")
    return sums


def _merge(a: dict[Group, Sums], b: dict[Group, Sums]) -> dict[Group, Sums]:
    return a | {group: a[group] + sums if group in a else sums for group, sums in b.items()}


def _groups(by: tuple[str, ...], raw: Table) -> dict[Group, Indices | slice]:
    """The rows of each group. A row whose label is missing is in none."""
    if not by:
        return {(): slice(None)}
    labels = pd.DataFrame({name: raw.columns[name] for name in by}).dropna()
    members = labels.groupby(list(by), observed=True, sort=False).indices
    positions = labels.index.to_numpy()
    return {key if len(by) > 1 else (key,): positions[at] for key, at in members.items()}  # type: ignore[misc]


class _Change(NamedTuple):
    """A change in some columns of X. One row stands for all, if they are alike."""

    columns: list[int]
    d: Array
    base: Array | None = None  # those columns before a difference; None for a derivative

    def take(self, rows: Indices | slice) -> "_Change":
        d, base = (a if a is None or len(a) == 1 else a[rows] for a in (self.d, self.base))
        return _Change(self.columns, np.asarray(d), base)


def _changes(
    regressor: Regressor, table: Table, setting: dict[str, Any], elasticity: bool
) -> Iterator[_Change]:
    """A number's derivative, or each level's difference from the base."""
    name, terms = regressor.name, regressor.terms
    if not regressor.levels:
        d = terms.slopes(table, name, regressor.seen)
        if elasticity and not regressor.in_logs:
            d = d * as_float(table.columns[name])[:, None]
        yield _Change(terms.columns, d)
        return
    base = terms.at(table, setting | {name: regressor.levels[0]})
    for level in regressor.levels[1:]:
        yield _Change(terms.columns, terms.at(table, setting | {name: level}) - base, base)


def _sum_block(
    request: Request, simulated: Simulated | None, rows: Rows, raw: Table
) -> dict[Group, Sums]:
    groups, settings = _groups(request.by, raw), request.settings
    counts = rows.counts
    weights = counts * row_weights(rows)
    shape = (len(groups), len(settings), len(request.labels))
    changes, unidentified = np.zeros((*shape, rows.X.shape[1])), np.zeros(shape, dtype=bool)
    draws: list[list[Array]] = [[] for _ in groups]
    for s, setting in enumerate(settings):
        table, here = with_values(raw, setting), rows
        if setting:
            here = _with_columns(rows, request.held.columns, request.held.at(raw, setting))
        found = [
            change
            for regressor in request.regressors
            for change in _changes(regressor, table, setting, request.elasticity)
        ]
        for g, members in enumerate(groups.values()):
            w, own = weights[members], [change.take(members) for change in found]
            for e, (columns, d, _) in enumerate(own):
                changes[g, s, e, columns] = w.sum() * d[0] if len(d) == 1 else w @ d
            if simulated is not None:
                draws[g].append(_sum_draws(simulated, here.take(members), w, own))
                unidentified[g, s] = _unidentified(simulated.estimability, here.take(members), own)
    return {
        group: Sums(
            int(counts[at].sum()),
            weights[at].sum(),
            changes[g],
            np.array(draws[g]),
            unidentified[g],
        )
        for g, (group, at) in enumerate(groups.items())
    }


def _with_columns(rows: Rows, columns: list[int], values: Array) -> Rows:
    X = rows.X.copy()
    X[:, columns] = values
    return replace(rows, X=X)


def _ends(rows: Rows, change: _Change) -> tuple[Rows, Rows]:
    """The rows before and after a difference."""
    assert change.base is not None
    before = _with_columns(rows, change.columns, change.base)
    return before, _with_columns(rows, change.columns, change.base + change.d)


def _sum_draws(simulated: Simulated, rows: Rows, w: Array, changes: list[_Change]) -> Array:
    """(effects, outcomes, draws) sums of each effect, from a few rows at a time."""
    response, sample, _, quick = simulated
    total, step = np.zeros(()), max(SMALL_BLOCK // len(sample.beta), 8)
    for start in range(0, len(w), step):
        part = slice(start, start + step)
        some, sums = rows.take(part), []
        slope = None
        if any(change.base is None for change in changes):
            slope = quick(some, sample) if quick else response(some, sample)[1]
        base, at_base = None, np.zeros(())
        for whole in changes:
            change = whole.take(part)
            if slope is not None and change.base is None:
                on_beta = slope @ (w[part, None] * change.d)
                sums.append((on_beta * sample.beta[:, change.columns]).sum(axis=2))
                continue
            before, after = _ends(some, change)
            if change.columns is not base:  # the levels of one variable share their base
                base, at_base = change.columns, response(before, sample)[0] @ w[part]
            sums.append(response(after, sample)[0] @ w[part] - at_base)
        total = total + np.array(sums)
    return total


def _unidentified(estimability: Estimability, rows: Rows, changes: list[_Change]) -> list[bool]:
    """Whether each effect depends, in some row, on an x'β that the data do not identify."""

    def needed(change: _Change) -> tuple[Rows, ...]:
        if change.base is not None:
            return _ends(rows, change)
        return rows, _with_columns(replace(rows, X=np.zeros_like(rows.X)), *change[:2])

    if not estimability.collinearity:
        return [False] * len(changes)
    return [any(estimability.lacks_estimate(r.X).any() for r in needed(c)) for c in changes]
