"""`cov_type`: robust, clustered and autocorrelation-consistent covariances, as in statsmodels."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design import Design, Rows
from bayesreg.exceptions import (
    BayesRegError,
    DataError,
    IdentificationError,
    check_choice,
    listing,
    warn,
)
from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.least_squares import LeastSquares, free_rows
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.propriety import check_identified, perfect_fit
from bayesreg.inference.restriction import Reduction
from bayesreg.inference.sandwich import Sandwich
from bayesreg.inference.scores import ClusterSums, LaggedMeat
from bayesreg.models.normal_errors import NormalErrors, expected_response, infer, row_weights
from bayesreg.posterior.embedded import WithIndependent
from bayesreg.posterior.marginal import check_count
from bayesreg.posterior.protocol import Region, Sample
from bayesreg.priors.bound import BoundPrior, flat_prior
from bayesreg.results.fitted import Likelihood
from bayesreg.sufficient import GroupMeans, Statistic

_KEYWORDS = {
    "nonrobust": (),
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), ()),
    "cluster": ("groups", "use_correction", "df_correction"),
    "HAC": ("maxlags", "kernel", "weights_func", "use_correction"),
}


def read_cov_type(cov_type: Any, cov_kwds: Any) -> tuple[str, dict[str, Any]]:
    """The canonical name and its checked keywords."""
    kind = {name.lower(): name for name in _KEYWORDS}.get(str(cov_type).lower(), cov_type)
    if str(kind).lower() in ("robust", "hc", "white"):
        raise BayesRegError(f'Say which: cov_type="HC1" (Stata\'s robust) or "HC3", not {kind!r}.')
    check_choice("cov_type", kind, tuple(_KEYWORDS))
    if not isinstance(cov_kwds, Mapping | None):
        raise BayesRegError(
            f"cov_kwds must be a dict, such as {{'groups': 'firm'}}, not {cov_kwds!r:.60}."
        )
    keywords, known = dict(cov_kwds or {}), _KEYWORDS[kind]
    if unknown := [repr(key) for key in keywords if key not in known]:
        takes = f"only {listing(known)}" if known else "none; choose the cov_type that does"
        raise BayesRegError(
            f"cov_kwds has {listing(unknown)}, but cov_type={kind!r} takes {takes}."
        )
    if known and keywords.get(known[0]) is None:
        example = "{'groups': 'firm'}" if kind == "cluster" else "{'maxlags': 4}"
        raise BayesRegError(f"cov_type={kind!r} needs {known[0]}, as in cov_kwds={example}.")
    return kind, keywords


@dataclass(frozen=True)
class RobustErrors(NormalErrors):
    """The sandwich likelihood. Prediction is as for normal errors."""

    sandwich: Sandwich
    description: str = ""
    cov_type: str = ""
    iid_normal = False

    @cached_property
    def family(self) -> Hashable:  # type: ignore[override]
        return self.sandwich.b.tobytes(), self.sandwich.root.tobytes(), self.sandwich.df

    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        involved = ~prior.flat
        if reduction is not None:
            involved = involved | reduction.tied
        problem = self.sandwich.problem(prior, involved)
        inner = infer(problem.statistic, problem.prior, reduction, simulation)
        flat = conjugate(self.design.statistic, flat_prior(prior.names))
        variance = {"sigma2": flat.posterior.parameter("sigma2")}
        return replace(inner, posterior=WithIndependent(inner.posterior, problem.space, variance))

    def robust_covariance(self) -> tuple[Array, float]:
        return self.sandwich.root @ self.sandwich.root.T, self.sandwich.df

    def conflict_problem(self, design: Design, prior: BoundPrior) -> tuple[Statistic, BoundPrior]:
        problem = self.sandwich.problem(prior, ~prior.flat)
        return problem.statistic, problem.prior

    def check_update(self) -> None:
        Likelihood.check_update(self)

    def exact_loo(
        self, prior: BoundPrior, reduction: Reduction | None, region: Region | None
    ) -> None:
        raise self._no_likelihood()

    def log_likelihood(self, sample: Sample) -> Array:
        raise self._no_likelihood()

    def _no_likelihood(self) -> BayesRegError:
        return BayesRegError(
            "A fit with cov_type has no likelihood for single rows, so it has no loo. Fit without "
            "cov_type, or model the errors with errors=Heteroskedastic(...) or RandomIntercept."
        )


def robust_errors(
    design: Design, prior: BoundPrior, kind: str, keywords: dict[str, Any]
) -> RobustErrors:
    """Read the rows again for their scores, and form Σ̂ = (X'X)⁻¹ meat (X'X)⁻¹."""
    statistic = design.statistic
    flat = flat_prior(prior.names)
    fit = check_identified(statistic, flat)
    if fit.sse == 0:
        raise perfect_fit(statistic, flat)
    residual_df = free_rows(statistic) - len(fit.b)
    scores = partial(_scores, fit, statistic.groups, {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0))
    if kind == "cluster":
        meat, df, description = _clustered(design, scores, residual_df, keywords)
    else:
        kernel = _kernel(keywords, statistic.n) if kind == "HAC" else np.ones(1)
        meat = design.reduce(
            lambda rows: LaggedMeat.of(scores(rows), kernel), LaggedMeat.merge
        ).total
        if keywords.get("use_correction", kind == "HC1"):
            meat = meat * statistic.n / residual_df
        lags = f" with {len(kernel) - 1} lags" if kind == "HAC" else ""
        df, description = residual_df, f"robust errors ({kind}{lags})"
    root, s2 = fit.basis @ _root(meat), fit.sse / residual_df
    # Scores that cancel within every cluster leave only rounding error, which is no variance.
    root[(root**2).sum(axis=1) < 1e-22 * s2 * (fit.basis**2).sum(axis=1)] = 0
    sandwich = Sandwich(fit.b, root, s2, float(df))
    return RobustErrors(design, sandwich, description, kind)


def _scores(fit: LeastSquares, groups: GroupMeans | None, power: float, rows: Rows) -> Array:
    """weight · x · residual / (1 − leverage)^power, on orthonormal columns to keep the digits."""
    mean, weights = expected_response(rows, groups), row_weights(rows)
    Q, residuals = mean.A @ fit.basis, rows.y - mean.shift - mean.A @ fit.b
    if power:
        own = weights * np.einsum("ij,ij->i", Q, Q)
        left = 1 - own - weights * mean.noise
        # A row alone in its absorbed group says nothing of β, and its score is zero.
        if (exact := (left < 1e-10) & (own > 1e-10)).any():
            raise IdentificationError(
                f"HC2 and HC3 divide by one minus the leverage, which is zero for row "
                f"{listing(rows.index[exact].tolist())}. Drop such rows, or use cov_type='HC1'."
            )
        residuals /= np.maximum(left, 1e-10) ** power
    return np.asarray(Q * (weights * residuals)[:, None])


def _kernel(keywords: dict[str, Any], n: int) -> Array:
    lags = check_count("maxlags", keywords["maxlags"], 0)
    if lags >= n:
        raise DataError(f"maxlags = {lags:,} must be less than the {n:,} rows.")
    kernel = keywords.get("kernel") or keywords.get("weights_func") or "bartlett"
    if callable(kernel):
        weights = np.asarray(kernel(lags))
        if weights.dtype.kind not in "fiu" or weights.shape != (lags + 1,):
            raise BayesRegError(f"kernel({lags}) must return {lags + 1} weights, from lag 0 on.")
        return weights.astype(float)
    check_choice("kernel", kernel, ("bartlett", "uniform"))
    return np.ones(lags + 1) if kernel == "uniform" else 1 - np.arange(lags + 1) / (lags + 1)


def _clustered(
    design: Design, scores: Callable[[Rows], Array], residual_df: int, keywords: dict[str, Any]
) -> tuple[Array, float, str]:
    def block(rows: Rows) -> list[ClusterSums]:
        labels, values = [pd.Index(labels) for labels in np.asarray(rows.clusters).T], scores(rows)
        if len(labels) == 2:  # two-way: each way, less their intersection
            labels.append(pd.MultiIndex.from_arrays(labels))
        return [ClusterSums.of(way, values) for way in labels]

    ways = design.reduce(block, lambda a, b: list(map(ClusterSums.merge, a, b)), ordered=False)
    sums = [way.pooled().sums[0] for way in ways]
    counts = [len(way) for way in sums]
    if min(counts) < 2:
        raise DataError("Clustering needs at least two groups, but every row is in the same one.")
    meat = np.zeros((len(design.names),) * 2)
    for sign, way, count in zip((1, 1, -1), sums, counts, strict=False):
        correction = count / (count - 1) * (design.statistic.n - 1) / residual_df
        meat += sign * way.T @ way * (correction if keywords.get("use_correction", True) else 1)
    df = residual_df if keywords.get("df_correction") is False else min(counts) - 1
    return (
        meat,
        df,
        f"clustered errors ({' and '.join(f'{c:,}' for c in counts[:2])} groups, t on {df:,} df)",
    )


def _root(meat: Array) -> Array:
    values, vectors = np.linalg.eigh(meat)
    if values.min(initial=0) < -1e-10 * values.max(initial=0):
        warn(
            "This sandwich gives some combination of coefficients a negative variance, which is "
            "set to zero (Cameron, Gelbach and Miller 2011), so intervals are wider than "
            "statsmodels'. One-way clusters and the Bartlett kernel never need this."
        )
    return np.asarray(
        vectors * np.sqrt(np.where(values > 1e-15 * values.max(initial=0), values, 0))
    )
