"""Advice about priors, error models and what the data identify."""

import numpy as np
import pandas as pd
from advice import (
    BELIEF,
    CLUSTER,
    ERRORS,
    HAC,
    PANEL,
    SERIES,
    WIDE,
    case,
    chunks,
    having,
    ols,
    quietly,
)

import bayesreg as br

PROPER = br.Conjugate(0, V=1, nu=3, s2=1)
SIGMA = br.Conjugate(nu=1, s2=1)
RANDOM = br.RandomIntercept("firm")
ARRAYS = PANEL.y.to_numpy(), np.column_stack([np.ones(120), PANEL.x])
COPY = having(v=2 * PANEL.x)
LEVELS = having(y=PANEL.x + PANEL["size"])
TIED = having(y=PANEL.y.where(PANEL.index % 10 == 0, 0))
SPLIT = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 5)), columns=[*"abcdy"])
SPLIT = pd.concat([SPLIT.assign(y=SPLIT.y + 20), SPLIT.assign(y=-SPLIT.y - 20)], ignore_index=True)
# Each of three dummies has a row of its own, and they share a row that disagrees with those.
TANGLE = having(
    **{name: PANEL.index.isin([0, row]) * 1.0 for row, name in enumerate("abc", 1)},
    y=PANEL.y + 60 * (PANEL.index == 0),
)
LINED = having(y=PANEL.y.where(PANEL.index % 20 == 0, PANEL.x))
RARE = having(v=np.where(PANEL.index == 0, "c", np.where(PANEL.index % 2, "a", "b")))
BY_LEVEL = br.Heteroskedastic("v")
THREE = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
LONE = having(v=PANEL.firm == 0).astype({"v": float})


def note_in(summary):
    """A note in a summary, raised so that it is treated like any other message."""
    raise br.BayesRegError(" ".join(str(summary).split()))


def stated(prior):
    return ols(prior=prior)


