"""`cluster` and `cov_type` for these families: a sandwich posterior about maximum likelihood.

The estimate of β and of the other parameters is taken to be normal about them, with the sandwich
for its covariance (Müller 2013). Under `cluster` it is a t, on each quantity's degrees of freedom.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Rows
from bayesreg.distributions.base import Blockwise, Distribution, Stacked
from bayesreg.distributions.empirical import Empirical
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.inference.base import Inference, Regression, Routine
from bayesreg.inference.identification import Estimability, Normalisation
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.restriction import Restriction, Substitution
from bayesreg.inference.sandwich import Sandwich
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.outcomes.scores import outcome_sandwich
from bayesreg.likelihoods.sandwich.likelihood import SandwichLikelihood, UnderSandwich, centred
from bayesreg.linalg.affine import AffineMap
from bayesreg.linalg.triangular import triangle
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import Posterior, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.jointly import (
    AdjustedWithParameters,
    Coordinates,
    WithParameters,
    quantiles,
    whole,
)
from bayesreg.priors.base import BoundPrior

_DRAWS = 4000  # behind the interval of a prediction that needs more than its index
_DF_STEP = 0.1  # in logs: such predictions round their df down to this, so that they share draws


@dataclass(frozen=True)
class OutcomeSandwich(SandwichLikelihood):
    """The sandwich of a family's coefficients, which answers what it does in a linear model."""

    plain: OutcomeLikelihood = field(kw_only=True)
    _whole: dict[bytes, tuple[Sandwich, Coordinates]] = field(default_factory=dict, kw_only=True)

    def with_parameters(self, space: Substitution | None) -> tuple[Sandwich, Coordinates]:
        """The sandwich of the free coefficients and then the other parameters."""
        key = b"" if space is None else np.c_[space.origin, space.basis].tobytes()
        if key not in self._whole:
            family, maximum = self.plain.outcome, self._maximum(space)
            self._whole[key] = outcome_sandwich(
                self.design, family, space, maximum, self.covariance
            )
        return self._whole[key]

    def _maximum(self, space: Substitution | None) -> Mode:
        _, found = self.plain.highest(space)
        if found is not None and not found.separated.any():
            basis = found.density.basis
            return Mode(basis @ found.mode.centre, basis @ found.mode.root)
        cause = "the data cannot identify all the coefficients"
        if found is not None:
            names = np.array(self.design.names)[slice(None) if space is None else space.free]
            cause = f"the rows are separated by {listing(names[found.separated].tolist())}"
        argument = self.covariance.argument
        raise IdentificationError(
            f"{argument} needs a maximum likelihood estimate, and there is none: {cause}. Drop "
            f"such a term, or state a prior on it and leave {argument} out."
        )

    def _sandwich(self, substitution: Substitution | None) -> Sandwich:
        sandwich, coordinates = self.with_parameters(substitution)
        k = len(sandwich.b) - len(coordinates.names)
        basis, root = sandwich.basis[:k], triangle(sandwich.root[:k].T).T
        on_all = basis if substitution is None else substitution.basis @ basis
        lone = sandwich.lone_directions._replace(basis=on_all)
        return replace(sandwich, b=sandwich.b[:k], root=root, basis=basis, lone_directions=lone)


class _AboutMedian(Distribution):
    """A function of a t, which may have no moments, so that its middle describes it."""

    def mean(self) -> Array:
        return self.ppf(np.array([0.5]))

    def std(self) -> Array:
        lower, upper = self.interval(2 * special.ndtr(-1.0))
        return np.asarray((upper - lower) / 2)


class _Simulated(_AboutMedian, Empirical):
    """Draws of such a function."""


