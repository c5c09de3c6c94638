"""A family on a design's rows: its posterior, its maximum, and its predictions."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.progress import progress_bar
from bayesreg._util.threads import one_blas_thread
from bayesreg._util.tolerances import BLOCK, SMALL_BLOCK
from bayesreg.design import Design, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.inference.base import Inference, Known, Regression, Routine
from bayesreg.inference.contributions import Contributions, IndexDensity
from bayesreg.inference.mcmc.density import newton
from bayesreg.inference.mcmc.driver import CHAINS
from bayesreg.inference.mcmc.laplace import sample_density
from bayesreg.inference.restriction import Substitution
from bayesreg.inference.separation import Cone, overlap_is_certain
from bayesreg.likelihoods.base import Likelihood
from bayesreg.likelihoods.outcomes.family import (
    Family,
    Observations,
    Prediction,
    Values,
    observations,
)
from bayesreg.likelihoods.outcomes.large import ManyRows, Maximum, has_many_rows
from bayesreg.likelihoods.outcomes.predictive import Responses
from bayesreg.linalg.triangular import solve
from bayesreg.posterior.base import Parameter, Posterior, Sample
from bayesreg.posterior.draws import Draws
from bayesreg.priors.base import BoundPrior

_PREDICTIVE_DRAWS = 1000  # each contributes a whole distribution, so this many are plenty
_FEW_ROWS = 16  # that are predicted without a progress bar
_MOST_NAMED = 8  # coefficients in a prior that a message spells out


@dataclass(frozen=True, eq=False)
class OutcomeLikelihood(Likelihood):
    """Independent responses from one family. Its predictions are of `which`."""

    design: Design
    outcome: Family
    which: Hashable = "mean"
    kept: Rows | None = None  # the design's rows, if they are few: reading costs as much as fitting
    independent_rows = True

    def rows(self) -> Rows:
        """The design's rows, once each."""
        return self.kept or self.design.rows(ordered=False, expand=False)

    @property
    def description(self) -> str:
        offsets = " + ".join(factor.name for factor in self.design.recipe.offsets.values())
        return self.outcome.describe(self.design.response) + (offsets and f"; offset {offsets}")

    @property
    def function(self) -> str:
        return f"bayes_{self.outcome.name}"

    @property
    def kind(self) -> str:
        return self.outcome.kind

    @property
    def measure(self) -> Hashable:
        return self.outcome.measure

    @property
    def index_unit(self) -> float:
        return self.outcome.unit

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.outcome.parameters

    @property
    def flat_parameters(self) -> tuple[str, ...]:
        return self.outcome.flat_parameters

    def prior_parameters(self) -> Mapping[str, Distribution]:
        return self.outcome.prior_parameters()

    # Fitting

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        return routine(regression)

    @one_blas_thread()
    def sample(self, regression: Regression) -> Inference:
        """The routine that draws from the posterior."""
        family, prior = self.outcome, regression.prior
        data, (density, mode, _, rows) = self.posterior_mode(regression)

        def report(points: Array) -> Sample:
            return family.natural(points @ density.basis.T)._replace(chains=CHAINS)

        if not len(mode.centre):  # a restriction has fixed everything
            fixed = Sample(np.zeros((regression.simulation.draws, 0)), {})
            return Inference(Draws(fixed), Known(mode.log_mass))
        others = [] if rows else family.other_starts(data, prior)
        starts = (solve(density.basis, start) for start in others)
        modes = [mode, *(newton(density, start) for start in starts)]
        scales = None if rows else density.basis[len(density.basis) - family.scales :]
        sample, evidence, method = sample_density(
            density, modes, report, regression.simulation, scales=scales
        )
        method += rows and f", with {rows}"
        return Inference(Draws(sample, *family.tail_indices(data, prior)), evidence, method)

    def posterior_mode(self, regression: Regression) -> tuple[Observations, Maximum]:
        """`highest` for a regression, which is refused if its posterior is improper."""
        data, found = self.highest(regression.substitution, regression.prior, sampled=True)
        if found is None:
            raise self._unidentified(regression)
        if found.separated.any():
            raise self._separation(data, regression.prior.names, found.separated)
        return data, found

    @one_blas_thread()
    def highest(
        self, space: Substitution | None, prior: BoundPrior | None = None, *, sampled: bool = False
    ) -> tuple[Observations, Maximum | None]:
        """The rows, or a sample if they are many, and the likelihood's or posterior's maximum."""
        family = self.outcome
        parts, constant = ([], 0.0) if prior is None else family.log_prior(prior)
        if has_many_rows(self.design):
            many = ManyRows(self.design, family, space, parts, constant)
            with suppress(IdentificationError):  # only all the rows can refuse a fit
                starts = [family.start(many.sample)]
                if prior is not None:
                    family.check(many.sample, prior)
                    starts += family.other_starts(many.sample, prior)

                def separating(data: Observations) -> Mask:
                    return self.separating(data, [*family.contributions(data), *parts])

                if found := many.maximise(starts, separating, sampled=sampled):
                    return found
        data = observations(self.rows(), space)
        if prior is not None:
            family.check(data, prior)
        return data, self.maximise(data, parts, constant)

    def maximise(
        self, data: Observations, prior: list[Contributions], constant: float = 0.0
    ) -> Maximum | None:
        """Maximise the likelihood times a prior. None if some direction changes neither."""
        parts = [*self.outcome.contributions(data), *prior]
        if (density := IndexDensity.orthogonal(parts, constant)) is None:
            return None
        mode = newton(density, solve(density.basis, self.outcome.start(data)))
        if overlap_is_certain(density, mode):
            return Maximum(density, mode, np.zeros(data.X.shape[1], dtype=bool))
        return Maximum(density, mode, self.separating(data, parts))

    def separating(self, data: Observations, parts: list[Contributions]) -> Mask:
        """The coefficients that separate the rows, by linear programming."""
        slopes = np.append(
            np.ptp(data.X, axis=0) > 0, [False] * len(self.outcome.parameters)
        ).astype(bool)
        spreads = np.ones(len(slopes))
        spreads[slopes] = data.X.std(axis=0)[slopes[: data.X.shape[1]]]
        return Cone(parts).separating(spreads, slopes)[: data.X.shape[1]]

    def exponential_tail_index(self, regression: Regression, weights: Array) -> float:
        """Under a flat prior the tails may be only exponential, as in a cell with one failure."""
        if not regression.prior.flat.any():
            return np.inf
        space = regression.substitution
        found = self.highest(space, regression.prior)[1]
        assert found is not None
        free = np.pad(
            weights if space is None else weights @ space.basis, (0, len(self.outcome.parameters))
        )
        lacking = (
            c for c in (1, 2) if not found.density.has_exponential_moment(c * free, found.mode)
        )
        return next(lacking, np.inf)

    def _unidentified(self, regression: Regression) -> IdentificationError:
        cause = f"there are only {regression.statistic.n} rows"
        if self.flat_parameters and regression.statistic.n > len(regression.prior.flat):
            cause = "some columns add up to a constant, which the cut points already provide"
        return IdentificationError(
            f"The data cannot identify the {len(regression.prior.flat)} coefficients: {cause}. "
            "Drop a term, or state a prior such as prior=Normal(0, sd=1) with an sd that suits "
            "your units."
        )

    def _separation(
        self, data: Observations, names: tuple[str, ...], separated: Mask
    ) -> IdentificationError:
        named = [names[j] for j in np.flatnonzero(separated)]
        # A dummy, or two sds of a number, then moves the index by about 2.5 (Gelman et al. 2008).
        X, size = data.X[:, separated], data.y.std() if self.outcome.has_variance else 1.0
        ranges = np.ptp(X, axis=0)
        dummies = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
        sds = 2.5 * size / np.where(ranges > 0, np.where(dummies, ranges, 2 * X.std(axis=0)), 1)
        prior = str({name: (0, float(f"{sd:.2g}")) for name, sd in zip(named, sds, strict=True)})
        if len(named) > _MOST_NAMED:
            has_level = self.design.intercept is not None or self.outcome.cut_points
            prior = '"g"' if has_level and ranges.all() else f"Normal(0, sd={sds.max():.2g})"
        return IdentificationError(
            f"The rows are separated by {listing(named)}: some responses are predicted perfectly, "
            "and the likelihood keeps rising as a coefficient goes to infinity. Under a flat prior "
            "there is no posterior, and no maximum likelihood estimate either. Say how large an "
            f"effect is plausible, as in prior={prior}."
        )

    # Predicting

    def indices(
        self, rows: Rows, sample: Sample, part: slice = slice(None)
    ) -> tuple[Array, Values]:
        """The (S, m) indices of some rows, and the other parameters as columns."""
        eta = (rows.X[part] @ sample.beta.T).T  # so that each row's draws lie together
        if rows.offset is not None:
            eta += rows.offset[part]
        return eta, {name: values[:, None] for name, values in sample.parameters.items()}

    @np.errstate(all="ignore")
    def _predicted(self, rows: Rows, sample: Sample, part: slice) -> Array:
        return self.outcome.predictions[self.which](*self.indices(rows, sample, part))

    def predictive(
        self, posterior: Posterior, rows: Rows, part: slice, *, fitted: bool, obs: bool
    ) -> Distribution:
        sample = _draws(posterior)
        if not obs:
            return Empirical(self._predicted(rows, sample, part), sample.chains)
        sample = sample.take(slice(None, None, max(len(sample.beta) // _PREDICTIVE_DRAWS, 1)))
        some = rows.take(part)

        def log_likelihood(y: Array) -> Array:
            return self.log_likelihood(sample, replace(some, y=y))

        return Responses(self.outcome, *self.indices(rows, sample, part), log_likelihood)

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        sample = _draws(posterior)
        if self.which == "linear":
            sample = Sample(sample.beta.mean(axis=0)[None], {})
        return self._means(self.outcome.predictions[self.which], rows, sample)

    def shares(self, rows: Rows, posterior: Posterior) -> Array:
        """The (levels, n) point predictions of the levels' probabilities."""
        return self._means(self.outcome.responses, rows, _draws(posterior))

    @np.errstate(all="ignore")
    def _means(self, prediction: Prediction, rows: Rows, sample: Sample) -> Array:
        """Each row's mean over the draws."""
        n, means = len(rows.X), []
        with progress_bar(n > _FEW_ROWS and self.design.progress, "Predicting", n, "row") as tick:
            for part in _blocks(n, sample):
                means.append(prediction(*self.indices(rows, sample, part)).mean(axis=-2))
                tick(means[-1].shape[-1])
        return np.concatenate(means, axis=-1)

    @np.errstate(all="ignore")
    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        return self.outcome.draw(*self.indices(rows, sample), rng)

    def simulate_mean(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        return self._predicted(rows, sample, slice(None))

    @np.errstate(all="ignore")
    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """(S, n) values of log p(yᵢ | parameters)."""
        points, values = self.outcome.working(sample), np.zeros((len(rows.y), len(sample.beta)))
        for block in _blocks(len(values), sample, BLOCK):
            for part, u in self._terms(rows.take(block), points, sample):
                terms = part.values(u)
                terms += part.constants()
                values[block][part.rows] += terms.T
        return values.T

    def _terms(
        self, rows: Rows, points: Array, sample: Sample
    ) -> list[tuple[Contributions, Array]]:
        """Some rows' terms, and their indices at draws whose working parameters are `points`."""
        return [(part, part.at(points)) for part in self.outcome.contributions(observations(rows))]

    def predicting(self, which: Hashable) -> "OutcomeLikelihood":
        """The same likelihood, with predictions of another quantity."""
        return replace(self, which=which)


def _blocks(n: int, sample: Sample, size: int = SMALL_BLOCK) -> list[slice]:
    """Runs of rows, each with about this many values at all the draws. There is at least one."""
    step = max(size // len(sample.beta), 1)
    return [slice(start, start + step) for start in range(0, max(n, 1), step)]


def _draws(posterior: Posterior) -> Sample:
    sample = posterior.stored_draws()
    assert sample is not None
    return sample
