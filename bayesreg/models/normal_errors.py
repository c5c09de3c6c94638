"""Independent normal errors with variance σ²/weight, and any absorbed effects."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Indices, Mask
from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.inference.errors.groups import split
from bayesreg.inference.exact import infer_exactly
from bayesreg.inference.loo import LeaveOneOut
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.restriction import Reduction
from bayesreg.posterior.embedded import Embedded
from bayesreg.posterior.mixture import Mixture
from bayesreg.posterior.protocol import Forecast, Outlook, Posterior, Region, Sample
from bayesreg.posterior.truncation import Truncation, merge_parallel
from bayesreg.priors.bound import BoundPrior
from bayesreg.results.fitted import Likelihood
from bayesreg.sufficient import GroupMeans, Statistic, triangle
from bayesreg.threads import one_blas_thread


def infer(
    statistic: Statistic, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
) -> Inference:
    """Fit what the equalities leave free, and report all the coefficients."""
    if reduction is not None:
        free = infer(reduction.statistic(statistic), reduction.prior(prior), None, simulation)
        return replace(free, posterior=Embedded(free.posterior, reduction.space))
    if prior.local is None or prior.flat.all():
        return infer_exactly(statistic, prior)
    from bayesreg.inference.sampling import sample_shrinkage

    return sample_shrinkage(statistic, prior, simulation)


def expected_response(rows: Rows, groups: GroupMeans | None, part: slice = slice(None)) -> Outlook:
    """x'β, plus an absorbed effect, which given β is N(ȳ − x̄'β, σ² / the group's weight)."""
    if groups is None or rows.codes is None:
        return Outlook(rows.X[part])
    codes = rows.codes[part]
    means = groups.means[codes]
    return Outlook(rows.X[part] - means[:, :-1], means[:, -1], 1 / groups.weights[codes])


def row_weights(rows: Rows) -> Array:
    return np.ones(len(rows.X)) if rows.weights is None else rows.weights


@dataclass(frozen=True)
class NormalErrors(Likelihood):
    """The classical linear model."""

    design: Design
    description = "independent normal errors"
    iid_normal = True

    @property
    def _groups(self) -> GroupMeans | None:
        return self.design.statistic.groups

    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        return infer(self.design.statistic, prior, reduction, simulation)

    def check_update(self) -> None:
        """The triangular factor merges, so old rows are never needed."""

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        outlook = expected_response(rows, self._groups, part)
        if obs:
            own = 1.0 if rows.weights is None else 1 / rows.weights[part]
            outlook = outlook._replace(noise=outlook.noise + own)

        def constant(_: Mapping[str, Array]) -> Outlook:
            return outlook

        return constant

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        return _predict(rows, self._groups, posterior.centre())

    def fitted(self, design: Design, posterior: Posterior) -> tuple[pd.Index, Array, Array]:
        block = partial(_fit_block, groups=self._groups, beta=posterior.centre())
        labels, y, fitted = zip(*design.reduce(block, operator.add, ordered=False), strict=True)
        return labels[0].append(list(labels[1:])), np.concatenate(y), np.concatenate(fitted)

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        mean, size = expected_response(rows, self._groups), len(sample.beta)
        errors = rng.standard_normal((size, len(rows.X))) / np.sqrt(row_weights(rows))
        if rows.codes is not None:  # rows of one group share its effect
            present, codes = np.unique(rows.codes, return_inverse=True)
            errors += rng.standard_normal((size, len(present)))[:, codes] * np.sqrt(mean.noise)
        errors *= np.sqrt(sample.parameters["sigma2"])[:, None]
        return np.asarray(sample.beta @ mean.A.T + mean.shift + errors)

    def log_likelihood(self, sample: Sample) -> Array:
        rows = self.design.rows()
        mean, weights = expected_response(rows, self._groups), row_weights(rows)
        left = 1 - weights * mean.noise  # the share of a row that its absorbed effect leaves
        left[self._singletons(rows)] = np.nan
        variance = sample.parameters["sigma2"][:, None] / (weights * left)
        errors = (rows.y - mean.shift - sample.beta @ mean.A.T) / left
        return np.asarray(-(errors**2 / variance + np.log(2 * np.pi * variance)) / 2)

    def _singletons(self, rows: Rows) -> Mask:
        """The rows that are alone in their absorbed level, which nothing else can predict."""
        groups = self._groups
        return np.zeros(len(rows.X), bool) if groups is None else groups.singletons[rows.codes]

    def exact_loo(
        self, prior: BoundPrior, reduction: Reduction | None, region: Region | None
    ) -> "pd.Series[float] | None":
        statistic = self.design.statistic
        if reduction is not None:
            statistic, prior = reduction.statistic(statistic), reduction.prior(prior)
            region = region and reduction.space.region(region)
        region = region and merge_parallel(region)
        if prior.local is not None or (region is not None and len(region.A) > 1):
            return None
        posterior, whole = _within(statistic, prior, region)
        block = partial(_loo_block, LeaveOneOut.of(posterior, region), self._groups, reduction)
        blocks = self.design.reduce(
            lambda rows: [(rows.index, block(rows))], operator.add, ordered=False
        )
        labels = blocks[0][0].append([index for index, _ in blocks[1:]])
        densities = np.concatenate([part for _, parts in blocks for part in parts])
        if statistic.singletons or np.isnan(densities).any():
            unlinked = replace(prior, zellner=False)
            self._refit(
                densities, reduction, lambda others: whole - _within(others, unlinked, region)[1]
            )
        return pd.Series(densities, labels)

    @one_blas_thread()
    def _refit(
        self, densities: Array, reduction: Reduction | None, log_ratio: Callable[[Statistic], float]
    ) -> None:
        """Fill in the rows that leverage could not, as p(all rows) / p(the others)."""
        rows = self.design.rows()
        xy = np.column_stack([rows.X, rows.y])
        xy, weights = xy if reduction is None else reduction.columns(xy), row_weights(rows)
        singletons = self._singletons(rows)
        densities[singletons] = np.nan
        for i in np.flatnonzero(np.isnan(densities) & ~singletons).tolist():
            kept = np.arange(len(xy)) != i
            codes = None if rows.codes is None else rows.codes[kept]
            try:
                densities[i] = log_ratio(statistic_of(xy[kept], weights[kept], codes))
            except IdentificationError:
                raise _indispensable(rows.index[[i]]) from None


