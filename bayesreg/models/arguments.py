"""Reads the arguments that say what to fit and how: `prior`, `errors`, `draws` and `seed`."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg._util.checks import check_choice, check_count, generator
from bayesreg._util.progress import check_progress
from bayesreg.design import RowOptions
from bayesreg.exceptions import PriorError, suggest
from bayesreg.inference.base import Simulation
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.sandwich.cov_type import CovType
from bayesreg.likelihoods.student.model import StudentT
from bayesreg.priors.base import Prior
from bayesreg.priors.g import GPrior, HyperG, HyperGN, ZellnerSiow
from bayesreg.priors.normal import Conjugate, Flat, Normal
from bayesreg.priors.shrinkage import Horseshoe, Lasso, Ridge

_BY_WORD: dict[str, Prior] = {
    "flat": Flat(),
    "g": GPrior(),
    "benchmark": GPrior("benchmark"),
    "hyper-g": HyperG(),
    "hyper-g/n": HyperGN(),
    "zellner-siow": ZellnerSiow(),
    "ridge": Ridge(),
    "lasso": Lasso(),
    "horseshoe": Horseshoe(),
}


def read_prior(given: object) -> Prior:
    """Return the prior that a `prior=` argument stands for."""
    given = getattr(given, "specification", given)  # another fit's `.prior`
    if isinstance(given, Prior):
        return given
    if isinstance(given, Mapping):
        return _from_pairs(given)
    if isinstance(given, str) and given in _BY_WORD:
        return _BY_WORD[given]
    raise PriorError(
        f"prior={given!r:.60} is not a prior.{_hint(given)} Give one of "
        f"{', '.join(map(repr, _BY_WORD))}, a dict such as {{'x': (mean, sd)}}, or an object "
        "such as Conjugate(mean, V=..., nu=..., s2=...) or Normal(mean, sd=...)."
    )


def _hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, Prior):
        return f" Call it: {given.__name__}()."
    if isinstance(given, ErrorModel):
        return f" It is a model of the errors: pass errors={given!r}."
    if hasattr(given, "as_prior"):
        return " To use a posterior as a prior, call its as_prior()."
    return suggest(given, _BY_WORD) if isinstance(given, str) else ""


def _from_pairs(pairs: Mapping[str, object]) -> Normal:
    means, sds = {}, {}
    for name, pair in pairs.items():
        pair = pair.tolist() if isinstance(pair, np.ndarray) else pair
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PriorError(
                f"The prior for {name!r} must be a pair (mean, sd), such as (0.08, 0.02), "
                f"not {pair!r}."
            )
        means[name], sds[name] = pair
    return Normal(means, sd=sds)


def read_errors(given: object) -> ErrorModel | None:
    """Return the model that an `errors=` argument stands for; None is iid normal errors."""
    if isinstance(given, ErrorModel):
        return given
    if isinstance(given, str) and given in ("normal", "t"):
        return StudentT() if given == "t" else None
    raise PriorError(
        f"errors={given!r:.60} is not an error model.{_errors_hint(given)} Give "
        '"normal", "t", StudentT(df=4), AR(1), Heteroskedastic("z1 + z2") or '
        'RandomIntercept("firm").'
    )


def _errors_hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, ErrorModel):
        return f" Call it: {given.__name__}(...)."
    if not isinstance(given, str):
        return ""
    if given.casefold().startswith(("hc", "hac", "cluster", "robust")):
        return " For robust standard errors use cluster= or cov_type=."
    return suggest(given, ("normal", "t"))


def read_simulation(draws: Any, seed: Any, progress: Any) -> Simulation:
    """Check the settings. Any seed becomes one number, so a fit always repeats its answers."""
    check_progress(progress)
    if not (isinstance(seed, numbers.Integral) and int(seed) >= 0):
        seed = generator(seed).integers(2**63)
    return Simulation(check_count("draws", draws, 100), int(seed), progress)


def check_cov_type(covariance: CovType, prior: Prior, errors: ErrorModel | None) -> None:
    """Refuse what a sandwich cannot be combined with."""
    kind, argument = covariance.kind, covariance.argument
    if kind != "nonrobust":
        refuse_known_variance(prior, argument)
    if kind != "nonrobust" and errors is not None:
        raise PriorError(
            f"{argument} corrects for errors that are not modelled, and errors={errors!r} "
            "models them. Use one or the other."
        )
    if kind != "nonrobust" and not isinstance(prior, Flat | Normal):
        raise PriorError(
            f"{argument} needs the Flat or Normal prior, since {type(prior).__name__} is "
            "scaled by a single error variance. Use prior={'x': (mean, sd)}, or model the errors "
            "with errors= in its place."
        )
    if kind != "nonrobust" and isinstance(prior, Normal) and prior.nu > 0:
        raise PriorError(
            f"{argument} takes the errors' variance from the residuals, so the prior's nu "
            f"and s2 would have no effect. Leave them out, or fit without {argument}."
        )


def refuse_known_variance(prior: Prior, setting: str) -> None:
    """Refuse `sigma2=` in a `setting` where σ² is always learnt."""
    if isinstance(prior, Conjugate | Normal) and prior.sigma2 is not None:
        raise PriorError(
            f"A known sigma2 is for the exact linear model with normal errors, not for {setting}. "
            "Leave it out or, where sigma^2 takes a prior, hold it nearly fixed with nu=1e6 and s2."
        )


def with_method(
    simulation: Simulation,
    method: Any,
    prior: Prior,
    errors: ErrorModel | None,
    covariance: CovType,
) -> Simulation:
    """Add the choice of `method`, and refuse a model that two Gibbs blocks do not cover."""
    check_choice("method", method, ("auto", "gibbs"))
    if method == "auto":
        return simulation
    plain = errors is None and covariance.kind == "nonrobust"
    if not (plain and isinstance(prior, Flat | Conjugate | Normal | GPrior)):
        raise PriorError(
            'method="gibbs" alternates between beta and sigma^2 alone, so it needs the Flat, '
            "Conjugate, Normal or GPrior prior, normal errors, and no cluster or cov_type. Leave "
            "method out: a model that has no exact answer is sampled anyway."
        )
    refuse_known_variance(prior, 'method="gibbs"')
    return replace(simulation, gibbs=True)


def with_errors(options: RowOptions, errors: ErrorModel | None) -> RowOptions:
    """Add the further columns that an error model reads."""
    if errors is None:
        return options
    return replace(options, extra=errors.columns, errors=repr(errors))
