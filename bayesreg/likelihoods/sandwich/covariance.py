"""Sandwich covariances of least squares: Σ̂ = (X'X)⁻¹ meat (X'X)⁻¹.

A row's score is weight · x · residual. The meat is Σ score score' over rows (HC0 to HC3), over
clusters, or over periods and their neighbours (Newey and West; for a panel, Driscoll and Kraay).
Scores are taken on orthonormal columns Q = X basis, which keeps their digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.threads import one_blas_thread
from bayesreg.design import Design, Rows
from bayesreg.exceptions import DataError, warn
from bayesreg.inference.identification import LoneDirections
from bayesreg.inference.propriety import check_identified, perfect_fit
from bayesreg.inference.restriction import Substitution
from bayesreg.inference.sandwich import Sandwich
from bayesreg.inference.satterthwaite import Satterthwaite
from bayesreg.likelihoods.linear import given_effects, row_weights
from bayesreg.likelihoods.sandwich.cells import Cells, read_cells
from bayesreg.likelihoods.sandwich.cov_type import read_kernel
from bayesreg.likelihoods.sandwich.cr2 import cr2
from bayesreg.likelihoods.sandwich.crossed import Nesting, lost_directions
from bayesreg.likelihoods.sandwich.effective import (
    FEW_CLUSTERS,
    effective_clusters,
    variance_shares,
)
from bayesreg.likelihoods.sandwich.effects import EffectSums, RobustEffects
from bayesreg.likelihoods.sandwich.hat import FULL_LEVERAGE
from bayesreg.likelihoods.sandwich.sums import LaggedMeat, SumsByKey, lagged_meat
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.linalg.triangular import compress
from bayesreg.priors.base import flat_prior

_NO_RESIDUAL = 1e-5  # standard deviations
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}

Grouping: TypeAlias = Callable[[Rows], Indices]  # each row's cluster


class Meat(NamedTuple):
    """The middle of a sandwich, and what goes with it."""

    total: Array
    df: int
    lone: Array  # (q, k) directions that a single `unit` identifies
    unit: str
    description: str
    ways: tuple[Satterthwaite, ...] = ()
    few: tuple[int, ...] = ()  # the coefficients that too few clusters carry for this estimator
    effects: RobustEffects | None = None


@dataclass(frozen=True)
class Residuals:
    """A least-squares fit, as a function of blocks of rows."""

    b: Array
    basis: Array
    absorbed: AbsorbedEffects | None
    df: int
    s2: float

    @property
    def rank(self) -> int:
        return len(self.basis.T)

    def __call__(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Q, weight · residual, and each row's leverage, less that of an absorbed effect."""
        mean = given_effects(rows, self.absorbed)
        columns = np.vstack([self.basis.T, self.b]) @ mean.A.T  # so that each is contiguous
        Q, residuals = columns[:-1].T, rows.y - mean.shift - columns[-1]
        leverage = np.einsum("ij,ij->i", Q, Q)
        if rows.weights is None:
            return Q, residuals, leverage
        return Q, rows.weights * residuals, rows.weights * leverage

    def shares(self, rows: Rows, Q: Array, leverage: Array, keys: Indices) -> SumsByKey:
        """Each cluster's share of each coefficient's classical variance."""
        weights = row_weights(rows)
        if rows.frequencies is not None:
            weights, leverage = weights * rows.frequencies, leverage * rows.frequencies
        return variance_shares(Q, self.basis, weights, leverage, keys, self.df)