def _within(
    statistic: Statistic, prior: BoundPrior, region: Region | None
) -> tuple[Mixture, float]:
    """The mixture weighted by one inequality, and log p(y, the inequality holds)."""
    inference = infer_exactly(statistic, prior)
    assert isinstance(inference.posterior, Mixture)
    if region is None:
        return inference.posterior, inference.log_evidence().value
    truncation = Truncation(inference.posterior, region, Simulation().rng("unused"))
    return truncation.tilted, inference.log_evidence().value + truncation.log_probability.value


def statistic_of(xy: Array, weights: Array, codes: Indices | None) -> Statistic:
    """The statistic of rows held whole."""
    groups, rows = (
        (None, xy * np.sqrt(weights)[:, None]) if codes is None else split(xy, weights, codes)
    )
    return Statistic(triangle(rows), len(xy), weights.sum(), np.log(weights).sum(), groups)


def _predict(rows: Rows, groups: GroupMeans | None, beta: Array) -> Array:
    mean = expected_response(rows, groups)
    return np.asarray(mean.A @ beta + mean.shift)


def _fit_block(
    rows: Rows, groups: GroupMeans | None, beta: Array
) -> list[tuple[pd.Index, Array, Array]]:
    return [(rows.index, rows.y, _predict(rows, groups, beta))]


def _loo_block(
    loo: LeaveOneOut, groups: GroupMeans | None, reduction: Reduction | None, rows: Rows
) -> list[Array]:
    step, weights, densities = max(2**16 // len(loo.log_weights), 256), row_weights(rows), []
    for start in range(0, len(rows.X), step):
        part = slice(start, start + step)
        mean = expected_response(rows, groups, part)
        mean = mean if reduction is None else reduction.space.outlook(mean)
        densities.append(loo.log_densities(mean, rows.y[part], weights[part]))
    return densities


def _indispensable(labels: pd.Index) -> IdentificationError:
    return IdentificationError(
        f"Without row {listing(labels.tolist())} the posterior is improper, as when a row is alone "
        "in its level, so that row cannot be predicted from the others. Drop such rows, "
        "or give their coefficients a proper prior."
    )
