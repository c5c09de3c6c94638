"""Advice about frequency weights, predictions and forecasts."""

import numpy as np
import pandas as pd
from advice import BY_FIRM, CLUSTER, PANEL, SERIES, case, having, ols

import bayesreg as br

COUNTED = having(n=[1, 2, 0], before=PANEL.groupby("firm").x.shift(1))
PAY = having(SERIES, pay=np.exp(SERIES.y / 3), hourly=np.exp(SERIES.y / 3) / SERIES.w)
IDLE = having(PAY, pay=PAY.pay.mask(PAY.index == 3, 0))
AHEAD = pd.DataFrame({"year": [2010, 2011, 2012], "x": 1.0, "w": 1.0}, index=list("abc"))
LONG = pd.DataFrame(
    {"firm": np.repeat(np.arange(12), 2000), "year": np.tile(np.arange(2010, 4010), 12)}
)


def forecast(formula, new=AHEAD, **options):
    return ols(formula, PAY, time="year").get_prediction(new, **options)


def by_loo(response, data):
    return br.compare(ols("pay ~ x", data), ols(f"{response} ~ x", data), method="loo")


CASES = [
    case(
        "needs the way back from",
        lambda: forecast("log(pay/w) ~ x", original_scale=True),
        lambda: forecast("log(hourly) ~ x", original_scale=True).summary_frame(),
    ),
    case(
        "To weigh such as log(y)",
        lambda: ols("pay ~ x", PAY, "g").bayes_factor(ols("log(pay) ~ x", PAY, "g")),
        lambda: by_loo("log(pay)", PAY),
    ),
    case(
        "infinitely steep",
        lambda: by_loo("sqrt(pay)", IDLE),
        lambda: by_loo("log1p(pay)", IDLE),
        lambda: by_loo("asinh(pay)", IDLE),
        lambda: by_loo("sqrt(pay)", IDLE.drop(3)),
    ),
    case(
        "For a label, use",
        lambda: forecast("y ~ x").marginal("b"),
        lambda: (p := forecast("y ~ x")).marginal(p.row_labels.get_loc("b")).mean(),
    ),
    case(
        "has no prediction",
        lambda: forecast("y ~ x", AHEAD.assign(x=[None, 1, 1])).marginal(0),
        lambda: forecast("y ~ x", AHEAD.assign(x=[None, 1, 1])).marginal(1).mean(),
    ),
    case(
        "On some simulated paths",
        lambda: forecast("pay ~ lag(log(pay))").summary_frame(),
        lambda: forecast("log(pay) ~ lag(log(pay))").summary_frame(),
        lambda: forecast("pay ~ lag(log(pay))", AHEAD.assign(pay=2)).summary_frame(),
    ),
    case(
        "does not follow from a forecast",
        lambda: forecast("log(pay/w) ~ lag(pay)"),
        lambda: forecast("log(hourly) ~ lag(log(hourly))").summary_frame(),
    ),
    case(
        "does not lag one number",
        lambda: forecast("y ~ lag(poly(y, 2))"),
        lambda: forecast("y ~ poly(lag(y), 2)", AHEAD[:2]).conf_int(obs=True),
    ),
    case(
        "would not fit in memory",
        lambda: ols("y ~ lag(y)", draws=4000, **BY_FIRM).predict(LONG),
        lambda: ols("y ~ lag(y)", draws=100, **BY_FIRM).predict(LONG.query("year < 2030")),
    ),
    case(
        "They count how often each row was observed",
        lambda: ols(freq_weights="w"),
        lambda: ols(data=COUNTED, freq_weights="n"),
        lambda: ols(weights="w"),
    ),
    case(
        "as a row of its own",
        lambda: ols(freq_weights=10**9, errors="t"),
        lambda: ols(freq_weights=10**9),
        lambda: ols(data=PANEL.sample(200, replace=True, random_state=0), errors="t"),
    ),
    case(
        "the copies of a row have no order",
        lambda: ols("y ~ lag(x)", COUNTED, freq_weights="n", **BY_FIRM),
        lambda: ols("y ~ lag(x)", COUNTED, **BY_FIRM),
        lambda: ols("y ~ before", COUNTED, freq_weights="n", **CLUSTER),
    ),
]
