"""Advice about formulas and the functions in them."""

import numpy as np
import pandas as pd
from advice import PANEL, SERIES, case, chunks, having, ols, same

import bayesreg as br

SPACED = PANEL.rename(columns={"x": "my x"})
MANY = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 16))).add_prefix("v")
IDS = pd.concat([PANEL] * 200, ignore_index=True).assign(id=lambda d: d.index // 2)
BIG = having(n=PANEL.firm * 10**9)


def high(v):
    return (v > 0).astype(int)


def whole(v):
    return v.astype(int)


def backwards(v):
    return v.sort_values().reset_index(drop=True).rename(lambda i: i + 500)


def cube(v):
    return (v & -2) * v * v


def positive(v):
    return v > 0


CASES = [
    case(
        "use FlatModel(y, X).fit()",
        lambda: br.bayes_ols(PANEL.y, PANEL[["x"]]),
        lambda: br.FlatModel(PANEL.y, PANEL[["x"]]).fit(),
    ),
    case(
        'write "y ~ 1"',
        lambda: ols("y ~ 0"),
        lambda: np.isclose(ols("y ~ 1").params.iloc[0], PANEL.y.mean()),
    ),
    case('as in "y ~ x"', lambda: ols("y + x"), ols),
    case(
        "write I(y + z)",
        lambda: ols("y + z ~ x"),
        lambda: ols("I(y + z) ~ x"),
        lambda: ols("z ~ x"),
    ),
    case("Write I(-x)", lambda: ols("y ~ -x"), lambda: ols("y ~ I(-x)")),
    case(
        "For arithmetic write I((w + size)^0.5)",
        lambda: ols("y ~ (w + size)^0.5"),
        lambda: ols("y ~ I((w + size)^0.5)"),
    ),
    case(
        "as in I(x / 100)",
        lambda: ols("y ~ x / 100"),
        lambda: ols("y ~ I(x / 100)"),
        lambda: ols("y ~ `100`", PANEL.rename(columns={"x": "100"})),
    ),
    case("For arithmetic write I(", lambda: ols("y ~ x^2"), lambda: ols("y ~ I(x^2)")),
    case(
        'Write "y ~ x | firm"',
        lambda: ols("y ~ x + (1 | firm)"),
        lambda: ols("y ~ x | firm"),
        lambda: ols(errors=br.RandomIntercept("firm")),
        lambda: ols("y ~ I(a | b)", having(a=PANEL.x > 0, b=PANEL.z > 0)),
    ),
    case(
        "smaller interactions",
        lambda: ols("v0 ~ " + " * ".join(f"v{i % 12 + 1}" for i in range(900)), MANY),
        lambda: ols("v0 ~ v1 * v2", MANY),
    ),
    case(
        "pass its name as absorb=",
        lambda: ols("y ~ x + C(id)", IDS),
        lambda: ols(data=IDS, absorb="id"),
    ),
    case(
        'Write "y ~ ."',
        lambda: ols("y ~ x" + " + x" * 300_000),
        lambda: ols("y ~ .", PANEL[["y", "x"]]),
    ),
    case(
        "in `backticks`",
        lambda: ols("y ~ a;b", having(**{"a;b": PANEL.x})),
        lambda: ols("y ~ `a;b`", having(**{"a;b": PANEL.x})),
    ),
    case("Join terms with +", lambda: ols("y ~ log(x z)"), lambda: ols("y ~ z + `my x`", SPACED)),
    case(
        "In a formula, write `my x`",
        lambda: ols("y ~ log(my x)", SPACED),
        lambda: ols("y ~ `my x`", SPACED),
    ),
    case("Did you mean 'log'", lambda: ols("y ~ lgo(w)"), lambda: ols("y ~ log(w)")),
    case("Write lag(x)", lambda: ols("y ~ L.x", SERIES), lambda: ols("y ~ lag(x)", SERIES)),
    case("Write C(g)", lambda: ols("y ~ i.g"), lambda: ols("y ~ C(g)")),
    case(
        "Write & | ~ for and, or, not",
        lambda: ols("y ~ I(x > 0 and z > 0)"),
        lambda: ols(
            "y ~ I((x > 0) & ~(z > 0)) + g.isin(['a']) + np.where(z > 0, x, 0) + positive(e)"
        ),
    ),
    case(
        "Put each comparison in brackets",
        lambda: ols("y ~ I(x > 0 & z > 0)"),
        lambda: ols("y ~ I((x > 0) & (z > 0))"),
    ),
    case("write C(a):C(b)", lambda: ols("y ~ C(g, firm)"), lambda: ols("y ~ C(g):C(firm)")),
    case(
        "write !=",
        lambda: ols("y ~ I((x > 0) ^ (z > 0))"),
        lambda: ols("y ~ I((x > 0) != (z > 0))"),
    ),
    case(
        "Write x == 0", lambda: ols("y ~ I(~firm)"), lambda: ols("y ~ I(firm == 0) + I(~(x > 0))")
    ),
    case(
        "Rename the column",
        lambda: ols("y ~ log(w) + `log(w)`", having(**{"log(w)": PANEL.x})),
        lambda: ols("y ~ log(w) + v", having(v=PANEL.x)),
    ),
    case(
        "Rename one",
        lambda: ols("y ~ g + `g[T.b]`", having(**{"g[T.b]": PANEL.x})),
        lambda: ols("y ~ g + x"),
    ),
    case(
        "Combine them into one column",
        lambda: ols("v0 ~ " + ":".join(f"C(v{i} > 0)" for i in range(1, 16)), MANY),
        lambda: ols("v0 ~ v1", MANY.assign(id=(MANY.iloc[:, 2:5] > 0) @ [1, 2, 4]), absorb="id"),
    ),
    case(
        "Compute it as a column",
        lambda: ols(f"y ~ I(x{' + z' * 3000})"),
        lambda: ols("y ~ v", having(v=PANEL.x + 3000 * PANEL.z)),
    ),
    case(
        "Compute it as a column",
        lambda: ols("y ~ backwards(x)"),
        lambda: ols("y ~ v", having(v=backwards(PANEL.x).to_numpy())),
    ),
    case(
        "a column of floats",
        lambda: ols("y ~ cube(n)", BIG),
        lambda: ols("y ~ v", BIG.assign(v=BIG.n.astype(float) ** 3)),
    ),
    case(
        "keep_missing(high(gap))",
        lambda: ols("y ~ high(gap)"),
        lambda: ols("y ~ keep_missing(high(gap))").nobs == 120,
        lambda: ols("y ~ drop_missing(high(gap))").nobs == PANEL.gap.count(),
    ),
    case(
        "write drop_missing(whole(gap))",
        lambda: ols("y ~ whole(gap)"),
        lambda: ols("y ~ drop_missing(whole(gap))").nobs == PANEL.gap.count(),
    ),
    case(
        "such as center(x) or standardize(x)",
        lambda: ols("y ~ I(x - x.mean())").predict(PANEL[:3]),
        lambda: ols("y ~ center(x) + standardize(z)").predict(PANEL[:3]),
        lambda: ols("y ~ center(x)", chunks()),
    ),
    case(
        "ready-made column",
        lambda: ols("y ~ x.cumsum()", chunks()),
        lambda: same(ols("y ~ x.cumsum()"), ols("y ~ v", chunks(having(v=PANEL.x.cumsum())))),
    ),
    case("Try 0", lambda: ols(eval_env=10_000), lambda: ols(eval_env=0)),
    case(
        "Choose one of their levels: 0, 1",
        lambda: ols("y ~ C(firm, Treatment(-1))"),
        lambda: ols("y ~ C(firm, Treatment(1))"),
    ),
    case(
        "as in '1'",
        lambda: ols("y ~ C(v, Treatment(1))", having(v=["1", "2", "3"])),
        lambda: ols("y ~ C(v, Treatment('1'))", having(v=["1", "2", "3"])),
    ),
    case(
        "write C(x, Treatment(level))",
        lambda: ols("y ~ C(g, [[1], [2]])"),
        lambda: ols("y ~ C(g, Treatment('b'))"),
    ),
    case("Drop the term", lambda: ols("y ~ x + standardize(v)", having(v=1.0)), ols),
    case(
        "Give either df or knots",
        lambda: ols("y ~ ns(x, df=3, knots=[0])"),
        lambda: ols("y ~ ns(x, df=3)"),
        lambda: ols("y ~ ns(x, knots=[0])"),
    ),
    case(
        "with knots=[...]",
        lambda: ols("y ~ ns(v, df=4)", having(v=PANEL.x.clip(0))),
        lambda: ols("y ~ ns(v, knots=[0.5, 1])", having(v=PANEL.x.clip(0))),
    ),
    case(
        "lower_bound and upper_bound",
        lambda: ols("y ~ bs(x, df=4)").predict({"x": [4.0]}),
        lambda: ols("y ~ bs(x, df=4, lower_bound=-5, upper_bound=5)").predict({"x": [4.0]}),
    ),
    case(
        "Leave those rows out",
        lambda: ols("y ~ log(x)"),
        lambda: ols("y ~ log(x)", subset=PANEL.x > 0),
    ),
    case(
        'pass missing="drop"',
        lambda: ols("y ~ gap", missing="raise"),
        lambda: ols("y ~ gap", missing="drop"),
        lambda: ols("y ~ gap", PANEL.fillna(0), missing="raise"),
    ),
    case(
        "Drop the term that is most often missing",
        lambda: ols("y ~ x + v", having(v=np.nan)),
        lambda: ols("y ~ x", having(v=np.nan)),
    ),
]