@dataclass(frozen=True)
class _OfIndex(_AboutMedian, Blockwise):
    """A rising function of the index, whose quantiles are therefore the index's, transformed."""

    index: Distribution
    f: Callable[[Array], Array]

    @cached_property
    def _table(self) -> Empirical:
        return Empirical(self.f(quantiles(self.index)))

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        return method(self._table, x)

    @property
    def pieces(self) -> int:
        return self.index.pieces

    def ppf(self, q: Array) -> Array:
        return self.f(self.index.ppf(q))

    def isf(self, q: Array) -> Array:
        return self.f(self.index.isf(q))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self.f(np.array(self.index.interval(alpha)))
        return lower, upper

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        return self._table.hpd(alpha)


@dataclass(frozen=True, eq=False)
class RobustOutcome(OutcomeLikelihood):
    """A family whose posterior comes from the sandwich. It predicts at the posterior's centre."""

    sandwich: OutcomeSandwich = field(kw_only=True)

    @property
    def cov_type(self) -> str:  # type: ignore[override]
        return self.sandwich.cov_type

    @property
    def family(self) -> Hashable:  # type: ignore[override]
        return self.sandwich.family

    @property
    def description(self) -> str:
        return f"{super().description}; {self.sandwich.description}"

    @property
    def refusals(self) -> dict[str, str]:
        argument = self.sandwich.covariance.argument
        return {
            "loo": f"A fit with {argument} does not score single rows. For loo, fit without it."
        }

    def cautions(self, substitution: Substitution | None, shown: Mask) -> list[str]:
        return self.sandwich.cautions(substitution, shown)

    def needs_data(self, prior: BoundPrior) -> Mask:
        return self.sandwich.needs_data(prior)

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        return self.sandwich.estimability(prior, normalisation)

    def evidence_fit(
        self, regression: Regression, routine: Routine, restriction: Restriction
    ) -> Inference:
        return self.sandwich.evidence_fit(regression, routine, restriction)

    def exponential_tail_index(self, regression: Regression, weights: Array) -> float:
        return 0.0 if self.cov_type == "CR2" else np.inf

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        sandwich, coordinates = self.sandwich.with_parameters(regression.substitution)
        prior, m = regression.prior, len(coordinates.names)
        flat, mean = np.append(prior.flat, np.ones(m, dtype=bool)), np.pad(prior.mean, (0, m))
        wider = replace(prior, names=prior.names + coordinates.names, flat=flat, mean=mean)
        df = sandwich.df_involving(~flat)
        under = UnderSandwich.of(sandwich, replace(regression, prior=wider), df)
        fit = partial(_fit, under, coordinates)
        inference = fit(df, 1.0)
        if not sandwich.ways:
            return inference
        given = partial(centred, fit, inference.posterior.centre())
        weights = np.eye(len(flat) - m, len(flat))
        adjusted = AdjustedWithParameters(given, sandwich, weights, df, bool(flat.all()))
        return replace(inference, posterior=adjusted)

    def sample_at(self, posterior: Posterior, points: Array) -> Sample:
        """The parameters at (S, ·) values of `whole(posterior)`."""
        inner = posterior.central if isinstance(posterior, Adjusted) else posterior
        while not isinstance(inner, WithParameters):
            inner = inner.free  # type: ignore[attr-defined]
        k = len(self.design.names)
        return Sample(points[:, :k], inner.coordinates.named(points[:, k:]))

    def rest_on_one(self, space: Substitution | None, weights: Array) -> Mask:
        """The combinations of β and the other parameters that rest on a single cluster or row."""
        if space is not None:
            k = len(space.origin)
            weights = np.hstack([weights[:, :k] @ space.basis, weights[:, k:]])
        return self.sandwich.with_parameters(space)[0].lone_directions.hides(weights)

    def standard_errors(self, space: Substitution | None) -> Array:
        """The sandwich's, of every coefficient and other parameter, with σ in place of σ²."""
        sandwich, own = self.sandwich.with_parameters(space)
        beta, others = np.split(sandwich.root, [len(sandwich.b) - len(own.names)])
        sizes = np.where(own.positive, own.estimates, 1) ** (1 - self.outcome.has_variance / 2)
        rows = np.vstack([beta if space is None else space.basis @ beta, others * sizes[:, None]])
        lone = self.rest_on_one(space, np.eye(len(rows)))
        return np.where(lone, np.nan, np.linalg.norm(rows, axis=1))

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        return np.asarray(self._predicted(rows, self._centre(posterior), slice(None))[0])

    def shares(self, rows: Rows, posterior: Posterior) -> Array:
        return self._means(self.outcome.responses, rows, self._centre(posterior))

    def _centre(self, posterior: Posterior) -> Sample:
        return self.sample_at(posterior, whole(posterior).centre()[None])

    def predictive(
        self, posterior: Posterior, rows: Rows, part: slice, *, fitted: bool, obs: bool
    ) -> Distribution:
        if isinstance(posterior, Draws):  # the paths of a dynamic forecast
            return super().predictive(posterior, rows, part, fitted=fitted, obs=obs)
        rows = rows.take(part)
        if obs:
            parts = []
            for at, sample in self._by_df(posterior, rows, _DRAWS // 4):
                own = Draws(sample), rows.take(at), slice(None)
                parts.append((at, super().predictive(*own, fitted=fitted, obs=True)))
            return parts[0][1] if len(parts) == 1 else Stacked(parts)
        offset = 0.0 if rows.offset is None else rows.offset
        linear = posterior.many_linear if isinstance(posterior, Adjusted) else posterior.linear
        if self.which == "linear":
            return linear(rows.X, offset)
        if self.outcome.cut_points or self.outcome.has_variance:
            return _Simulated(self._simulated(posterior, rows))
        return _OfIndex(linear(rows.X, offset), self._mean)

    @np.errstate(over="ignore")
    def _mean(self, index: Array) -> Array:
        return self.outcome.mean(index, {})

    def _index_weights(self, rows: Rows) -> Array:
        """The weights on `whole` of each row's index, less the average of any cut points."""
        m = len(self.parameters)
        return np.pad(rows.X, [(0, 0), (0, m)], constant_values=-self.outcome.cut_points / (m or 1))

    def _by_df(
        self, posterior: Posterior, rows: Rows, size: int
    ) -> Iterator[tuple[Indices, Sample]]:
        """The rows whose indices have about the same degrees of freedom, and draws on those."""
        if not isinstance(posterior, Adjusted):
            yield np.arange(len(rows.X)), posterior.sample(size, np.random.default_rng(0))
            return
        df = cast(Adjusted, whole(posterior)).df_of(self._index_weights(rows))
        df = np.exp(np.floor(np.log(df) / _DF_STEP) * _DF_STEP)
        for own in np.unique(df).tolist():
            yield np.flatnonzero(df == own), posterior.fixed_sample(own, size)

    def _simulated(self, posterior: Posterior, rows: Rows) -> Array:
        """Draws of each row's prediction; NaN if it rests on one cluster through a cut point."""
        values = np.empty((_DRAWS, len(rows.X)))
        for at, sample in self._by_df(posterior, rows, _DRAWS):
            values[:, at] = self._predicted(rows.take(at), sample, slice(None))
        if isinstance(joint := whole(posterior), Adjusted):
            lone = cast(Sandwich, joint.sandwich).lone_directions
            values[:, lone.hides(self._index_weights(rows) @ joint.weights)] = np.nan
        return values


def _fit(under: UnderSandwich, coordinates: Coordinates, df: float, factor: float) -> Inference:
    """The posterior under the likelihood t(estimate; parameters, factor Σ̂, df)."""
    inner, space = under(df, factor), under.space
    k = len(space.origin) - len(coordinates.names)
    beta, others = (AffineMap(space.origin[at], space.basis[at]) for at in np.s_[:k, k:])
    return replace(inner, posterior=WithParameters(inner.posterior, beta, others, coordinates))
