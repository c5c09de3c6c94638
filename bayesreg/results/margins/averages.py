"""Averages over the rows of the change in the expected response μ.

Let dᵢ be the derivative of row i of X in a variable, or its difference between two levels. Where
μᵢ = xᵢ'β, the average effect is d̄'β: a linear combination, whose posterior is as exact as the fit.
Where μᵢ = g(xᵢ'β), it is the average of g′(xᵢ'β) dᵢ'β, or of the difference in g, at each draw of
β. An elasticity is the same with log μ for μ, and with each derivative multiplied by the variable.
See Wooldridge (2010), Econometric Analysis of Cross Section and Panel Data, section 2.2.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import Progress, progress_bar
from bayesreg.design import Design, Regressor, Rows, Table, as_float, new_blocks, with_values
from bayesreg.exceptions import DataError
from bayesreg.inference.identification import Estimability
from bayesreg.likelihoods.linear import row_weights
from bayesreg.results.margins.request import Request
from bayesreg.results.margins.responses import Change, with_columns
from bayesreg.results.margins.simulated import Simulated

Group: TypeAlias = tuple[Hashable, ...]

_KEPT = 8  # settings whose rows are held at once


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
    block = partial(_sum_block, request, simulated, simulated is not None and design.progress)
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


def _changes(
    regressor: Regressor, table: Table, setting: dict[str, Any], elasticity: bool
) -> Iterator[Change]:
    """A number's derivative, or each level's difference from the base."""
    name, terms = regressor.name, regressor.terms
    if not regressor.levels:
        d = terms.slopes(table, name, regressor.seen)
        if elasticity and not regressor.in_logs:
            d = d * as_float(table.columns[name])[:, None]
        yield Change(terms.columns, d)
        return
    base = terms.at(table, setting | {name: regressor.levels[0]})
    for level in regressor.levels[1:]:
        yield Change(terms.columns, terms.at(table, setting | {name: level}) - base, base)


def _at_setting(request: Request, rows: Rows, raw: Table, s: int) -> tuple[Rows, list[Change]]:
    """The rows at one setting of `at`, and every effect's change in them."""
    if setting := request.settings[s]:
        rows = with_columns(rows, request.held.columns, request.held.at(raw, setting))
    table = with_values(raw, setting)
    return rows, [
        change
        for regressor in request.regressors
        for change in _changes(regressor, table, setting, request.elasticity)
    ]


def _sum_block(
    request: Request, simulated: Simulated | None, progress: Progress, rows: Rows, raw: Table
) -> dict[Group, Sums]:
    groups, settings = _groups(request.by, raw), request.settings
    counts = rows.counts
    weights = counts * row_weights(rows)
    shape = (len(groups), len(settings), len(request.labels))
    changes, unidentified = np.zeros((*shape, rows.X.shape[1])), np.zeros(shape, dtype=bool)
    draws: list[list[Array]] = [[] for _ in groups]
    at_setting = lru_cache(_KEPT)(partial(_at_setting, request, rows, raw))
    each = [partial(at_setting, s) for s in range(len(settings))]
    with progress_bar(progress, "Averaging", len(settings) * len(weights), "row") as tick:
        estimates = simulated.shortcuts(each, weights, [*groups.values()]) if simulated else {}
        for s, setting in enumerate(each):
            here, found = setting()
            for g, members in enumerate(groups.values()):
                w, own = weights[members], [change.take(members) for change in found]
                for e, (columns, d, _) in enumerate(own):
                    changes[g, s, e, columns] = w.sum() * d[0] if len(d) == 1 else w @ d
                if simulated is not None:
                    known = {e: sums[s, g] for e, sums in estimates.items()}
                    draws[g].append(simulated.sums(here.take(members), w, own, known, tick))
                    unidentified[g, s] = _unidentified(
                        simulated.estimability, here.take(members), own
                    )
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


def _unidentified(estimability: Estimability, rows: Rows, changes: list[Change]) -> list[bool]:
    """Whether each effect depends, in some row, on an x'β that the data do not identify."""

    def needed(change: Change) -> tuple[Rows, ...]:
        if change.base is not None:
            return change.ends(rows)
        return rows, with_columns(replace(rows, X=np.zeros_like(rows.X)), *change[:2])

    if not estimability.collinearity:
        return [False] * len(changes)
    return [any(estimability.lacks_estimate(r.X).any() for r in needed(c)) for c in changes]
