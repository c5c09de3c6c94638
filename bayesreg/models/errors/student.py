"""Student t errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesreg.design import Design, Rows
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.errors.lone_rows import with_lone_rows
from bayesreg.inference.errors.marginals import Bounded
from bayesreg.inference.errors.structure import Independent
from bayesreg.inference.least_squares import least_squares
from bayesreg.inference.outcome import Inference
from bayesreg.inference.sampling.student import LEAST_DF, StudentTarget, log_df_prior
from bayesreg.models.errors.base import PROPER_SIGMA, Reduced, RowLikelihood
from bayesreg.models.normal_errors import row_weights
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.protocol import Forecast, Outlook
from bayesreg.posterior.quadrature import Grid
from bayesreg.sufficient import triangle

#: Responses this many interquartile ranges out would cost the others digits.
_GROSS = 1e4


class HeavyTailed(RowLikelihood):
    """σ is the scale, and `df` is learnt if it is None."""

    def __init__(self, design: Design, df: float | None) -> None:
        super().__init__(design, f"Student t errors (df {'learnt' if df is None else f'= {df:g}'})")
        self.df = df

    def solve(self, reduced: Reduced) -> Inference:
        self._check_ties(reduced)
        reduced, flat = self._recentred(reduced), reduced.prior.flat
        structure = Independent(self.weighted_columns(reduced))
        found = reduced.sample(StudentTarget(structure, reduced.scales, len(flat), self.df))
        if self.df is None or self.df > 2:
            return found
        assert isinstance(found.posterior, Draws)
        X = reduced.reduce(self.xy)[:, :-1]
        return replace(found, posterior=with_lone_rows(found.posterior, X, flat, self.df))

    def _recentred(self, reduced: Reduced) -> Reduced:
        """Move the flat coefficients' origin back from where a gross outlier dragged it."""
        xy, flat = reduced.reduce(self.xy), reduced.prior.flat
        origin = np.where(flat, 0, reduced.frame.origin)
        y = xy[:, -1] - xy[:, :-1] @ origin
        low, high = np.quantile(y, [0.25, 0.75])
        tamed = y.clip(low - _GROSS * (high - low), high + _GROSS * (high - low))
        if low == high or not flat.any() or (tamed == y).all():
            return reduced
        rows = np.column_stack([xy[:, :-1][:, flat], tamed])
        origin[flat] = least_squares(triangle(rows), np.linalg.norm(rows, axis=0)).b
        return replace(reduced, frame=replace(reduced.frame, origin=origin))

    def _check_ties(self, reduced: Reduced) -> None:
        """As σ falls, s rows that r coefficients fit exactly gain σ^(r − s); the rest lose σ^df."""
        prior, xy = reduced.prior, reduced.reduce(self.xy)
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

    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        X, noise = rows.X[part], 1 / row_weights(rows)[part]
        if not obs:
            return lambda _: Outlook(X)
        return lambda given: Outlook(X, 0.0, noise, self.df or given["df"][:, None])

    def prior_parameters(self) -> Mapping[str, Distribution]:
        if self.df is not None:
            return {}
        return {"df": Bounded(Grid(log_df_prior, (0.0, 5.0), 0.2), LEAST_DF)}
