"""`to_statsmodels`: statsmodels' own fit to a fit's rows, columns and weights."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.export import Frames, frames
from bayesreg.exceptions import BayesRegError, DataError
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.outcomes.ordered import Ordered
from bayesreg.likelihoods.outcomes.robust import RobustOutcome
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.sandwich.cov_type import CovType, read_kernel
from bayesreg.likelihoods.sandwich.likelihood import SandwichLikelihood
from bayesreg.posterior.ellipsoid import contrasts
from bayesreg.priors.base import flat_prior
from bayesreg.results.mle import MaximumLikelihood
from bayesreg.results.ols import is_least_squares

_SAME = 1e-5  # the relative difference within which two standard errors are one


def to_statsmodels(problem: Problem, classical: bool) -> Any:
    """The OLS or WLS results that equal this problem's under the flat prior."""
    likelihood, design = problem.likelihood, problem.likelihood.design
    if classical:
        return _model(design, frames(design)).fit()
    if not is_least_squares(problem):
        raise _no_match(f"this one has {likelihood.description}")
    if likelihood.cov_type == "CR2":
        raise _no_match("statsmodels has nothing like cluster=, with its CR2 sandwich")
    if (kept := _restricted(problem)) is None:
        raise _no_match(f"{problem.restriction.text!r} does more than remove some terms")
    design = kept
    data = frames(design)
    model = _model(design, data)
    if not isinstance(likelihood, SandwichLikelihood):
        return model.fit()
    kind, keywords = _covariance(likelihood.covariance, design, data)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # checked below
        results = model.fit(cov_type=kind, cov_kwds=keywords, use_t=True)
        _match_corrections(results, problem)
    return results


def _no_match(cause: str) -> BayesRegError:
    return BayesRegError(
        f"No statsmodels least-squares fit is the same, since {cause}. Call "
        "to_statsmodels(classical=True) for unrestricted least squares with classical standard "
        "errors on the same rows, which is what most diagnostics need."
    )


def _restricted(problem: Problem) -> Design | None:
    """The design without the terms that the restriction sets to zero; None if it does more."""
    design, restriction = problem.likelihood.design, problem.restriction
    space = problem.substitution
    if not restriction.texts:
        return design
    zero = np.asarray(restriction.equalities[:, :-1].any(axis=0))
    kept = [term for term in design.terms if not zero[list(term.columns)].any()]
    if space is None or len(restriction.inequalities) or space.origin.any() or not kept:
        return None
    smaller = design.select(term.name for term in kept)
    if space.basis[zero].any() or len(smaller.names) != np.sum(~zero):
        return None
    return smaller


def _model(design: Design, data: Frames) -> Any:
    from statsmodels.regression.linear_model import OLS, WLS

    weights = data.rows.weights
    model = OLS(data.y, data.X) if weights is None else WLS(data.y, data.X, weights)
    if model.df_resid != design.statistic.free_rows - design.statistic.ols.rank:
        raise DataError(
            "statsmodels misjudges the rank of these columns, as it does when their units are very "
            "different. Rescale the largest and smallest columns, and fit again."
        )
    return _with_formula(model, design, data)


def _with_formula(model: Any, design: Design, data: Frames) -> Any:
    """Add what `from_formula` would. Before version 0.15, model_spec was called design_info."""
    if data.description is not None:
        model.formula = model.data.formula = design.formula
        vars(model.data).update(model_spec=data.description, design_info=data.description)
    return model


