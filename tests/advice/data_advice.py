"""Advice about columns, rows, chunks and new data."""

import io
import itertools
import pickle
import threading

import pandas as pd
from advice import (
    CLUSTER,
    ERRORS,
    HAC,
    PANEL,
    SERIES,
    case,
    chunks,
    having,
    ols,
    same,
)

import bayesreg as br

DAYS = pd.Series(
    pd.date_range("2001-01-01", periods=120, freq="37h") + pd.to_timedelta(PANEL.index * 20, "D")
)
DATED = having(t=DAYS)
ZONED = having(t=DAYS.dt.tz_localize("UTC"))
WRITTEN = having(t=DAYS.dt.strftime("%d/%m/%Y").tolist()[:30])
KILOS = having(v=[f"{n} kg" for n in range(50, 90)])
AGES = having(v=pd.Categorical([*range(18, 47), "97 or older"] * 4))
NAMED = PANEL[["y", "x"]].assign(name=["".join(p) for p in itertools.permutations("abcde")])
PADDED = having(v=["a", "a ", "b", " "])
HIDDEN = having(v=["a b", "a  b", "a\u200b b", "c"])
ACCENTS = having(v=["\u00e9", "e\u0301", "b"])
CASED = having(v=["West", "west", "east"])
TWICE = pd.concat([PANEL, PANEL.z.rename("x")], axis=1)
REPEATS = PANEL.set_index("firm")
SHIFTED = PANEL.w.rename(lambda i: i + 5)
MASK = (PANEL.x > 0).astype(int)
MIXED = [having(v=[1, 2]), having(v=["1", "b"])]
CODES = [having(v=[1, 2]), having(v=["01", "b"])]
LONG = having(id=PANEL.firm + 2**60)


def read(parts, kind):
    return lambda: (part.astype({"v": kind}) if kind else part for part in parts)


def sampled(seed=None):
    seeds = itertools.count()
    return lambda: iter([PANEL.sample(100, random_state=next(seeds) if seed is None else seed)])


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def unpicklable():
    lock = threading.Lock()
    return lambda: iter([PANEL] * (not lock.locked()))


def shuffled(data, sort=False):
    """Rows that come in another order on each pass."""
    seeds = itertools.count()

    def source():
        rows = data.sample(frac=1, random_state=next(seeds))
        yield rows.sort_values("year") if sort else rows

    return source


def edited():
    y = PANEL.y.to_numpy(copy=True)
    fit = br.FlatModel(y, PANEL[["x"]].to_numpy()).fit()
    y += 1
    return fit


