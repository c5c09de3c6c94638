"""The covariance of the reduced form's coefficients, for robust and clustered errors.

On orthonormal columns Q that span the controls and instruments, the coefficients of a variate have
the covariance Σ score score', where a score is Q'residual over one row or one cluster. The scores
of all m + 1 variates are stacked, since their errors are correlated. Clusters always get the CR2
adjustment, without which a few large ones make the instruments look stronger than they are.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.threads import one_blas_thread
from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.satterthwaite import Satterthwaite
from bayesreg.instruments.reduced_form import ReducedForm
from bayesreg.likelihoods.linear import given_effects, row_weights
from bayesreg.likelihoods.sandwich.cells import Cells, batches, combined, read_cells
from bayesreg.likelihoods.sandwich.cr2 import adjust, cr2
from bayesreg.likelihoods.sandwich.hat import FULL_LEVERAGE, hat_matrix
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.linalg.triangular import inverse

_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
_SINGULAR = 1e-10  # a variance beside that which independent errors would give
_LONE_SHARE = 1e-6  # of a direction that rests on one cluster, the part that is an instrument's


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the first p + k rows of `ReducedForm.variates`, and its precision."""

    root: Array  # (m + 1, p + k, r)
    at_ols: Array  # (k, k) that of e's coefficients on the instruments, if X is exogenous
    df: float  # Q/df is the odds that stand in for r/(1 − r)
    nu: float  # these two as in `Density`
    step: float
    lone: Array  # (q, p + k) directions that rest on one row or cluster
    description: str
    ways: tuple[Satterthwaite, ...] = ()  # one for each way of clustering

    def with_direct_effect(self, form: ReducedForm, sd: Array) -> "Covariance":
        """Add a direct effect Zδ on y, with these prior sds (Conley, Hansen and Rossi 2012)."""
        p, k, m = form.sizes
        added = np.zeros((m + 1, p + k, k))
        added[m] = form.R[: p + k, p : p + k] * sd / form.residual_length
        at_ols = self.at_ols + added[m, p:] @ added[m, p:].T
        return replace(self, root=np.concatenate([self.root, added], axis=2), at_ols=at_ols)


def classical_covariance(form: ReducedForm) -> Covariance:
    """The covariance under independent errors of one variance."""
    p, k, m = form.sizes
    df, fitted = form.N - k, form.variates[p : p + k, :m]
    values, vectors = np.linalg.eigh(form.residuals.T @ form.residuals / df)
    root = np.kron(vectors * np.sqrt(values) @ vectors.T, np.eye(p + k)).reshape(m + 1, p + k, -1)
    at_ols = (np.eye(k) - fitted @ fitted.T) * np.sum(form.residuals[:, m] ** 2) / df
    lone = np.zeros((0, p + k))
    return Covariance(root, at_ols, df, form.N - 1, 1.0, lone, "independent normal errors")


class Meat(NamedTuple):
    """Sums of products of scores: those of the variates, and those that `at_ols` needs."""

    variates: Array
    at_ols: Array

    @classmethod
    def of(cls, form: ReducedForm, Q: Array, adjusted: Array, residuals: Array) -> "Meat":
        """From (clusters, rows, columns) arrays, where `residuals` are those of [X y]."""
        p, k, m = form.sizes
        errors, Z, fitted = residuals @ form.canonical, Q[..., p:], form.variates[p : p + k]
        scores = (errors.mT @ adjusted).reshape(len(Q), -1)
        whole = errors + Z @ fitted  # [X̃ e]
        at_ols = (whole[..., m:].mT @ (Z - whole[..., :m] @ fitted[:, :m].T))[:, 0]
        return cls(scores.T @ scores, at_ols.T @ at_ols)

    def plus(self, other: "Meat") -> "Meat":
        return Meat(self.variates + other.variates, self.at_ols + other.at_ols)


def sandwich_covariance(design: Design, form: ReducedForm, kind: str) -> Covariance:
    """The robust or clustered covariance, from one more pass over the rows of the whole design."""
    p, k, m = form.sizes
    basis, b = _columns(design, form)
    directions = np.vstack([np.zeros((p, m)), np.linalg.qr(form.variates[p : p + k, :m])[0]])
    if design.clusters:
        G, unit = min(len(labels) for _, labels in design.clusters), "cluster"
        _check_count(G, unit, form)
        with one_blas_thread():
            meat, lone, ways = _by_cluster(read_cells(design, b, basis), form)
            effective = 1 + min(float(way.each(directions).min()) for way in ways)
        by = " and ".join(f"{name} ({len(labels):,})" for name, labels in design.clusters)
        description = f"errors clustered by {by}, CR2"
    else:
        G, unit, description, ways = form.N, "row", f"robust errors ({kind})", ()
        _check_count(G, unit, form)
        block = partial(_by_row, form, basis, b, directions, design.statistic.absorbed, kind)
        meat, lone, fourths = design.fold_rows(block, _merge_rows, ordered=False)
        factor = design.statistic.informative_rows / (form.N - k) if kind == "HC1" else 1
        meat, effective = Meat(*(part * factor for part in meat)), 1 / fourths.max()
    values, vectors = np.linalg.eigh(meat.variates)
    root = vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0)) @ vectors.T
    root = root.reshape(m + 1, p + k, -1)
    _check_regular(root, lone, unit, form)
    # Where a few clusters carry the first stage, each of the G counts for less than one.
    share = min(effective / G, 1)
    df = G * share
    return Covariance(root, meat.at_ols, df, df - 1, k * share, lone, description, ways)


