"""When a Bayes factor is defined, and the explanation to give when it is not."""

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import columns_match, observation_mismatch
from bayesreg.exceptions import ComparisonError, listing, warn
from bayesreg.linalg.triangular import inverse
from bayesreg.results.model import Fit

_VAGUE = 100  # prior sds, as a multiple of the unit information prior's


def check_comparable(a: Fit, b: Fit, method: str, variable: str | None = None) -> None:
    """Refuse unless the two fits explain the same data and their improper constants cancel."""
    for fit in (a, b):
        if (reason := fit.problem.likelihood.refusals.get("compare")) is not None:
            raise ComparisonError(reason)
    first, second = a.model.design, b.model.design
    if (cause := observation_mismatch(first, second, variable)) is not None:
        remedy = (
            "Densities of different responses are in different units, so fit both to the same one. "
            "To weigh such as log(y) or sqrt(y) against y, write the function in the formula and "
            'use compare(a, b, method="loo").'
            if not variable
            and first.response != second.response
            and first.statistic.n == second.statistic.n
            else "Fit both to the same rows, for example after data = data.dropna(subset=[...]), "
            'or test a term within the larger fit: fit.bayes_factor("x = 0").'
        )
        raise ComparisonError(f"The fits do not explain the same data: {cause}. {remedy}")
    _check_measure(a, b)
    if method == "exact":
        _check_kind(a, b)
        _check_family(a, b)
        _check_flat_restrictions(a, b)
        _check_flat_columns(a, b)
        _check_variance(a, b)
        _warn_if_vague(a, b)
        _warn_if_vague(b, a)


def _check_measure(a: Fit, b: Fit) -> None:
    first, second = a.problem.likelihood, b.problem.likelihood
    if first.measure != second.measure:
        raise ComparisonError(
            f"These likelihoods are in different units: {first.function} gives {first.measure}, "
            f"and {second.function} gives {second.measure}. Compare fits of one kind, or compare "
            "their predict() on held-out rows."
        )


def _check_kind(a: Fit, b: Fit) -> None:
    first, second = a.problem.likelihood, b.problem.likelihood
    flat = any(f.problem.prior.flat.any() or f.problem.likelihood.flat_parameters for f in (a, b))
    if flat and first.kind != second.kind:
        raise ComparisonError(
            f"This Bayes factor is undefined: the flat priors of {first.function} and "
            f"{second.function} are on different scales, so their heights do not cancel. Use "
            'compare(..., method="loo").'
        )


def _check_family(a: Fit, b: Fit) -> None:
    first, second = (fit.problem.likelihood.family for fit in (a, b))
    if first != second or (first is not None and a.model.specification != b.model.specification):
        raise ComparisonError(
            "A fit with cluster or cov_type has no marginal likelihood, so it compares only with "
            "its own restrictions: fit with prior={'x': (mean, sd)} and call "
            "fit.bayes_factor('x = 0')."
        )


def _flat_equalities(fit: Fit) -> Array:
    problem = fit.problem
    rows = problem.restriction.equalities
    return np.asarray(rows[rows[:, :-1][:, problem.prior.flat].any(axis=1)])


def _check_flat_restrictions(a: Fit, b: Fit) -> None:
    first, second = _flat_equalities(a), _flat_equalities(b)
    same_columns = a.model.design.names == b.model.design.names
    if len(first) + len(second) == 0 or (same_columns and np.array_equal(first, second)):
        return
    fit, rows = (a, first) if len(first) >= len(second) else (b, second)
    prior = fit.problem.prior
    tested = [prior.names[j] for j in np.flatnonzero(rows[:, :-1].any(axis=0) & prior.flat)]
    text = fit.problem.restriction.text
    raise _undefined(fit, f"{text!r} restricts {listing(tested)}, whose prior is flat", tested)


