"""What a fit says about coefficients that the data do not identify: a note, or a refusal."""

import numpy as np

from bayesreg.exceptions import IdentificationError, listing
from bayesreg.likelihoods.problem import Problem


def refuse_plain_terms(problem: Problem, takes_priors: bool = True) -> None:
    """Refuse a numeric term, in no interaction, that the data do not identify.

    Redundant dummies are a by-product of how factors are coded. A redundant number is a mistake.
    """
    design, estimability = problem.likelihood.design, problem.normalisation.estimability
    if estimability.complete:
        return
    lacking = estimability.lacks_estimate(np.eye(len(design.names)))
    plain = [term.name for term in design.plain_terms if lacking[term.columns[0]]]
    if not plain:
        return
    terms = [term.name for term in design.terms if lacking[list(term.columns)].any()]
    terms += [f"the absorbed effects of {design.absorbed}"] if design.absorbed else []
    cause = f"the terms {listing(terms, 12)} are collinear"
    if set(terms) <= {plain[0], "Intercept"}:
        cause = "it does not vary" + ("" if "Intercept" in terms else ", being zero in every row")
    elif design.statistic.coarseness is not None:
        cause += ", to the precision in which they were stored"
    advice = "Drop a term"
    if takes_priors and problem.likelihood.cov_type == "nonrobust" and len(plain) <= 8:
        example = dict.fromkeys(plain, (0, 1))
        advice += f", or state a belief such as prior={example} with numbers that suit your units"
    raise IdentificationError(f"The data cannot identify {listing(plain)}: {cause}. {advice}.")


def unanswered_notes(problem: Problem) -> list[str]:
    """Which coefficients are NaN and why, for the fit's warning and its summary."""
    no_estimate, no_spread = problem.unanswered
    notes = []
    for flags, lack in ((no_estimate, "answer"), (no_spread & ~no_estimate, "sd or interval")):
        if flags.any():
            names = listing(np.array(problem.prior.names)[flags].tolist(), 5)
            reason = problem.estimability.reason(np.eye(len(flags))[flags])
            each = "for each, " if flags.sum() > 1 else ""
            notes.append(f"There is no {lack} for {names}: {each}{reason}.")
    if (no_spread & ~no_estimate).any():
        notes[-1] += " Nor is there one for a prediction or an effect that rests on the same rows."
    elif notes:
        notes[-1] += " The other coefficients, contrasts and predictions are not affected."
    return notes
