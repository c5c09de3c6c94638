"""Normal errors whose log variance is linear in z."""

from collections.abc import Mapping

import numpy as np

from bayesreg.arrays import Array
from bayesreg.design import Design, Rows
from bayesreg.exceptions import DataError, FormulaError, listing
from bayesreg.inference.errors.structure import LogLinear
from bayesreg.inference.outcome import Inference
from bayesreg.models.errors.base import Reduced, RowLikelihood
from bayesreg.models.normal_errors import row_weights
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.protocol import Forecast, Outlook
from bayesreg.posterior.student import StudentMixture


def _refuse_response(design: Design) -> None:
    """A variance that depends on its own row's response gives no density. Lags of it do."""
    recipe = design.recipe
    assert recipe.response is not None
    names = {name for term in recipe.variance or () for name in term}.difference(design.crossing)
    lags = () if design.lags is None else design.lags.calls
    response = set(recipe.response.variables)
    for factor in recipe.factors:
        current = set(factor.variables)
        for call in reversed(lags):  # a difference holds the current value
            current.update(
                call.operand.variables if call.difference and call.name in current else ()
            )
        if factor.name in names and response <= current:
            raise FormulaError(
                f"The variance cannot depend on the response, as {factor.name} makes it. Name "
                "regressors or other columns in Heteroskedastic(...)."
            )


def _default_prior_sd(z: Array) -> float:
    """2 for each robust sd of a standardised z, but between 2 and 10 for each ordinary one.

    A few large values inflate the ordinary sd, so that most rows lie within a fraction of it and
    γ must be large to tell them apart. The median absolute deviation is not inflated. The upper
    limit already allows variance ratios of e⁵⁰, and more would only tilt Bayes factors.
    """
    deviations = np.abs(z - np.median(z))
    robust_sd = 1.4826 * np.median(deviations[deviations > 1e-6])  # ties at the median left out
    return float(np.clip(2 / robust_sd, 2, 10))


class UnequalVariance(RowLikelihood):
    """σ² is the variance where z is at its mean."""

    def __init__(self, design: Design, prior_sd: float | None) -> None:
        terms = design.variance_names
        super().__init__(design, f"heteroskedastic errors (variance by {listing(terms, 4)})")
        if not terms or self.rows.Z is None:
            raise FormulaError('Heteroskedastic needs a term besides the intercept, such as "z".')
        _refuse_response(design)
        Z, weights = self.rows.Z, row_weights(self.rows)
        self.names = tuple(f"gamma[{term}]" for term in terms)
        self.centre = np.average(Z, axis=0, weights=weights)
        self.sd = np.sqrt(np.average((Z - self.centre) ** 2, axis=0, weights=weights))
        if (constant := self.sd <= 1e-13 * np.abs(self.centre)).any():
            raise DataError(
                f"{listing(np.array(terms)[constant].tolist())} does not vary, so the variance "
                "cannot depend on it. Drop it from Heteroskedastic(...)."
            )
        standardised = self._standardised(self.rows, slice(None)).T
        self.prior_sd = np.array([prior_sd or _default_prior_sd(z) for z in standardised])
        sds = ", ".join(f"{sd:.3g}" for sd in self.prior_sd[:4]) + ", ..." * (len(terms) > 4)
        self.description += f", gamma normal with prior sd {sds}"

    def _standardised(self, rows: Rows, part: slice) -> Array:
        assert rows.Z is not None
        return np.asarray((rows.Z[part] - self.centre) / self.sd)

    def solve(self, reduced: Reduced) -> Inference:
        Z = self._standardised(self.rows, slice(None))
        return reduced.sample(
            reduced.target(LogLinear(self.weighted_columns(reduced), Z, self.names, self.prior_sd))
        )

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        X, Z, weights = rows.X[part], self._standardised(rows, part), row_weights(rows)[part]

        def outlook(given: Mapping[str, Array]) -> Outlook:
            if not obs:
                return Outlook(X)
            logs = np.column_stack([given[name] for name in self.names]) @ Z.T
            return Outlook(X, 0.0, np.exp(logs.clip(-300, 300)) / weights)

        return outlook

    def prior_parameters(self) -> Mapping[str, Distribution]:
        return {
            name: StudentMixture(np.ones(1), np.zeros((1, 1)), np.full((1, 1), sd), np.inf)
            for name, sd in zip(self.names, self.prior_sd, strict=True)
        }
