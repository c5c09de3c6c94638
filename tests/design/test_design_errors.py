"""Bad formulas and bad data get an error that names the cause and the way out."""

import io
import string

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.exceptions import BayesRegError, DataError, FormulaError

PROPER = br.Conjugate(0, V=1, nu=3, s2=1)  # it fits collinear columns too


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ log(z)**2", r"I\(log\(z\)\*\*2\)"),
        ("y ~ x + x:x", r"I\(x\*x\)"),
        ("y ~ x**0.5", r"I\(x\*\*0.5\)"),
        ("y ~ x / 100", r"I\(x / 100\)"),
        ("y + z ~ x", "one response"),
        ("y - z ~ x", r"I\(y - z\)"),
        ("x + z", "needs a response"),
        ("y ~ x ~ z", "only one"),
        ("y ~ x +", "missing here"),
        ("y ~ log(z", "never closed"),
        ("y ~ x + (1 | firm)", "RandomIntercept"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ log(Firm)", "Did you mean 'firm'"),
        ("y ~ lgo(z)", "no function 'lgo'"),
        ("y ~ type", "no column 'type'"),
        ("y ~ I(x > 0 and b)", "Write &"),
        ("y ~ I(3)", "one value for each"),
        ("y ~ C(g, Treatment('east'))", "'north', 'south', 'west'"),
        ("y ~ poly(x, 10**9)", "from 1 to 30"),
        ("y ~ bs(x, df=10**9)", "at most 1,000"),
        ("y ~ I(x + 9**9**9**9)", "Cannot compute"),
        ("y ~ 0", "no columns"),
        ("y ~ " + "(" * 51 + "x" + ")" * 51, "at most 50"),
        ("y ~ x" + " + x" * 50_000, "200,000"),
        ("y ~ I(" + "-" * 3000 + "x)", "Cannot compute|not a valid"),
        (3, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_formulas(formula, message, data):
    with pytest.raises(FormulaError, match=message):
        br.bayes_ols(formula, data)


@pytest.mark.parametrize("cell", ["1,5", "$1,200", " 3", ".", "n/a", "12%", "(4.5)", "1 200,5 €"])
@pytest.mark.parametrize(
    "formula", ["y ~ v", "y ~ log(v)", "v ~ x", "y ~ I(2 * v)", "y ~ center(v)"]
)
def test_numbers_as_text(cell, formula, data):
    data["v"] = [cell, *data.z.round(2).astype(str)[1:]]
    with pytest.raises(DataError, match="v is text, but mostly numbers") as caught:
        br.bayes_ols(formula, data)
    assert repr(cell) in str(caught.value)


def test_numbers_as_text_may_be_a_factor_on_request(data):
    data["v"] = data.k.astype(str)
    data["band"] = data.k.map({1: "18-24", 2: "25-34", 3: "35-64", 4: "65+"})
    assert len(br.bayes_ols("y ~ C(v) + band", data, PROPER).params) == 7
    with pytest.raises(DataError, match=r"C\(v\)"):
        br.bayes_ols("y ~ v", data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ day", r"day.dt.year.*C\(day\)"),
        ("y ~ date", "dates"),
        ("g ~ x", r"must be numeric.*I\(g == "),
        ("C(k) ~ x", "must be numeric"),
        ("poly(y, 2) ~ x", "one response"),
        ("y ~ big", "big is infinite in row 5"),
        ("y ~ center(big)", "row 5"),
        ("y ~ log(k - 1)", r"log\(k - 1\) is infinite or undefined in rows \d+.*positive"),
        ("y ~ log(x)", r"log\(x\) is infinite or undefined"),
        ("y ~ I(sqrt(x) > 1)", "undefined"),
        ("y ~ log(x).diff()", "undefined"),
        ("y ~ center(log(x))", "undefined"),
        ("y ~ own(x)", "undefined"),
        ("y ~ I((k - 1) / (k - 1))", "divisor"),
        ("y ~ I(g == 1)", "text is compared with a number"),
        ("y ~ standardize(0 * x)", "constant"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ C(g, levels=['north'])", "'south'"),
        ("y ~ x + empty", r"No rows are left: of 240.*empty in 240"),
        ("y ~ lists", "containers"),
    ],
)
def test_bad_data(formula, message, data):
    def own(x):
        return np.log(x)

    day = pd.date_range("2020", periods=len(data))
    data = data.assign(day=day, date=day.date, big=data.x, empty=None, lists=[[1]] * len(data))
    data.loc[5, "big"] = np.inf
    with pytest.raises(DataError, match=message):
        br.bayes_ols(formula, data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "x"}, "negative or infinite in rows"),
        ({"weights": [np.inf] + [1] * 239}, "infinite in row 0"),
        ({"weights": [1, 2]}, "has 2 values, but the data have 240"),
        ({"weights": "W"}, "Did you mean 'w'"),
        ({"weights": "g"}, "must be numeric"),
        ({"weights": np.zeros(240)}, "240 have zero weight"),
        ({"missing": "raise"}, "y is missing in row 90"),
        ({"missing": "none"}, "missing must be one of"),
        ({"subset": [999]}, "row 999"),
        ({"subset": "x > 0"}, "boolean mask"),
        ({"subset": np.zeros(240, dtype=bool)}, "no rows"),
        ({"subset": np.arange(240) % 2}, "astype"),
    ],
)
def test_bad_options(options, message, holed):
    with pytest.raises(BayesRegError, match=message):
        br.bayes_ols("y ~ x", holed, **options)


