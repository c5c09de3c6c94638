"""Advice about time, lags and autoregressive errors."""

import numpy as np
import pandas as pd
from advice import (
    BY_FIRM,
    CLUSTER,
    PANEL,
    SERIES,
    case,
    chunks,
    having,
    ols,
    same,
)

import bayesreg as br

AR1, AR2 = br.AR(1), br.AR(2)
INDEXED = PANEL.set_index(["firm", "year"])
BROKEN = SERIES.drop(30)
MONTHS = pd.date_range("2000-01-01", periods=60, freq="MS")
RAGGED = SERIES.assign(t=np.cumsum(PANEL.w[:60]))
CODED = SERIES.assign(t=MONTHS.year * 100 + MONTHS.month)
QUARTERS = SERIES.assign(t=pd.period_range("2000Q1", periods=60, freq="Q").astype(str))
UNDATED = SERIES.set_index(MONTHS.where(MONTHS[-1] != MONTHS))
NEXT = pd.DataFrame({"x": [1.0], "year": [2010]})
WITHIN = having(v=PANEL.groupby("firm").x.shift(1))


def lagged(data=SERIES, time="year", **options):
    return ols("y ~ lag(x)", data, time=time, **options)


def staged(periods):
    return QUARTERS.assign(t=pd.Categorical(QUARTERS.t, periods, ordered=True))