def discrete_fit(problem: Problem, likelihood: OutcomeLikelihood) -> Any:
    """The maximum likelihood results of a binary, count or ordered model."""
    from statsmodels.discrete.discrete_model import Logit, NegativeBinomial, Poisson, Probit

    from bayesreg.results.ordered_model import OrderedModel

    family, design = likelihood.outcome, _restricted(problem)
    classes = {"logit": Logit, "probit": Probit, "poisson": Poisson, "negbin": NegativeBinomial}
    if design is None or not (family.name in classes or isinstance(family, Ordered)):
        lacking = f"{problem.restriction.text!r}" if design is None else f"a {family.name}"
        raise BayesRegError(
            f"statsmodels has no fit with {lacking}. Use compare_mle() for the maximum likelihood "
            "estimates and their standard errors."
        )
    data = frames(design)
    if isinstance(family, Ordered):
        model = OrderedModel(data.y, data.X, distr=family.link.name)
    else:
        offset = {} if data.rows.offset is None else {"offset": data.rows.offset}
        model = classes[family.name](data.y, data.X, **offset)
    # statsmodels' optimisers stop short in awkward units, so they start from our maximum.
    labels = pd.Index([*problem.prior.names, *(name for name, _ in family.parameters)])
    estimates = MaximumLikelihood(problem, likelihood).table(labels, 0.05)["mle_coef"].to_numpy()
    k = len(problem.prior.names)
    if family.name == "negbin" and estimates[-1] == 0:
        raise BayesRegError(
            "The counts are not overdispersed, so the likelihood is highest at alpha = 0, which "
            "statsmodels cannot fit. Use compare_mle(), or bayes_poisson."
        )
    beta, others = estimates[:k][np.isin(problem.prior.names, design.names)], estimates[k:]
    if isinstance(family, Ordered):  # it has the first cut point, and then the log of each gap
        others = np.append(others[0], np.log(np.diff(others)))
    start = np.append(beta, others)
    options: dict[str, Any] = {"start_params": start} if np.isfinite(start).all() else {}
    if isinstance(family, Ordered) and options:
        # Stop after one step. More would only chase the noise in its numerical derivatives.
        options["tol"] = np.finfo(float).max
    if isinstance(likelihood, RobustOutcome):
        if (covariance := likelihood.sandwich.covariance).kind == "CR2":
            raise BayesRegError(
                "statsmodels has no CR2 for this model. Use compare_mle() for the estimates and "
                "their standard errors."
            )
        options["cov_type"], keywords = _covariance(covariance, design, data)
        options |= {"cov_kwds": keywords} if keywords else {}  # it warns of empty ones
    try:
        return _with_formula(model, design, data).fit(method="newton", disp=False, **options)
    except np.linalg.LinAlgError as error:
        raise BayesRegError(
            "statsmodels cannot invert this model's Hessian, as happens with separation, or with "
            "columns that are nearly collinear. Use compare_mle() for the maximum likelihood "
            "estimates and their standard errors."
        ) from error


def _covariance(covariance: CovType, design: Design, data: Frames) -> tuple[str, dict[str, Any]]:
    """statsmodels' `cov_type` and `cov_kwds` for the same estimator."""
    kind, keywords, rows = covariance.kind, dict(covariance.keywords), data.rows
    if kind == "cluster":
        return kind, keywords | {"groups": np.asarray(rows.clusters).squeeze()}
    if kind.startswith("HC"):
        return kind, {}
    kernel = read_kernel(keywords, len(data.y))
    options = {"maxlags": len(kernel) - 1, "kernel": lambda _: kernel}
    if design.units > 1:
        periods = np.asarray(rows.periods)
        correction = "cluster" if keywords.get("use_correction") else False
        time = periods - periods.min()
        return "hac-groupsum", options | {"time": time, "use_correction": correction}
    return kind, options | {"use_correction": bool(keywords.get("use_correction"))}


def _match_corrections(results: Any, problem: Problem) -> None:
    """Give the results our small-sample factor and df, and refuse if more than those differ.

    statsmodels counts every dummy and redundant column in that factor, and pyfixest does not.
    """
    names = problem.prior.names
    flat = replace(problem, prior=flat_prior(names))
    ours = contrasts(flat.solve().posterior, np.eye(len(names)), np.zeros(len(names)))
    assert ours is not None
    errors = np.linalg.norm(ours.root(), axis=1)
    compared = np.flatnonzero(~flat.unanswered[1] & (errors > 0))
    variances = results.cov_params().to_numpy().diagonal()
    theirs = np.sqrt(variances[results.params.index.get_indexer(np.array(names)[compared])])
    ratios = errors[compared] / theirs
    if not len(ratios) or not np.allclose(ratios, ratios[0], rtol=_SAME, atol=0):
        raise _no_match(
            "statsmodels' sandwich differs on these rows, as it does with gaps in time, "
            "singletons, a negative variance, or columns in very different units"
        )
    results._results.cov_params_default = results.cov_params_default * ratios[0] ** 2
    results._results.df_resid_inference = ours.parts.df
