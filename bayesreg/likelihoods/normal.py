"""Independent normal errors: row i has variance σ²/wᵢ. Any absorbed effects are integrated out."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.threads import one_blas_thread
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.design import Design, Rows, statistic_of
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.inference.base import Inference, Regression, Routine, Simulation
from bayesreg.inference.loo import LeaveOneOut
from bayesreg.inference.mcmc.two_blocks import sample_two_blocks
from bayesreg.inference.restriction import Substitution
from bayesreg.likelihoods.linear import (
    LinearLikelihood,
    expected_response,
    infer_normal,
    normal_log_likelihood,
    row_weights,
)
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.posterior.base import Region, Sample
from bayesreg.posterior.mixture import Mixture
from bayesreg.posterior.truncated.region import Truncation, merge_parallel

_FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class NormalErrors(LinearLikelihood):
    """The classical linear model, for which the triangular factor of [X y] is sufficient."""

    design: Design
    iid_normal = True

    @property
    def description(self) -> str:
        return "independent normal errors"

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        exact = infer_normal(regression, routine)
        return sample_two_blocks(regression, exact) if regression.simulation.gibbs else exact

    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """(S, m) values of log p(yᵢ | the other rows, β, σ²); NaN for a singleton."""
        mean, weights = expected_response(rows, self.design.statistic.absorbed), row_weights(rows)
        left = 1 - weights * mean.noise  # the share of a row that its absorbed effect leaves
        left[self._singletons(rows)] = np.nan
        variance = sample.parameters["sigma2"][:, None] / (weights * left)
        errors = (rows.y - mean.shift - sample.beta @ mean.A.T) / left
        return np.asarray(-(errors**2 / variance + np.log(2 * np.pi * variance)) / 2)

    def joint_log_likelihood(self, sample: Sample) -> float:
        return normal_log_likelihood(self.design.statistic, self.design.statistic.R, sample)

    def _singletons(self, rows: Rows) -> Mask:
        """The rows that the absorbed effects fit exactly, which nothing else can predict.

        Beside singletons, they are the rows that alone connect two parts of a panel.
        """
        if (absorbed := self.design.statistic.absorbed) is None or rows.absorbed is None:
            return np.zeros(len(rows.X), bool)
        singletons = absorbed.dummies.singletons(rows.absorbed)
        if rows.absorbed.shape[1] > 1:
            singletons |= row_weights(rows) * absorbed.leverages(rows.absorbed) > _FULL_LEVERAGE
        return singletons

    def exact_loo(
        self, regression: Regression, routine: Routine, region: Region | None
    ) -> "pd.Series[float] | None":
        """log p(yᵢ | the other rows), or None where that needs importance sampling."""
        if region is not None and regression.substitution is not None:
            region = region.through(regression.substitution)
        region = region and merge_parallel(region)
        if regression.prior.local is not None or (region is not None and len(region.A) > 1):
            return None
        posterior, whole = _within(regression, routine, region)
        loo, absorbed = LeaveOneOut.of(posterior, region), self.design.statistic.absorbed
        block = partial(_loo_block, loo, absorbed, regression.substitution)
        blocks = self.design.fold_rows(block, operator.add, ordered=False, expand=False)
        labels, parts = zip(*blocks, strict=True)
        densities, several = np.concatenate(parts), len(self.design.absorbed_levels) > 1
        if several or len(regression.statistic.singleton_weights) or np.isnan(densities).any():
            self._refit(
                densities, regression, lambda fewer: whole - _within(fewer, routine, region)[1]
            )
        return pd.Series(densities, labels[0].append(list(labels[1:])))

    @one_blas_thread()
    def _refit(
        self, densities: Array, regression: Regression, log_ratio: Callable[[Regression], float]
    ) -> None:
        """Fill in the rows that leverage could not, as p(all rows) / p(the others)."""
        rows, prior = self.design.rows(expand=False), replace(regression.prior, zellner=False)
        xy, weights = regression.columns(np.column_stack([rows.X, rows.y])), row_weights(rows)
        singletons = self._singletons(rows)
        densities[singletons] = np.nan
        for i in np.flatnonzero(np.isnan(densities) & ~singletons).tolist():
            counts = rows.counts - (np.arange(len(xy)) == i)
            kept = counts > 0
            levels = None if rows.absorbed is None else rows.absorbed[kept]
            others = statistic_of(xy[kept], weights[kept], levels, counts[kept])
            try:
                densities[i] = log_ratio(Regression(others, prior))
            except IdentificationError:
                raise IdentificationError(
                    f"Without row {listing(rows.index[[i]].tolist())} the posterior is improper, "
                    "as when a row is alone in its level, so that row cannot be predicted from the "
                    "others. Drop such rows, or give their coefficients a proper prior."
                ) from None
            if (absorbed := regression.statistic.absorbed) and rows.absorbed is not None:
                # The row's share of det D'WD, which the evidence leaves out.
                leverage = weights[i] * absorbed.leverages(rows.absorbed[[i]])[0]
                densities[i] += np.log1p(-leverage) / 2


def _within(
    regression: Regression, routine: Routine, region: Region | None
) -> tuple[Mixture, float]:
    """The posterior weighted by one inequality, and log p(y, the inequality holds)."""
    inference = infer_normal(regression, routine)
    assert isinstance(inference.posterior, Mixture)
    if region is None:
        return inference.posterior, inference.log_evidence().value
    truncation = Truncation(inference.posterior, region, Simulation().rng("unused"))
    return truncation.tilted, inference.log_evidence().value + truncation.log_probability.value


def _loo_block(
    loo: LeaveOneOut,
    absorbed: AbsorbedEffects | None,
    substitution: Substitution | None,
    rows: Rows,
) -> list[tuple[pd.Index, Array]]:
    step = max(2 * TINY_BLOCK // len(loo.log_weights), 256)
    weights, densities = row_weights(rows), []
    for start in range(0, len(rows.X), step):
        part = slice(start, start + step)
        mean = expected_response(rows, absorbed, part)
        mean = mean if substitution is None else mean.through(substitution)
        densities.append(loo.log_densities(mean, rows.y[part], weights[part]))
    return [(rows.index, np.concatenate(densities))]
