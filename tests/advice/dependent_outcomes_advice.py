"""Advice about sandwiches and random intercepts in binary and count models."""

import numpy as np
import pandas as pd
from advice import case

import bayesreg as br

_RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": _RNG.normal(size=90), "g": np.arange(90) // 9, "t": np.arange(90) % 9})
DATA["b"] = (DATA.x + _RNG.normal(size=90) > 0) * 1
DATA["sure"], DATA["row"] = DATA.b * (DATA.t < 2), DATA.index
BY_GROUP = {"errors": br.RandomIntercept("g"), "draws": 1000}
LATER = pd.DataFrame({"g": 0, "t": [9, 10], "b": np.nan})


def logit(formula="b ~ x", *prior, **options):
    return br.bayes_logit(formula, DATA, *prior, **options)


def dynamic():
    return logit("b ~ lag(b)", time="t", unit="g", **BY_GROUP)


CASES = [
    case(
        "name a column whose groups have several rows",
        lambda: logit(errors=br.RandomIntercept("row")),
        lambda: logit(**BY_GROUP),
    ),
    case(
        "or use cluster= for robust intervals",
        lambda: logit(errors="t"),
        lambda: logit(**BY_GROUP),
        lambda: logit(cluster="g"),
    ),
    case(
        "a different label for each row",
        lambda: logit(cov_type="HC3"),
        lambda: logit(cov_type="HC1"),
        lambda: logit(cluster="row"),
    ),
    case(
        "state a prior on it and leave cluster= out",
        lambda: logit("b ~ x + sure", cluster="g"),
        lambda: logit("b ~ x", cluster="g"),
        lambda: logit("b ~ x + sure", {"sure": (0, 2.5)}),
    ),
    case(
        "Use bayes_poisson with cluster=",
        lambda: br.bayes_negbin("b ~ x", DATA, cluster="g"),
        lambda: br.bayes_poisson("b ~ x", DATA, cluster="g"),
    ),
    case("For loo, fit without it", lambda: logit(cluster="g").loo(), lambda: logit().loo().elpd),
    case(
        "statsmodels has no CR2 for this model",
        lambda: logit(cluster="g").to_statsmodels(),
        lambda: logit(cluster="g").compare_mle(),
    ),
    case(
        "for that of the pooled model",
        lambda: logit(**BY_GROUP).compare_mle(),
        lambda: logit().compare_mle(),
    ),
    case(
        "predict one period at a time",
        lambda: dynamic().predict(LATER),
        lambda: dynamic().predict(LATER.assign(b=1)),
    ),
]