CASES = [
    # Identification
    case(
        "in place of absorb",
        lambda: ols("y ~ x + size", absorb="firm"),
        lambda: ols(absorb="firm"),
        lambda: ols("y ~ x + size:x", absorb="firm"),
        lambda: ols("y ~ x + size", errors=RANDOM),
    ),
    case(
        "cov_type",
        lambda: ols("y ~ x + size", absorb="firm", **CLUSTER),
        lambda: ols("y ~ x + size:x", absorb="firm", **CLUSTER),
        lambda: ols("y ~ x + size", errors=RANDOM),
    ),
    case(
        "state a belief such as prior={'",
        lambda: ols("y ~ x + v", COPY),
        lambda: ols("y ~ x", COPY),
        lambda: [ols("y ~ x + v", COPY, {"v": (0, 1)}, errors=e) for e in ["normal", *ERRORS]],
    ),
    case("Drop", lambda: ols("y ~ x + v", COPY, **CLUSTER), lambda: ols("y ~ x", COPY, **CLUSTER)),
    case(
        'prior="ridge"',
        lambda: ols("y ~ .", WIDE),
        lambda: ols("y ~ x1", WIDE),
        lambda: ols("y ~ .", WIDE, "ridge"),
        lambda: ols("y ~ .", WIDE, PROPER),
    ),
    case(
        "Use fewer terms",
        lambda: ols("y ~ .", WIDE, "g"),
        lambda: ols("y ~ x1", WIDE, "g"),
        lambda: ols("y ~ .", WIDE, PROPER),
    ),
    case(
        "no cov_type",
        lambda: ols("y ~ .", WIDE, cov_type="HC1"),
        lambda: ols("y ~ x1", WIDE, cov_type="HC1"),
        lambda: ols("y ~ .", WIDE, PROPER),
    ),
    case(
        "Use fewer terms",
        lambda: ols("y ~ .", WIDE, SIGMA),
        lambda: ols("y ~ x1", WIDE, SIGMA),
        lambda: ols("y ~ .", WIDE, PROPER),
    ),
    case(
        "prior=Conjugate(nu=1, s2=1)",
        lambda: ols("v ~ x", COPY),
        lambda: ols("v ~ x", COPY, SIGMA),
        lambda: ols("v ~ x", chunks(COPY), SIGMA, absorb="firm"),
    ),
    case(
        "no cov_type", lambda: ols("v ~ x", COPY, cov_type="HC1"), lambda: ols("v ~ x", COPY, SIGMA)
    ),
    case(
        "Check that the response varies",
        lambda: ols("v ~ x", having(v=1.0)),
        lambda: ols("v ~ x", having(v=1.0), SIGMA),
    ),
    case(
        "compare_ols() and sensitivity()",
        lambda: note_in(ols(prior={"x": (-5, 0.1)}).summary()),
        lambda: ols(prior={"x": (-5, 0.1)}).compare_ols(),
        lambda: ols(prior={"x": (-5, 0.1)}).sensitivity(),
    ),
    case(
        "no rows are repeated",
        lambda: ols("y ~ .", pd.concat([WIDE[:4]] * 2), "ridge"),
        lambda: ols("y ~ .", WIDE[:4], "ridge"),
        lambda: ols("y ~ .", pd.concat([WIDE[:4]] * 2), br.Conjugate(0, V=1, nu=1, s2=1)),
    ),
    case(
        'prior="ridge"',
        lambda: ols("y ~ .", WIDE, br.Normal(0, sd=1)),
        lambda: ols("y ~ x1", WIDE, br.Normal(0, sd=1)),
        lambda: ols("y ~ .", WIDE, br.Normal(0, sd=1, nu=1, s2=1)),
    ),
    case(
        "Write y ~ C(g)", lambda: ols("y ~ 0 + C(g)", prior="g"), lambda: ols("y ~ C(g)", prior="g")
    ),
    # cov_type
    case(
        "Use one or the other",
        lambda: ols(errors=RANDOM, **CLUSTER),
        lambda: ols(errors=RANDOM),
        lambda: ols(**CLUSTER),
    ),
    case(
        "prior={'x': (mean, sd)}",
        lambda: ols(prior="g", **CLUSTER),
        lambda: ols(prior=BELIEF, **CLUSTER),
        lambda: ols(prior="g", errors=RANDOM),
    ),
    case(
        "Leave them out",
        lambda: ols(prior=br.Normal(0, sd=2, nu=3, s2=1), **CLUSTER),
        lambda: ols(prior=br.Normal(0, sd=2), **CLUSTER),
        lambda: stated(br.Normal(0, sd=2, nu=3, s2=1)),
    ),
    case(
        'cov_type="HC1"',
        lambda: ols(cov_type="robust"),
        lambda: ols(cov_type="HC1"),
        lambda: ols(cov_type="HC3"),
    ),
    case(
        "{'groups': 'firm'}",
        lambda: ols(cov_type="cluster", cov_kwds="firm"),
        lambda: ols(**CLUSTER),
    ),
    case("as in cov_kwds=", lambda: ols(cov_type="cluster"), lambda: ols(**CLUSTER)),
    case(
        "as in cov_kwds=", lambda: ols(data=SERIES, cov_type="HAC"), lambda: ols(data=SERIES, **HAC)
    ),
    case(
        "choose the cov_type that does",
        lambda: ols(cov_kwds={"groups": "firm"}),
        lambda: ols(**CLUSTER),
    ),
    case(
        "use finer clusters or cov_type='HC1'",
        lambda: ols("y ~ x + z + w", prior=br.Normal(0, sd=2), **THREE),
        lambda: ols("y ~ x + z + w", prior=BELIEF, **THREE),
        lambda: ols("y ~ x + z + w", prior=br.Normal(0, sd=2), **CLUSTER),
        lambda: ols("y ~ x + z + w", prior=br.Normal(0, sd=2), cov_type="HC1"),
    ),
    case(
        "Leave it out of the prior",
        lambda: ols("y ~ x + v", LONE, {"v": (0, 1)}, **CLUSTER),
        lambda: quietly(ols, "y ~ x + v", LONE, BELIEF, **CLUSTER).prob("x > 0"),
        lambda: ols("y ~ x + v", LONE, {"v": (0, 1)}),
    ),
    case(
        "Ask about coefficients that have an interval",
        lambda: quietly(ols, "y ~ x + v", LONE, **CLUSTER).prob("v > 0"),
        lambda: quietly(ols, "y ~ x + v", LONE, **CLUSTER).prob("x > 0"),
    ),
    case(
        "One-way clusters",
        lambda: ols(
            "y ~ x + C(g) + C(year)", cov_type="cluster", cov_kwds={"groups": ["firm", "year"]}
        ),
        lambda: ols("y ~ x + C(g) + C(year)", **CLUSTER),
    ),
    case(
        "For robust standard errors use cluster= or cov_type=",
        lambda: ols(errors="HC1"),
        lambda: ols(cov_type="HC1"),
        lambda: ols(errors=br.StudentT(df=4)),
    ),
    # Error models
    case(
        "C(firm)",
        lambda: ols(absorb="firm", errors="t"),
        lambda: ols("y ~ x + C(firm)", errors="t"),
        lambda: ols(absorb="firm"),
    ),
    case(
        "C(g)", lambda: ols(absorb="g", errors=RANDOM), lambda: ols("y ~ x + C(g)", errors=RANDOM)
    ),
    case(
        'Pass one frame, or use errors="normal"',
        lambda: ols(data=chunks(), errors="t"),
        lambda: ols(errors="t"),
        lambda: ols(data=chunks()),
    ),
    case(
        "Name regressors",
        lambda: ols(errors=br.Heteroskedastic("y")),
        lambda: ols(errors=br.Heteroskedastic("x")),
    ),
    case(
        "Drop it from Heteroskedastic",
        lambda: ols(data=having(v=1.0), errors=br.Heteroskedastic("z + v")),
        lambda: ols(errors=br.Heteroskedastic("z")),
    ),
    case(
        "Merge that level with another, or drop it",
        lambda: ols("y ~ v", RARE, errors=BY_LEVEL),
        lambda: ols("y ~ v", RARE.replace({"v": {"c": "a"}}), errors=BY_LEVEL),
        lambda: ols("y ~ v", RARE[1:], errors=BY_LEVEL),
    ),
    case(
        "unreliable. Merge that level with another",
        lambda: ols(data=pd.concat([RARE, RARE[:1]]), errors=BY_LEVEL),
        lambda: ols(data=pd.concat([RARE, RARE[:1]]).replace({"v": {"c": "a"}}), errors=BY_LEVEL),
    ),
    case(
        "Name at least one",
        lambda: ols(errors=br.Heteroskedastic("1")),
        lambda: ols(errors=br.Heteroskedastic("z")),
    ),
    case(
        '"z1 + log(z2)"',
        lambda: br.Heteroskedastic(["z", "w"]),
        lambda: ols(errors=br.Heteroskedastic("z + log(w)")),
    ),
    case(
        "Put the groups in a column",
        lambda: br.RandomIntercept(PANEL.firm),
        lambda: ols(errors=RANDOM),
    ),
    case('use errors="normal"', lambda: br.AR(0), lambda: ols(errors="normal")),
    case(
        "Conjugate(nu=1, s2=1)",
        lambda: ols(data=LEVELS, errors=RANDOM),
        lambda: ols(data=LEVELS, prior=SIGMA, errors=RANDOM),
    ),
    case(
        "responses tie",
        lambda: ols(data=TIED, errors="t"),
        lambda: ols(data=TIED, prior=SIGMA, errors="t"),
        lambda: ols(data=TIED),
    ),
    case(
        "exactly on one line",
        lambda: ols(data=LINED, errors="t"),
        lambda: ols(data=LINED, prior=SIGMA, errors="t"),
    ),
    case(
        "may have been missed",
        lambda: ols("y ~ .", SPLIT, errors=br.StudentT(0.5), draws=2000),
        lambda: ols("y ~ .", SPLIT, errors="t"),
    ),
    case(
        "take turns at being the outliers",
        lambda: ols("y ~ x + a + b + c", TANGLE, errors="t"),
        lambda: ols("y ~ x", TANGLE, errors="t"),
        lambda: ols("y ~ x + a + b + c", TANGLE, dict.fromkeys("abc", (0, 1)), errors="t"),
    ),
    case(
        "Add errors=RandomIntercept",
        lambda: ols().random_effects,
        lambda: pd.DataFrame(ols(errors=RANDOM).random_effects),
    ),
    case(
        "several times as many draws",
        lambda: ols(prior="horseshoe", draws=100),
        lambda: ols(prior="horseshoe", draws=4000),
    ),
    # Priors
    case(
        "For arrays, use NormalModel",
        lambda: br.FlatModel(*ARRAYS, prior={"x1": (0, 1)}),
        lambda: br.NormalModel(*ARRAYS, prior={"x1": (0, 1)}).fit(),
        lambda: br.ConjugateModel(*ARRAYS, prior=PROPER).fit(),
        lambda: br.GPriorModel(*ARRAYS, prior="g").fit(),
        lambda: br.ShrinkageModel(*ARRAYS, prior="ridge").fit(),
    ),
    case(
        "picks the model class",
        lambda: br.ConjugateModel.from_formula("y ~ x", PANEL, prior="lasso"),
        lambda: stated("lasso"),
    ),
    case(
        "pass errors=StudentT()", lambda: stated(br.StudentT()), lambda: ols(errors=br.StudentT())
    ),
    case("Call it: Ridge()", lambda: stated(br.Ridge), lambda: stated(br.Ridge())),
    case("Call it: AR(...)", lambda: ols(errors=br.AR), lambda: ols(data=SERIES, errors=br.AR(1))),
    case(
        "call its as_prior()",
        lambda: stated(ols().posterior),
        lambda: stated(ols().posterior.as_prior()),
    ),
    case(
        "Did you mean 'ridge'",
        lambda: stated("rigde"),
        lambda: stated("ridge"),
        lambda: stated(BELIEF),
    ),
    case("such as (0.08, 0.02)", lambda: stated({"x": 1}), lambda: stated({"x": (0.08, 0.02)})),
    case(
        "Lasso(shape=1, rate=1)",
        lambda: br.Lasso(shape=1),
        lambda: stated(br.Lasso(scale=1)),
        lambda: stated(br.Lasso(shape=1, rate=1)),
    ),
    case("Give sd or V", lambda: br.Conjugate(0, V=1, sd=1), lambda: stated(br.Conjugate(0, V=1))),
    case(
        "Add sd= or V=",
        lambda: br.Conjugate(1),
        lambda: stated(br.Conjugate(1, V=1)),
        lambda: stated(br.Conjugate(1, sd=1, nu=3, s2=1)),
        lambda: stated(br.Conjugate()),
    ),
    case("Give nu", lambda: br.Conjugate(s2=1), lambda: stated(SIGMA)),
    case(
        "Add it to sd",
        lambda: stated(br.Normal({"x": 1, "Intercept": 1}, sd={"x": 1})),
        lambda: stated(br.Normal({"x": 1}, sd={"x": 1})),
    ),
    case(
        "omit its name",
        lambda: stated(br.Normal(0, sd={"x": 1e200})),
        lambda: stated(br.Normal(0, sd={"Intercept": 1})),
    ),
    case(
        "omit its name",
        lambda: stated(br.Normal({"x": np.inf}, sd=1)),
        lambda: stated({"Intercept": (0, 1)}),
    ),
    case(
        'fit.restrict("x = 0")',
        lambda: stated({"x": (0, 0)}),
        lambda: ols().restrict("x = 0").params["x"] == 0,
    ),
    case(
        "use fit.restrict(...)",
        lambda: stated(br.Normal(0, cov=np.ones((2, 2)))),
        lambda: ols().restrict("x = Intercept"),
    ),
    case(
        "Give V, or use Normal",
        lambda: br.Conjugate(0, sd=1),
        lambda: stated(br.Conjugate(0, V=1)),
        lambda: stated(br.Normal(0, sd=1)),
    ),
    case(
        "Give one of scale",
        lambda: br.Conjugate.from_inverse_gamma(shape=3),
        lambda: stated(br.Conjugate.from_inverse_gamma(shape=3, scale=2)),
    ),
    case(
        "Give each name once",
        lambda: stated(br.Normal(0, sd=pd.Series([1, 1], ["x", "x"]))),
        lambda: stated(br.Normal(0, sd=pd.Series([1], ["x"]))),
    ),
    case(
        "Give it once",
        lambda: ols("y ~ I(x + z)", prior={"I(x+z)": (0, 1), "I(x + z)": (0, 1)}),
        lambda: ols("y ~ I(x + z)", prior={"I(x+z)": (0, 1)}),
    ),
    case(
        "leave the name out",
        lambda: stated(br.Normal(0, sd={"x": 1, "Intercept": np.nan})),
        lambda: stated(br.Normal(0, sd={"x": 1})),
    ),
    case(
        "Give one for each in that order",
        lambda: stated(br.Normal(0, sd=[1, 1, 1])),
        lambda: stated(br.Normal(0, sd=[1, 1])),
    ),
    case("Did you mean 'x'", lambda: stated({"X ": (0, 1)}), lambda: stated(BELIEF)),
]
