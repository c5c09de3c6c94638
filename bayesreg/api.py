"""The entry points: check the arguments, pick the model, fit it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.checks import check_choice
from bayesreg._util.progress import Progress
from bayesreg.design import ExtraColumns, RowOptions, capture, from_formula
from bayesreg.exceptions import BayesRegError, ComparisonError
from bayesreg.likelihoods.sandwich.cov_type import read_cov_type
from bayesreg.models import arguments
from bayesreg.models.families import model_class
from bayesreg.results import comparison
from bayesreg.results.base import PosteriorResults
from bayesreg.results.labels import row_labels
from bayesreg.results.regression import BayesRegressionResults


def bayes_ols(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    errors: Any = "normal",
    weights: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    absorb: Any = None,
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    method: str = "auto",
    draws: int = 4000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> BayesRegressionResults:
    """Fit a Bayesian linear regression, exactly wherever an exact answer exists.

    Parameters
    ----------
    formula : str
        As in statsmodels or R, such as ``"log(wage) ~ educ + I(exper**2) + C(region)"``.
    data : frame, dict, or function
        A pandas, polars or Dask frame, a pyarrow table, a dict of columns, or a function that
        returns a fresh iterator of frames. It is never modified.
    prior : str, dict or prior
        "flat", "g", "benchmark", "hyper-g", "hyper-g/n", "zellner-siow", "ridge",
        "lasso", "horseshoe"; a dict of ``{name: (mean, sd)}`` that leaves the rest flat; or an
        object such as `Conjugate`.
    errors : "normal", "t" or error model
        `StudentT`, `AR`, `Heteroskedastic` or `RandomIntercept`.
    weights : str or values, optional
        Precision weights, as in WLS: row i has variance σ²/wᵢ. A Series is aligned by index.
    freq_weights : str or values, optional
        How many times each row was observed. The fit equals that to the rows so repeated.
    subset : mask or labels, optional
        The rows to use.
    missing : {"drop", "raise"}
        What to do with a row that lacks a value that the model uses.
    absorb : str, values or a list of them, optional
        Factors whose fixed effects are integrated out, without forming dummies, such as
        ``["firm", "state:year"]``. The formula ``y ~ x | firm + state:year`` says the same.
    time, unit : str, optional
        The columns or index levels that give each row's period and its unit in a panel. `lag`,
        `lead`, `diff`, AR errors and HAC follow them. A date index is the default `time`.
    cluster : str, pair of str, or values, optional
        The groups within which errors may be correlated. It gives the CR2 sandwich, with degrees
        of freedom for each quantity, so intervals hold with few or unequal clusters.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
        One of statsmodels' sandwiches. Like `cluster`, it needs the flat or `Normal` prior.
    cov_kwds : dict, optional
        As in statsmodels: ``{"groups": "firm"}`` or ``{"maxlags": 4}``.
    method : {"auto", "gibbs"}
        "auto" is exact wherever it can be. "gibbs" runs the textbook sampler, which draws β given
        σ² and σ² given β in turn, to set beside the exact answer. It keeps every sweep of four
        chains after their first 100. The marginal likelihood and `loo` stay exact.
    draws : int
        The number kept over all chains, where sampling is needed.
    seed : int, Generator or None
        For that sampling. The same seed gives the same numbers.
    progress : bool or "auto"
        "auto" shows a bar on work that lasts over two seconds.
    eval_env : int or dict
        Where to look for names that are not columns: so many frames above the caller, or here.

    Returns
    -------
    BayesRegressionResults

    Examples
    --------
    >>> import bayesreg as br
    >>> wages = br.datasets.load("wages")
    >>> fit = br.bayes_ols("log(wage) ~ educ + iq", wages)
    >>> fit.prob("educ < 0.10") > 0.999
    True
    >>> fit = br.bayes_ols("log(wage) ~ educ + iq", wages, prior={"iq": (0, 0.01)})
    >>> fit.bayes_factor("iq = 0").evidence()
    'very strong'
    """
    # Whatever can be refused without the data is refused before they are read.
    specification, error_model = arguments.read_prior(prior), arguments.read_errors(errors)
    covariance = read_cov_type(cov_type, cov_kwds, cluster)
    arguments.check_cov_type(covariance, specification, error_model)
    simulation = arguments.read_simulation(draws, seed, progress)
    simulation = arguments.with_method(simulation, method, specification, error_model, covariance)
    clusters = ExtraColumns(covariance.keywords.get("groups"))
    options = RowOptions(weights, subset, missing, absorb, time, unit, clusters, freq_weights)
    options = arguments.with_errors(options, error_model)
    design = from_formula(formula, data, options, capture(eval_env, 1), progress)
    model = model_class(specification).from_design(design, specification, error_model)
    return model.solve(covariance, simulation)


def compare(
    *fits: PosteriorResults,
    names: Sequence[str] | None = None,
    prior_probs: Any = None,
    method: str = "exact",
) -> pd.DataFrame:
    """Weigh several fits of the same data against each other.

    Parameters
    ----------
    *fits : PosteriorResults
    names : sequence of str, optional
        Row labels; by default the formulas.
    prior_probs : sequence of float, optional
        Prior probabilities of the models, in any units; by default equal.
    method : {"exact", "bic", "fractional", "loo"}

    Returns
    -------
    DataFrame
        One row a fit, in the order given: `log_bayes_factor` against the best, `posterior_prob`
        and `mcse`. For "loo": `elpd`, `se`, `elpd_diff` and `se_diff` against the best, and `rank`.
        It weighs responses such as `log(wage)` and `wage` in the units of `wage`, by adding each
        fit's `log_jacobian` to its `elpd`.

    Examples
    --------
    >>> import bayesreg as br
    >>> houses = br.datasets.load("houses")
    >>> fits = [br.bayes_ols(f, houses, "g") for f in ("price ~ 1", "price ~ lotsize")]
    >>> br.compare(*fits)["posterior_prob"].round(3).to_dict()
    {'price ~ 1': 0.0, 'price ~ lotsize': 1.0}
    """
    if method in ("aic", "waic", "dic"):
        raise BayesRegError(f'Use method="loo", which computes what {method!r} approximates.')
    check_choice("method", method, (*comparison.METHODS, "loo"))
    if not fits or not all(isinstance(fit, PosteriorResults) for fit in fits):
        raise ComparisonError(
            "compare takes bayesreg fits one by one, as in compare(fit1, fit2) or compare(*fits)."
        )
    if names is not None and np.shape(names) != (len(fits),):
        raise BayesRegError(f"names must be a list of {len(fits)} labels, one a fit.")
    index = pd.Index(row_labels(fits) if names is None else list(names))
    if isinstance(prior_probs, pd.Series) and not isinstance(prior_probs.index, pd.RangeIndex):
        prior_probs = prior_probs.reindex(index).tolist()
    if method != "loo":
        table = comparison.by_evidence(fits, prior_probs, method)
    elif prior_probs is None:
        table = comparison.by_prediction(fits)
    else:
        raise BayesRegError('method="loo" gives no model probabilities. Leave prior_probs out.')
    table.index = index
    table.columns.name = None if method == "exact" else method  # labels a stand-in as what it is
    return table
