"""Advice about averages over models."""

import re

import numpy as np
import pandas as pd
from advice import (
    CLUSTER,
    PANEL,
    WIDE,
    bma,
    case,
    having,
    message_of,
    ols,
)

import bayesreg as br

AVERAGE = bma()
MANY = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 33))).add_prefix("v")
NOISE = pd.DataFrame(np.random.default_rng(2).normal(size=(120, 41))).add_prefix("v")
SUM = having(y=PANEL.x + PANEL.z)


def search(**options):
    """A search that is too short for its many equally good models."""
    return bma(
        "v0 ~ .", NOISE, **{"prior": br.GPrior(1), "model_prior": "uniform", "draws": 100} | options
    )


CASES = [
    case(
        '"zellner-siow"',
        lambda: bma(prior="ridge"),
        lambda: [
            bma(prior=p)
            for p in ("benchmark", "g", "hyper-g", "hyper-g/n", "zellner-siow", br.GPrior(100))
        ],
    ),
    case('as in "y ~ ."', lambda: bma("y ~ 1"), lambda: bma("y ~ .", WIDE)),
    case("Check the response", lambda: bma(data=having(y=1.0)), bma),
    case(
        "Take one of them out of `always`",
        lambda: bma("y ~ x + v + z", having(v=PANEL.x), always=["x", "v"]),
        lambda: bma("y ~ x + v + z", having(v=PANEL.x), always=["x"]),
    ),
    case("Give a list of some of: x, z", lambda: bma(always=["w"]), lambda: bma(always=["x"])),
    case("Average without it", lambda: bma(**CLUSTER), bma, lambda: ols(**CLUSTER)),
    case(
        'Use method="mcmc"',
        lambda: bma("v0 ~ .", MANY, method="enumerate"),
        lambda: bma("v0 ~ .", MANY, method="mcmc"),
        lambda: bma("v0 ~ .", MANY, method="enumerate", always=list(MANY)[4:]),
    ),
    case(
        "Fit with bayes_ols instead",
        lambda: bma("y ~ x + v", having(v=PANEL.x), always=["x"], method="mcmc"),
        ols,
    ),
    case("Name one that does", lambda: bma("y ~ C(g)", absorb="g"), bma),
    case(
        'prior="benchmark"',
        lambda: bma(data=SUM, prior="hyper-g"),
        lambda: bma(data=SUM, prior="benchmark"),
        lambda: bma("y ~ x + w", SUM, prior="hyper-g"),
    ),
    case(
        "Add + ", lambda: bma("y ~ x:g + x:C(firm > 5)"), lambda: bma("y ~ x:g + x:C(firm > 5) + x")
    ),
    case(
        "give p = m / T",
        lambda: br.Bernoulli(1),
        lambda: bma(model_prior=br.Bernoulli(1 / 2)),
        lambda: bma(always=["x"]),
    ),
    case("Use best_model().loo()", AVERAGE.loo, lambda: AVERAGE.best_model().loo()),
    case(
        "best_model().restrict(",
        lambda: AVERAGE.restrict("x > 2"),
        lambda: AVERAGE.best_model().restrict("x > 2"),
        lambda: AVERAGE.prob("z = 0"),
    ),
    case(
        "Call bma on the old and new rows",
        lambda: AVERAGE.update(PANEL),
        lambda: bma(data=pd.concat([PANEL, PANEL])),
    ),
    case("prior=GPrior(g)", AVERAGE.sensitivity, lambda: bma(prior=br.GPrior(10))),
    case(
        'fit.prior.prob("x != 0")',
        lambda: AVERAGE.prior.marginal("x"),
        lambda: np.isclose(AVERAGE.prior.prob("x != 0"), 0.5),
    ),
    case(
        'method="enumerate"',
        lambda: bma("y ~ x * z", method="mcmc").prior.prob("x != 0"),
        lambda: bma("y ~ x * z", method="enumerate").prior.prob("x != 0"),
    ),
    case(
        "Fit again with draws=",
        search,
        lambda: search(draws=int(re.search(r"draws=(\d+)", message_of(search))[1])),
        lambda: search(model_prior=br.Bernoulli(0.1), draws=None),
    ),
    case(
        "Use best_model()",
        lambda: bma(
            "y ~ x + z + v", having(y=PANEL.y + 5 * PANEL.z, v=PANEL.x + PANEL.z)
        ).median_model(),
        lambda: bma(
            "y ~ x + z + v", having(y=PANEL.y + 5 * PANEL.z, v=PANEL.x + PANEL.z)
        ).best_model(),
    ),
]
