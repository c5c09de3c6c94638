"""Advice about frequency weights, predictions and forecasts."""

from advice import BY_FIRM, CLUSTER, PANEL, case, having, ols

COUNTED = having(n=[1, 2, 0], before=PANEL.groupby("firm").x.shift(1))

CASES = [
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
