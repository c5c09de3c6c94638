"""The classical statistics that stand beside the posterior: OLS, 2SLS, LIML, F and J."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.instruments.density import SandwichDensity
from bayesreg.instruments.likelihood import InstrumentedLikelihood
from bayesreg.instruments.reduced_form import ReducedForm
from bayesreg.likelihoods.sandwich.covariance import Residuals, estimate_meat
from bayesreg.linalg.triangular import inverse, triangle


class KClass(NamedTuple):
    """The estimator that takes X̂ = X − κ (first-stage residuals) as instruments for [W X].

    κ is 0 for OLS, 1 for 2SLS, and 1/(1 − the least root) for LIML.
    """

    form: ReducedForm
    kappa: float

    @classmethod
    def three(cls, form: ReducedForm) -> dict[str, "KClass"]:
        kappas = {"OLS": 0.0, "2SLS": 1.0, "LIML": 1 / form.roots[0][0]}
        return {name: cls(form, kappa) for name, kappa in kappas.items()}

    def _factor(self) -> tuple[Array, Array, Array]:
        """[W X] on the rows of the factor, and the QR decomposition of X̂."""
        p, k, _ = self.form.sizes
        regressors = np.delete(self.form.R[:, :-1], slice(p, p + k), axis=1)
        fitted = regressors.copy()
        fitted[p + k :] *= 1 - self.kappa
        return regressors, *np.linalg.qr(fitted)

    def estimates(self) -> Array:
        """The coefficients of the controls, and then those of the endogenous regressors."""
        regressors, Q, _ = self._factor()
        return np.asarray(np.linalg.solve(Q.T @ regressors, Q.T @ self.form.R[:, -1]))

    def standard_errors(self, likelihood: InstrumentedLikelihood) -> Array:
        """With the fit's kind of covariance, and corrected for degrees of freedom."""
        (p, _, m), form, whole = self.form.sizes, self.form, likelihood.columns.whole
        (regressors, Q, upper), b, df = self._factor(), self.estimates(), form.N - m
        bread = np.linalg.inv(Q.T @ regressors)
        s2 = float(np.sum((form.R[:, -1] - regressors @ b) ** 2) / df)
        if likelihood.errors.kind == "nonrobust":
            return np.asarray(np.sqrt(s2 * np.vecdot(bread, inverse(upper))))
        if self.kappa > 1:  # LIML's scores use the X̂ of 2SLS, as in linearmodels
            _, Q, own = self._replace(kappa=1.0)._factor()
            bread = bread @ inverse(upper).T @ own.T
        every, basis = np.zeros(len(whole.names)), np.zeros((len(whole.names), p + m))
        every[form.controls + form.endogenous] = b
        order = form.controls + form.instruments + form.endogenous
        basis[order] = inverse(form.R[:-1, :-1]) @ Q[:-1]
        residuals = Residuals(every, basis, whole.statistic.absorbed, df, s2)
        meat = estimate_meat(whole, residuals, *likelihood.errors).total
        return np.asarray(np.sqrt(np.maximum(np.vecdot(bread @ meat, bread), 0)))


def first_stage_f(likelihood: InstrumentedLikelihood) -> Array:
    """The F statistic of the instruments in each first stage, with any sandwich."""
    form = likelihood.form
    p, k, m = form.sizes
    fitted = form.R[p : p + k, p + k : -1]
    if likelihood.covariance is None:
        left = (form.R[p + k :, p + k : -1] ** 2).sum(axis=0)
        return np.asarray((fitted**2).sum(axis=0) / k / (left / (form.N - k)))
    regressors = np.linalg.inv(form.canonical[:m, :m]).T  # as combinations of the variates
    roots = np.tensordot(regressors, likelihood.covariance.root[:m, p:], 1)
    whitened = [z @ inverse(triangle(root.T)) for z, root in zip(fitted.T, roots, strict=True)]
    return np.asarray(np.square(whitened).mean(axis=1))


def cragg_donald_f(form: ReducedForm) -> float:
    """The first-stage F of the weakest combination of the regressors, for independent errors."""
    k, left = form.sizes[1], np.sum(form.residuals[:, 0] ** 2)
    return float((1 / left - 1) * (form.N - k) / k)


def overidentification(likelihood: InstrumentedLikelihood, start: Array) -> tuple[float, float]:
    """The least Anderson–Rubin statistic over all effects, as an F on k − m df, and its p-value.

    That is Basmann's test at LIML or, with a sandwich, Hansen's J with continuous updating. The
    search for it begins at the best of the effects in the rows of `start`.
    """
    form, density = likelihood.form, likelihood.density
    _, k, m = form.sizes
    if isinstance(density, SandwichDensity):
        from scipy.optimize import minimize

        t: Array = (start - form.effects.origin) @ np.linalg.inv(form.effects.basis).T
        best, unit = t[np.argmin(density.walds(t)[0])], np.ptp(np.quantile(t, [0.25, 0.75], 0), 0)

        def statistic_at(step: Array) -> float:
            return float(density.walds((best + unit * step)[None])[0][0])

        least = minimize(statistic_at, np.zeros(m)).fun
        df = density.covariance.df - density.step * (k - m) / k
        statistic = least / (k - m) * df / density.covariance.df
    else:
        df = form.N - k
        statistic = (1 / form.roots[0][0] - 1) * df / (k - m)
    return float(statistic), float(special.fdtrc(k - m, df, statistic))
