"""The entry points for binary, count, censored and ordered responses."""

import numbers
from typing import Any

import numpy as np

from bayesreg._util.checks import check_choice
from bayesreg._util.progress import Progress
from bayesreg.design import Outcome, RowOptions, capture, from_formula
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.outcomes.binary import Binary
from bayesreg.likelihoods.outcomes.family import Family
from bayesreg.likelihoods.outcomes.links import LOGIT, PROBIT
from bayesreg.likelihoods.outcomes.negbin import NegativeBinomial
from bayesreg.likelihoods.outcomes.ordered import Ordered
from bayesreg.likelihoods.outcomes.poisson import Poisson
from bayesreg.likelihoods.outcomes.tobit import Tobit
from bayesreg.likelihoods.sandwich.cov_type import read_cov_type
from bayesreg.models.arguments import read_simulation
from bayesreg.models.dependent_outcomes import outcome_model, read_dependence
from bayesreg.models.outcomes import read_outcome_prior
from bayesreg.results.outcomes import OutcomeResults


def _fit(
    family: Family,
    *,
    formula: str,
    data: Any,
    prior: Any,
    freq_weights: Any,
    subset: Any,
    missing: str,
    time: Any,
    unit: Any,
    draws: int,
    seed: Any,
    progress: Progress,
    eval_env: Any,
    cluster: Any,
    cov_type: str,
    cov_kwds: Any,
    errors: Any = None,
    offset: Any = None,
    exposure: Any = None,
    **_: Any,
) -> OutcomeResults:
    """Fit a family, given the arguments of one of the functions below by name."""
    specification = read_outcome_prior(prior, family)
    simulation = read_simulation(draws, seed, progress)
    covariance = read_cov_type(cov_type, cov_kwds, cluster)
    extra = read_dependence(family, specification, covariance, errors)
    outcome = Outcome(family.labelled, family.cut_points, offset, exposure)
    options = RowOptions(
        None,
        subset,
        missing,
        time=time,
        unit=unit,
        extra=extra,
        freq_weights=freq_weights,
        errors=f"bayes_{family.name}",
        outcome=outcome,
    )
    design = from_formula(formula, data, options, capture(eval_env, 2), progress)
    return outcome_model(design, family, specification, covariance).solve(simulation)