def estimate_sandwich(
    design: Design, substitution: Substitution | None, kind: str, keywords: dict[str, Any]
) -> tuple[Sandwich, RobustEffects | None]:
    """Least squares on the columns that `substitution` leaves free, and the sandwich's parts."""
    statistic, flat = design.statistic, flat_prior(design.names)
    if substitution is not None:
        statistic, flat = statistic.through(substitution), substitution.prior(flat)
    fit = check_identified(statistic, flat)
    if fit.sse == 0:
        raise perfect_fit(statistic, flat)
    b, basis = fit.b, fit.basis
    if substitution is not None:
        b, basis = substitution(b), substitution.basis @ basis
    left = statistic.free_rows - fit.rank
    residuals = Residuals(b, basis, design.statistic.absorbed, left, fit.sse / left)
    meat = estimate_meat(design, residuals, kind, keywords)
    root, s2 = meat_root(meat.total), residuals.s2
    lone_directions = LoneDirections(basis, meat.lone.T, root / np.sqrt(s2), meat.unit)
    root, df = fit.basis @ root, float(meat.df)
    sandwich = Sandwich(
        fit.b, root, s2, df, lone_directions, meat.description, fit.basis, meat.ways, meat.few
    )
    return sandwich, meat.effects


def estimate_meat(
    design: Design, residuals: Residuals, kind: str, keywords: dict[str, Any]
) -> Meat:
    """The meat of one kind of sandwich, for these residuals and orthonormal columns."""
    if kind == "CR2":
        return bias_reduced(design, partial(read_cells, design, residuals.b, residuals.basis))
    if kind == "cluster":
        return _clustered(design, residuals, keywords)
    if kind == "HAC" and design.calendar is not None:
        return _by_period(design, residuals, keywords)
    return _by_row(design, residuals, kind, keywords)


def bias_reduced(design: Design, cells: Callable[[], Cells]) -> Meat:
    """CR2, in which each quantity has its own degrees of freedom."""
    counts = [len(labels) for _, labels in design.clusters]
    _require_two(min(counts))
    with one_blas_thread():
        total, lone, ways = cr2(cells())
    by = " and ".join(f"{name} ({len(labels):,})" for name, labels in design.clusters)
    return Meat(total, min(counts) - 1, lone, "cluster", f"CR2 errors, clustered by {by}", ways)


def _require_two(clusters: int) -> None:
    if clusters < 2:
        raise DataError("Clustering needs at least two groups, but every row is in the same one.")


def _by_row(design: Design, residuals: Residuals, kind: str, keywords: dict[str, Any]) -> Meat:
    """HC0 to HC3, and HAC for one series in the order of its rows."""
    n, df = design.statistic.informative_rows, residuals.df
    kernel = read_kernel(keywords, design.statistic.n) if kind == "HAC" else np.ones(1)
    block = partial(_row_block, residuals, _LEVERAGE_POWERS.get(kind, 0.0), kernel)
    meat, lone, sums = design.fold_rows(
        block, _merge_row_blocks, ordered=kind == "HAC", expand=False
    )
    correction = n / df if keywords.get("use_correction", kind == "HC1") else 1
    lags = f" with {len(kernel) - 1} lags" if kind == "HAC" else ""
    effects, description = None, f"robust errors ({kind}{lags})"
    if sums is not None and residuals.absorbed is not None:
        effects = RobustEffects(residuals.absorbed.dummies, sums, meat.total, correction)
    return Meat(meat.total * correction, df, lone, "row", description, effects=effects)


_RowSums: TypeAlias = tuple[LaggedMeat, Array, EffectSums | None]


def _row_block(residuals: Residuals, power: float, kernel: Array, rows: Rows) -> _RowSums:
    Q, weighted, leverage = residuals(rows)
    left = 1 - leverage
    if residuals.absorbed is not None and rows.absorbed is not None:
        # The effects' leverages are slow, and only a row with no residual can have full leverage.
        weights, needed = row_weights(rows), leverage > (-1 if power else FULL_LEVERAGE)
        if not power and rows.absorbed.shape[1] > 1:
            needed &= weighted**2 < _NO_RESIDUAL**2 * residuals.s2 * weights
        left[needed] -= weights[needed] * residuals.absorbed.leverages(rows.absorbed[needed])
    exact = left < FULL_LEVERAGE  # such a row has no residual
    lone = exact & (leverage > FULL_LEVERAGE)
    if power:
        weighted = np.where(exact, 0, weighted / np.maximum(left, FULL_LEVERAGE) ** power)
    directions = Q[lone] / np.linalg.norm(Q[lone], axis=1, keepdims=True)
    if rows.frequencies is not None:
        weighted = weighted * np.sqrt(rows.frequencies)  # each copy of a row has the same score
    sums = None
    if residuals.absorbed is not None and rows.absorbed is not None and len(kernel) == 1:
        # A singleton has no residual to show its variance, so it gets the classical one.
        dummies = residuals.absorbed.dummies
        alone = dummies.singletons(rows.absorbed)
        omega = np.where(alone, residuals.s2 * row_weights(rows), weighted**2)
        sums = EffectSums.of(dummies, rows.absorbed, omega, Q)
    Q *= weighted[:, None]
    return LaggedMeat.of(Q, kernel), directions, sums


