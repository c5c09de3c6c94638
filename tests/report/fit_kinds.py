"""One small fit of every kind, for tests that must hold for all of them."""

from functools import cache

import numpy as np

import bayesreg as br

FIRMS = br.datasets.load("grunfeld").assign(
    invest=lambda d: np.log(d["invest"]),
    value=lambda d: np.log(d["value"]),
    capital=lambda d: np.log(d["capital"]),
    weight=lambda d: 100.0 + d["year"] % 3 * 100,
)
FORMULA = "invest ~ value + capital"
PROPER = br.Conjugate(0, sd=2, nu=5, s2=0.3)
NAMED = {"value": (0.5, 0.5)}


def ols(prior="flat", data=FIRMS, **options):
    return br.bayes_ols(FORMULA, data, prior, draws=options.pop("draws", 2000), **options)


def arrays():
    X = np.column_stack([np.ones(len(FIRMS)), FIRMS["value"], FIRMS["capital"]])
    return br.ConjugateModel(FIRMS["invest"].to_numpy(), X, PROPER).fit()


def chunks():
    return (FIRMS[start : start + 50] for start in range(0, len(FIRMS), 50))


EXACT = {
    "flat": ols,
    "conjugate": lambda: ols(PROPER),
    "hyper-g": lambda: ols("hyper-g"),
    "ridge": lambda: ols("ridge"),
    "weights": lambda: ols(NAMED, weights="weight"),
    "absorb": lambda: ols("g", absorb="firm"),
    "cluster": lambda: ols(NAMED, cov_type="cluster", cov_kwds={"groups": "firm"}),
    "fixed": lambda: ols(PROPER).restrict("capital = 0.3"),
    "bounded": lambda: ols(PROPER).restrict("value > 0.8"),
    "cornered": lambda: ols(PROPER, draws=400).restrict("value > 0.8 & capital < 0.4"),
    "arrays": arrays,
    "chunks": lambda: ols(NAMED, chunks),
    "average": lambda: br.bma(FORMULA + " + year", FIRMS),
}
SAMPLED = {
    "t": lambda: ols(NAMED, errors="t"),
    "ar1": lambda: ols("g", errors=br.AR(1)),
    "ar2": lambda: ols(PROPER, errors=br.AR(2)),
    "heteroskedastic": lambda: ols("g", errors=br.Heteroskedastic("year")),
    "random": lambda: ols("g", errors=br.RandomIntercept("firm")),
    "two taus": lambda: ols("ridge", errors=br.RandomIntercept("firm")),
    "lasso": lambda: ols("lasso"),
    "horseshoe": lambda: ols("horseshoe"),
}
KINDS = EXACT | SAMPLED


@cache
def fit_of(kind):
    return KINDS[kind]()
