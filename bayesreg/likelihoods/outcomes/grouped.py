"""Random intercepts for binary and count responses: the index is x'β + the group's effect.

An effect is N(0, τ²), and τ is exponential, with a mean of the family's `unit`. The fit integrates
the effects out. Whatever needs them draws each from its posterior, given each draw of the rest.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.progress import progress_bar
from bayesreg._util.threads import one_blas_thread
from bayesreg.design import Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.exceptions import warn
from bayesreg.inference.base import Inference, Regression
from bayesreg.inference.collapse import whitened
from bayesreg.inference.contributions import Contributions, IndexDensity, Linear
from bayesreg.inference.group_density import ROWS, GroupDensity
from bayesreg.inference.group_integrals import Groups
from bayesreg.inference.mcmc.driver import CHAINS
from bayesreg.inference.mcmc.laplace import INDEPENDENCE, sample_density
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.restriction import Substitution
from bayesreg.likelihoods.outcomes.family import Observations, Values, observations
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.posterior.base import Parameter, Posterior, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.priors.base import BoundPrior

_SMALL = 2.5  # rows in the average group, below which they say little about τ
_LATENT_SD = 0.85  # of a binary response's latent error, roughly, in the family's units
_MOST_PULL = 2.0  # posterior sds by which flat priors may raise τ
_FEW_RUNS = 8  # of groups, whose effects are drawn without a progress bar
_MOST_SAMPLES = 4  # whose effects are kept; a predictive check brings many, each only once
_MOST_KEPT = 2**26  # draws of effects, in single precision; any more are drawn again when needed


@lru_cache(maxsize=4)
def _scores(count: int) -> Array:
    """Evenly spaced quantiles of the standard normal."""
    return np.asarray(special.ndtri((np.arange(count) + 0.5) / count))


@dataclass(frozen=True, eq=False)
class GroupedOutcome(OutcomeLikelihood):
    """A family with an effect for each of the design's groups."""

    informed: bool = field(default=True, kw_only=True)  # whether responses bear on the effects
    _drawn: dict[tuple[int, int], Array] = field(default_factory=dict, kw_only=True, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_drawn": {}}

    @property
    def levels(self) -> pd.Index:
        """The groups of the fit."""
        assert self.design.levels is not None
        return self.design.levels

    @property
    def description(self) -> str:
        return f"{super().description}; random intercepts by {self.design.grouping}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.outcome.parameters, Parameter("tau", (0.0, np.inf))

    @property
    def refusals(self) -> dict[str, str]:
        return {
            "mle": "A fit with random intercepts has no maximum likelihood fit beside it. Fit "
            "without errors= for that of the pooled model.",
            "forecast": "Random intercepts have no forecast of several periods. Give each row its "
            "lagged response, and predict one period at a time.",
        }

    def prior_parameters(self) -> Mapping[str, Distribution]:
        # An exponential is the reciprocal of an inverse gamma with shape 1.
        tau = InverseGammaMixture(np.ones(1), 1.0, np.array([1 / self.outcome.unit]), -1.0)
        return {**self.outcome.prior_parameters(), "tau": tau}

    def _signs(self, data: Observations) -> Array:
        """The sign with which the index enters each row's first term, the only one that it does."""
        part = self.outcome.contributions(data._replace(X=np.ones((len(data.y), 1))))[0]
        return np.asarray(part.indices[0, 0])

    def _groups(self, space: Substitution | None) -> tuple[Groups, list[Contributions]]:
        """The terms that the effects enter, group by group, and any others."""
        rows = self.rows()
        data = observations(rows.take(np.argsort(np.asarray(rows.groups), kind="stable")), space)
        part, *rest = self.outcome.contributions(data)
        sizes = np.bincount(np.asarray(rows.groups))
        parabolas = np.zeros((part.indices.shape[1] + 1, len(sizes)))
        groups = Groups(
            part, self._signs(data), sizes, np.arange(len(sizes)), parabolas, parabolas[0]
        )
        return groups, [other.compressed() for other in rest]

    @one_blas_thread()
    def sample(self, regression: Regression) -> Inference:
        # The posterior is proper exactly when that of the pooled model is.
        family, (pooled, start, *_) = self.outcome, self.posterior_mode(regression)[1]
        basis, (groups, rest) = pooled.basis, self._groups(regression.substitution)
        parts, constant = family.log_prior(regression.prior)
        columns, parts = Mode(0 * start.centre, basis), [*rest, *parts]
        constant += sum(np.sum(p.weights * p.constants()) for p in [groups.part, *parts])
        nothing = Linear(np.zeros((1, len(basis) + 1, 1)), np.ones(1))  # stands for a flat prior
        constant += float(np.linalg.slogdet(basis)[1])
        prior = IndexDensity(whitened([nothing, *parts], columns), constant, basis)
        groups = replace(groups, part=whitened([groups.part], columns)[0])
        u = groups.part.at(start.centre[None])
        information = -groups.part.in_first_index(u)[1][0] @ groups.part.weights
        noise = min(float(information / len(groups.sizes)) ** -0.5, family.unit)
        density = GroupDensity([], prior, noise, family.unit)
        if family.kind == "binary" and groups.part.weights.sum() < _SMALL * len(groups.sizes):
            density = replace(density, latent_sd=_LATENT_SD * family.unit)
        first = np.append(start.centre, np.arcsinh(np.sqrt(family.unit / 2 / noise)))
        density, mode = density.at_mode(groups, first)

        def report(points: Array) -> Sample:
            beta, others, _ = family.natural(density.coefficients(points) @ basis.T)
            return Sample(beta, {**others, "tau": density.tau(points)}, CHAINS)

        others = np.pad(basis[len(basis) - family.scales :], [(0, 0), (0, 1)])
        scales = np.vstack([np.eye(len(first))[-1], others])
        sample, evidence, method = sample_density(
            density, [mode], report, regression.simulation, scales=scales
        )
        _check_flat_priors(sample.parameters["tau"] / density.latent_sd, regression.prior)
        if method == INDEPENDENCE or density.augmented(mode) is density:
            method += ", with the random intercepts integrated out by adaptive quadrature"
        return Inference(Draws(sample), evidence, method)

    # The effects

    def before_data(self) -> Self:
        return replace(self, informed=False)

    def _known(self, groups: Indices) -> Mask:
        """The groups whose effects the data say something about."""
        return (groups >= 0) & (groups < len(self.levels)) & self.informed

    @cached_property
    def _runs(self) -> list[Groups]:
        return self._groups(None)[0].split(ROWS // 4)

    @np.errstate(all="ignore")
    def effects(self, sample: Sample, groups: Indices) -> Array:
        """(S, m) effects, in single precision. The same draws always give the same effects."""
        tau = sample.parameters["tau"]
        seed, (codes, places) = zlib.crc32(tau.tobytes()), np.unique(groups, return_inverse=True)
        values, known = np.empty((len(codes), len(tau)), np.float32), self._known(codes)
        firsts = np.array([run.codes[0] for run in self._runs])
        numbers = np.where(known, np.searchsorted(firsts, codes, "right") - 1, -1)
        needed = np.unique(numbers[known]).tolist()
        if len({seed, *(other for other, _ in self._drawn)}) > _MOST_SAMPLES:
            self._drawn.clear()
        long = sum((seed, number) not in self._drawn for number in needed) > _FEW_RUNS
        with progress_bar(long and self.design.progress, "Drawing effects", len(needed)) as tick:
            for number in needed:
                own = numbers == number
                values[own] = self._of_run(number, sample, seed)[codes[own] - firsts[number]]
                tick(1)
        for j in np.flatnonzero(~known):
            rng = np.random.default_rng([seed, abs(int(codes[j])), int(codes[j] < 0), 1])
            values[j] = tau * (rng.permutation(_scores(len(tau))) if len(tau) > 1 else rng.normal())
        return np.asarray(values[places].T)

    def _of_run(self, number: int, sample: Sample, seed: int) -> Array:
        """The (groups, S) effects of one run of groups."""
        if (seed, number) not in self._drawn:
            tau, points = sample.parameters["tau"], self.outcome.working(sample)
            run = self._runs[number].expanded_at(points.mean(axis=0)[None], tau.mean()[None])
            drawn = run.draw(points, tau, np.random.default_rng([seed, number]))
            if sum(kept.size for kept in self._drawn.values()) > _MOST_KEPT:
                self._drawn.popitem()
            self._drawn[seed, number] = drawn.T.astype(np.float32, order="C")
        return self._drawn[seed, number]

    def random_effects(self, posterior: Posterior) -> Iterator[Distribution]:
        """The marginals of the effects, for a few groups at a time."""
        sample = posterior.stored_draws()
        assert sample is not None
        with progress_bar(self.design.progress, "Drawing effects", len(self._runs)) as tick:
            for run in self._runs:
                yield Empirical(self.effects(sample, run.codes).astype(float), sample.chains)
                tick(1)

    # Predicting

    def indices(
        self, rows: Rows, sample: Sample, part: slice = slice(None)
    ) -> tuple[Array, Values]:
        eta, values = super().indices(rows, sample, part)
        eta += self.effects(sample, np.asarray(rows.groups)[part])
        return eta, values

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        """A new group's is the average over its effect, which for a count is exp(x'β + τ²/2).

        That has no posterior mean, so its median is given.
        """
        sample, groups = posterior.stored_draws(), np.asarray(rows.groups)
        assert sample is not None
        means, order = np.empty(len(groups)), np.argsort(groups)
        means[order] = self._means(self.outcome.predictions[self.which], rows.take(order), sample)
        if self.kind == "count" and self.which == "mean":
            new = np.flatnonzero(~self._known(groups))
            for at in np.array_split(new, len(new) // 32 + 1):
                eta, values = super().indices(rows.take(at), sample)
                means[at] = np.exp(np.median(eta + values["tau"] ** 2 / 2, axis=0))
        return means

    def _terms(
        self, rows: Rows, points: Array, sample: Sample
    ) -> list[tuple[Contributions, Array]]:
        """The likelihood of a row is that given its group's effect."""
        terms, signs = super()._terms(rows, points, sample), self._signs(observations(rows))
        terms[0][1][0] += signs * self.effects(sample, np.asarray(rows.groups))
        return terms


def _check_flat_priors(ratios: Array, prior: BoundPrior) -> None:
    """Warn if flat priors decide τ, given draws of its `ratios` to the latent error's sd κ.

    Small groups pin down β/√(1 + τ²/κ²), so each flat prior multiplies τ's density by that root.
    """
    if np.count_nonzero(prior.flat) * np.log(np.hypot(1, ratios)).std() > _MOST_PULL:
        warn(
            "The groups are too small to tell tau from the size of the coefficients, so the flat "
            "priors push all of them up. Use cluster= in place of errors= for population-averaged "
            "coefficients, or give the coefficients priors whose sds you believe."
        )