def _merge_row_blocks(a: _RowSums, b: _RowSums) -> _RowSums:
    sums = None if a[2] is None or b[2] is None else a[2].merge(b[2])
    return a[0].merge(b[0]), np.vstack([a[1], b[1]]), sums


class Clusters(NamedTuple):
    """The scores of one way of clustering, without clusters that hold only singletons."""

    keys: Indices
    scores: Array
    nested: tuple[bool, ...]  # for each absorbed factor, whether each level lies within one cluster
    suspects: Indices  # the clusters whose leverages are so large that one may be indispensable
    effective: Array  # the effective number of clusters for each coefficient


def _clustered(design: Design, residuals: Residuals, keywords: dict[str, Any]) -> Meat:
    """One way or two, with Stata's correction G/(G − 1) · (n − 1)/(n − K)."""
    groupings: list[Grouping] = [partial(_way, j) for j in range(len(design.clusters))]
    crossed = [partial(_both_ways, len(design.clusters[1][1]))] if len(groupings) == 2 else []
    sums = _sum_clusters(design, residuals, [*groupings, *crossed])
    ways, n = sums[: len(groupings)], design.statistic.informative_rows
    fewest = min(len(way.keys) for way in ways)
    _require_two(fewest)
    spare = _n_less_K(n, residuals, np.any([way.nested for way in ways], axis=0))
    total = np.zeros((residuals.rank, residuals.rank))
    for sign, way in zip((1, 1, -1), sums, strict=False):  # each way, less their intersection
        G = len(way.keys) if residuals.absorbed is None else fewest  # statsmodels' and pyfixest's
        correction = G / (G - 1) * (n - 1) / spare if keywords.get("use_correction", True) else 1
        total += sign * correction * way.scores.T @ way.scores
    df = residuals.df if keywords.get("df_correction") is False else fewest - 1
    pairs = zip(groupings, ways, strict=True)
    lone = [_lone(design, residuals, grouping, way.suspects) for grouping, way in pairs]
    counts = " and ".join(f"{len(way.keys):,}" for way in ways)
    description = f"clustered errors ({counts} groups, t on {df:,} df)"
    few = np.min([way.effective for way in ways], axis=0) < FEW_CLUSTERS
    return Meat(total, df, np.vstack(lone), "cluster", description, few=tuple(np.flatnonzero(few)))


def _n_less_K(n: int, residuals: Residuals, nested: Mask) -> int:
    """Effects nested in the clusters take nothing from the clusters' scores, so K leaves them out.

    As in fixest, K then has the slopes, a constant, and the other factors' levels less one each.
    """
    if residuals.absorbed is None or not nested.any():
        return residuals.df
    dummies = residuals.absorbed.dummies
    levels = np.add.reduceat(~dummies.singleton_levels, dummies.starts, dtype=int)
    return max(n - residuals.rank - 1 - int((levels[~nested] - 1).sum()), residuals.df)


def _by_period(design: Design, residuals: Residuals, keywords: dict[str, Any]) -> Meat:
    """HAC along the data's time. A panel's scores are first summed in each period."""
    (periods,) = _sum_clusters(design, residuals, [_period])
    n, T = design.statistic.informative_rows, len(periods.keys)
    kernel, df = read_kernel(keywords, T), residuals.df
    correction, name = n / df, "HAC"
    if design.units > 1:
        if T < 2:
            raise DataError('HAC needs at least two periods. For one, use cov_type="HC1".')
        correction, name, df = T / (T - 1) * (n - 1) / df, "Driscoll-Kraay", T - 1
    total = lagged_meat(periods.keys, periods.scores, kernel)
    total *= correction if keywords.get("use_correction") else 1
    lone = _lone(design, residuals, _period, periods.suspects)
    return Meat(total, df, lone, "period", f"robust errors ({name} with {len(kernel) - 1} lags)")


