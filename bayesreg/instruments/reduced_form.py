"""The reduced form: the endogenous regressors X and the response y on the controls and instruments.

All of it is in the triangular factor of [W Z X y]. It is kept for m + 1 combinations [X̃ e] of
[X y] that are orthonormal net of W: e is the OLS residual, and X̃ are the canonical variates of X
on Z, weakest first. They have no units, and nor has t in

    β = OLS + C t,      y − Xβ = ‖OLS residual‖ · [X̃ e] ω,      ω = (−t, 1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import InstrumentedDesign
from bayesreg.exceptions import DataError, IdentificationError, listing
from bayesreg.inference.identification import normalise
from bayesreg.linalg.affine import AffineMap
from bayesreg.linalg.least_squares import LeastSquares
from bayesreg.linalg.triangular import inverse, triangle

#: Of a variate of length 1, what the instruments must leave unexplained to count as anything.
_LEAST_RESIDUAL = 1e-7


@dataclass(frozen=True, eq=False)
class ReducedForm:
    """The factor of [W Z X y], for p controls, k instruments and m endogenous regressors."""

    R: Array
    controls: list[int]  # positions in the whole design, without redundant dummies
    instruments: list[int]
    endogenous: list[int]
    N: int  # rows, less the controls and any absorbed effects

    @property
    def sizes(self) -> tuple[int, int, int]:
        """p, k and m."""
        return len(self.controls), len(self.instruments), len(self.endogenous)

    def less_direct_effect(self, effect: Array) -> "ReducedForm":
        """The reduced form of y − Z effect."""
        p, k, _ = self.sizes
        R = self.R.copy()
        R[:, -1] -= R[:, p : p + k] @ effect
        return ReducedForm(R, self.controls, self.instruments, self.endogenous, self.N)

    @cached_property
    def canonical(self) -> Array:
        """T, where [X̃ e] = [X y] T. Its signs are fixed, so that draws ignore the units."""
        p, k, m = self.sizes
        T = inverse(_positive(triangle(self.R[p:, p + k :])))
        residuals = self.R[p + k :, p + k :] @ T
        rotation = np.linalg.svd(residuals[:, :m])[2].T if m > 1 else np.ones((1, 1))
        rotation *= np.copysign(1, residuals[:, m] @ residuals[:, :m] @ rotation)
        return np.column_stack([T[:, :m] @ rotation, T[:, m]])

    @cached_property
    def variates(self) -> Array:
        """[X̃ e] on orthonormal axes: p that span W, k that span Z, and m + 1 for the residuals."""
        return np.asarray(self.R[:, -len(self.canonical) :] @ self.canonical)

    @property
    def residuals(self) -> Array:
        """The last m + 1 rows of the variates."""
        return self.variates[-len(self.canonical) :]

    @property
    def residual_length(self) -> float:
        """‖OLS residual‖."""
        return float(1 / self.canonical[-1, -1])

    @cached_property
    def effects(self) -> AffineMap:
        """β as a function of t."""
        T = self.canonical[:-1] * self.residual_length
        return AffineMap(-T[:, -1], T[:, :-1])

    @cached_property
    def roots(self) -> tuple[Array, Array]:
        """1 − r for each squared canonical correlation r of [X y] with Z, and its direction ω.

        The least r comes first, and its direction is LIML.
        """
        _, singular, directions = np.linalg.svd(self.residuals)
        return np.minimum(singular**2, 1), directions


def _positive(R: Array) -> Array:
    return np.asarray(R * np.copysign(1, R.diagonal())[:, None])


def reduced_form(design: InstrumentedDesign) -> ReducedForm:
    """The reduced form, or the reason why the instruments cannot identify the effects."""
    whole, structural = design.whole, design.structural
    endogenous, every = design.columns(design.endogenous), np.ones(len(structural.names), bool)
    columns = design.columns(design.controls + design.endogenous)
    instruments, N = design.columns(design.instruments), whole.statistic.free_rows
    _check_order(design, instruments, endogenous)
    if len(whole.names) >= N and whole.statistic.ols.rank + 1 >= N:
        raise DataError(
            f"{whole.statistic.n:,} rows are too few for these controls, instruments and "
            "endogenous regressors. Use fewer terms."
        )
    if whole.statistic.ols.row_space is not None:
        _check_endogenous(design, endogenous, columns)
        kept = normalise(structural.statistic, every, None, structural.intercept).substitution
        columns = columns if kept is None else [columns[j] for j in kept.free]
    controls = [j for j in columns if j not in endogenous]
    if whole.statistic.ols.row_space is not None:
        instruments = _independent_instruments(design, controls, instruments)
        _check_order(design, instruments, endogenous)
    R = _positive(triangle(whole.statistic.R[:, [*controls, *instruments, *endogenous, -1]]))
    form = ReducedForm(R, controls, instruments, endogenous, N - len(controls))
    _check_residuals(design, form)
    return form


def _fit_on(design: InstrumentedDesign, columns: list[int]) -> tuple[LeastSquares, Mask]:
    chosen = np.zeros(len(design.whole.names), bool)
    chosen[columns] = True
    return design.whole.statistic.ols_on(chosen), chosen


def _names(design: InstrumentedDesign, columns: list[int]) -> str:
    return listing([design.whole.names[j] for j in columns]) or "none"


def _check_order(design: InstrumentedDesign, instruments: list[int], endogenous: list[int]) -> None:
    if not endogenous:
        raise IdentificationError(
            "No endogenous regressor varies in these rows. Name one that does, or use bayes_ols."
        )
    if len(instruments) < len(endogenous):
        raise IdentificationError(
            f"There are too few instruments: {len(instruments)} ({_names(design, instruments)}) "
            f"for {len(endogenous)} endogenous ({_names(design, endogenous)}). Give at least one "
            "instrument for each endogenous regressor."
        )


def _check_endogenous(design: InstrumentedDesign, endogenous: list[int], among: list[int]) -> None:
    fit, chosen = _fit_on(design, among)
    if lost := [j for j in np.flatnonzero(chosen)[fit.dependent].tolist() if j in endogenous]:
        raise IdentificationError(
            f"The data cannot identify the effect of {_names(design, lost)}, which is collinear "
            "with the other regressors. Drop one of them."
        )


def _independent_instruments(
    design: InstrumentedDesign, controls: list[int], instruments: list[int]
) -> list[int]:
    """The instruments without redundant dummies. A whole term that is redundant is a mistake."""
    if _fit_on(design, controls + instruments)[0].row_space is None:
        return instruments
    kept: list[int] = []
    for j in instruments:
        if _fit_on(design, [*controls, *kept, j])[0].row_space is None:
            kept.append(j)
    for term in design.whole.terms:
        if term.columns[0] in instruments and not set(term.columns) & set(kept):
            raise IdentificationError(
                f"The instrument {term.name} is collinear with the controls or the other "
                "instruments, so it adds nothing to them. Drop it, or the term that repeats it."
            )
    return kept


def _check_residuals(design: InstrumentedDesign, form: ReducedForm) -> None:
    """Refuse if the controls and instruments fit some combination of [X y] exactly."""
    p, k, m = form.sizes
    fit, _ = _fit_on(design, form.controls + form.instruments + form.endogenous)
    net = np.linalg.norm(form.R[p:, p + k :], axis=0)
    left = form.R[p + k :, p + k : -1] / net[:m]
    least = left[0, 0] if m == 1 else np.linalg.svdvals(left)[-1]
    if fit.row_space is not None or least < _LEAST_RESIDUAL:
        directions = np.linalg.svd(left)[2]
        exact = np.array(form.endogenous)[np.abs(directions[-1]) > 1e-4].tolist()
        what = "a combination of " * (len(exact) > 1) + _names(design, exact)
        raise IdentificationError(
            f"The instruments and controls fit {what} exactly, so it is as exogenous as they are. "
            "Put it among the controls in place of an endogenous regressor and an instrument, and "
            "use bayes_ols if no endogenous regressor is left."
        )
    if fit.sse == 0 or form.R[-1, -1] < _LEAST_RESIDUAL * net[m]:
        raise IdentificationError(
            f"The regressors and instruments fit {design.whole.response} exactly, which leaves no "
            "error to model. Drop the term that is computed from the response."
        )