CASES = [
    case(
        "The index has several levels",
        lambda: ols("y ~ x", INDEXED, errors=AR1),
        lambda: same(
            ols("y ~ x", INDEXED, errors=AR1, **BY_FIRM), ols("y ~ x", PANEL, errors=AR1, **BY_FIRM)
        ),
    ),
    case(
        "Each may name a level",
        lambda: lagged(INDEXED, None),
        lambda: same(lagged(INDEXED, **BY_FIRM), ols("y ~ v", WITHIN)),
    ),
    case(
        "For a panel pass unit= and time=",
        lambda: lagged(PANEL, None, absorb="firm"),
        lambda: lagged(PANEL, absorb="firm", **BY_FIRM),
        lambda: lagged(absorb="firm"),
    ),
    case(
        "x.groupby(firm).shift(1)",
        lambda: ols("y ~ x.shift(1)", **CLUSTER),
        lambda: same(lagged(PANEL, **BY_FIRM, **CLUSTER), ols("y ~ v", WITHIN)),
        lambda: same(ols("y ~ x.groupby(firm).shift(1)", **CLUSTER), ols("y ~ v", WITHIN)),
    ),
    case(
        "and pass unit= and time=",
        lambda: ols("y ~ x.shift(1)", time="year"),
        lambda: lagged(PANEL, **BY_FIRM),
    ),
    case(
        "sort the rows by time first",
        lambda: ols("y ~ x.shift(1)", SERIES[::-1], time="year"),
        lambda: same(lagged(SERIES[::-1]), ols("y ~ x.shift(1)", SERIES, time="year")),
    ),
    case(
        "Pass time= too", lambda: lagged(PANEL, None, unit="firm"), lambda: lagged(PANEL, **BY_FIRM)
    ),
    case(
        "For a panel pass unit=",
        lambda: lagged(PANEL),
        lambda: lagged(PANEL, **BY_FIRM),
        lambda: lagged(PANEL.drop_duplicates("year")),
    ),
    case(
        "a column that tells them apart",
        lambda: lagged(PANEL, unit="g"),
        lambda: lagged(PANEL, **BY_FIRM),
    ),
    case(
        "Combine them into one",
        lambda: lagged(PANEL, unit=["firm", "g"]),
        lambda: ols(
            "y ~ lag(x, 3)", having(id=PANEL.firm.astype(str) + PANEL.g), unit="id", time="year"
        ),
    ),
    case(
        "Write the lags one by one",
        lambda: ols("y ~ I(lag(w, [1, 2]) * lag(x, [1, 2]))", SERIES),
        lambda: ols("y ~ I(lag(w, 1) * lag(x, 1)) + I(lag(w, 2) * lag(x, 2))", SERIES),
    ),
    case(
        "lag(x, [1, 2])",
        lambda: ols("y ~ lag(x, -1)", SERIES),
        lambda: ols("y ~ lag(x, [1, 2]) + lead(x)", SERIES),
    ),
    case(
        "Fit each lag or lead on its own",
        lambda: ols("lead(y, [1, 2]) ~ x", SERIES),
        lambda: ols("lead(y, 2) ~ x", SERIES),
    ),
    case(
        "C(diff(x)) or C(lag(x))",
        lambda: ols("y ~ diff(C(firm))", SERIES),
        lambda: ols("y ~ C(diff(firm))", SERIES),
        lambda: ols("y ~ C(lag(firm))", SERIES),
    ),
    case("Pass one frame in memory", lambda: lagged(chunks(SERIES)), lagged),
    case(
        "Pass one frame in memory",
        lambda: lagged().update(chunks(SERIES.assign(year=SERIES.year + 60))),
        lambda: lagged().update(SERIES.assign(year=SERIES.year + 60)),
    ),
    case("Join the old and new rows", lambda: lagged(SERIES[30:]).update(SERIES[:30]), lagged),
    case(
        'as in time="year"', lambda: lagged(time=None).predict(NEXT), lambda: lagged().predict(NEXT)
    ),
    case(
        "Predict each scenario in a call of its own",
        lambda: lagged().predict({"x": [1, 2, 3], "year": [2010, 2010, 2011]}),
        lambda: lagged().predict({"x": [1, 3], "year": [2010, 2011]}),
    ),
    case(
        "give the new rows that column",
        lambda: lagged(time=SERIES.year.to_numpy()).predict(NEXT),
        lambda: lagged().predict(NEXT),
    ),
    case(
        "Add the column 'year'",
        lambda: lagged().predict({"x": [1]}),
        lambda: lagged().predict(NEXT),
    ),
    case(
        "Give them an index of dates",
        lambda: lagged(SERIES.set_index(MONTHS), None).predict(NEXT),
        lambda: lagged(SERIES.set_index(MONTHS), None).predict(
            NEXT.set_index(pd.to_datetime(["2005-01-01"]))
        ),
    ),
    case(
        '.rank(method="dense")',
        lambda: lagged(RAGGED, "t"),
        lambda: same(lagged(RAGGED.assign(t=RAGGED.t.rank(method="dense")), "t"), lagged()),
    ),
    case(
        "12 * year + month",
        lambda: lagged(CODED, "t"),
        lambda: same(lagged(SERIES.assign(t=MONTHS), "t"), lagged()),
        lambda: same(lagged(SERIES.assign(t=12 * MONTHS.year + MONTHS.month), "t"), lagged()),
        lambda: lagged(CODED.assign(t=CODED.t - CODED.t[0]), "t"),
    ),
    case(
        'pd.PeriodIndex(values, freq="Q")',
        lambda: lagged(QUARTERS, "t"),
        lambda: same(lagged(SERIES.assign(t=pd.PeriodIndex(QUARTERS.t, freq="Q")), "t"), lagged()),
        lambda: same(lagged(staged(QUARTERS.t), "t"), lagged()),
    ),
    case(
        "future ones included",
        lambda: lagged(staged(QUARTERS.t), "t").predict({"x": [1], "t": ["2015Q1"]}),
        lambda: lagged(staged([*QUARTERS.t, "2015Q1"]), "t").predict({"x": [1], "t": ["2015Q1"]}),
    ),
    case(
        "Convert it",
        lambda: lagged().predict(NEXT.assign(year=pd.Timestamp("2010"))),
        lambda: lagged().predict(NEXT),
    ),
    case(
        "on the same steps",
        lambda: lagged().predict(NEXT.assign(year=2009.5)),
        lambda: lagged().predict(NEXT),
    ),
    case(
        'cov_type="HAC", cov_kwds={"maxlags": 4}',
        lambda: ols(data=SERIES, errors=AR1, weights="w"),
        lambda: ols(data=SERIES, errors=AR1),
        lambda: ols(data=SERIES, weights="w", cov_type="HAC", cov_kwds={"maxlags": 4}),
    ),
    case(
        "Pass time=",
        lambda: ols(data=SERIES, errors=AR1, subset=SERIES.year != 1980),
        lambda: ols(data=SERIES, errors=AR1, subset=SERIES.year != 1980, time="year"),
    ),
    case(
        "Drop them",
        lambda: ols(data=UNDATED, errors=AR1),
        lambda: ols(data=UNDATED[UNDATED.index.notna()], errors=AR1),
    ),
    case(
        "Use AR(1), which allows gaps",
        lambda: ols(data=BROKEN, errors=AR2, time="year"),
        lambda: ols(data=BROKEN, errors=AR1, time="year"),
        lambda: ols(data=BROKEN, errors=AR2, time="year", subset=BROKEN.year < 1980),
    ),
    case(
        "Use a lower order",
        lambda: ols(data=PANEL[PANEL.year < 2002], errors=AR2, **BY_FIRM),
        lambda: ols(data=PANEL[PANEL.year < 2002], errors=AR1, **BY_FIRM),
        lambda: ols(data=PANEL[PANEL.year < 2002], **BY_FIRM),
    ),
    case(
        "Use bayes_factor",
        lambda: ols(data=SERIES, errors=AR1).loo(),
        lambda: ols("y ~ x", SERIES, "g", errors=AR1).bayes_factor("x = 0"),
        lambda: ols(data=SERIES[:50], errors=AR1).predict(SERIES[50:]),
    ),
    case(
        "Add the intercept, trend or cycle",
        lambda: ols("v ~ 0 + x", SERIES.assign(v=SERIES.x + 3), errors=AR1),
        lambda: ols("v ~ x", SERIES.assign(v=SERIES.x + 3), br.Conjugate(nu=1, s2=1), errors=AR1),
    ),
    case(
        'use cov_type="HC1"',
        lambda: ols(
            data=PANEL[PANEL.year == 2000], **BY_FIRM, cov_type="HAC", cov_kwds={"maxlags": 0}
        ),
        lambda: ols(data=PANEL[PANEL.year == 2000], **BY_FIRM, cov_type="HC1"),
    ),
]
