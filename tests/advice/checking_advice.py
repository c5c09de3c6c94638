"""The advice of predictive checks, of the prior's own numbers, and of `method=`."""

import numpy as np
from advice import PANEL, case, having, ols

import bayesreg as br

PROPER = br.Conjugate(0, V=1, nu=5, s2=1)
COUNTS = having(n=[0, 1, 2], far=PANEL.x * 1000)


def pvalue(fit):
    return fit.prior.predictive_pvalue(np.mean, replicates=50)


CASES = [
    case(
        "The absorbed effects of firm have a flat prior",
        lambda: pvalue(ols("y ~ x | firm", prior=PROPER)),
        lambda: pvalue(ols("y ~ x + C(firm)", prior=PROPER)),
    ),
    case(
        "The cut points have a flat prior",
        lambda: pvalue(br.bayes_ordered("n ~ x", COUNTS, br.Normal(0, sd=1))),
        lambda: pvalue(br.bayes_probit("I(n > 0) ~ x", COUNTS, br.Normal(0, sd=1))),
    ),
    case(
        "simulated from it overflow",
        lambda: pvalue(br.bayes_poisson("n ~ far", COUNTS, br.Normal(0, sd=1))),
        lambda: pvalue(br.bayes_poisson("n ~ far", COUNTS, br.Normal(0, sd=[1, 0.001]))),
    ),
    case(
        "mean describes a prior with no restriction",
        lambda: ols(prior=br.Normal(0, sd=1, nu=5, s2=1)).prior.V,
        lambda: ols(prior=br.Normal(0, sd=1, nu=5, s2=1)).prior.summary(),
    ),
    case(
        "alternates between beta and sigma^2",
        lambda: ols(errors="t", method="gibbs"),
        lambda: ols(errors="t").diagnostics(),
    ),
]