CASES = [
    case(
        "Read a file with pandas first",
        lambda: ols(data="panel.csv"),
        ols,
        lambda: ols(data=chunks()),
    ),
    case(
        "I((t - pd.Timestamp('2000')).dt.days)",
        lambda: ols("y ~ t", DATED),
        lambda: ols("y ~ t.dt.year", DATED),
        lambda: ols("y ~ I((t - pd.Timestamp('2000')).dt.days)", DATED),
    ),
    case(
        "pd.Timestamp('2000', tz='UTC')",
        lambda: ols("y ~ t", ZONED),
        lambda: ols("y ~ I((t - pd.Timestamp('2000', tz='UTC')).dt.days)", ZONED),
    ),
    case(
        "Convert it with pd.to_datetime",
        lambda: ols("y ~ t", WRITTEN),
        lambda: ols(
            "y ~ t.dt.year", WRITTEN.assign(t=pd.to_datetime(WRITTEN.t, format="%d/%m/%Y"))
        ),
        lambda: ols("y ~ C(t)", WRITTEN),
    ),
    case(
        "Remove any unit with .str.replace",
        lambda: ols("y ~ v", KILOS),
        lambda: ols("y ~ v", having(v=pd.to_numeric(KILOS.v.str.replace(" kg", "")))),
        lambda: ols("y ~ C(v)", KILOS),
    ),
    case(
        'pd.to_numeric(v, errors="coerce")',
        lambda: ols("y ~ v", AGES),
        lambda: ols("y ~ v", having(v=pd.to_numeric(AGES.v, errors="coerce"))).nobs == 116,
        lambda: ols("y ~ C(v)", AGES),
    ),
    case(
        "write - name",
        lambda: ols("y ~ .", NAMED),
        lambda: same(ols("y ~ . - name", NAMED), ols()),
        lambda: ols("y ~ x + C(name)", NAMED, br.Conjugate(0, V=1, nu=3, s2=1)),
    ),
    case("I(g == 'a')", lambda: ols("g ~ x"), lambda: ols("I(g == 'a') ~ x")),
    case(
        ".str.strip()",
        lambda: ols("y ~ v", PADDED),
        lambda: ols("y ~ v", having(v=PADDED.v.str.strip().replace("", None))).nobs == 90,
    ),
    case(
        r""".str.replace('[\u200b\ufeff]', "", regex=True).str.split().str.join(" ")""",
        lambda: ols("y ~ v", HIDDEN),
        lambda: (
            len(
                ols(
                    "y ~ v",
                    having(
                        v=HIDDEN.v.str.replace("[\u200b\ufeff]", "", regex=True)
                        .str.split()
                        .str.join(" ")
                    ),
                ).params
            )
            == 2
        ),
    ),
    case(
        '.str.normalize("NFC")',
        lambda: ols("y ~ v", ACCENTS),
        lambda: len(ols("y ~ v", having(v=ACCENTS.v.str.normalize("NFC"))).params) == 2,
    ),
    case(
        "write C(v) if they are two",
        lambda: ols("y ~ v", CASED),
        lambda: len(ols("y ~ C(v)", CASED).params) == 3,
        lambda: len(ols("y ~ v", having(v=CASED.v.str.lower())).params) == 2,
    ),
    case(
        'read the file with sep=";"',
        lambda: ols(data=read_csv(PANEL.to_csv(sep=";"))),
        lambda: ols(data=read_csv(PANEL.to_csv(sep=";"), sep=";")),
    ),
    case(
        "skiprows=",
        lambda: ols(data=read_csv("a,b\n" + PANEL[["y", "x"]].to_csv(index=False))),
        lambda: ols(data=read_csv("a,b\n" + PANEL[["y", "x"]].to_csv(index=False), skiprows=1)),
    ),
    case(
        "call reset_index()",
        lambda: ols(data=PANEL.set_index("x")),
        lambda: ols(data=PANEL.set_index("x").reset_index()),
    ),
    case(
        "Rename or drop one",
        lambda: ols(data=TWICE),
        lambda: same(ols(data=TWICE.iloc[:, :-1]), ols()),
    ),
    case(
        "one number or label a row",
        lambda: ols("y ~ v", having(v=[[1], [2]])),
        lambda: ols("y ~ v", having(v=[1, 2])),
    ),
    case(
        "Pass its .to_numpy()",
        lambda: ols(weights=SHIFTED),
        lambda: same(ols(weights=SHIFTED.to_numpy()), ols(weights="w")),
    ),
    case(
        "Pass its .to_numpy()",
        lambda: ols(data=REPEATS, weights=REPEATS.w[::-1]),
        lambda: ols(data=REPEATS, weights=REPEATS.w.to_numpy()),
    ),
    case(
        ".astype(bool)",
        lambda: ols(subset=MASK),
        lambda: ols(subset=MASK.astype(bool)).nobs == MASK.sum(),
    ),
    case(
        "or 0 to leave the row out",
        lambda: ols(weights="x"),
        lambda: ols(weights=PANEL.x.clip(0)).nobs == MASK.sum(),
    ),
    case("Rescale", lambda: ols(data=having(x=PANEL.x * 1e307)), ols),
    case("Rescale", lambda: ols(data=having(x=PANEL.x * 1e-120)), ols),
    case(
        "Give fewer columns",
        lambda: ols(cov_type="cluster", cov_kwds={"groups": ["firm", "year", "g"]}),
        lambda: ols(cov_type="cluster", cov_kwds={"groups": ["firm", "year"]}),
    ),
    case(
        "use from_formula",
        lambda: br.FlatModel("y ~ x", PANEL),
        lambda: br.FlatModel.from_formula("y ~ x", PANEL).fit(),
    ),
    # Chunks
    case(
        "Filter each chunk",
        lambda: ols(data=chunks(), subset=PANEL.x > 0),
        lambda: ols(data=chunks(PANEL[PANEL.x > 0])),
    ),
    case(
        "Add the values to the data as a column",
        lambda: ols(data=chunks(), weights=PANEL.w),
        lambda: same(ols(data=chunks(), weights="w"), ols(weights="w")),
    ),
    case(
        "returns a fresh iterator",
        lambda: ols(data=chunks()(), cov_type="HC1"),
        lambda: ols(data=chunks(), cov_type="HC1"),
    ),
    case(
        "returns a fresh iterator",
        lambda: ols("y ~ center(x)", chunks()()),
        lambda: ols("y ~ center(x)", chunks()),
    ),
    case(
        "seed any sampling",
        lambda: ols(data=sampled(), cov_type="HC1"),
        lambda: ols(data=sampled(1), cov_type="HC1"),
    ),
    case(
        "Fit again",
        lambda: pickle.loads(pickle.dumps(ols(data=unpicklable()))).resid,
        lambda: ols(data=chunks()).resid,
    ),
    case(
        "Give it one type in every chunk",
        lambda: ols("y ~ v", read(MIXED, None)),
        lambda: ols("y ~ C(v)", read(MIXED, None)),
        lambda: ols("y ~ C(v)", read(MIXED, str)),
    ),
    case(
        "Read it with dtype=str",
        lambda: ols("y ~ C(v)", read(CODES, None)),
        lambda: ols("y ~ C(v)", read(CODES, str)),
    ),
    case(
        "as text everywhere",
        lambda: ols("y ~ C(id)", LONG).predict(LONG.astype({"id": float})),
        lambda: ols("y ~ C(id)", LONG.astype({"id": str})).predict(LONG.astype({"id": str})),
    ),
    case(
        "Sort the rows by a column",
        lambda: ols(data=shuffled(SERIES), **HAC),
        lambda: ols(data=shuffled(SERIES, sort=True), **HAC),
    ),
    case("Fit again", lambda: edited().resid, lambda: ols().resid),
    # New rows
    case(
        "Drop or recode those rows",
        lambda: ols("y ~ g").predict({"g": ["a", "d"]}),
        lambda: ols("y ~ g").predict({"g": ["a"]}),
    ),
    case(
        "a dict with the columns ['x']",
        lambda: ols().predict(chunks()),
        lambda: ols().predict({"x": [1.0]}),
    ),
    case(
        "Add that column",
        lambda: ols(absorb=PANEL.firm.to_numpy()).predict({"x": [1]}),
        lambda: ols(absorb=PANEL.firm.to_numpy()).predict({"x": [1], "group": [0]}),
    ),
    case(
        "predicts a new group",
        lambda: ols(errors=ERRORS[3]).predict({"x": [1]}),
        lambda: ols(errors=ERRORS[3]).predict({"x": [1, 1], "firm": [0, 99]}),
    ),
    case(
        "Use positive weights",
        lambda: ols(weights="w").get_prediction({"x": [1]}, weights=[0]),
        lambda: ols(weights="w").get_prediction({"x": [1]}, weights=[1]).summary_frame(),
    ),
    case(
        "y.to_numpy()",
        lambda: ols().get_prediction(PANEL[:5]).logpdf(SHIFTED[:5]),
        lambda: ols().get_prediction(PANEL[:5]).logpdf(SHIFTED[:5].to_numpy()),
    ),
    case(
        "write alpha=0.1",
        lambda: ols().get_prediction(PANEL).conf_int(0.1),
        lambda: ols().get_prediction(PANEL).conf_int(alpha=0.1),
    ),
    case(
        "Join the old and new",
        lambda: ols(**CLUSTER).update(PANEL),
        lambda: ols(data=pd.concat([PANEL, PANEL]), **CLUSTER),
    ),
    case(
        "Join the old and new",
        lambda: ols(errors=ERRORS[3]).update(PANEL),
        lambda: ols(data=pd.concat([PANEL, PANEL]), errors=ERRORS[3]),
    ),
    case(
        "Join the old and new",
        lambda: ols().update(PANEL).model.fit(**CLUSTER),
        lambda: ols(data=pd.concat([PANEL, PANEL])).model.fit(**CLUSTER),
    ),
    case(
        "pass weights= for the new rows too",
        lambda: ols(weights=PANEL.w.to_numpy()).update(PANEL),
        lambda: same(
            ols(weights=PANEL.w.to_numpy()).update(PANEL, weights=PANEL.w),
            ols(weights="w").update(PANEL),
        ),
    ),
]
