"""Student t errors: εᵢ = σ tᵢ/√wᵢ, where tᵢ has `df` degrees of freedom."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from bayesreg.design import Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.bounded import Bounded
from bayesreg.distributions.grid import Grid
from bayesreg.exceptions import IdentificationError, PriorError, warn
from bayesreg.inference.base import Inference, Regression
from bayesreg.inference.mcmc.fit import sample_posterior
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.spectrum import Coordinates
from bayesreg.inference.whitening import Independent
from bayesreg.likelihoods.error_model import PROPER_SIGMA, IndependentErrors
from bayesreg.likelihoods.linear import SIGMA2, row_weights
from bayesreg.likelihoods.student.density import LEAST_DF, USUAL, DfPrior
from bayesreg.likelihoods.student.lone_rows import with_lone_rows
from bayesreg.likelihoods.student.target import StudentTarget
from bayesreg.linalg.least_squares import least_squares
from bayesreg.linalg.triangular import triangle
from bayesreg.posterior.base import Conditional, LinearPredictive, Parameter
from bayesreg.posterior.draws import Draws
from bayesreg.priors.values import number

#: Responses this many interquartile ranges out would cost the others digits.
_GROSS = 1e4


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(IndependentErrors):
    """Heavy-tailed errors with scale σ, so that outliers lose their pull.

    Parameters
    ----------
    df : float, optional
        The degrees of freedom. Left out, they are learnt under the prior 2 + gamma(shape, rate).
    shape, rate : float, optional
        Those of that prior, whose mean is 2 + shape/rate. By default they are 2 and 0.1. A shape of
        1, which is the least, makes it exponential.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors=br.StudentT())
    >>> fit.prob("df < 10") > 0.9
    True
    """

    df: float | None = None
    _: KW_ONLY
    shape: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        for name, value in self._arguments().items():
            self._store(name, number(name, value))
        if self.df is not None and (self.shape or self.rate):
            raise PriorError(
                "df fixes the degrees of freedom, and shape and rate give them a prior. Write "
                "StudentT(df=4), or StudentT(shape=1, rate=0.1)."
            )
        if self._df_prior.shape < 1:
            raise PriorError(
                "A shape under 1 gives df an infinite density at 2. For a belief in heavy tails, "
                "use StudentT(shape=1, rate=0.5)."
            )

    @property
    def _df_prior(self) -> DfPrior:
        return DfPrior(self.shape or USUAL.shape, self.rate or USUAL.rate)

    @property
    def description(self) -> str:
        if self.shape or self.rate:
            return "Student t errors (df ~ 2 + gamma({:g}, rate {:g}))".format(*self._df_prior)
        return f"Student t errors (df {'learnt' if self.df is None else f'= {self.df:g}'})"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (SIGMA2,) if self.df is not None else (SIGMA2, Parameter("df", (LEAST_DF, np.inf)))

    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        self._check_ties(regression)
        coords, flat = self._recentred(regression, coords), regression.prior.flat
        rows = Independent(self.weighted_columns(regression, coords))
        scales = PriorVariances.of(regression.prior, regression.posterior_df)
        target = StudentTarget(rows, scales, len(flat), self.df, self._df_prior)
        found = sample_posterior(target, regression, coords)
        if target.search.doubtful:
            warn(
                f"With df = {self.df:g} the posterior has several modes, which fit different rows. "
                "The draws cover those that were found, but with so many coefficients others "
                'may have been missed. Use errors="t", which learns df and keeps it above 2.'
            )
        elif target.search.tangled:
            warn(
                "The posterior has many modes, in which rows of high leverage take turns at being "
                "the outliers. The draws cover those that were found, but others may have been "
                "missed. Drop the terms that rest on a few rows, or give them a tighter prior."
            )
        if self.df is None or self.df > 2:
            return found
        assert isinstance(found.posterior, Draws)
        X = regression.columns(self.xy)[:, :-1]
        return replace(found, posterior=with_lone_rows(found.posterior, X, flat, self.df))

    def _recentred(self, regression: Regression, coords: Coordinates) -> Coordinates:
        """Move the flat coefficients' origin back from where a gross outlier dragged it."""
        xy, flat = regression.columns(self.xy), regression.prior.flat
        origin = np.where(flat, 0, coords.origin)
        y = xy[:, -1] - xy[:, :-1] @ origin
        low, high = np.quantile(y, [0.25, 0.75])
        tamed = y.clip(low - _GROSS * (high - low), high + _GROSS * (high - low))
        if low == high or not flat.any() or (tamed == y).all():
            return coords
        rows = np.column_stack([xy[:, :-1][:, flat], tamed])
        origin[flat] = least_squares(triangle(rows), np.linalg.norm(rows, axis=0)).b
        return replace(coords, origin=origin)

    def _check_ties(self, regression: Regression) -> None:
        """Refuse so many tied responses that the posterior is improper.

        As σ falls, s rows that r coefficients fit exactly gain σ^(r − s); each other loses σ^df.
        """
        prior, xy = regression.prior, regression.columns(self.xy)
        if prior.nu > 0:
            return
        # A prior that shrinks with σ holds its coefficients at their means.
        free = np.append(prior.flat | (not prior.scaled), True)
        xy[:, -1] -= xy[:, :-1] @ np.where(free[:-1], 0, prior.mean)
        values, counts = np.unique(xy[:, -1], return_counts=True)
        tied = xy[xy[:, -1] == values[counts.argmax()]][:, free]
        s, n, df = len(tied), len(xy), self.df or LEAST_DF
        if s < df * (n - s):
            return
        fit = least_squares(triangle(tied), np.linalg.norm(tied, axis=0))
        if fit.sse == 0 and s - fit.rank >= df * (n - s):
            raise IdentificationError(
                f"{s:,} of the {n:,} responses tie, so under Student t errors with df as low as "
                f"{df:g}, sigma runs to zero and the posterior is improper. Give sigma^2 a prior, "
                f'as in {PROPER_SIGMA}, or use errors="normal".'
            )

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        X, noise = rows.X[part], 1 / row_weights(rows)[part]
        if not obs:
            return lambda _: LinearPredictive(X)
        return lambda given: LinearPredictive(X, 0.0, noise, self.df or given["df"][:, None])

    def prior_parameters(self) -> Mapping[str, Distribution]:
        if self.df is not None:
            return {}
        prior = self._df_prior
        mode, step = float(np.log(prior.shape / prior.rate)), min(0.2, prior.shape**-0.5 / 2)
        return {"df": Bounded(Grid(prior.log_density, (mode, mode), step), LEAST_DF)}
