"""Bayes factors within the model with instruments: about the effects, and about endogeneity."""

from typing import cast

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import ComparisonError, listing
from bayesreg.inference.restriction import Restriction, solve_equalities
from bayesreg.instruments.integration import Effects
from bayesreg.instruments.likelihood import InstrumentedLikelihood
from bayesreg.likelihoods.problem import Problem
from bayesreg.posterior.base import Estimate


def _effects(problem: Problem) -> tuple[InstrumentedLikelihood, Effects]:
    likelihood = cast(InstrumentedLikelihood, problem.likelihood)
    return likelihood, likelihood.effects(problem.prior, problem.simulation)


def _ratio(top: Estimate, bottom: Estimate) -> Estimate:
    return Estimate(top.value - bottom.value, float(np.hypot(top.mcse, bottom.mcse)))


def over_exogenous(problem: Problem) -> Estimate:
    """The log Bayes factor over the model whose regressors are all exogenous."""
    likelihood, effects = _effects(problem)
    return _ratio(effects.log_evidence(), Estimate(likelihood.density.log_exogenous()))


def over_restriction(problem: Problem, restriction: Restriction) -> Estimate:
    """The log Bayes factor over linear equalities, or inequalities, in the effects."""
    likelihood, effects = _effects(problem)
    rows, own = np.vstack([restriction.equalities, restriction.inequalities]), likelihood.endogenous
    involved = np.flatnonzero(rows[:, :-1].any(axis=0)).tolist()
    if flat := [problem.prior.names[j] for j in involved if j not in own]:
        raise ComparisonError(
            f"This Bayes factor is undefined: {restriction.text!r} restricts {listing(flat)}, and "
            "a control's prior is flat. Use f_test or prob for a control."
        )
    both = len(restriction.equalities) and len(restriction.inequalities)
    if both or not rows[:, :-1].any(axis=1).all():
        raise ComparisonError(
            f"With instruments, {restriction.text!r} has no Bayes factor. Give equalities in the "
            "effects, such as 'x = 0', or inequalities, such as 'x > 0', but not both."
        )
    rows = likelihood.on_directions(rows[:, own], rows[:, -1])
    if len(restriction.equalities):
        solve_equalities(restriction, problem.prior)  # refuses a contradiction
        return _ratio(effects.log_evidence(), effects.log_evidence(rows))
    shares = (_log_share(e, rows, restriction.text) for e in (effects.without_instruments, effects))
    return _ratio(*shares)


def _log_share(effects: Effects, rows: Array, text: str) -> Estimate:
    """The log probability that rows ω ≥ 0."""
    if effects.single:
        points, rising = np.arctan(rows[:, 1] / rows[:, 0]), rows[:, 0] < 0
        ends = np.array(
            [points[rising].max(initial=-np.pi / 2), points[~rising].min(initial=np.pi / 2)]
        )
        below, above = (effects.angle.tail(ends, np.full(2, side)) for side in (1.0, -1.0))
        share, error = below[1] - below[0] if below[1] < above[0] else above[0] - above[1], 0.0
    else:
        size = effects.simulation.draws
        t = effects.sample(size, effects.simulation.rng("regions"))
        share = np.mean((rows[:, -1] >= t @ rows[:, :-1].T).all(axis=1))
        error = float(np.sqrt((1 - share) / max(share * size, 1)))
    if share <= 0:
        raise ComparisonError(f"The probability of {text!r} is zero, or too small to measure.")
    return Estimate(float(np.log(share)), error)
