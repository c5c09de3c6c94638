"""Student t errors."""

from collections.abc import Mapping

import numpy as np

from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.errors.marginals import Bounded
from bayesreg.inference.errors.structure import Independent
from bayesreg.inference.least_squares import least_squares
from bayesreg.inference.outcome import Inference
from bayesreg.inference.sampling.student import LEAST_DF, StudentTarget, log_df_prior
from bayesreg.models.errors.base import PROPER_SIGMA, Problem, RowLikelihood, weights_of
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.protocol import Forecast, Outlook
from bayesreg.posterior.quadrature import Grid
from bayesreg.sufficient import triangle


class HeavyTailed(RowLikelihood):
    """σ is the scale, and `df` is learnt if it is None."""

    def __init__(self, design: Design, df: float | None) -> None:
        super().__init__(design, f"Student t errors (df {'learnt' if df is None else f'= {df:g}'})")
        self.df = df

    def solve(self, problem: Problem) -> Inference:
        self._check_ties(problem)
        structure = Independent(self.weighted_columns(problem))
        k = len(problem.prior.flat)
        return problem.sample(StudentTarget(structure, problem.scales, k, self.df))

    def _check_ties(self, problem: Problem) -> None:
        """As σ falls, s rows that r coefficients fit exactly gain σ^(r − s); the rest lose σ^df."""
        prior, xy = problem.prior, problem.reduce(self.xy)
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
                f"{df:g}, σ runs to zero and the posterior is improper. Give σ² a proper prior, "
                f'as in {PROPER_SIGMA}, or use errors="normal".'
            )

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        X, noise = rows.X[part], 1 / weights_of(rows)[part]
        if not obs:
            return lambda _: Outlook(X)
        return lambda given: Outlook(X, 0.0, noise, self.df or given["df"][:, None])

    def prior_parameters(self) -> Mapping[str, Distribution]:
        if self.df is not None:
            return {}
        return {"df": Bounded(Grid(log_df_prior, (0.0, 5.0), 0.2), LEAST_DF)}
