"""Advice about binary, count, censored and ordered responses."""

import numpy as np
import pandas as pd
from advice import PANEL, WIDE, case, having, ols

import bayesreg as br

DATA = having(
    b=lambda d: (d.e + d.x > 0) * 1,
    count=lambda d: np.floor(np.exp(d.e / 2 + 1)),
    cut=lambda d: d.y.clip(0),
    sure=lambda d: d.b * (d.g == "a"),
    one=1.0,
)
FEW = having(WIDE, b=[0, 1], cut=[0, 0, 0, 0, 0, 0, 1.0, 2.5])
PROPER = br.Normal(0, sd=1)
WHOLE = br.Normal(0, sd=1, nu=4, s2=1)


def logit(formula="b ~ x", data=DATA, *prior):
    return br.bayes_logit(formula, data, *prior)


def poisson(formula="count ~ x", data=DATA, **options):
    return br.bayes_poisson(formula, data, **options)


def mostly_lone_rows(prior="flat", **options):
    rng, groups = np.random.default_rng(0), np.r_[0:25, 0:475]
    data = pd.DataFrame(rng.normal(size=(500, 15))).add_prefix("x")
    data["b"] = data.x0 + rng.normal(size=475)[groups] > rng.logistic(size=500)
    return br.bayes_logit("b ~ . - g", data.assign(g=groups), prior, draws=2000, **options)


CASES = [
    case(
        "too small to tell tau",
        lambda: mostly_lone_rows(errors=br.RandomIntercept("g")),
        lambda: mostly_lone_rows(cluster="g"),
        lambda: mostly_lone_rows(br.Normal(0, sd=0.5), errors=br.RandomIntercept("g")),
    ),
    case(
        "which binary and count models take",
        lambda: logit().random_effects,
        lambda: br.bayes_logit("b ~ x", DATA, errors=br.RandomIntercept("firm")).random_effects,
    ),
    case(
        "prior={'sure': (0, 2.5)}",
        lambda: logit("b ~ x + sure"),
        lambda: logit("b ~ x + sure", DATA, {"sure": (0, 2.5)}),
    ),
    case(
        "say what success is",
        lambda: logit("g ~ x"),
        lambda: logit("I(g == 'b') ~ x"),
    ),
    case(
        "Code it as 0 or 1",
        lambda: logit("b ~ x", having(DATA, b="no")),
        lambda: logit("b ~ x", having(DATA, b=0), PROPER),
    ),
    case(
        "pass its denominator as exposure=",
        lambda: poisson("I(count / w) ~ x"),
        lambda: poisson(exposure="w"),
    ),
    case(
        "Give the true limits",
        lambda: br.bayes_tobit("I(cut - 1) ~ x", DATA),
        lambda: br.bayes_tobit("I(cut - 1) ~ x", DATA, left=-1, right=None),
    ),
    case("With no censoring", lambda: br.bayes_tobit("y ~ x", PANEL, left=None), ols),
    case(
        "cannot identify sigma",
        lambda: br.bayes_tobit("cut ~ x1 + x2", FEW),
        lambda: br.bayes_tobit("cut ~ x1 + x2", FEW, WHOLE),
    ),
    case(
        "whose order is unknown",
        lambda: br.bayes_ordered("g ~ x", DATA),
        lambda: br.bayes_ordered(
            "g ~ x", DATA.assign(g=pd.Categorical(DATA.g, categories=[*"bac"], ordered=True))
        ),
    ),
    case("For a continuous response", lambda: br.bayes_ordered("y ~ x", DATA), ols),
    case(
        "the cut points already provide",
        lambda: br.bayes_ordered("count ~ x + one", DATA),
        lambda: br.bayes_ordered("count ~ x", DATA),
        lambda: br.bayes_ordered("count ~ x + one", DATA, PROPER),
    ),
    case(
        "there are only 8 rows",
        lambda: logit("b ~ . - cut", FEW),
        lambda: logit("b ~ . - cut", FEW, PROPER),
    ),
    case(
        "Leave them out", lambda: logit("b ~ x", DATA, WHOLE), lambda: logit("b ~ x", DATA, PROPER)
    ),
    case(
        "pass exposure= for the new rows",
        lambda: poisson(exposure=DATA.w.to_numpy()).predict({"x": [0]}),
        lambda: poisson(exposure=DATA.w.to_numpy()).predict({"x": [0]}, exposure=2),
        lambda: poisson(exposure="w").predict({"x": [0], "w": [2]}),
    ),
    case(
        "in different units",
        lambda: logit().bayes_factor(ols("b ~ x", DATA)),
        lambda: logit().bayes_factor(br.bayes_probit("b ~ x", DATA)),
        lambda: logit().predict(DATA) - ols("b ~ x", DATA).predict(DATA),
    ),
    case(
        "If those are censored, pass left=5.0",
        lambda: br.bayes_tobit("I(cut + 5) ~ x", DATA),
        lambda: br.bayes_tobit("I(cut + 5) ~ x", DATA, left=5.0),
    ),
    case(
        "each one number",
        lambda: br.bayes_tobit("cut ~ x", DATA, left="w"),
        lambda: br.bayes_tobit("cut ~ x", DATA, left=0),
    ),
    case(
        "not overdispersed",
        lambda: br.bayes_negbin("b ~ 1", DATA).to_statsmodels(),
        lambda: br.bayes_negbin("b ~ 1", DATA).compare_mle().mle_coef,
        lambda: poisson("b ~ 1").to_statsmodels(),
    ),
    case(
        "cannot invert",
        lambda: logit("b ~ x + I(0 * x)", DATA, PROPER).to_statsmodels(),
        lambda: logit("b ~ x + I(0 * x)", DATA, PROPER).compare_mle().loc["x"],
    ),
    case(
        "on different scales",
        lambda: logit().bayes_factor(poisson("b ~ x")),
        lambda: br.compare(logit(), poisson("b ~ x"), method="loo"),
    ),
]
