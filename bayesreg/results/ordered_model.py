"""statsmodels' ordered model, whose own Hessian takes minutes when the columns are many."""

import numpy as np
from statsmodels.miscmodels import ordinal_model
from statsmodels.tools.numdiff import approx_fprime

from bayesreg._util.arrays import Array


class OrderedModel(ordinal_model.OrderedModel):  # type: ignore[misc]
    """The same model with an analytic score, of which the Hessian takes differences."""

    def score(self, params: Array) -> Array:
        params, k = np.asarray(params), self.exog.shape[1]
        cuts, eta = self.transform_threshold_params(params), self.exog @ params[:k]
        ends = cuts[self.endog] - eta, cuts[self.endog + 1] - eta
        probability = self.prob(*ends) + 1e-20  # as in its log likelihood
        lower, upper = (self.pdf(end) / probability for end in ends)
        in_cuts = np.bincount(self.endog, upper)[:-1] - np.bincount(self.endog, lower)[1:]
        # The parameters are the first cut point and the log of each gap, which moves all above it.
        in_gaps = in_cuts[::-1].cumsum()[::-1] * np.append(1, np.exp(params[k + 1 :]))
        return np.append((lower - upper) @ self.exog, in_gaps)

    def hessian(self, params: Array) -> Array:
        sizes = np.append(np.abs(self.exog).max(axis=0), np.ones(self.k_levels - 1))
        steps = 1e-5 / np.where(sizes > 0, sizes, 1)
        hessian = approx_fprime(np.asarray(params), self.score, steps, centered=True)
        return np.asarray((hessian + hessian.T) / 2).reshape(len(steps), -1)
