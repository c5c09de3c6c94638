"""Linear restrictions on β. Equalities condition the prior; inequalities truncate it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import CANCELLATION, LARGEST
from bayesreg.exceptions import FormulaError, listing
from bayesreg.hypotheses import Statement
from bayesreg.linalg.affine import AffineMap, exact_product
from bayesreg.linalg.triangular import solve, triangle
from bayesreg.posterior.base import Region
from bayesreg.priors.base import BoundPrior

_IN_CONE = 1e-10  # a relative distance from a cone that counts as none


@dataclass(frozen=True)
class Restriction:
    """Linear equalities and inequalities on the coefficients.

    Rows [a c] of `equalities` say a'β + c = 0, and rows of `inequalities` a'β + c ≥ 0.
    """

    texts: tuple[str, ...]
    equalities: Array  # (e, k + 1)
    inequalities: Array  # (i, k + 1)
    strict: tuple[bool, ...] = ()  # the latest of those, if they exclude their boundary

    @classmethod
    def none(cls, k: int) -> "Restriction":
        return cls((), np.zeros((0, k + 1)), np.zeros((0, k + 1)))

    @property
    def text(self) -> str:
        return " & ".join(self.texts)

    def also(self, statement: Statement) -> "Restriction":
        """This restriction and a further one."""
        rows, operators = [], []
        if statement.parameters:
            raise FormulaError(
                f"{statement.text!r} names {listing(statement.parameters)}, but only coefficients "
                "can be restricted. Use prob() for the probability of a range, or marginal() for "
                "an interval."
            )
        for comparison in statement.comparisons:
            linear, operator = comparison.difference.linear, comparison.operator
            if linear is not None and operator != "!=":
                sign = -1 if operator[0] == "<" else 1
                row = sign * np.append(linear.weights, linear.constant)
                size = np.abs(linear.weights).max(initial=0) or 1
                if abs(linear.constant) > LARGEST * size:
                    raise FormulaError(f"A bound in {statement.text!r} is beyond {LARGEST:g}.")
                # One spelling for each equality, so that fits can be told to share it.
                rows.append(row / (row[np.argmax(row != 0)] or 1 if operator == "=" else 1) + 0.0)
                operators.append(operator)
        if not statement.conjunction or len(rows) < len(statement.comparisons):
            raise FormulaError(
                f"{statement.text!r} cannot be imposed. A restriction is one or more equalities or "
                'inequalities, linear in the coefficients and joined by &, such as "a + b = 1 & '
                'c > 0". Multiply a ratio out, or use fit.prob(...) for its probability.'
            )
        equal = np.array(operators) == "="
        return Restriction(
            (*self.texts, statement.text),
            np.vstack([self.equalities, np.array(rows)[equal]]),
            np.vstack([self.inequalities, np.array(rows)[~equal]]),
            (False,) * len(self.strict)
            + tuple("=" not in operator for operator in operators if operator != "="),
        )

    def region(self, space: AffineMap | None) -> Region | None:
        """The inequalities that the equalities leave open, or None if there are none."""
        if not len(self.inequalities):
            return None
        rows = self.inequalities
        A, margin = rows[:, :-1], rows[:, -1]
        A, margin = (A, margin) if space is None else space.restate(A, margin)
        settled = ~A.any(axis=1)
        if (settled & np.where(self.strict, margin <= 0, margin < 0)).any():
            raise impossible(self.text)
        rows = rows[~settled]
        return Region(rows[:, :-1], -rows[:, -1], np.full(len(rows), np.inf)) if len(rows) else None

    def pins(self, space: AffineMap | None) -> Mask:
        """Which coefficients are fixed or bounded."""
        k = self.equalities.shape[1] - 1
        if not self.texts:
            return np.zeros(k, dtype=bool)
        basis = np.eye(k) if space is None else space.basis
        pinned = np.asarray(~basis.any(axis=1))
        normals = exact_product(self.inequalities[:, :-1], basis)
        used = normals.any(axis=0)
        for j in np.flatnonzero(~pinned & ~basis[:, ~used].any(axis=1)):
            pinned[j] = _in_cone(normals, basis[j]) or _in_cone(normals, -basis[j])
        return np.asarray(pinned)


def _in_cone(rows: Array, target: Array) -> bool:
    """Whether the target is a nonnegative combination of the rows (Farkas's test for a bound)."""
    from scipy.optimize import nnls

    return bool(nnls(rows.T, target)[1] <= _IN_CONE * np.linalg.norm(target))


def impossible(text: str) -> FormulaError:
    """The error for a restriction that no coefficients satisfy."""
    return FormulaError(
        f"The restriction {text!r} has probability zero: its parts contradict each other, or leave "
        "no room in which the coefficients can vary. Write a single value as an equality."
    )


@dataclass(frozen=True)
class Substitution(AffineMap):
    """Equalities solved for some coefficients, which leaves those in `free` as θ."""

    free: Indices

    @property
    def tied(self) -> Mask:
        """The coefficients that appear in the equalities."""
        tied = np.ones(len(self.origin), dtype=bool)
        tied[self.free] = np.count_nonzero(self.basis, axis=0) > 1
        return tied

    def prior(self, prior: BoundPrior) -> BoundPrior:
        """The prior of θ: that of β conditioned on the equalities, given σ² and λ."""
        flat, rows = prior.flat[self.free], prior.rows()
        reduced = self.columns(np.column_stack([rows, rows @ prior.mean]))
        R = triangle(reduced[:, np.append(~flat, True)])
        mean = np.zeros(len(flat))
        mean[~flat] = solve(R[:-1, :-1], R[:-1, -1])
        names = tuple(prior.names[j] for j in self.free)
        # Restricting a g-prior's intercept leaves the slopes a prior unlike the data's factor.
        zellner = prior.zellner and flat.sum() == prior.flat.sum()
        return replace(prior, names=names, flat=flat, mean=mean, root=R[:-1, :-1], zellner=zellner)


def eliminate(rows: Array, preference: Callable[[Array], Array]) -> tuple[Array, dict[int, int]]:
    """Gauss–Jordan elimination of rows [a c], and the column that each independent row solves for.

    That is where `preference(a)` is largest. A row that depends on earlier ones is left as [0 c].
    """
    rows, pivots = rows.copy(), {}
    for i, row in enumerate(rows):
        if not row[:-1].any():
            continue
        j = pivots[i] = int(np.argmax(preference(row[:-1])))
        row /= row[j]
        others = np.flatnonzero((rows[:, j] != 0) & (np.arange(len(rows)) != i))
        update = np.outer(rows[others, j], row)
        cancels = np.abs(rows[others] - update) <= CANCELLATION * np.abs(update)
        rows[others] = np.where(cancels, 0, rows[others] - update)
    return rows, pivots


def solve_equalities(restriction: Restriction, prior: BoundPrior) -> Substitution | None:
    """The equalities solved for some of the coefficients, or None if there are none.

    A flat coefficient is eliminated first where there is one, so the others keep their prior.
    Among the rest the vaguest goes, which keeps the reduced prior well conditioned.
    """
    if not len(restriction.equalities):
        return None
    k = len(prior.flat)
    vagueness = np.ones(k)
    precision = np.linalg.norm(prior.root, axis=0)  # zero for an empty column under a g-prior
    vagueness[~prior.flat] = 1 / np.where(precision > 0, precision, 1)

    def preference(weights: Array) -> Array:
        sizes = np.abs(weights) * vagueness
        return np.asarray(sizes * prior.flat if sizes[prior.flat].any() else sizes)

    rows, pivots = eliminate(restriction.equalities, preference)
    if np.delete(rows[:, -1], list(pivots)).any():
        raise impossible(restriction.text)
    solved, equations = list(pivots.values()), rows[list(pivots)]
    free = np.setdiff1d(np.arange(k), solved)
    origin, basis = np.zeros(k), np.eye(k)[:, free]
    origin[solved], basis[solved] = 0.0 - equations[:, -1], 0.0 - equations[:, free]
    return Substitution(origin, basis, free)
