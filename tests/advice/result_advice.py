"""Advice about the questions put to a fit, or to several fits."""

import pickle

import numpy as np
import pandas as pd
import statsmodels.api as sm
from advice import (
    BELIEF,
    CLUSTER,
    PANEL,
    bma,
    case,
    having,
    ols,
    quietly,
    same,
)
from matplotlib.figure import Figure
from statsmodels.iolib.summary2 import summary_col

import bayesreg as br

BOTH = "y ~ x + z"
FIT, SMALL = ols(BOTH), ols()
G, SMALL_G = ols(BOTH, prior="g"), ols(prior="g")
STATED = ols(BOTH, prior=br.Conjugate(0, sd=2, nu=5, s2=1))
ROBUST = ols(BOTH, prior={"z": (0, 1)}, **CLUSTER)
AVERAGE = bma()
COMPLETE = PANEL.dropna(subset=["gap"])
LONE = having(v=PANEL.index == 0).astype({"v": float})
MANY = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 33))).add_prefix("v")
EDITED = pd.DataFrame({"y": PANEL.y.tolist(), "z": [*PANEL.z[1::-1], *PANEL.z[2:]]})
TWINS = pd.DataFrame({"log(a)": PANEL.x, "np.log(a)": PANEL.z})
FAR = having(x=PANEL.x.mask(PANEL.index == 0, 30))
ALONE = having(firm=PANEL.firm.mask(PANEL.index == 0, 99))
NESTED = having(v=PANEL.firm > 5)
RANDOM = br.RandomIntercept("firm")