def _way(j: int, rows: Rows) -> Indices:
    return np.asarray(rows.clusters)[:, j]


def _both_ways(second: int, rows: Rows) -> Indices:
    return _way(0, rows) * second + _way(1, rows)


def _period(rows: Rows) -> Indices:
    return np.asarray(rows.periods)


def _sum_clusters(
    design: Design, residuals: Residuals, groupings: list[Grouping]
) -> list[Clusters]:
    """Sum the scores in each cluster, and the leverages in each of its absorbed levels."""
    if len(design.absorbed_levels) > 1:
        return _sum_crossed_clusters(design, residuals, groupings)
    block = partial(_cluster_block, residuals, groupings)
    sums = design.fold_rows(block, _merge_each, ordered=False, expand=False)
    absorbed = residuals.absorbed
    return [_clusters(absorbed, *sums[j : j + 3]) for j in range(0, len(sums), 3)]


def _cells(keys: Indices, rows: Rows, absorbed: AbsorbedEffects | None) -> Indices:
    """One key for each pair of a cluster and an absorbed level."""
    return (
        keys if absorbed is None else keys * len(absorbed.weights) + np.asarray(rows.absorbed)[:, 0]
    )


def _cluster_block(residuals: Residuals, groupings: list[Grouping], rows: Rows) -> list[SumsByKey]:
    Q, weighted, leverage = residuals(rows)
    scores, sizes, sums = Q * weighted[:, None], np.array([row_weights(rows), leverage]).T, []
    if rows.frequencies is not None:
        scores, sizes = scores * rows.frequencies[:, None], sizes * rows.frequencies[:, None]
    for grouping in groupings:
        keys = grouping(rows)
        cells = _cells(keys, rows, residuals.absorbed)
        sums += [
            SumsByKey.of(keys, scores),
            SumsByKey.of(cells, sizes),
            residuals.shares(rows, Q, leverage, keys),
        ]
    return sums


def _clusters(
    absorbed: AbsorbedEffects | None, score_sums: SumsByKey, cell_sums: SumsByKey, shares: SumsByKey
) -> Clusters:
    (keys, scores), (cells, sizes) = score_sums.pooled(), cell_sums.pooled()
    (weights, leverages), effective = sizes.T, effective_clusters(shares)
    if absorbed is None:
        return Clusters(keys, scores, (), cells[leverages > 1 - FULL_LEVERAGE], effective)
    cluster, level = np.divmod(cells, len(absorbed.weights))
    # Leaving a cluster out also moves the means of the levels that it shares with others.
    shared = np.bincount(level)[level] > 1
    bounds = leverages / np.where(shared, 1 - weights / absorbed.weights[level], 1).clip(1e-16)
    clusters, totals = SumsByKey.of(cluster, bounds[:, None]).pooled()
    counted = np.isin(keys, cluster[~absorbed.dummies.singleton_levels[level]])
    suspects = clusters[totals[:, 0] > 1 - FULL_LEVERAGE]
    return Clusters(keys[counted], scores[counted], (not shared.any(),), suspects, effective)