def _columns(design: Design, form: ReducedForm) -> tuple[Array, Array]:
    """Weights on the design's columns that give Q and X's residuals, and y's fitted values."""
    p, k, m = form.sizes
    exogenous, basis = (
        form.controls + form.instruments,
        np.zeros((len(design.names), p + k + m + 1)),
    )
    orthonormal = inverse(form.R[: p + k, : p + k])
    basis[exogenous] = np.hstack([orthonormal, -orthonormal @ form.R[: p + k, p + k :]])
    basis[form.endogenous, p + k : -1] = np.eye(m)
    return basis[:, :-1], -basis[:, -1]


def _by_row(
    form: ReducedForm,
    basis: Array,
    b: Array,
    directions: Array,
    absorbed: AbsorbedEffects | None,
    kind: str,
    rows: Rows,
) -> tuple[Meat, Array, Array]:
    """The meat, the rows of full leverage, and Σ (Q direction)⁴ for each direction."""
    mean, weights = given_effects(rows, absorbed), row_weights(rows)
    power = _LEVERAGE_POWERS.get(kind)
    values = np.column_stack([mean.A @ basis, rows.y - mean.shift - mean.A @ b])
    Q, residuals = np.split(values * np.sqrt(weights)[:, None], [len(directions)], axis=1)
    leverage = np.einsum("ij,ij->i", Q, Q)
    left, exact = 1 - leverage, np.abs(residuals @ form.canonical).max(axis=1) < FULL_LEVERAGE
    if absorbed is not None and rows.absorbed is not None:
        needed = exact | bool(power)  # the effects' leverages are slow
        left[needed] -= weights[needed] * absorbed.leverages(rows.absorbed[needed])
    lone = Q[(left < FULL_LEVERAGE) & (leverage > FULL_LEVERAGE)]
    adjusted = Q / np.maximum(left, FULL_LEVERAGE)[:, None] ** power if power else Q
    meat = Meat.of(form, Q[:, None], adjusted[:, None], residuals[:, None])
    lone /= np.linalg.norm(lone, axis=1, keepdims=True)
    return meat, lone, (np.square(Q @ directions) ** 2).sum(axis=0)


def _merge_rows(
    a: tuple[Meat, Array, Array], b: tuple[Meat, Array, Array]
) -> tuple[Meat, Array, Array]:
    return a[0].plus(b[0]), np.vstack([a[1], b[1]]), a[2] + b[2]


def _by_cluster(cells: Cells, form: ReducedForm) -> tuple[Meat, Array, tuple[Satterthwaite, ...]]:
    """The meat, the directions that rest on one cluster, and the df in each way of clustering."""
    columns = [*range(sum(form.sizes[:2])), -1]
    _, lone, ways = cr2(cells._replace(values=cells.values[:, columns]))
    meat, *other = (_one_way(cells, clusters, form) for clusters in cells.clusters.T)
    if other:
        both = _one_way(cells, combined(cells.clusters), form)
        meat = Meat(*map(_two_ways, meat, other[0], both))
    return meat, lone, ways


def _one_way(cells: Cells, clusters: Indices, form: ReducedForm) -> Meat:
    (p, k, m), hat = form.sizes, hat_matrix(cells, clusters)
    total, own = Meat(np.zeros(1), np.zeros(1)), slice(p + k, p + k + m)  # X's residuals
    for members in batches(hat.clusters, hat.width + 1):
        V, shares, last = hat.rows(members)
        Q, residuals = V[..., : p + k], np.concatenate([V[..., own], last[..., None]], axis=2)
        adjusted = adjust(np.delete(V, own, axis=2), shares, Q)[0]
        total = total.plus(Meat.of(form, Q, adjusted, residuals))
    return total


def _two_ways(first: Array, second: Array, both: Array) -> Array:
    """first + second − both, raised to half the first two wherever it is less, or negative."""
    values, vectors = np.linalg.eigh(first + second)
    kept = values > 1e-12 * values[-1]
    root, whiten = (vectors[:, kept] * values[kept] ** power for power in (0.5, -0.5))
    shares, axes = np.linalg.eigh(whiten.T @ both @ whiten)
    return np.asarray(root @ axes * np.maximum(1 - shares, 0.5) @ (root @ axes).T)


def _check_count(G: int, unit: str, form: ReducedForm) -> None:
    _, k, m = form.sizes
    if (needed := (m + 1) * k + max(k, 3)) > G:
        raise IdentificationError(
            f"There are too few {unit}s for the instruments: with {k} of them and {m} endogenous, "
            f"the sandwich has {(m + 1) * k} rows and columns, and intervals from it need at least "
            f"{needed} {unit}s, not {G}. Use fewer instruments, or finer clusters."
        )


def _check_regular(root: Array, lone: Array, unit: str, form: ReducedForm) -> None:
    p, k, m = form.sizes
    rows = root[:, p:].reshape((m + 1) * k, -1)
    usual = np.kron(form.residuals.T @ form.residuals / form.N, np.eye(k))
    least = linalg.eigh(rows @ rows.T, usual, eigvals_only=True)[0]
    if least < _SINGULAR or (np.abs(lone[:, p:]) > _LONE_SHARE).any():
        raise IdentificationError(
            f"Too few {unit}s carry some instrument, as when a dummy is 1 in a single {unit}, so "
            f"the sandwich cannot measure its uncertainty. Drop that instrument or those {unit}s."
        )