def bayes_logit(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    errors: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian logit: Pr(y = 1) = 1/(1 + exp(−x'β)).

    Parameters
    ----------
    formula : str
        The response is 0 or 1, boolean, or text of two levels. Success is the later level, in a
        Categorical's order or else the alphabet's, and the summary names it.
    data : frame, dict, or function
        As in `bayes_ols`.
    prior : "flat", "g", dict or Normal
        A dict of ``{name: (mean, sd)}`` leaves the rest flat. "g" is worth one row of data, and
        needs no units.
    errors : RandomIntercept, optional
        An effect ~ N(0, τ²) in the index of each group. "tau" has an exponential prior, whose mean
        is 2 for a logit, 1.25 for a probit and 1 for counts.
    cluster : str, pair of str, or values, optional
        The groups within which responses may be correlated. It gives the CR2 sandwich about the
        maximum likelihood estimate, with degrees of freedom for each quantity.
    cov_type, cov_kwds
        "HC0", "HC1", "cluster" or "HAC", whose standard errors are statsmodels'.
    freq_weights : str or values, optional
        How many observations each row stands for.
    subset, missing, time, unit, draws, seed, progress, eval_env
        As in `bayes_ols`.

    Returns
    -------
    OutcomeResults

    Raises
    ------
    IdentificationError
        If coefficients with a flat prior separate the successes from the failures.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_logit("inlf ~ educ + age + kidslt6", br.datasets.load("mroz"))
    >>> fit.prob("kidslt6 < -1") > 0.95
    True
    """
    return _fit(Binary(LOGIT), **locals())


def bayes_probit(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    errors: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian probit: Pr(y = 1) = Φ(x'β). The arguments are those of `bayes_logit`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_probit("inlf ~ educ + age + kidslt6", br.datasets.load("mroz"))
    >>> round(float(fit.params["educ"]), 2)
    0.12
    """
    return _fit(Binary(PROBIT), **locals())


def bayes_poisson(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    offset: Any = None,
    exposure: Any = None,
    errors: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian Poisson regression: a count with mean exposure · exp(x'β + offset).

    Parameters
    ----------
    offset, exposure : str or values, optional
        The exposure is the time or the population over which each row was counted.
    errors, cluster, cov_type, cov_kwds
        As in `bayes_logit`.
    formula, data, prior, freq_weights, subset, missing, time, unit, draws, seed, progress, eval_env
        As in `bayes_logit`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_poisson("kidslt6 ~ age", br.datasets.load("mroz"))
    >>> fit.prob("age < 0") > 0.999
    True
    """
    return _fit(Poisson(), **locals())


def bayes_negbin(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    offset: Any = None,
    exposure: Any = None,
    errors: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian negative binomial regression: a count with variance μ + αμ².

    The mean μ and the arguments are those of `bayes_poisson`. The parameter "alpha" has the prior
    √α ~ exponential(1).

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_negbin("exper ~ age + educ", br.datasets.load("mroz"))
    >>> round(fit.marginal("alpha").median(), 1)
    0.5
    """
    return _fit(NegativeBinomial(), **locals())


def bayes_tobit(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    left: float | None = 0,
    right: float | None = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian tobit: a normal linear model whose response is censored at known limits.

    The parameter "sigma" has the prior p(σ²) ∝ 1/σ², unless a `Normal` prior has `nu` and `s2`.

    Parameters
    ----------
    left, right : float or None
        A response at a limit is known only to lie at or beyond it. None means no limit.
    cluster, cov_type, cov_kwds
        As in `bayes_logit`.
    formula, data, prior, freq_weights, subset, missing, time, unit, draws, seed, progress, eval_env
        As in `bayes_logit`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_tobit("hours ~ educ + exper + age + kidslt6", br.datasets.load("mroz"))
    >>> round(fit.marginal("sigma").mean(), -2)
    1100.0
    """
    return _fit(Tobit(*_limits(left, right)), **locals())


def _limits(left: object, right: object) -> tuple[float, float]:
    if any(isinstance(limit, str) or np.ndim(limit) for limit in (left, right)):  # type: ignore[arg-type]
        raise BayesRegError(
            "left and right are each one number, or None. Limits that differ from row to row are "
            "not supported."
        )
    limits = -np.inf if left is None else left, np.inf if right is None else right
    lower, upper = (float(x) if isinstance(x, numbers.Real) else np.nan for x in limits)
    if not (lower < upper and np.isfinite([lower, upper]).any()):
        raise BayesRegError(
            f"left and right must be numbers with left < right, of which one may be None, not "
            f"{left!r:.40} and {right!r:.40}. With no censoring, use bayes_ols."
        )
    return lower, upper


def bayes_ordered(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    link: str = "probit",
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> OutcomeResults:
    """Fit a Bayesian ordered probit or logit: Pr(y ≤ level j) = F(cutⱼ − x'β).

    The response is numbers or an ordered Categorical. There is no intercept. The parameters
    "cut1", "cut2", ... are the cut points themselves, and their prior is flat.

    Parameters
    ----------
    link : {"probit", "logit"}
    cluster, cov_type, cov_kwds
        As in `bayes_logit`.
    formula, data, prior, freq_weights, subset, missing, time, unit, draws, seed, progress, eval_env
        As in `bayes_logit`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ordered("garage ~ log(price)", br.datasets.load("houses"))
    >>> fit.predict({"price": [60_000]}).columns.tolist()
    [0, 1, 2, 3]
    """
    check_choice("link", link, ("probit", "logit"))
    return _fit(Ordered(PROBIT if link == "probit" else LOGIT), **locals())
