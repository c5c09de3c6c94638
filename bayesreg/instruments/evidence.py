"""Bayes factors within the model with instruments: about the effects, and about endogeneity."""

from typing import cast

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import ComparisonError, listing
from bayesreg.hypotheses import Statement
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
    if problem.restriction.texts:
        raise ComparisonError(
            "The model with exogenous regressors has no restriction. Call endogeneity() on the fit "
            "before it is restricted."
        )
    likelihood, effects = _effects(problem)
    return _ratio(effects.log_evidence(), Estimate(likelihood.density.log_exogenous()))


def over_restriction(problem: Problem, statement: Statement) -> Estimate:
    """The log Bayes factor over linear equalities, or inequalities, in the effects.

    A restricted fit is weighed against the part of it that satisfies the statement, or against
    a point, which may lie on its boundary.
    """
    free, own = problem.unrestricted, problem.restriction
    alone = free.restriction.also(statement)
    if not own.texts:
        return _free_over(free, alone)
    point = np.linalg.matrix_rank(alone.equalities[:, :-1]) == len(_effects(free)[0].endogenous)
    return _ratio(_free_over(free, alone if point else own.also(statement)), _free_over(free, own))


def _free_over(problem: Problem, restriction: Restriction) -> Estimate:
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
        log_share, error = effects.angle.given(rows)[1], 0.0
    else:
        size = effects.simulation.draws
        t = effects.sample(size, effects.simulation.rng("regions"))
        share = np.mean((rows[:, -1] >= t @ rows[:, :-1].T).all(axis=1))
        error = float(np.sqrt((1 - share) / max(share * size, 1)))
        log_share = np.log(share) if share else -np.inf
    if log_share == -np.inf:
        raise ComparisonError(f"The probability of {text!r} is zero, or too small to measure.")
    return Estimate(float(log_share), error)
