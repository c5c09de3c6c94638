"""Advice about instrumental variables."""

import numpy as np
from advice import HAC, PANEL, case, ols

import bayesreg as br

RNG = np.random.default_rng(3)
DATA = PANEL.assign(q=RNG.normal(size=120), r=RNG.normal(size=120), one=1.0, pair=PANEL.index // 2)
DATA = DATA.eval("twice = 2 * r").eval("x = x + z + q + e").eval("y = y + x").eval("total = x + r")


def iv(formula="y ~ [x ~ z]", data=DATA, prior="flat", **options):
    return br.bayes_iv(formula, data, prior, **{"draws": 200} | options)


FIT = iv("y ~ w + [x ~ z]")
MANY = "y ~ [x ~ z + q + r + w]"
CASES = [
    case("Fit it with bayes_iv", lambda: ols("y ~ [x ~ z]", DATA), iv),
    case("names no instruments", lambda: iv("y ~ x"), iv, lambda: iv("y ~ w | x ~ z")),
    case(
        "Write the instruments once",
        lambda: iv("y ~ [x ~ z] + [r ~ q]"),
        lambda: iv("y ~ w + [x + r ~ z + q]"),
        lambda: iv("y ~ w | x + r ~ z + q"),
    ),
    case("both an instrument and a control", lambda: iv("y ~ w + [x ~ z + w]"), lambda: FIT),
    case(
        "is taken as exogenous",
        lambda: iv("y ~ w + x:w + [x ~ z]"),
        lambda: iv("y ~ w + [x + x:w ~ z + z:w]"),
    ),
    case(
        "whose columns already span it",
        lambda: iv("y ~ q:g + [x ~ z + q]"),
        lambda: iv("y ~ q:g + [x ~ z]"),
    ),
    case(
        "adds nothing to them",
        lambda: iv("y ~ q + [x ~ z + I(2 * q)]"),
        lambda: iv("y ~ q + [x ~ z]"),
    ),
    case("too few instruments", lambda: iv("y ~ [x + r ~ z]"), lambda: iv("y ~ [x + r ~ z + q]")),
    case("No endogenous regressor varies", lambda: iv("y ~ [C(one) ~ z]"), iv, ols),
    case("rows are too few", lambda: iv(MANY, DATA[:6]), lambda: iv(data=DATA[:6])),
    case("collinear with the other regressors", lambda: iv("y ~ r + [twice ~ z]"), iv),
    case(
        "fit twice exactly",
        lambda: iv("y ~ [twice ~ r]"),
        lambda: ols("y ~ twice", DATA),
    ),
    case(
        "fit a combination of x, r exactly",
        lambda: iv("y ~ [x + r ~ z + total]"),
        lambda: iv("y ~ total + [x ~ z]"),
    ),
    case("fit total exactly", lambda: iv("total ~ r + [x ~ z]"), lambda: iv("total ~ [x ~ z]")),
    case(
        "too few clusters",
        lambda: iv("y ~ [x ~ z + q + r + w + year]", cluster="firm"),
        lambda: iv(cluster="firm"),
        lambda: iv("y ~ [x ~ z + q + r + w + year]", cluster="pair"),
    ),
    case(
        "Too few clusters carry",
        lambda: iv("y ~ [x ~ z + I(firm == 2)]", cluster="firm"),
        lambda: iv(cluster="firm"),
    ),
    case("no HAC covariance", lambda: iv(**HAC), lambda: iv(cluster="firm")),
    case("bayes_iv cannot use", lambda: iv(prior="g"), iv, lambda: iv(prior={"x": (0, 5)})),
    case("Leave the controls out", lambda: iv(prior={"Intercept": (0, 1)}), iv),
    case(
        "is not a prior", lambda: iv(direct_effect=0.1), lambda: iv(direct_effect={"z": (0, 0.01)})
    ),
    case(
        "not an instrument",
        lambda: iv(direct_effect={"x": (0, 1)}),
        lambda: iv(direct_effect={"z": (0, 1)}),
    ),
    case(
        "restrict takes only inequalities in the effects",
        lambda: FIT.restrict("w > 0"),
        lambda: [FIT.restrict("x > 0"), FIT.prob("w > 0"), FIT.f_test("x = 0").pvalue],
    ),
    case(
        "before it is restricted",
        lambda: FIT.restrict("x > 0").endogeneity(),
        FIT.endogeneity,
    ),
    case(
        "sensitivity is not available with instruments",
        FIT.sensitivity,
        lambda: FIT.plot_coefficients(iv(prior={"x": (0, 5)}), iv(direct_effect={"z": (0, 1)})),
    ),
    case("loo has no meaning", FIT.loo, FIT.endogeneity),
    case(
        "compares with no other fit",
        lambda: br.compare(FIT, ols("y ~ w + x", DATA)),
        lambda: [FIT.bayes_factor("x = 0"), FIT.endogeneity()],
    ),
    case(
        "cannot be simulated",
        FIT.plot_predictive_check,
        lambda: FIT.first_stage.plot_predictive_check(),
    ),
    case(
        "no covariance",
        FIT.cov_params,
        lambda: [FIT.marginal("x + w").median(), FIT.f_test("x = 0, w = 0").pvalue, FIT.sample(5)],
    ),
    case(
        "a control's prior is flat",
        lambda: FIT.bayes_factor("w = 0"),
        lambda: [FIT.f_test("w = 0").pvalue, FIT.prob("w > 0")],
    ),
    case(
        "but not both",
        lambda: FIT.bayes_factor("x = 1 & x > 0"),
        lambda: [FIT.bayes_factor("x = 1"), FIT.bayes_factor("x > 0")],
    ),
]
