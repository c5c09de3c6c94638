"""The advice of predictive checks, known parameters, the likelihood and `method=`."""

import numpy as np
from advice import PANEL, WIDE, bma, case, having, ols

import bayesreg as br

PROPER = br.Conjugate(0, V=1, nu=5, s2=1)
COUNTS = having(n=[0, 1, 2], far=PANEL.x * 1000)


def pvalue(fit):
    return fit.prior.predictive_pvalue(np.mean, replicates=50)


def instrumented():
    return br.bayes_iv("y ~ [x ~ v]", having(v=PANEL.x + PANEL.z))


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
    case(
        "Give sigma2 alone",
        lambda: br.Normal(sigma2=1, nu=5, s2=1),
        lambda: ols(prior=br.Normal(sigma2=1)),
        lambda: ols(prior=br.Normal(nu=5, s2=1)),
    ),
    case(
        "A known sigma2 is for",
        lambda: ols(prior=br.Normal(sigma2=2), errors="t"),
        lambda: abs(ols(prior=br.Normal(nu=1e6, s2=2), errors="t").sigma2.mean() - 2) < 0.01,
    ),
    case(
        "normal given sigma^2 only",
        lambda: ols(prior="ridge").posterior.given(1),
        lambda: ols(prior="ridge").sample(5),
    ),
    case(
        "shades the shortest interval",
        lambda: ols().plot(shade="x > 0", kind="hpd"),
        lambda: ols().plot(shade=0.95, kind="hpd"),
    ),
    case(
        "loglike takes a finite number",
        lambda: ols(errors="t").model.loglike([1, 2]),
        lambda: ols(errors="t").model.loglike(ols(errors="t").sample(1).iloc[0]),
    ),
    case(
        "The likelihood with instruments",
        lambda: instrumented().model.loglike([1, 2]),
        lambda: instrumented().plot(likelihood=True),
    ),
    case(
        "cannot be scaled to a density",
        lambda: ols("y ~ .", WIDE, "ridge").plot("x1", likelihood=True),
        lambda: ols("y ~ .", WIDE, "ridge").plot("x1"),
    ),
    case("have no joint density", lambda: bma().plot_joint("x", "z"), lambda: bma().plot("z")),
    case(
        "weigh rows by their residuals",
        lambda: ols().robustness_weights,
        lambda: ols(errors="t").robustness_weights,
    ),
    case(
        "df fixes the degrees of freedom",
        lambda: br.StudentT(4, rate=1),
        lambda: ols(errors=br.StudentT(df=4)),
        lambda: ols(errors=br.StudentT(shape=1, rate=0.1)),
    ),
    case(
        "A shape under 1",
        lambda: br.StudentT(shape=0.5),
        lambda: ols(errors=br.StudentT(shape=1, rate=0.5)),
    ),
    case("a and b must be", lambda: br.AR(1, a=1), lambda: ols(errors=br.AR(1, a=8, b=2))),
]
