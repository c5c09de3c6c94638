"""The linear model y = Xβ + ε, whose errors have a variance or scale σ².

This file has what every model of the errors shares, with independent normal errors as the default.
"""

import operator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg.design import Rows
from bayesreg.distributions.base import Distribution
from bayesreg.inference.base import Inference, Regression, Routine
from bayesreg.inference.conjugate import conjugate
from bayesreg.likelihoods.base import Likelihood
from bayesreg.linalg.statistic import AbsorbedEffects, Statistic
from bayesreg.posterior.base import Conditional, LinearPredictive, Parameter, Posterior, Sample

SIGMA2 = Parameter("sigma2", (0, np.inf))


class LinearLikelihood(Likelihood):
    """A linear model. It predicts as if row i had an independent N(0, σ²/wᵢ) error."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (SIGMA2,)

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        """`predictive` as a linear function of β, given the other parameters."""
        mean = expected_response(rows, self.design.statistic.absorbed, part)
        own = 1.0 if rows.weights is None else 1 / rows.weights[part]
        return lambda _: mean._replace(noise=mean.noise + own) if obs else mean

    def predictive(
        self, posterior: Posterior, rows: Rows, part: slice, *, fitted: bool, obs: bool
    ) -> Distribution:
        return posterior.predictive(self.conditional(rows, part, fitted=fitted, obs=obs))

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        return _predict(rows, self.design.statistic.absorbed, posterior.centre())

    def fitted(self, posterior: Posterior) -> tuple[pd.Index, Array, Array]:
        block = partial(_fit_block, self.design.statistic.absorbed, posterior.centre())
        blocks = self.design.fold_rows(block, operator.add, ordered=False, expand=False)
        labels, y, fitted = zip(*blocks, strict=True)
        return labels[0].append(list(labels[1:])), np.concatenate(y), np.concatenate(fitted)

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        absorbed, size = self.design.statistic.absorbed, len(sample.beta)
        mean = given_effects(rows, absorbed)
        errors = rng.standard_normal((size, len(rows.X))) / np.sqrt(row_weights(rows))
        errors *= np.sqrt(sample.parameters["sigma2"])[:, None]
        if absorbed is not None and rows.absorbed is not None:
            errors += self.draw_effects(rows.absorbed, sample, rng)
        return np.asarray(sample.beta @ mean.A.T + mean.shift + errors)

    def draw_effects(self, codes: Indices, sample: Sample, rng: np.random.Generator) -> Array:
        """The absorbed effects less their least squares given β. Rows of a level share them."""
        assert self.design.statistic.absorbed is not None
        draws = self.design.statistic.absorbed.dummies.draw(codes, len(sample.beta), rng)
        return np.asarray(draws * np.sqrt(sample.parameters["sigma2"])[:, None])

    def simulate_mean(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        # A response of infinite weight has its group's effect, and no error of its own.
        noiseless = replace(rows, weights=np.full(len(rows.X), np.inf))
        return self.simulate(noiseless, sample, rng, fitted=fitted)

    def ssr(self, posterior: Posterior) -> float:
        """The weighted sum of the squares of the response less its point prediction."""
        residuals = self.design.statistic.R @ np.append(posterior.centre(), -1)
        return float(residuals @ residuals)

    def conflict_problem(self, regression: Regression) -> Regression:
        """The regression with normal errors on which to judge whether prior and data disagree."""
        return regression


def normal_log_likelihood(statistic: Statistic, rows: Array, sample: Sample) -> float:
    """The log density of n independent normal errors, whose [X y] has the squares of `rows`."""
    residuals, sigma2 = rows @ np.append(sample.beta[0], -1), sample.parameters["sigma2"][0]
    kernel = statistic.n * np.log(2 * np.pi * sigma2) + residuals @ residuals / sigma2
    return float(statistic.log_weight_sum - kernel) / 2


def infer_normal(regression: Regression, routine: Routine) -> Inference:
    """The posterior under independent normal errors. Any prior that is left flat is conjugate."""
    closed = regression.prior.flat.all() or regression.prior.nu == np.inf
    return conjugate(regression) if closed else routine(regression)


def expected_response(
    rows: Rows, absorbed: AbsorbedEffects | None, part: slice = slice(None)
) -> LinearPredictive:
    """x'β, plus any absorbed effects d'α. Given β, α is N(its least squares, σ² (D'WD)⁻)."""
    mean = given_effects(rows, absorbed, part)
    if absorbed is None or rows.absorbed is None:
        return mean
    return mean._replace(noise=absorbed.leverages(rows.absorbed[part]))


def given_effects(
    rows: Rows, absorbed: AbsorbedEffects | None, part: slice = slice(None)
) -> LinearPredictive:
    """`expected_response` with the effects at their mean given β, which needs no leverages."""
    if absorbed is None or rows.absorbed is None:
        return LinearPredictive(rows.X[part])
    offsets = absorbed.offsets(rows.absorbed[part])
    return LinearPredictive(rows.X[part] - offsets[:, :-1], offsets[:, -1])


def row_weights(rows: Rows) -> Array:
    """The rows' weights, which are ones if they have none."""
    return np.ones(len(rows.X)) if rows.weights is None else rows.weights


def _predict(rows: Rows, absorbed: AbsorbedEffects | None, beta: Array) -> Array:
    mean = given_effects(rows, absorbed)
    return np.asarray(mean.A @ beta + mean.shift)


def _fit_block(
    absorbed: AbsorbedEffects | None, beta: Array, rows: Rows
) -> list[tuple[pd.Index, Array, Array]]:
    return [(rows.index, rows.y, _predict(rows, absorbed, beta))]


def needs_old_rows(description: str) -> str:
    """Why `update` is refused where the triangular factor is not sufficient."""
    return (
        f"update is not available with {description}, which need the old rows. "
        "Join the old and new data, and fit again."
    )
