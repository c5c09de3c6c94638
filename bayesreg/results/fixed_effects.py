"""The absorbed effects, recovered from the posterior of the slopes.

Only sums of one effect of each factor are identified. As with dummies, each factor after the first
has its first level at zero, in every connected part of the panel, and the first takes the constant.
"""

import numpy as np
import pandas as pd
import scipy

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import BLOCK
from bayesreg.design import Design
from bayesreg.design.formula.levels import sorting
from bayesreg.exceptions import BayesRegError, suggest
from bayesreg.likelihoods.problem import Solution
from bayesreg.linalg.laplacian import Matrix
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.posterior.base import LinearPredictive
from bayesreg.results.views import COLUMNS, describe


def absorbed_effects(design: Design) -> AbsorbedEffects:
    """The design's absorbed effects, which it must have."""
    if design.statistic.absorbed is None:
        raise BayesRegError('This fit has no fixed effects. Absorb some, as in "y ~ x | firm".')
    return design.statistic.absorbed


def _contrasts(design: Design) -> dict[str, tuple[pd.Index, Matrix]]:
    """Each factor's sorted levels, and their effects as combinations of any one solution's."""
    dummies, factors = absorbed_effects(design).dummies, design.absorbed_levels
    orders = [sorting(levels) for levels in factors.values()]
    identity = scipy.sparse.eye_array(sum(dummies.sizes), format="csr")
    rows = [identity[span] for span in dummies.spans]
    for f in range(1, len(rows)):
        own, of_first = dummies.components(0, f), np.empty(dummies.sizes[0], np.intp)
        of_first[dummies.cells[0]] = own[dummies.cells[f]]
        bases = rows[f][orders[f][np.unique(own[orders[f]], return_index=True)[1]]]
        rows[0], rows[f] = rows[0] + bases[of_first], rows[f] - bases[own]
    each = zip(factors.items(), orders, rows, strict=True)
    return {name: (levels[order], own[order]) for (name, levels), order, own in each}


def _given_slopes(solution: Solution, contrasts: Matrix) -> tuple[Array, Array, Mask]:
    """The effects as Aβ + shift, and those that the data do not identify."""
    absorbed = absorbed_effects(solution.problem.likelihood.design)
    offsets, estimability = contrasts @ absorbed.effects, solution.problem.estimability
    A, unknown = -offsets[:, :-1], np.zeros(len(offsets), dtype=bool)
    if len(absorbed.dummies.sizes) > 2:
        unknown |= ~absorbed.dummies.identifies(contrasts)
    if not estimability.complete:
        unknown |= estimability.lacks_estimate(A)
    return A, offsets[:, -1], unknown


def effect_means(solution: Solution) -> "dict[str, pd.Series[float]]":
    """The posterior means of each factor's effects."""
    means = {}
    for name, (levels, contrasts) in _contrasts(solution.problem.likelihood.design).items():
        A, shift, unknown = _given_slopes(solution, contrasts)
        values = np.where(unknown, np.nan, A @ solution.posterior.centre() + shift)
        means[name] = pd.Series(values, levels, name=name)
    return means


def effect_table(solution: Solution, factor: str, alpha: float) -> pd.DataFrame:
    """One factor's effects, in the columns of `summary_frame`."""
    design = solution.problem.likelihood.design
    if not isinstance(factor, str) or factor not in (factors := _contrasts(design)):
        hint = suggest(factor, design.absorbed_levels)
        raise BayesRegError(f"The fit absorbs {design.absorbed}, not {factor!r}.{hint}")
    if solution.problem.likelihood.cov_type != "nonrobust":
        raise BayesRegError(
            "Robust and clustered errors give the spread of the slopes, not of absorbed effects. "
            "Use fit.fixed_effects for their means, or put the factor in the formula, as C(year)."
        )
    levels, contrasts = factors[factor]
    A, shift, unknown = _given_slopes(solution, contrasts)
    table = np.full((len(levels), len(COLUMNS)), np.nan)
    base = abs(contrasts).sum(axis=1) == 0
    table[base] = 0.0
    free = np.flatnonzero(~unknown & ~base)
    noise, start, size = absorbed_effects(design).dummies.variances(contrasts[free]), 0, 16
    while start < len(free):
        part = slice(start, start + size)
        mean = LinearPredictive(A[free[part]], shift[free[part]], noise[part])
        distribution = solution.posterior.predictive(lambda _, mean=mean: mean)  # type: ignore[misc]
        table[free[part]] = describe(distribution, alpha)
        start, size = start + size, max(BLOCK // (distribution.pieces + A.shape[1]), 16)
    return pd.DataFrame(table, levels, COLUMNS)
