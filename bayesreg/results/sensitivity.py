"""Prior sensitivity: refitting as every prior sd is multiplied by each of several scales."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg._util.arrays import Array
from bayesreg._util.checks import as_numbers, check_probability
from bayesreg._util.progress import progress_bar
from bayesreg.exceptions import BayesRegError, ComparisonError, PriorError
from bayesreg.priors.values import number
from bayesreg.results.comparability import check_comparable
from bayesreg.results.model import Fit
from bayesreg.results.views import PosteriorView

SCALES = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0)


def sensitivity(fit: Fit, other: Fit | None, given: ArrayLike, alpha: float) -> pd.DataFrame:
    """The means, intervals and log Bayes factor at each scale; by default over the stated prior."""
    scales = [number("Each scale", scale) for scale in as_numbers("scales", given).ravel().tolist()]
    alpha = check_probability("alpha", alpha)
    if fit.problem.prior.flat.all():
        raise PriorError(
            "Every coefficient is flat, so there is no prior sd to scale. Fit with a prior such "
            "as prior={'x': (mean, sd)}."
        )
    if not scales:
        raise BayesRegError("scales is empty. Give numbers such as [0.5, 1, 2].")
    if other is not None:
        check_comparable(fit, other, "exact")
    names, rows = fit.model.design.names, []
    with progress_bar(fit.problem.simulation.progress, "Refitting", len(scales), "fit") as tick:
        for scale in scales:
            rows.append(_row(fit, other, scale, alpha))
            tick(1)
    columns = [(part, name) for part in ("mean", "ci_lower", "ci_upper") for name in names]
    header = pd.MultiIndex.from_tuples([*columns, ("log_bayes_factor", "")])
    return pd.DataFrame(rows, pd.Index(scales, name="scale"), header)


def _row(fit: Fit, other: Fit | None, scale: float, alpha: float) -> Array:
    """The means, lower ends, upper ends and log Bayes factor at one scale."""
    scaled = fit.solution.widened(scale)
    against = fit.solution if other is None else other.solution.widened(scale)
    try:
        log_factor = scaled.log_evidence.value - against.log_evidence.value
    except ComparisonError:
        if other is not None:
            raise
        log_factor = np.nan  # none was asked for, and the estimates stand without it
    table = PosteriorView(scaled.problem, scaled.posterior).describe_coefficients(alpha)
    return np.append(table[:, [0, 2, 3]].T, log_factor)
