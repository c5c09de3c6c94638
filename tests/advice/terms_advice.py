"""Advice about terms, joint tests and statsmodels' own fits."""

import numpy as np
import pandas as pd
from advice import CLUSTER, HAC, PANEL, SERIES, bma, case, having, ols, quietly

import bayesreg as br

TWO = having(h=["p", "q", "r", "s"])
BOTH = "y ~ x + z"
FEW = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
RARE = having(rare=lambda d: d.g.mask(d.index == 0, "once"))
MANY = pd.DataFrame({"firm": np.arange(15_000) // 2, "x": np.sin(np.arange(15_000))}).assign(
    y=lambda d: np.cos(d.index**2)
)
CENSORED = having(y=PANEL.y.clip(lower=0))
LEVELS = ["g[T.b]", "g[T.c]"]

CASES = [
    case(
        "Name one of them",
        lambda: ols("y ~ g").marginal("g"),
        lambda: ols("y ~ g").marginal("g[T.b]").mean(),
    ),
    case(
        "Compare each by itself",
        lambda: ols("y ~ g + h", TWO).restrict("g = h = 0"),
        lambda: ols("y ~ g + h", TWO).restrict("g = 0 & h = 0"),
    ),
    case(
        "its own row and column",
        lambda: ols("y ~ g", prior=br.Normal(cov=pd.DataFrame([[1]], ["g"], ["g"]))),
        lambda: ols("y ~ g", prior=br.Normal(cov=pd.DataFrame(np.eye(2), LEVELS, LEVELS))),
    ),
    case(
        "probability 0 whatever the data",
        lambda: ols().prob("x = 0"),
        lambda: [ols(**options).f_test("x = 0").pvalue for options in ({}, CLUSTER)],
        lambda: ols(prior={"x": (0, 1)}).bayes_factor("x = 0"),
        lambda: ols().prob("abs(x) < 0.01"),
    ),
    case(
        "only coefficients can be restricted",
        lambda: ols(data=SERIES, errors=br.AR(1)).restrict("rho1 > 0"),
        lambda: ols(data=SERIES, errors=br.AR(1)).prob("rho1 > 0"),
        lambda: ols().marginal("sigma").interval(0.95),
    ),
    case(
        "A test takes equalities",
        lambda: ols(BOTH).f_test("x > 0"),
        lambda: ols(BOTH).prob("x > 0"),
        lambda: ols(BOTH).marginal("z / x").interval(0.95),
    ),
    case(
        "Give R a column",
        lambda: ols(BOTH).f_test([[1, 0]]),
        lambda: ols(BOTH).f_test(([[0, 1, 0]], [2])).pvalue,
    ),
    case(
        "Give each quantity one value",
        lambda: ols().f_test("x = 0, x = 1"),
        lambda: ols().f_test("x = 1").pvalue,
    ),
    case(
        "nothing to test",
        lambda: ols().restrict("x = 1").f_test("x = 1"),
        lambda: ols().f_test("x = 1").pvalue,
    ),
    case(
        "on or beyond a bound",
        lambda: ols(BOTH).restrict("z > 0").f_test("z = 0"),
        lambda: ols(BOTH).f_test("z = 0").pvalue,
    ),
    case(
        "Test only coefficients",
        lambda: quietly(ols, "y ~ rare", RARE, cov_type="HC1").f_test("rare"),
        lambda: (
            quietly(ols, "y ~ rare", RARE, cov_type="HC1").f_test("rare[T.b], rare[T.c]").pvalue
        ),
    ),
    case(
        "Test fewer at a time",
        lambda: ols("y ~ x + z + w", **FEW).f_test("x, z, w"),
        lambda: ols("y ~ x + z + w", **FEW).f_test("x, z").pvalue,
    ),
    case(
        "no F test in an average",
        lambda: bma().f_test("x = 0, z = 0"),
        lambda: bma().prob("x = 0 & z = 0"),
        lambda: bma().inclusion_probs,
    ),
    case(
        "An average has no flat terms",
        lambda: bma(prior=br.GPrior(flat="x")),
        lambda: bma(always=["x"]),
        lambda: bma(absorb="g"),
    ),
    case("for each pair", lambda: ols().t_test_pairwise, lambda: ols(BOTH).t_test("x = z").pvalue),
    case("the larger fit", lambda: ols().compare_f_test, lambda: ols(BOTH).f_test("z = 0").pvalue),
    case(
        "Use to_statsmodels()",
        lambda: ols().get_influence,
        lambda: ols().to_statsmodels().get_influence().hat_matrix_diag,
        lambda: ols().to_statsmodels().outlier_test(),
    ),
    case(
        "not the maximum likelihood fit",
        lambda: bma().aic,
        lambda: bma().bayes_factor(ols(prior="g")),
        lambda: ols(errors="t").loo(),
        lambda: bma().to_statsmodels(classical=True).aic,
    ),
    case(
        "classical=True",
        lambda: ols(data=SERIES.drop(index=9), time="year", **HAC).to_statsmodels(),
        lambda: ols(data=SERIES.drop(index=9), time="year", **HAC).to_statsmodels(classical=True),
        lambda: ols(data=PANEL, errors=br.RandomIntercept("firm")).to_statsmodels(classical=True),
    ),
    case(
        "statsmodels has no fit with a tobit",
        lambda: br.bayes_tobit("y ~ x", CENSORED, left=0).to_statsmodels(),
        lambda: br.bayes_tobit("y ~ x", CENSORED, left=0).compare_mle(),
    ),
    case(
        "With instruments, use compare_ols()",
        lambda: br.bayes_iv("y ~ [x ~ z]", having(z=PANEL.x + PANEL.z)).to_statsmodels,
        lambda: br.bayes_iv("y ~ [x ~ z]", having(z=PANEL.x + PANEL.z)).compare_ols(),
    ),
    case(
        "Rescale the largest",
        lambda: ols("y ~ x + I(z * 1e18)").to_statsmodels(),
        lambda: ols("y ~ x + z").to_statsmodels(),
    ),
    case(
        "a sample of the rows or groups",
        lambda: ols(data=MANY, absorb="firm").to_statsmodels(),
        lambda: ols(data=MANY[MANY.firm < 50], absorb="firm").to_statsmodels(),
    ),
]