@pytest.mark.parametrize("source", ["wages.csv", None, np.ones((3, 2)), lambda: 3, lambda: [3], []])
def test_what_is_not_data(source):
    with pytest.raises(DataError):
        br.bayes_ols("y ~ x", source)


def test_too_many_columns():
    n = 12_000
    frame = pd.DataFrame({"y": np.zeros(n), "id": np.arange(n), "a": np.arange(n) % 150})
    frame["b"] = frame.id // 100
    for term in ("C(id)", "C(a):C(b)"):
        with pytest.raises(FormulaError, match="absorb=") as caught:
            br.bayes_ols(f"y ~ {term}", frame)
        assert term in str(caught.value)
    letters = dict.fromkeys([*string.ascii_lowercase, "Y"], (1.0, 2.0))
    with pytest.raises(FormulaError, match=r"\*\*20.*absorb="):
        br.bayes_ols(f"Y ~ ({' + '.join(string.ascii_lowercase)})**20", letters)


PIECES = [*"xzkgbhy()[]()+-*/:^~,.`'\"=<>|&!01 ", "**", "I(", "C(", "log(", "center(", "poly("]
PIECES += ["bs(", "np.", ".shift(", ".str", "Q(", "2", "1e999", "'a'", "None", "df=", "where(", "é"]


@settings(max_examples=600, deadline=None, derandomize=True, database=None)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_fit_or_a_named_error(pristine, text):
    for formula in (text, f"y ~ {text}", f"y ~ I({text})"):
        try:
            fit = br.bayes_ols(formula, pristine, PROPER)
        except BayesRegError:
            continue
        assert np.isfinite(fit.params).all()


def as_saved(frame, **options):
    return frame.to_csv(index=False, **options)


def padded(text):
    header, _, body = text.partition("\n")
    return f"{header}\n{body.replace(',', ' , ')}"


MESSES = {
    "semicolons": (lambda d: as_saved(d, sep=";"), 'sep=";"'),
    "decimal commas": (lambda d: as_saved(d, sep=";", decimal=","), 'decimal=","'),
    "quoted commas": (lambda d: as_saved(d, decimal=","), "mostly numbers"),
    "tabs": (lambda d: as_saved(d, sep="\t"), r'sep="\\t"'),
    "thousands": (lambda d: as_saved(d.assign(z=(d.z * 1e3).map("{:,.0f}".format))), "thousands="),
    "title row": (lambda d: "Wages,,,\n" + as_saved(d), "skiprows="),
    "bare title": (lambda d: "Wages\n" + as_saved(d), "skiprows="),
    "padded header": (lambda d: as_saved(d).replace(",", ", ", 3), "Did you mean ' x'"),
    "padded cells": (lambda d: padded(as_saved(d)), "mostly numbers"),
    "one padded label": (lambda d: as_saved(d).replace("west", "west ", 1), "stray spaces"),
    "blank label": (lambda d: as_saved(d).replace("west", " ", 1), "stray spaces"),
    "dots": (lambda d: as_saved(d, na_rep="."), r"mostly numbers: '\.'"),
    "repeated header": (lambda d: as_saved(d) + as_saved(d), "mostly numbers"),
    "n/a": (lambda d: as_saved(d, na_rep="n/a"), None),
    "empty rows": (lambda d: as_saved(d).replace("\n", "\n\n,,,\n", 5), None),
    "windows": (lambda d: "\ufeff" + as_saved(d, lineterminator="\r\n"), None),
}


@pytest.mark.parametrize("mess", MESSES)
def test_messy_files(mess, holed):
    save, message = MESSES[mess]
    clean = holed[["y", "x", "z", "g"]].round(2)
    frame = pd.read_csv(io.StringIO(save(clean)))
    if message is None:
        fit, expected = (br.bayes_ols("y ~ x + z + g", d) for d in (frame, clean))
        assert fit.model.exog_names == expected.model.exog_names
        assert_allclose(fit.params, expected.params, rtol=1e-11)
        assert fit.nobs == 234
    else:
        with pytest.raises(BayesRegError, match=message):
            br.bayes_ols("y ~ x + z + g", frame)