def _sum_crossed_clusters(
    design: Design, residuals: Residuals, groupings: list[Grouping]
) -> list[Clusters]:
    """The same under several factors, where no sum of leverages clears a cluster of suspicion."""
    assert residuals.absorbed is not None
    dummies = residuals.absorbed.dummies

    def block(rows: Rows) -> list[Any]:
        (Q, weighted, leverage), codes, sums = residuals(rows), np.asarray(rows.absorbed), []
        kept = ~dummies.singletons(codes) if len(dummies.singleton_weights) else slice(None)
        scores, levels = (Q * (weighted * rows.counts)[:, None])[kept], codes[kept] + dummies.starts
        for keys in (grouping(rows) for grouping in groupings):
            own = keys[kept]
            sums += [SumsByKey.of(own, scores), Nesting.of(levels, own)]
            sums.append(residuals.shares(rows, Q, leverage, keys))
        return sums

    def clusters(score_sums: SumsByKey, nesting: Nesting, shares: SumsByKey) -> Clusters:
        keys, scores = score_sums.pooled()
        return Clusters(keys, scores, nesting.nested, keys, effective_clusters(shares))

    sums = design.fold_rows(block, _merge_each, ordered=False, expand=False)
    return [clusters(*sums[j : j + 3]) for j in range(0, len(sums), 3)]


def _merge_each(earlier: list[Any], later: list[Any]) -> list[Any]:
    return [a.merge(b) for a, b in zip(earlier, later, strict=True)]


def _lone(design: Design, residuals: Residuals, grouping: Grouping, suspects: Indices) -> Array:
    """The directions that are lost when one of these clusters is left out.

    Q'Q = I. A cluster takes with it the products of its own rows, and those of the shifts in the
    means of any levels that it shares. A direction is lost where that is all there was.
    """
    absorbed, lost = residuals.absorbed, [np.zeros((0, residuals.rank))]
    if not len(suspects):
        return lost[0]
    if len(design.absorbed_levels) > 1:
        return lost_directions(design, lambda rows: residuals(rows)[0], grouping, suspects)
    block = partial(_suspect_block, residuals, grouping, suspects)
    own, cell_sums = design.fold_rows(block, _merge_suspect_blocks, ordered=False, expand=False)
    cells, sums = cell_sums.pooled()
    for cluster, rows in own.items():
        if absorbed is not None:
            inside = cells // len(absorbed.weights) == cluster
            level = absorbed.weights[cells[inside] % len(absorbed.weights)]
            rest = level - sums[inside, 0]
            shared = rest > 1e-12 * level
            rows = compress(np.vstack([rows, sums[inside, 1:][shared] / rest[shared, None] ** 0.5]))
        vectors = linalg.eigh(rows @ rows.T, subset_by_value=(1 - FULL_LEVERAGE, np.inf))[1]
        lost.append(vectors.T @ rows)
    return np.vstack(lost)


_Suspects: TypeAlias = tuple[dict[int, Array], SumsByKey]


def _suspect_block(
    residuals: Residuals, grouping: Grouping, suspects: Indices, rows: Rows
) -> _Suspects:
    keys, weights, Q = (
        grouping(rows),
        (row_weights(rows) * rows.counts)[:, None],
        residuals(rows)[0],
    )
    own = {}
    for key in np.intersect1d(keys, suspects).tolist():
        own[key] = compress(Q[keys == key] * np.sqrt(weights[keys == key]))
    chosen = np.isin(keys, suspects) & (residuals.absorbed is not None)
    sums = np.hstack([weights[chosen], weights[chosen] * Q[chosen]])
    return own, SumsByKey.of(_cells(keys, rows, residuals.absorbed)[chosen], sums)


def _merge_suspect_blocks(a: _Suspects, b: _Suspects) -> _Suspects:
    both = {key: compress(np.vstack([a[0][key], b[0][key]])) for key in a[0].keys() & b[0].keys()}
    return a[0] | b[0] | both, a[1].merge(b[1])


def meat_root(meat: Array) -> Array:
    """R with RR' = meat, once any negative variance is set to zero."""
    values, vectors = np.linalg.eigh(meat)
    if values.min(initial=0) < -1e-10 * values.max(initial=0):
        warn(
            "This sandwich gives some combination of coefficients a negative variance, which is "
            "set to zero (Cameron, Gelbach and Miller 2011), so intervals are wider than "
            "the plain formula's. One-way clusters and the Bartlett kernel never need this."
        )
    kept = np.where(values > 1e-15 * values.max(initial=0), values, 0)
    return np.asarray(vectors * np.sqrt(kept))
