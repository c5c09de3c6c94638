"""The sandwich covariance of maximum likelihood: H⁻¹ (Σ score score') H⁻¹, for the Hessian H.

Near its maximum a log likelihood is that of a weighted regression, with weights −f″ and residuals
f′/(−f″). CR2 and its degrees of freedom are those of this working regression (Bell and McCaffrey
2002, section 6). A row with two indices gives it two rows.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.collapse import Quadratic, whitened
from bayesreg.inference.identification import LoneDirections
from bayesreg.inference.mcmc.density import covariance_root
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.restriction import Substitution
from bayesreg.inference.sandwich import Sandwich
from bayesreg.likelihoods.outcomes.family import Family, observations
from bayesreg.likelihoods.sandwich.cells import Cells, gather_cells
from bayesreg.likelihoods.sandwich.cov_type import CovType
from bayesreg.likelihoods.sandwich.covariance import (
    Meat,
    Residuals,
    bias_reduced,
    estimate_meat,
    meat_root,
)
from bayesreg.likelihoods.sandwich.cr2 import cr2
from bayesreg.likelihoods.sandwich.effective import FEW_CLUSTERS
from bayesreg.likelihoods.sandwich.hat import FULL_LEVERAGE
from bayesreg.posterior.jointly import Coordinates

_NORMAL = 1e8  # degrees of freedom that make a t the normal that statsmodels uses
_LEAST_WEIGHT = 1e-12  # beside a squared slope, which keeps a working residual finite
_STEP = 1e-4  # of the delta method's differences, in standard errors


class _Working(NamedTuple):
    """Weighted rows and residuals of the working regression, for one copy of each row at `at`."""

    Q: Array
    residuals: Array
    at: Indices


@dataclass(frozen=True)
class Scores(Residuals):
    """The scores at the maximum `b`, in the coordinates that `basis` whitens."""

    family: Family = field(kw_only=True)
    substitution: Substitution | None = field(kw_only=True)

    def working(self, rows: Rows) -> Iterator[_Working]:
        """Factor each row's −f″ as LL'. Only log α can curve upwards, and its size is used then."""
        data = observations(rows, self.substitution)
        for part in whitened(self.family.contributions(data), Mode(self.b, self.basis)):
            assert part.rows is not None
            A, u, n = part.indices[:, :-1], part.indices[:, None, -1], len(part.rows)
            slopes = part.slopes(u)
            W, left = -np.array(part.curvatures(u, slopes))[:, :, 0], np.array(slopes)[:, 0]
            for j in range(len(A)):
                root = np.sqrt(np.maximum(np.abs(W[j, j]), _LEAST_WEIGHT * left[j] ** 2) + 1e-200)
                column, residuals = W[j] / root, left[j] / root
                column[:j], column[j] = 0, root
                Q = np.einsum("jn,jdn->nd", column, A)
                W, left = W - column * column[:, None], left - column * residuals
                yield _Working(
                    np.broadcast_to(Q, (n, self.rank)), residuals * np.ones(n), part.rows
                )

    def __call__(self, rows: Rows) -> tuple[Array, Array, Array]:
        """The scores, as rows whose residual is 1. The working rows have the leverages."""
        scores = np.zeros((len(rows.y), self.rank))
        for Q, residuals, at in self.working(rows):
            scores[at] += Q * residuals[:, None]
        return scores, np.ones(len(scores)), np.zeros(len(scores))

    def information(self, rows: Rows) -> Array:
        """The cross products of the working regression."""
        return np.asarray(sum((Q.T * rows.counts[at]) @ Q for Q, _, at in self.working(rows)))

    def cells(self, design: Design) -> Cells:
        """The working regression in its clusters, which in a panel with none are the periods."""

        def block(rows: Rows) -> list[Cells]:
            Q, residuals, at = map(np.concatenate, zip(*self.working(rows), strict=True))
            if (keys := rows.clusters) is None:
                keys = (np.asarray(rows.periods) - np.min(np.asarray(design.reader.periods)))[
                    :, None
                ]
            roots = np.sqrt(rows.counts[at])
            values = np.column_stack([Q, residuals]) * roots[:, None]
            return [Cells(values, roots, keys[at], np.zeros((len(at), 0), np.intp))]

        return gather_cells(design, block, self.rank + 1)

    def lone_rows(self, design: Design) -> Array:
        """The directions that a single row identifies."""

        def block(rows: Rows) -> list[Array]:
            return [Q[(Q**2).sum(axis=1) > 1 - FULL_LEVERAGE] for Q, _, _ in self.working(rows)]

        return np.vstack(design.fold_rows(block, operator.add, ordered=False, expand=False))


def _meat(design: Design, scores: Scores, covariance: CovType) -> tuple[Meat, float]:
    """The meat, and the degrees of freedom. statsmodels gives HC1 no correction in these models."""
    kind, keywords = covariance
    if kind == "CR2":
        meat = bias_reduced(design, lambda: scores.cells(design))
        return meat, float(meat.df)
    meat = estimate_meat(design, scores, kind, {"use_correction": kind == "cluster"} | keywords)
    description = meat.description.replace(f", t on {meat.df:,} df", "")
    if meat.unit == "row":
        return meat._replace(lone=scores.lone_rows(design)), _NORMAL
    _, lone, ways = cr2(scores.cells(design))
    return meat._replace(lone=lone, ways=ways, description=description), _NORMAL


def outcome_sandwich(
    design: Design, family: Family, space: Substitution | None, maximum: Mode, covariance: CovType
) -> tuple[Sandwich, Coordinates]:
    """The sandwich of the free coefficients and the other parameters' `Coordinates`."""
    d, m = len(maximum.centre), len(family.parameters)

    def expand(rows: Rows) -> Quadratic:
        return Quadratic.of(whitened(family.contributions(observations(rows, space)), maximum), d)

    found = design.fold_rows(expand, operator.add, ordered=False, expand=False)
    inner = covariance_root(found.hessian)
    bread = maximum.root @ inner
    step = bread @ (found.gradient @ inner)
    if family.name == "negbin" and (abs(step[-1]) > 0.01 or np.linalg.norm(bread[-1]) > 30):
        raise IdentificationError(
            "The counts vary no more than a Poisson's, so alpha's estimate is 0 and it has no "
            f"sandwich. Use bayes_poisson with {covariance.argument}."
        )
    b, spare = maximum.centre + step, max(design.statistic.n - d, 1)
    scores = Scores(b, bread, None, spare, 1.0, family=family, substitution=space)
    information = design.fold_rows(scores.information, operator.add, ordered=False, expand=False)
    whitener = covariance_root(information)
    meat, df = _meat(design, replace(scores, basis=bread @ whitener), covariance)

    names = tuple(name for name, _ in family.parameters)
    positive = np.array([lower == 0 for _, (lower, _) in family.parameters], dtype=bool)
    beta, others, _ = family.natural(b + _STEP * np.vstack([np.zeros(d), bread.T, -bread.T]))
    values = np.column_stack([beta, *others.values()])
    estimates = values[0, d - m :].copy()
    for j in np.flatnonzero(positive):
        column = values[:, d - m + j]
        column[:] = np.log(column / estimates[j]) / (2 if names[j] == "sigma2" else 1)
    basis = (values[1 : d + 1] - values[d + 1 :]).T / (2 * _STEP) @ np.linalg.inv(whitener).T
    root = meat_root(meat.total)
    lone = LoneDirections(basis, meat.lone.T, root, meat.unit)
    sandwich = Sandwich(values[0], basis @ root, 1.0, df, lone, meat.description, basis, meat.ways)
    if covariance.kind != "CR2":  # the degrees of freedom serve only to warn
        few = np.flatnonzero(sandwich.df_of(np.eye(d)[: d - m]) < FEW_CLUSTERS)
        few = few[: d * (covariance.kind == "cluster")]
        few = few if space is None else space.free[few]
        sandwich = replace(sandwich, ways=(), few=tuple(few.tolist()))
    return sandwich, Coordinates(names, estimates, positive, lone.hides(np.eye(d)[d - m :]))