CASES = [
    # Names from statsmodels and R
    case("drop .fit()", lambda: FIT.fit(), lambda: FIT),
    case("pickle", lambda: FIT.save, lambda: same(pickle.loads(pickle.dumps(FIT)), FIT)),
    case('cov_type="HC3"', lambda: FIT.HC3_se, lambda: ols(cov_type="HC3"), lambda: ols(**CLUSTER)),
    case("Use params", lambda: FIT.coef, lambda: FIT.params),
    case("Use resid", lambda: FIT.residuals, lambda: [FIT.resid, AVERAGE.resid]),
    case("Use cov_params()", lambda: FIT.vcov, FIT.cov_params, AVERAGE.cov_params),
    case(
        'conf_int(kind="hpd")',
        lambda: FIT.hdi,
        lambda: FIT.conf_int(kind="hpd"),
        lambda: AVERAGE.conf_int(kind="hpd"),
    ),
    case(
        "FlatModel(y, X).fit()",
        lambda: br.OLS,
        ols,
        lambda: br.FlatModel(PANEL.y, PANEL[["x"]]).fit(),
    ),
    case(
        "Use statsmodels' own",
        lambda: br.add_constant,
        lambda: same(br.FlatModel(PANEL.y, sm.add_constant(PANEL.x)).fit(), SMALL),
        lambda: f"{FIT.params['x']:.4f}" in str(summary_col([FIT, SMALL])),
    ),
    case("Use datasets.load(name)", lambda: br.load, lambda: br.datasets.load("houses")),
    # Quantities and statements
    case("Pass it to prob()", lambda: FIT.marginal("x > 0"), lambda: FIT.prob("x > 0")),
    case(
        "pass it to marginal()",
        lambda: FIT.prob("x"),
        lambda: FIT.prob("x > 0"),
        lambda: FIT.marginal("x").mean(),
    ),
    case(
        "draws of sample()",
        lambda: FIT.marginal("x + " * 30_000 + "x"),
        lambda: FIT.sample(10)["x"] * 30_001,
    ),
    case(
        "flatter",
        lambda: FIT.marginal("(" * 300 + "x" + ")" * 300),
        lambda: FIT.marginal("x").mean(),
    ),
    case(
        "join comparisons with & or |",
        lambda: FIT.prob("(x > 0) + (z > 0) > 1"),
        lambda: FIT.prob("x > 0 & z > 0"),
    ),
    case(
        "spell it exactly",
        lambda: br.FlatModel(PANEL.y, TWINS).fit().prob("numpy.log(a) > 0"),
        lambda: br.FlatModel(PANEL.y, TWINS).fit().prob("np.log(a) > 0"),
    ),
    case(
        "Write numbers without commas", lambda: FIT.prob("x > 1,000"), lambda: FIT.prob("x > 1000")
    ),
    case(
        'prob("abs(a) < 0.01")',
        lambda: ROBUST.prob("z = 0"),
        lambda: ROBUST.bayes_factor("z = 0"),
        lambda: ols(BOTH, prior={"z": (0, 1)}).bayes_factor("z = 0"),
        lambda: FIT.prob("abs(z) < 0.01"),
    ),
    case(
        'fit.restrict("x > 0")',
        lambda: FIT.marginal("log(z)").mean(),
        lambda: FIT.restrict("z > 0").marginal("log(z)").mean(),
    ),
    case(
        "write 0.95",
        lambda: FIT.marginal("x").interval(95),
        lambda: FIT.marginal("x").interval(0.95),
    ),
    case(
        "pass 0.95",
        lambda: FIT.marginal("x").interval(0.05),
        lambda: FIT.marginal("x").interval(0.95),
    ),
    case("pass alpha=0.05", lambda: FIT.conf_int(0.95), lambda: FIT.conf_int(alpha=0.05)),
    case(
        "Multiply a ratio out",
        lambda: FIT.restrict("z / x > 0.1"),
        lambda: FIT.restrict("z > 0.1 * x"),
        lambda: FIT.prob("z / x > 0.1"),
    ),
    case("as an equality", lambda: FIT.restrict("x >= 1 & x <= 1"), lambda: FIT.restrict("x = 1")),
    case(
        "state it as an equality",
        lambda: ols(prior=BELIEF).restrict("x > 1e7"),
        lambda: ols(prior=BELIEF).restrict("x = 1e7"),
    ),
    case(
        "with normal errors",
        lambda: ols(errors="t").restrict("x > 3"),
        lambda: SMALL.restrict("x > 3"),
    ),
    case(
        "Drop the term from the formula",
        lambda: ols(BOTH, prior="lasso").restrict("z = 0"),
        lambda: br.compare(ols(BOTH, prior="lasso"), ols(prior="lasso"), method="loo").iloc[:, 0],
    ),
    case("fit.sample(size)", FIT.diagnostics, lambda: FIT.sample(5)),
    case(
        "Use fit.params and fit.cov_params()",
        lambda: ROBUST.posterior.as_prior(),
        lambda: [ROBUST.params, ROBUST.cov_params()],
    ),
    case(
        "Pass prior=fit.model.prior",
        lambda: ols(BOTH, prior=STATED.restrict("x > 0").prior),
        lambda: ols(BOTH, prior=STATED.restrict("x > 0").model.prior).restrict("x > 0"),
    ),
    case(
        "state a proper prior",
        lambda: FIT.prior.prob("x > 0"),
        lambda: np.isclose(STATED.prior.prob("x > 0"), 0.5),
        lambda: ols(prior=br.Normal(0, sd=2, nu=5, s2=1)).prior.prob("x > 0"),
    ),
    case(
        "With cov_type, use Normal",
        lambda: ROBUST.prior.prob("x > 0"),
        lambda: np.isclose(ols(prior=br.Normal(0, sd=2), **CLUSTER).prior.prob("x > 0"), 0.5),
    ),
    # Comparisons
    case(
        'Use method="loo"',
        lambda: br.compare(FIT, SMALL, method="waic"),
        lambda: br.compare(FIT, SMALL, method="loo").iloc[:, 0],
    ),
    case("compare(*fits)", lambda: br.compare([G, SMALL_G]), lambda: br.compare(*[G, SMALL_G])),
    case(
        "Leave prior_probs out",
        lambda: br.compare(G, SMALL_G, method="loo", prior_probs=[1, 1]),
        lambda: br.compare(G, SMALL_G, method="loo").iloc[:, 0],
    ),
    case(
        "data.dropna(subset=",
        lambda: ols("y ~ x + gap", prior="g").bayes_factor(SMALL_G),
        lambda: ols("y ~ x + gap", COMPLETE, "g").bayes_factor(ols("y ~ x", COMPLETE, "g")),
        lambda: ols("y ~ x + gap", prior="g").bayes_factor("gap = 0"),
    ),
    case(
        "fit both to the same one",
        lambda: ols("w ~ x", prior="g").bayes_factor(G),
        lambda: SMALL_G.bayes_factor(G),
    ),
    case(
        "give the edited one a new name",
        lambda: ols("y ~ z", EDITED, "g").bayes_factor(G),
        lambda: ols("y ~ v", having(v=EDITED.z), "g").bayes_factor(G),
    ),
    case(
        "compares only with its own restrictions",
        lambda: ROBUST.bayes_factor(ols(**CLUSTER)),
        lambda: ROBUST.bayes_factor("z = 0"),
    ),
    case(
        'method="fractional"',
        lambda: FIT.bayes_factor(SMALL),
        lambda: ols(BOTH, prior={"z": (0, 1)}).bayes_factor(SMALL),
        lambda: G.bayes_factor(SMALL_G),
        lambda: [FIT.bayes_factor(SMALL, method=m) for m in ("bic", "fractional")],
    ),
    case(
        "Give both priors nu and s2",
        lambda: STATED.bayes_factor(ols(prior=br.Conjugate(0, V=1))),
        lambda: STATED.bayes_factor(ols(prior=STATED.model.prior)),
        lambda: STATED.bayes_factor(ols(prior=br.Conjugate(0, V=1)), method="bic"),
    ),
    case(
        "see fit.sensitivity(other)",
        lambda: ols(BOTH, prior={"z": (0, 1e6)}).bayes_factor("z = 0"),
        lambda: G.bayes_factor("z = 0"),
        lambda: quietly(ols(BOTH, prior={"z": (0, 1e6)}).sensitivity, "z = 0"),
    ),
    case(
        'Use fewer terms, or prior="g"',
        lambda: ols(BOTH, PANEL[:4]).bayes_factor("z = 0", method="fractional"),
        lambda: ols(BOTH, PANEL[:4], "g").bayes_factor("z = 0"),
    ),
    case(
        'method="exact"',
        lambda: FIT.bayes_factor("z > 0", method="bic"),
        lambda: STATED.bayes_factor("z > 0", method="exact"),
    ),
    case(
        "Use fit.prob(...)",
        lambda: FIT.bayes_factor("z > 0"),
        lambda: FIT.prob("z > 0"),
        lambda: ols(BOTH, prior={"z": (0, 1)}).bayes_factor("z > 0"),
    ),
    case(
        "Fit it and pass that fit", lambda: G.bayes_factor("y ~ x"), lambda: G.bayes_factor(SMALL_G)
    ),
    case(
        "as in scales=[0.5, 2]",
        lambda: G.sensitivity([0.5, 2]),
        lambda: G.sensitivity(scales=[0.5, 2]),
    ),
    case("Fit with a prior", FIT.sensitivity, lambda: ols(prior=BELIEF).sensitivity()),
    case(
        "Give numbers", lambda: G.sensitivity(scales=[]), lambda: G.sensitivity(scales=[0.5, 1, 2])
    ),
    case(
        "Fit without it, or model",
        ROBUST.loo,
        FIT.loo,
        lambda: ols(errors=RANDOM).loo(),
        lambda: ols(errors=br.Heteroskedastic("z")).loo(),
    ),
    case(
        "Refit without each of them",
        lambda: ols(data=FAR, errors=br.StudentT(df=30)).loo(),
        lambda: (
            ols(data=FAR[1:], errors=br.StudentT(df=30)).get_prediction(FAR[:1]).logpdf(FAR.y[:1])
        ),
    ),
    case(
        "Drop those rows from the data",
        lambda: ols(BOTH, ALONE, absorb="firm").bayes_factor(
            ols(data=ALONE, absorb="g"), method="fractional"
        ),
        lambda: ols(BOTH, ALONE[1:], absorb="firm").bayes_factor(
            ols(data=ALONE[1:], absorb="g"), method="fractional"
        ),
    ),
    case(
        "unless the errors are AR",
        lambda: quietly(ols, BOTH, prior="horseshoe", draws=100).bayes_factor(G),
        lambda: ols(BOTH, prior="horseshoe").bayes_factor(G),
        lambda: quietly(quietly(ols, BOTH, prior="horseshoe", draws=100).loo),
    ),
    case(
        "Drop such rows",
        lambda: ols("y ~ x + v", LONE).loo(),
        lambda: ols("y ~ x", LONE[1:]).loo(),
        lambda: ols("y ~ x + v", LONE, {"v": (0, 1)}).loo(),
    ),
    # Plots
    case(
        "Use at=",
        lambda: quietly(ols, "y ~ x + v + C(firm)", NESTED).plot_prediction(
            "x", at={"v": True, "firm": 0}
        ),
        lambda: quietly(ols, "y ~ x + v + C(firm)", NESTED).plot_prediction(
            "x", at={"v": False, "firm": 0}
        ),
    ),
    case(
        "Pass as many axes as panels",
        lambda: FIT.plot(ax=Figure().subplots()),
        lambda: FIT.plot("x", ax=Figure().subplots()),
        FIT.plot,
    ),
    case(
        "plot('a - b', shade=(0, None))",
        lambda: FIT.plot(shade="x > z"),
        lambda: FIT.plot("x - z", shade=(0, None)),
    ),
    case(
        "add that to params",
        lambda: FIT.plot("x", shade="z > 0"),
        lambda: FIT.plot(["x", "z"], shade="z > 0"),
    ),
    case(
        "use plot_coefficients()",
        lambda: ols("v0 ~ .", MANY).plot([f"v1 + {i}" for i in range(500)]),
        lambda: ols("v0 ~ .", MANY).plot_coefficients(),
    ),
    case(
        "draws any quantity",
        lambda: FIT.plot_coefficients(params=["x - z"]),
        lambda: FIT.plot("x - z"),
    ),
    case(
        "pass params=[...]",
        lambda: FIT.plot_coefficients(FIT.params),
        lambda: FIT.plot_coefficients(params=["x"]),
    ),
    case("fit.plot() draws the posterior", FIT.plot_trace, FIT.plot, lambda: FIT.sample(5)),
    case(
        "Give a value to hold it at",
        lambda: FIT.plot_prediction("x", at={"z": np.nan}),
        lambda: FIT.plot_prediction("x", at={"z": 1}),
    ),
]
