"""Advice about marginal effects."""

from advice import BY_FIRM, PANEL, case, having, ols, quietly

import bayesreg as br

DATA = having(
    rate=abs(PANEL.x).where(PANEL.x > -1, 0),
    sales=PANEL.y + 4 + 3 * PANEL.w,
    name=PANEL.index.astype(str) + "a",
    k=[0, 1],
)
SPARSE = DATA[(DATA.g != "a") | (DATA.k == 0)]


def effects(formula="y ~ x", *arguments, fit=None, rows=DATA, **options):
    return ols(formula, rows, **fit or {}).margins(*arguments, **options).summary_frame()


def empty_cell():
    return quietly(ols, "y ~ g * C(k) + x", SPARSE)


CASES = [
    case(
        "has no finite derivative",
        lambda: effects("y ~ sqrt(rate)"),
        lambda: effects("y ~ sqrt(rate)", at={"rate": 1}),
        lambda: effects("y ~ sqrt(rate)", {"rate": [1, 2]}),
    ),
    case(
        "cannot change in one row alone",
        lambda: effects("y ~ I(x - x.mean())"),
        lambda: [effects(f"y ~ {f}(x)", fit=BY_FIRM) for f in ("center", "standardize", "lag")],
    ),
    case(
        "write the model in plain lags",
        lambda: effects("y ~ x + diff(x)", "x", fit=BY_FIRM),
        lambda: effects("y ~ x + lag(x)", "x", fit=BY_FIRM),
        lambda: ols("y ~ x + diff(x)", **BY_FIRM).marginal("x + diff(x)").mean(),
    ),
    case(
        "in place of absorbing it",
        lambda: effects("y ~ x:g", "g", fit={"absorb": "g"}),
        lambda: effects("y ~ x:g + C(g)", "g"),
    ),
    case(
        "neither one number a row nor a factor",
        lambda: effects("y ~ name.str.len()"),
        lambda: effects("y ~ letters", rows=having(DATA, letters=DATA.name.str.len())),
    ),
    case(
        "moves in steps",
        lambda: effects("y ~ x * I(x > 1)"),
        lambda: effects("y ~ x * I(x > 1)", {"x": [1, 2]}),
        lambda: effects("y ~ x * above", rows=having(above=PANEL.x > 1)),
        lambda: effects("y ~ x + np.maximum(x - 1, 0)"),
    ),
    case(
        "a copy of the column as the offset",
        lambda: br.bayes_poisson("k ~ w", DATA, exposure="w").margins(),
        lambda: br.bayes_poisson("k ~ w", having(DATA, v=DATA.w), exposure="v").margins().sample(1),
    ),
    case(
        "Keep it in one of them",
        lambda: effects("y ~ x * g", at={"g": "a"}, by="g"),
        lambda: [effects("y ~ x * g", at={"g": "a"}), effects("y ~ x * g", by="g")],
    ),
    case(
        "Ask about effects that have an interval",
        lambda: empty_cell().margins().marginal("k"),
        lambda: empty_cell().margins().marginal("x").mean(),
        lambda: empty_cell().margins(at={"g": "b"}).marginal("k").mean(),
        lambda: empty_cell().margins(data=SPARSE[SPARSE.g != "a"]).marginal("k").mean(),
    ),
    case(
        "An elasticity divides by the expected response",
        lambda: effects(elasticity=True),
        lambda: effects(elasticity=True, at={"x": 1}),
        lambda: effects(elasticity=True, data=PANEL[PANEL.x > 0]),
        lambda: effects("log(sales) ~ x", elasticity=True),
    ),
    case(
        "so at cannot set it",
        lambda: effects("sales ~ w:g", "w", {"g": "a"}, fit={"absorb": "g"}, elasticity=True),
        lambda: effects("sales ~ w:g", "w", by="g", fit={"absorb": "g"}, elasticity=True),
    ),
]
