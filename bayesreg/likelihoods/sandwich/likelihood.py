"""`cluster` and `cov_type`: a posterior about least squares, for errors of unknown form."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Design, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.exceptions import ComparisonError, IdentificationError, listing
from bayesreg.inference.base import Inference, Regression, Routine
from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.identification import Estimability, Normalisation, normalise
from bayesreg.inference.quadrature import independent_normal_for
from bayesreg.inference.restriction import Restriction, Substitution, solve_equalities
from bayesreg.inference.sandwich import Sandwich
from bayesreg.likelihoods.linear import (
    LinearLikelihood,
    given_effects,
    infer_normal,
    needs_old_rows,
    row_weights,
)
from bayesreg.likelihoods.sandwich.cov_type import CovType
from bayesreg.likelihoods.sandwich.covariance import estimate_sandwich
from bayesreg.likelihoods.sandwich.effects import RobustEffects
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import LinearPredictive, Posterior, Sample
from bayesreg.posterior.embedded import Embedded, WithIndependent
from bayesreg.posterior.mixture import Mixture
from bayesreg.priors.base import BoundPrior, flat_prior


@dataclass(frozen=True)
class SandwichLikelihood(LinearLikelihood):
    """The sandwich likelihood b ~ N(β, λΣ̂). Prediction is as for normal errors.

    Under equalities, b and Σ̂ are those of the restricted regression.
    """

    design: Design
    covariance: CovType
    _sandwiches: dict[bytes, tuple[Sandwich, RobustEffects | None]] = field(default_factory=dict)
    _drawn: dict[bytes, tuple[Array, Array]] = field(default_factory=dict, init=False)

    @property
    def cov_type(self) -> str:  # type: ignore[override]
        return self.covariance.kind

    @property
    def refusals(self) -> dict[str, str]:
        loo = (
            f"A fit with {self.covariance.argument} has no likelihood for single rows, so it has "
            "no loo. Fit without it, or model the errors with errors=Heteroskedastic(...) or "
            "RandomIntercept."
        )
        return {"loo": loo, "update": needs_old_rows(self.description)}

    def _sandwich(self, substitution: Substitution | None) -> Sandwich:
        return self._estimated(substitution)[0]

    def _estimated(
        self, substitution: Substitution | None
    ) -> tuple[Sandwich, RobustEffects | None]:
        key = b""
        if substitution is not None:
            key = np.c_[substitution.origin, substitution.basis].tobytes()
        if key not in self._sandwiches:
            self._sandwiches[key] = estimate_sandwich(self.design, substitution, *self.covariance)
        return self._sandwiches[key]

    @cached_property
    def _unrestricted(self) -> Normalisation:
        every = np.ones(len(self.design.names), dtype=bool)
        return normalise(self.design.statistic, every, None, self.design.intercept)

    @cached_property
    def full_sandwich(self) -> Sandwich:  # type: ignore[override]
        substitution = self._unrestricted.substitution
        sandwich = self._sandwich(substitution)
        return sandwich if substitution is None else sandwich.embedded(substitution)

    @property
    def description(self) -> str:
        return self.full_sandwich.description

    @cached_property
    def family(self) -> Hashable:  # type: ignore[override]
        sandwich = self.full_sandwich
        return sandwich.b.tobytes(), sandwich.root.tobytes(), sandwich.df

    def cautions(self, substitution: Substitution | None, shown: Mask) -> list[str]:
        names = [self.design.names[j] for j in self._sandwich(substitution).few if shown[j]]
        note = (
            f"Few clusters carry {listing(names, 5)}, so these intervals are likely to be too "
            "narrow. Use cluster= in place of cov_type and cov_kwds, which corrects for that."
        )
        return [note] if names else []

    def needs_data(self, prior: BoundPrior) -> Mask:
        return np.ones_like(prior.flat)

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        lone = self._sandwich(normalisation.substitution).lone_directions
        estimability = replace(normalisation.estimability, lone_directions=lone)
        stated = np.flatnonzero(~prior.flat)
        weights = np.eye(len(prior.flat))[stated]
        if (lacking := estimability.lacks_spread(weights)).any():
            raise IdentificationError(
                f"The prior on {listing([prior.names[j] for j in stated[lacking]])} cannot be "
                f"weighed against the data: {estimability.reason(weights)}. Leave it out of the "
                f"prior, or fit without {self.covariance.argument}."
            )
        return estimability

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        sandwich, prior = self._sandwich(regression.substitution), regression.prior
        flat = conjugate(Regression(regression.statistic, flat_prior(prior.names)))
        df, variance = sandwich.df_involving(~prior.flat), flat.posterior.parameter("sigma2")
        fit = partial(_fit, UnderSandwich.of(sandwich, regression, df), variance)
        inference = fit(df, 1.0)
        if not sandwich.ways:
            return inference
        given = partial(centred, fit, inference.posterior.centre())
        adjusted = Adjusted(given, sandwich, np.eye(len(prior.flat)), df, bool(prior.flat.all()))
        return replace(inference, posterior=adjusted)

    def evidence_fit(
        self, regression: Regression, routine: Routine, restriction: Restriction
    ) -> Inference:
        """The evidence for a hypothesis, from the unrestricted sandwich that all of them share."""
        normalisation, prior = self._unrestricted, regression.prior
        lone = self.full_sandwich.lone_directions
        estimability = replace(normalisation.estimability, lone_directions=lone)
        weights = np.vstack([restriction.equalities, restriction.inequalities])[:, :-1]
        if estimability.lacks_spread(weights).any():
            raise ComparisonError(
                f"{restriction.text!r} has no Bayes factor: {estimability.reason(weights)}."
            )
        if normalisation.substitution is not None:  # the sandwich has the others at zero
            k = len(prior.flat)
            kept = np.isin(np.arange(k + 1), [*normalisation.substitution.free, k])
            restriction = replace(restriction, equalities=restriction.equalities * kept)
        substitution = solve_equalities(restriction, prior)
        involved = ~prior.flat if substitution is None else ~prior.flat | substitution.tied
        small, space = self.full_sandwich.problem(regression, involved)
        small = small.under(substitution)
        inner = small.embed(infer_normal(small, routine))
        return replace(inner, posterior=Embedded(inner.posterior, space))

    def _effect_errors(self, codes: Indices) -> tuple[Array, Array]:
        """The error in these levels' effects: its slopes on β, and its variance given β over σ²."""
        effects, sandwich = self._effects, self.full_sandwich
        assert effects is not None
        slopes, variances = effects.given_scores(codes)
        R = self.design.statistic.R[:-1, :-1]  # the scores are Q'WX(b − β)
        return slopes @ (R @ sandwich.basis).T @ R, variances / sandwich.s2

    @property
    def _effects(self) -> RobustEffects | None:
        """The robust variance of any absorbed effects, from the unrestricted fit's residuals."""
        if self.design.statistic.absorbed is None:
            return None
        return self._estimated(self._unrestricted.substitution)[1]

    def predictive(
        self, posterior: Posterior, rows: Rows, part: slice, *, fitted: bool, obs: bool
    ) -> Distribution:
        if self._effects is None or rows.absorbed is None:
            return super().predictive(posterior, rows, part, fitted=fitted, obs=obs)
        A, shift, *_ = given_effects(rows, self.design.statistic.absorbed, part)
        slopes, noise = self._effect_errors(rows.absorbed[part])
        noise += obs / row_weights(rows)[part]
        quantities = LinearPredictive(A + slopes, shift - slopes @ posterior.centre(), noise)
        return posterior.predictive(lambda _: quantities)

    def draw_effects(self, codes: Indices, sample: Sample, rng: np.random.Generator) -> Array:
        """The classical draws, scaled so that each row's has its robust variance."""
        draws = super().draw_effects(codes, sample, rng)
        if self._effects is None:
            return draws
        if (key := codes.tobytes()) not in self._drawn:  # a check asks for the same rows many times
            slopes, noise = self._effect_errors(codes)
            self._drawn.clear()
            self._drawn[key] = slopes, np.sqrt(noise / self._effects.dummies.leverages(codes))
        slopes, ratios = self._drawn[key]
        return np.asarray(draws * ratios + (sample.beta - sample.beta.mean(axis=0)) @ slopes.T)

    def conflict_problem(self, regression: Regression) -> Regression:
        sandwich = self._sandwich(regression.substitution)
        return sandwich.problem(regression, ~regression.prior.flat)[0]


