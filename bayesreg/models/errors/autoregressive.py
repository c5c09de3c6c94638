"""Stationary autoregressive errors. New rows continue the series."""

from collections.abc import Mapping

import numpy as np

from bayesreg.arrays import Array
from bayesreg.design import Design, Rows
from bayesreg.exceptions import BayesRegError, DataError, listing
from bayesreg.inference.errors import autoregression as ar
from bayesreg.inference.errors.marginals import Bounded
from bayesreg.inference.errors.quadrature import integrate_rho
from bayesreg.inference.outcome import Inference
from bayesreg.models.errors.base import Reduced, RowLikelihood
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.empirical import Empirical
from bayesreg.posterior.protocol import Forecast, Outlook, Posterior, Sample
from bayesreg.posterior.quadrature import Grid

_ROWS_AT_ONCE = 256
_PRIOR_DRAWS = 100_000


def _refuse_weights(rows: Rows) -> None:
    if rows.weights is not None:
        raise BayesRegError(
            "weights are not available with AR errors, whose variance is the same in every row. "
            'Leave them out, or use cov_type="HAC" with normal errors.'
        )


class Autoregressive(RowLikelihood):
    """The exact likelihood of all n rows, in the order of the data."""

    def __init__(self, design: Design, order: int) -> None:
        super().__init__(design, f"AR({order}) errors")
        rows, self.order = self.rows, order
        _refuse_weights(rows)
        if len(gaps := np.flatnonzero(np.diff(rows.positions) != 1)):
            raise DataError(
                f"AR errors need an unbroken series, but rows with missing values follow row "
                f"{listing(rows.index[gaps].tolist(), 5)}. Fill them in, or use subset= to keep "
                "one unbroken stretch."
            )
        if len(rows.X) <= order:
            raise DataError(f"AR({order}) needs more than {len(rows.X)} rows. Use a lower order.")
        latest = -1 - np.arange(order)
        self._last_X, self._last_y = rows.X[latest], rows.y[latest]

    def solve(self, reduced: Reduced) -> Inference:
        structure = ar.Autoregression(reduced.columns(self.xy), self.order)
        if reduced.prior.nu == 0:
            structure.refuse_exact_cycle()
        if self.order == 1 and reduced.conjugate:
            return integrate_rho(reduced.statistic, reduced.prior, reduced.frame, structure)
        return reduced.sample(reduced.target(structure))

    def _rho(self, given: Mapping[str, Array]) -> Array:
        return np.column_stack([given[name] for name in ar.rho_names(self.order)])

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        _refuse_weights(rows)
        X, steps = rows.X[part], rows.positions[part]

        def stationary(given: Mapping[str, Array]) -> Outlook:
            if not obs:
                return Outlook(X)
            variance = 1 / np.prod(1 - ar.partials(self._rho(given)) ** 2, axis=1, keepdims=True)
            return Outlook(X, 0.0, variance * np.ones(len(X)))

        def continued(given: Mapping[str, Array]) -> Outlook:
            first = int(steps[0])
            carried, variance = ar.look_ahead(self._rho(given), first + 1, steps[-1] - first + 1)
            carried, variance = carried[:, steps - first], variance[:, steps - first]
            return Outlook(X - carried @ self._last_X, carried @ self._last_y, variance * obs)

        return stationary if fitted or not len(X) else continued

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        mean = rows.X @ posterior.centre()
        for start in range(0, 0 if fitted else len(mean), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            mean[part] = posterior.predictive(
                self.forecast(rows, part, fitted=False, obs=False)
            ).mean()
        return mean

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        _refuse_weights(rows)
        steps = np.arange(len(rows.X)) if fitted else rows.positions
        shocks = rng.standard_normal((len(sample.beta), steps.max(initial=-1) + 1))
        shocks *= np.sqrt(sample.parameters["sigma2"])[:, None]
        last = None if fitted else self._last_y - sample.beta @ self._last_X.T
        errors = ar.colour(self._rho(sample.parameters), shocks, last)
        return np.asarray(sample.beta @ rows.X.T + errors[:, steps])

    def log_likelihood(self, sample: Sample) -> Array:
        raise BayesRegError(
            "loo is not available with AR errors: a row left out would be predicted from its own "
            "future. Use bayes_factor, or fit on early rows and predict the later ones."
        )

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Array]:
        *_, rho = ar.predictors(2 * rng.beta(2, 2, (size, self.order)) - 1)
        return dict(zip(ar.rho_names(self.order), rho.T, strict=True))

    def prior_parameters(self) -> Mapping[str, Distribution]:
        *earlier, last = ar.rho_names(self.order)
        draws = self.sample_prior(_PRIOR_DRAWS * bool(earlier), np.random.default_rng(0))
        marginals: dict[str, Distribution] = {n: Empirical(draws[n][:, None]) for n in earlier}
        return marginals | {last: Bounded(Grid(ar.log_partial_prior, (0.0, 0.0), 0.2))}
