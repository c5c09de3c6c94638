"""What the error models share: they keep their rows, and fit in the prior's coordinates."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesreg.arrays import Array
from bayesreg.design import Design, Rows
from bayesreg.exceptions import BayesRegError
from bayesreg.inference.conjugate import posterior_df
from bayesreg.inference.errors.coordinates import Coordinates, coordinates
from bayesreg.inference.errors.structure import Structure
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.restriction import Reduction
from bayesreg.inference.sampling.fit import check_proper, sample_posterior
from bayesreg.inference.sampling.scales import Scales
from bayesreg.inference.sampling.target import Target
from bayesreg.models.normal_errors import row_weights
from bayesreg.posterior.embedded import Embedded
from bayesreg.posterior.protocol import Posterior, Sample
from bayesreg.posterior.tails import log_t_pdf
from bayesreg.priors.bound import BoundPrior
from bayesreg.results.fitted import Likelihood
from bayesreg.sufficient import Statistic

PROPER_SIGMA = "prior=Conjugate(nu=1, s2=1) with s2 your guess of the error variance"


@dataclass(frozen=True)
class Reduced:
    """One fit, with any equalities solved."""

    statistic: Statistic
    prior: BoundPrior
    reduce: Callable[[Array], Array]  # [X y] to the columns that the equalities leave
    frame: Coordinates
    simulation: Simulation

    @property
    def conjugate(self) -> bool:
        """Whether the posterior has a closed form given the errors' parameters."""
        return not self.scales.size

    @property
    def scales(self) -> Scales:
        return Scales.of(self.prior, posterior_df(self.statistic, self.prior))

    def columns(self, xy: Array) -> Array:
        return self.frame.columns(self.reduce(xy))

    def target(self, structure: Structure) -> Target:
        return Target(structure, self.scales, len(self.prior.flat))

    def sample(self, target: Target, orders: Mapping[str, float] | None = None) -> Inference:
        return sample_posterior(
            target, self.statistic, self.prior, self.frame, self.simulation, orders
        )


class RowLikelihood(Likelihood):
    """Rows are independent t or normal unless a subclass says otherwise."""

    def __init__(self, design: Design, description: str) -> None:
        if design.absorbed is not None:
            raise BayesRegError(
                f"absorb is not available with {description}. Put C({design.absorbed}) in the "
                'formula, or use errors="normal".'
            )
        if design.streamed:
            raise BayesRegError(
                f"Chunks and Dask are not available with {description}, which need all the rows "
                'in memory. Pass one frame, or use errors="normal".'
            )
        self.design, self.description = design, description
        self.statistic, self.rows = design.statistic, design.rows()

    @property
    def xy(self) -> Array:
        return np.column_stack([self.rows.X, self.rows.y])

    def weighted_columns(self, reduced: Reduced) -> Array:
        return np.asarray(reduced.columns(self.xy) * np.sqrt(row_weights(self.rows))[:, None])

    @abstractmethod
    def solve(self, reduced: Reduced) -> Inference: ...

    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        statistic = self.statistic
        if reduction is not None:
            statistic, prior = reduction.statistic(statistic), reduction.prior(prior)
        check_proper(statistic, prior)
        reduce = np.asarray if reduction is None else reduction.columns
        found = self.solve(
            Reduced(statistic, prior, reduce, coordinates(statistic, prior), simulation)
        )
        if reduction is None:
            return found
        return Inference(Embedded(found.posterior, reduction.space), found.log_evidence)

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        return rows.X @ posterior.centre()

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        loc, scale, df = self._given(rows, sample, fitted)
        normal = np.all(np.isinf(df))
        return loc + scale * (
            rng.standard_normal(loc.shape) if normal else rng.standard_t(df, loc.shape)
        )

    def log_likelihood(self, sample: Sample) -> Array:
        loc, scale, df = self._given(self.rows, sample, True)
        return np.asarray(log_t_pdf((self.rows.y - loc) / scale, df) - np.log(scale))

    def _given(
        self, rows: Rows, sample: Sample, fitted: bool
    ) -> tuple[Array, Array, Array | float]:
        outlook = self.forecast(rows, slice(None), fitted=fitted, obs=True)(sample.parameters)
        scale = np.sqrt(sample.parameters["sigma2"][:, None] * outlook.noise)
        return sample.beta @ rows.X.T, scale, outlook.df