def _check_flat_columns(a: Fit, b: Fit) -> None:
    first, second = (np.flatnonzero(fit.problem.prior.flat).tolist() for fit in (a, b))
    if columns_match(a.model.design, first, b.model.design, second):
        return
    names = [a.model.design.names[j] for j in first]
    others = [b.model.design.names[j] for j in second]
    unshared = [name for name in names + others if (name in names) != (name in others)]
    if unshared:
        raise _undefined(a, f"{listing(unshared)} has a flat prior in one model only", unshared)
    if a.model.design.absorbed or b.model.design.absorbed:
        cause = "the models do not share their flat columns and absorbed effects, row by row"
    else:
        cause = f"the flat columns {listing(names)} hold different values in the two models"
    raise _undefined(a, cause, names)


def _undefined(fit: Fit, cause: str, coefficients: list[str]) -> ComparisonError:
    name = next((name for name in coefficients if name not in ("Intercept", "const")), "x")
    call = fit.problem.likelihood.function
    ways = [f"state a belief:  {call}(formula, data, prior={{{name!r}: (mean, sd)}})"]
    if fit.problem.likelihood.cov_type == "nonrobust":
        ways.insert(0, f'fit both with a default prior:  {call}(formula, data, prior="g")')
    if fit.problem.likelihood.iid_normal:
        ways.append('use no prior:  fit.bayes_factor(other, method="bic"), or method="fractional"')
    return ComparisonError(
        f"This Bayes factor is undefined: {cause}.\n"
        "A flat prior is improper: its height is an arbitrary constant, which cancels only if both "
        "models have it. Otherwise the Bayes factor could be made any number at all. Instead:\n"
        "  - " + "\n  - or ".join(ways)
    )


def _check_variance(a: Fit, b: Fit) -> None:
    if a.problem.improper_variance != b.problem.improper_variance:
        raise ComparisonError(
            "This Bayes factor is undefined: one model has the improper prior 1/sigma^2, whose "
            "arbitrary constant does not cancel against the other's proper prior on it. Give "
            'both priors nu and s2, or neither. With normal errors, method="bic" needs no prior.'
        )


def _tested(fit: Fit, other: Fit) -> Mask:
    """The coefficients that are free in `fit`, and that `other` drops or ties down."""
    names, problem = fit.model.design.names, fit.problem
    further = other.problem.restriction.equalities
    if other.model.design.names == names:
        shared = {row.tobytes() for row in problem.restriction.equalities}
        further = further[[row.tobytes() not in shared for row in further]]
    untied = np.array(other.model.design.names)[~further[:, :-1].any(axis=0)]
    free = True if problem.substitution is None else problem.substitution.basis.any(axis=1)
    return np.asarray(~np.isin(names, untied) & free)


def _warn_if_vague(fit: Fit, other: Fit) -> None:
    """Warn of Bartlett's paradox: a wide enough prior makes any data favour the smaller model."""
    prior, statistic = fit.problem.prior, fit.model.design.statistic
    tested = _tested(fit, other) & ~prior.flat
    least = statistic.ols  # its standard errors are the yardstick
    s = fit.problem.likelihood.index_unit
    if fit.problem.has_variance:
        s = np.sqrt(least.sse / max(statistic.free_rows - least.rank, 1))
    if not (s > 0 and least.rank < statistic.free_rows and tested.any()):
        return
    spread, substitution = np.zeros(len(tested)), fit.problem.unrestricted.substitution
    free = prior if substitution is None else substitution.prior(prior)
    stated = ~prior.flat if substitution is None else substitution.free[~free.flat]
    spread[stated] = np.linalg.norm(inverse(free.root), axis=1) * (s if prior.scaled else 1)
    spread *= 1 if prior.hyper is None else np.exp(prior.hyper.log_scale / 2)
    errors = s * np.linalg.norm(least.basis, axis=1)
    unit_information = np.sqrt(statistic.informative_rows) * errors
    vague = tested & ~least.dependent & (spread > _VAGUE * unit_information)
    if vague.any():
        warn(
            f"The prior on {listing([prior.names[j] for j in np.flatnonzero(vague)])} is over "
            "100 sqrt(n) standard errors wide, which alone favours the model without it "
            '(Bartlett\'s paradox). Use a prior that you believe or, with no cov_type, prior="g", '
            "and see fit.sensitivity(other)."
        )