@dataclass(frozen=True)
class UnderSandwich:
    """The posteriors under the likelihood t(b; β, factor Σ̂, df), for any df and factor.

    Those two set only the prior on σ² in the sandwich's small regression, which is factored once.
    """

    small: Regression
    routine: Routine
    space: AffineMap  # from the small regression's θ to the estimates

    @classmethod
    def of(cls, sandwich: Sandwich, regression: Regression, df: float) -> "UnderSandwich":
        small, space = sandwich.problem(regression, ~regression.prior.flat, df)
        routine = conjugate if small.prior.flat.all() else independent_normal_for(small)
        return cls(small, routine, space)

    def __call__(self, df: float, factor: float) -> Inference:
        prior = replace(self.small.prior, nu=df, s2=self.small.prior.s2 * factor)
        inner = self.routine(replace(self.small, prior=prior))
        assert isinstance(inner.posterior, Mixture)
        return replace(inner, posterior=replace(inner.posterior, latent=True))


def _fit(under: UnderSandwich, variance: Distribution, df: float, factor: float) -> Inference:
    """One of those posteriors, beside that of σ²."""
    inner = under(df, factor)
    posterior = WithIndependent(inner.posterior, under.space, {"sigma2": variance})
    return replace(inner, posterior=posterior)


def centred(
    fit: Callable[[float, float], Inference], centre: Array, df: float, factor: float
) -> Posterior:
    """That posterior about one mean whatever the df, so that the mean of a sum is their sum."""
    posterior = fit(df, factor).posterior
    assert isinstance(posterior, Embedded)
    origin = posterior.space.origin + (centre - posterior.centre())
    return replace(posterior, space=replace(posterior.space, origin=origin))
