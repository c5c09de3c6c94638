"""Expressions that are easy to evaluate into something other than what their author meant."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from design_checks import chunked
from numpy.testing import assert_allclose

import bayesreg as br


def assert_as_statsmodels(formula, data, reference_data=None):
    ours = br.bayes_ols(formula, data)
    theirs = smf.ols(formula, data if reference_data is None else reference_data).fit()
    assert (ours.nobs, list(ours.params.index)) == (theirs.nobs, list(theirs.params.index))
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-8)
    return ours


@pytest.mark.parametrize(
    "term",
    [
        "z[::-1].values",
        "z.sort_values().to_numpy()",
        "np.asarray(z.sort_values())",
        "z[::-1].cumsum()[::-1]",
        "z.sort_values().shift(1).sort_index()",
        "I(x * np.arange(len(x)))",
        "x.add(z, fill_value=0)",
        "g.str.contains('we', na=False)",
        "x.apply(pd.isna)",
        "z.apply(np.log)",
        "I(x * pow(10, 20) / 1e20)",
    ],
)
def test_as_statsmodels(term, holed):
    assert_as_statsmodels(f"y ~ {term}", holed)


@pytest.mark.parametrize("term", ["I((x > 0) & (z > 3))", "I((x > 0) | b)"])
def test_a_gap_drops_its_row_whatever_the_other_columns_hold(term, holed):
    holed.loc[[3, 50], ["z", "b"]] = 1.0, True
    fit = assert_as_statsmodels(f"y ~ {term}", holed, holed.dropna(subset="x"))
    assert fit.predict(holed.loc[[3, 50]]).isna().all()


@pytest.mark.parametrize(
    ("term", "dropped"),
    [
        ("I(x.isna() | (x > 0))", []),
        ("I(~pd.isna(x) & (x > 0))", []),
        ("I((x > 0) | b | np.isnan(x))", []),
        ("I(x.notna() & (x > 0) & (g == 'west'))", ["g"]),
        ("I(z.notna() & b & (x > 0))", ["x"]),
        ("I(isna & (x > 0))", ["x"]),
        ("I((g == 'isnull') & (x > 0))", ["x", "g"]),
    ],
)
def test_only_a_test_of_the_gap_keeps_its_row(term, dropped, holed):
    holed["b"] = holed["isna"] = holed.b & holed.x.notna()
    if "isnull" in term:
        holed["g"] = holed.g.replace("west", "isnull")
    assert_as_statsmodels(f"y ~ {term}", holed, holed.dropna(subset=dropped))


def test_a_missing_category_has_no_code(holed):
    holed["g"] = holed.g.astype("category")
    assert_as_statsmodels("y ~ g.cat.codes", holed, holed.dropna(subset="g"))


@pytest.mark.parametrize("term", ["x.pow(0.5)", "x.apply(np.log)", "x.transform(np.sqrt)"])
def test_undefined_values_from_a_method_are_not_missing(term, data):
    with pytest.raises(br.DataError, match="undefined in rows"):
        br.bayes_ols(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(firm > 105 & k > 1)", "brackets"),
        ("I(k == 1 | k == 2)", "brackets"),
        ("I(x > 0 & z > 3)", "brackets"),
        ("I(!k)", "== 0"),
        ("I(!k > 2)", "== 0"),
        ("I(~k)", "== 0"),
        ("x.apply(lambda v: v**2)", "define a function"),
        ("I([v * v for v in x])", "define a function"),
    ],
)
def test_logic_that_python_would_misread(term, message, data):
    with pytest.raises(br.FormulaError, match=message):
        br.bayes_ols(f"y ~ {term}", data)


def test_dummies_made_by_pandas_depend_on_the_rows(data):
    fit = br.bayes_ols("y ~ 0 + g.str.get_dummies()", data)
    with pytest.raises(br.FormulaError, match="reads other rows"):
        fit.predict(data.replace({"g": {"west": "east"}}))


def test_numbers_spelt_as_text_cannot_split_a_level_between_chunks(data):
    chunks = [data[:120], data[120:].astype({"k": float})]
    for term in ("C(k.astype(str))", "I(k.astype(str) + g)"):
        whole = br.bayes_ols(f"y ~ {term}", data)
        for source in (chunks, chunked(data, 7)):
            cut = br.bayes_ols(f"y ~ {term}", source)
            pd.testing.assert_series_equal(whole.params, cut.params, rtol=1e-9)


def test_levels_that_differ_in_case_stay_apart(data):
    data["gene"] = np.resize(["AABB", "AaBb", "aabb", "m2", "m²", "Inc", "Inc."], len(data))
    assert_as_statsmodels("y ~ gene", data)
    data.loc[:5, "g"] = "West"
    with pytest.warns(br.BayesRegWarning, match="'West'.* differ only in case"):
        assert_as_statsmodels("y ~ g", data)
    assert_as_statsmodels("y ~ C(g)", data)


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_levels_that_print_alike_are_refused(term, data):
    data["g"] = np.resize(["Zu\u0308rich", "Z\u00fcrich", "Bern"], len(data))
    with pytest.raises(br.DataError, match="normalize"):
        br.bayes_ols(f"y ~ {term}", data)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "term", ["I(r > 0.1)", "I(r == 0.3)", "r.between(0.2, 0.3)", "np.where(r <= 0.3, z, 0)"]
)
def test_single_precision_is_compared_as_stored(term, dtype, data):
    data["r"] = (data.k / 10).mask(data.index == 5)
    assert_as_statsmodels(f"y ~ {term}", data.astype({"r": dtype}), data.dropna())


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("dtype", ["Int64", "UInt64"])
def test_long_ids_with_gaps_stay_apart(convert, dtype, data):
    reference = smf.ols("y ~ C(k) + x + C(firm)", data[1:]).fit()
    data["firm"] = (data.firm + 2**60).astype(dtype)
    data["k"] = data.k.astype("Int8")
    data.loc[0, ["firm", "k"]] = pd.NA
    fit = br.bayes_ols("y ~ C(k) + x", convert(data), absorb="firm")
    assert fit.df_resid == reference.df_resid
    assert_allclose(fit.params, reference.params[fit.params.index], rtol=1e-8)
