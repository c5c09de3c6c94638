"""The part of a linear hypothesis that a fit can test: independent rows that have an answer."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError, FormulaError, IdentificationError
from bayesreg.hypotheses.linear import Hypothesis
from bayesreg.inference.identification import Collinearity
from bayesreg.inference.restriction import eliminate
from bayesreg.likelihoods.problem import Problem
from bayesreg.linalg.affine import exact_product
from bayesreg.posterior.base import Posterior

_IDENTIFIED = 1e-7  # a combination of unit rows that is this near the row space of X is in it
_INSIDE = 1e-6  # a point this many posterior sds from a bound is not on it


class Testable(NamedTuple):
    """Independent restrictions Aβ + c = 0, and how many more the data cannot identify."""

    A: Array
    c: Array
    unidentified: int


def testable(hypothesis: Hypothesis, problem: Problem, joint: Posterior) -> Testable:
    """Drop the rows that others imply, and the directions in which the columns are collinear.

    What is left is what the F test of the restricted against the full regression tests.
    """
    rows = _independent(hypothesis, problem.restriction.equalities)
    count, estimability = len(rows), problem.estimability
    if estimability.lacks_estimate(rows[:, :-1]).any():
        for collinearity in estimability.collinearity:
            rows = _identified(rows, collinearity)
        if not len(rows):
            problem.require_answer(hypothesis.text, hypothesis.R)
    A, lone = rows[:, :-1], estimability.lone_directions
    if lone is not None and lone.hides(A).any():
        raise IdentificationError(
            f"{hypothesis.text!r} cannot be tested: part of it rests on a single {lone.unit}, so "
            "the sandwich cannot measure its uncertainty. Test only coefficients that have an "
            "interval in the summary."
        )
    if not is_inside(rows, problem, joint):
        raise BayesRegError(
            f"{hypothesis.text!r} lies on or beyond a bound of {problem.restriction.text!r}, so "
            "the posterior is on one side of it whatever the data. Test it in the fit without "
            "that restriction."
        )
    return Testable(A, rows[:, -1], count - len(rows))


def _independent(hypothesis: Hypothesis, imposed: Array) -> Array:
    """The rows [a c] that say something more than those before them and those `imposed`."""
    rows = np.vstack([imposed, np.column_stack([hypothesis.R, -hypothesis.q])])
    reduced, pivots = eliminate(rows, np.abs)
    if np.delete(reduced[:, -1], list(pivots)).any():
        raise FormulaError(
            f"{hypothesis.text!r} cannot be true: it contradicts itself or the fit's restriction. "
            "Give each quantity one value."
        )
    if not (new := [i for i in pivots if i >= len(imposed)]):
        raise FormulaError(
            f"{hypothesis.text!r} is true whatever the data, so there is nothing to test. If the "
            "fit's restriction imposes it, ask the fit without that restriction."
        )
    return np.asarray(rows[new])


def _identified(rows: Array, collinearity: Collinearity) -> Array:
    """A basis of the combinations of the rows that lie in the row space of X."""
    fit = collinearity.fit
    if fit.row_space is None or not len(rows):
        return rows
    scaled = exact_product(rows[:, :-1], collinearity.directions) / fit.lengths
    sizes = np.linalg.norm(scaled, axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    U, singular, _ = linalg.svd((scaled - scaled @ fit.row_space.T @ fit.row_space) / sizes)
    return np.asarray(U[:, np.sum(singular > _IDENTIFIED) :].T @ (rows / sizes))


def is_inside(rows: Array, problem: Problem, joint: Posterior) -> bool:
    """Whether some β satisfies the rows [a c], and every inequality of the fit with room to spare.

    That is a linear program: maximise the room, measured in posterior spreads from the centre.
    """
    if (region := problem.region) is None:
        return True
    bound = region.A.any(axis=0) | problem.restriction.equalities[:, :-1].any(axis=0)
    if not rows[:, :-1][:, bound].any():
        return True
    from scipy.optimize import linprog

    centre, involved = joint.centre(), bound | rows[:, :-1].any(axis=0)
    lower, upper = joint.linear(np.eye(len(centre))[involved]).interval(0.5)
    spread = np.zeros(len(centre))
    spread[involved] = np.where(upper > lower, upper - lower, 0)

    def standardised(A: Array, c: Array) -> tuple[Array, Array]:
        sizes = np.linalg.norm(A * spread, axis=1)
        sizes[sizes == 0] = 1
        return A * spread / sizes[:, None], (A @ centre + c) / sizes

    equal = np.vstack([problem.restriction.equalities, rows])
    E, gaps = standardised(equal[:, :-1], equal[:, -1])
    G, margins = standardised(region.A, -region.lower)
    gaps[~E.any(axis=1)] = 0  # a coefficient that the fit fixes
    best = linprog(
        np.append(np.zeros(len(centre)), -1),
        np.column_stack([-G, np.ones(len(G))]),
        margins,
        np.column_stack([E, np.zeros(len(E))]),
        -gaps,
        [*[(None, None)] * len(centre), (None, 1)],
    )
    return bool(best.x is not None and best.x[-1] > _INSIDE)
