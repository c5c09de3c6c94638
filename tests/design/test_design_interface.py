"""What a fit can be asked about its rows: new rows, updates and comparisons."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from design_checks import PROPER, assert_same, chunked
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from bayesreg import ComparisonError, DataError, FormulaError, IdentificationError


def assert_least_squares(fit, model):
    """The fit has the intervals of a statsmodels model's last coefficients."""
    expected = np.asarray(model.fit().conf_int())[-len(fit.params) :]
    assert_allclose(fit.conf_int(), expected, rtol=1e-9)


def test_attributes(holed):
    fit, kept = br.bayes_ols("log(z) ~ x*g", holed, weights="w"), holed.dropna(subset=["x", "g"])
    expected = smf.wls("np.log(z) ~ x*g", kept, weights=kept.w)
    assert (fit.model.endog_names, fit.nobs) == ("log(z)", 235)
    assert fit.model.exog_names == expected.exog_names
    assert_array_equal(fit.model.exog, expected.exog)
    assert_array_equal(fit.resid.index, kept.index)
    assert_least_squares(fit, expected)


@pytest.mark.parametrize("weights", [None, "w"])
def test_absorb_demeans_within_levels(holed, weights):
    holed.loc[holed.firm == 105, "y"] = np.nan
    fit, kept = br.bayes_ols("y ~ 0 + x + g", holed, absorb="firm", weights=weights), holed.dropna()
    expected = smf.wls("y ~ C(firm) + g + x", kept, weights=kept.w if weights else 1.0)
    assert fit.model.exog_names == ["g[T.south]", "g[T.west]", "x"]
    assert_least_squares(fit, expected)
    assert_allclose(fit.resid, expected.fit().resid, atol=1e-11)


def test_absorb_names_a_column_that_is_constant_within_levels(data):
    for source in (data, chunked(data, 17)):
        with pytest.raises(IdentificationError, match=r"log\(firm\) does not vary.*firm"):
            br.bayes_ols("y ~ x + log(firm)", source, absorb="firm", weights="w")
    assert br.bayes_ols("y ~ I(1e9 + x)", data, absorb="firm").nobs == 240


def test_arrays(holed):
    X = np.column_stack([holed.x, np.ones(240), holed.z])
    fit = br.FlatModel(holed.y.to_numpy(), X, weights=holed.w).fit()
    assert (fit.model.exog_names, fit.model.endog_names) == (["x1", "const", "x2"], "y")
    assert_least_squares(fit, sm.WLS(holed.y, X, holed.w, missing="drop"))
    assert_allclose(fit.predict(X[:5]), X[:5] @ fit.params)
    assert_allclose(fit.predict([2, 1, 3]), fit.params @ [2, 1, 3])
    first = br.FlatModel(holed.y[:100], X[:100], weights=holed.w[:100]).fit()
    assert_same(first.update((holed.y[100:], X[100:]), weights=holed.w[100:]), fit)
    assert br.FlatModel(holed.y, X, absorb=holed.firm).exog_names == ["x1", "x2"]
    with pytest.raises(DataError, match="2 columns, but the model has 3"):
        fit.predict(X[:, :2])
    with pytest.raises(DataError, match="has 239 values"):
        br.FlatModel(np.ones(239), X)


def test_labelled_arrays(data):
    fit = br.FlatModel(data.z, data[["x", "b", "y"]][::-1]).fit()
    assert (fit.model.endog_names, fit.model.exog_names) == ("z", ["x", "b", "y"])
    assert_array_equal(fit.model.exog, data[["x", "b", "y"]].astype(float))
    assert_allclose(fit.predict(data), fit.model.exog @ fit.params)
    with pytest.raises(DataError, match="no column 'b'"):
        fit.predict(data[["x", "k", "y"]])
    with pytest.raises(DataError, match="g must be numeric"):
        br.FlatModel(data.y, data[["x", "g"]])


def test_new_rows_in_any_form(data):
    fit = br.bayes_ols("y ~ center(x) + g*h + C(k) + b", data)
    expected, row = fit.model.exog[[4]] @ fit.params, data.iloc[[4]]
    fewer = row.assign(h=row.h.cat.remove_unused_categories(), g=row.g.astype("category"))
    recoded = row.assign(k=row.k.astype(float), b=row.b.astype(int))
    forms = [row[row.columns[::-1]], fewer, recoded, data.iloc[4], data.iloc[4].to_dict()]
    for exog in [*forms, row.to_dict("list"), row.to_dict("records")]:
        assert_allclose(fit.predict(exog), expected)
    assert fit.predict(data[:0]).empty


def test_new_rows_are_nan_where_an_input_is_missing(holed):
    fit = br.bayes_ols("y ~ I(x > 0) + g + bs(z, df=4)", holed.dropna())
    assert_array_equal(fit.predict(holed.drop(columns="y")).isna(), holed.x.isna() | holed.g.isna())
    assert_array_equal(fit.predict({"x": 1, "g": None, "z": None}), [np.nan])


def test_new_rows_refusals(data):
    x = data.x  # noqa: F841 (never a substitute for the column)
    fit = br.bayes_ols("y ~ x + g + bs(z, df=4)", data, absorb="firm")
    row = data.iloc[0].to_dict()
    assert_allclose(fit.predict(row), fit.fittedvalues[0])
    for change, message in [
        ({"g": "east"}, "g has the level 'east'"),
        ({"firm": 7}, "firm has the level 7"),
        ({"z": 99}, "range it was fitted to"),
        ({"x": "a"}, "x must be numeric"),
    ]:
        with pytest.raises(DataError, match=message):
            fit.predict(row | change)
    with pytest.raises(DataError, match="no column 'x'"):
        fit.predict(data.drop(columns="x"))
    grouped = br.bayes_ols("y ~ x", data, errors=br.RandomIntercept("firm"))
    assert_allclose(grouped.predict({"x": 1, "firm": 7}), grouped.params.sum())


@pytest.mark.parametrize(
    "term",
    [
        *["I(x - x.mean())", "x.shift(1)", "x.rank()", "I(x / np.std(x))", "x.fillna(x.median())"],
        *["demean(x)", "trim(x)", "pd.cut(x, 3)", "np.cumsum(x)", "h.cat.codes", "data.z"],
        *[
            "x.groupby(g).transform('mean')",
            "np.arange(len(x))",
            "k.isin(k + 1)",
            "x.rolling(3).mean()",
        ],
    ],
)
def test_terms_that_read_other_rows(term, data):
    def demean(x):
        return x - x.mean()

    def trim(x):
        return x.clip(upper=x.quantile(0.995))

    fit = br.bayes_ols(f"y ~ {term}", data, PROPER)
    with pytest.raises(FormulaError, match=r"center\(x\)"):
        fit.predict(data)
    with pytest.raises(FormulaError, match="ready-made column"):
        fit.update(data)
    with pytest.raises(FormulaError, match=r"other rows|one value for each"):
        br.bayes_ols(f"y ~ {term}", chunked(data, 60))


def test_long_frames_are_sliced_only_where_that_is_safe():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"y": rng.normal(size=70_000), "x": rng.normal(size=70_000)})
    frame["g"] = np.where(frame.index > 69_000, "late", "early")
    frame.loc[::1000, "x"] = np.nan
    demean = lambda x: x - x.mean()  # noqa: E731
    for term, expected in [
        ("center(x)", demean(frame.x)),
        ("demean(x)", demean(frame.x)),
        ("x.shift(1)", frame.x.shift(1)),
    ]:
        fit = br.bayes_ols(f"y ~ g + {term}", frame)
        columns = np.c_[np.ones(70_000), frame.g == "late", expected, frame.y][expected.notna()]
        assert_least_squares(fit, sm.OLS(columns[:, 3], columns[:, :3]))
        assert_allclose(fit.model.exog, columns[:, :3], atol=1e-12)


def test_the_frame_is_never_copied():
    values = np.random.default_rng(2).normal(size=(400_000, 21))
    frame = pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(20))])
    frame.loc[::9, "x3"] = np.nan
    tracemalloc.start()
    br.bayes_ols("y ~ . + exp(x1) + x1:x2", frame, subset=frame.x0 < 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * values.nbytes


def test_edits_after_the_fit(data):
    fit = br.bayes_ols("y ~ x + g", data)
    X, y = fit.model.exog, fit.model.endog
    data.loc[0, ["x", "g"]] = 99, "west"
    data["y"] *= 2
    if pd.__version__.startswith("2."):  # no copy-on-write, so the edit reaches the fit's frame
        with pytest.raises(DataError, match="edited since the fit"):
            _ = fit.resid
    else:
        assert_array_equal(fit.model.exog, X)
        assert_array_equal(fit.model.endog, y)
    for edit in (lambda v: v.sort(), lambda v: v.put(5, v[5] + 1e-6), lambda v: v.put(5, np.nan)):
        columns = {"y": data.y.to_numpy(copy=True), "x": data.x.to_numpy(copy=True)}
        fit = br.bayes_ols("y ~ x", columns)
        edit(columns["x"])
        with pytest.raises(DataError, match="edited since the fit"):
            _ = fit.resid


def test_clusters_follow_dropped_rows(holed):
    def clustered(data, groups):
        return br.bayes_ols("y ~ x", data, cov_type="cluster", cov_kwds={"groups": groups})

    holed["k"] = (holed.index % 11).where(holed.g.notna())  # a missing label drops its row
    kept, ways = holed.dropna(), ["firm", "k"]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": kept[ways].to_numpy(dtype=int)}}
    expected = smf.ols("y ~ x", kept).fit(use_t=True, **options).conf_int()
    for groups in (ways, holed[ways][::-1], holed[ways].to_numpy()):
        assert_allclose(clustered(holed, groups).conf_int(), expected, rtol=1e-9)


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_update_from_any_source(holed, absorb):
    options, formula = {"weights": "w", "absorb": absorb}, "y ~ x + g + log(z)"
    holed = holed.sort_values("firm")
    full, first = (br.bayes_ols(formula, rows, **options) for rows in (holed, holed[:100]))
    updated = first.update(holed[100:150]).update(holed[:0]).update(chunked(holed[150:], 40))
    assert_same(updated, full)
    assert_allclose(updated.model.exog, full.model.exog)
    assert_allclose(updated.bayes_factor(full, method="bic").log, 0, atol=1e-8)


def test_update_keeps_what_was_learnt(data):
    first = br.bayes_ols("y ~ center(x) + g", data[:100], weights=data.w)
    both = first.update(data[100:], weights=data.w)
    assert_allclose(both.model.exog[:, -1], data.x - data.x[:100].mean())
    with pytest.raises(DataError, match="pass weights="):
        first.update(data[100:])
    with pytest.raises(DataError, match="'east'"):
        first.update(data.assign(g="east"), weights="w")


def test_same_observations(holed):
    fit, shuffled = br.bayes_ols("y ~ x", holed), holed.sample(frac=1, random_state=0)
    for other in (
        br.bayes_ols("y ~ x", shuffled),
        br.bayes_ols("y ~ x", shuffled.reset_index(drop=True)),
        br.bayes_ols("y ~ x", holed.dropna(subset="x").reset_index(drop=True)),
        br.bayes_ols("y ~ x", chunked(shuffled, 50)),
        br.bayes_ols("Y ~ x", holed.rename(columns={"y": "Y"})),
        br.FlatModel(holed.y.to_numpy(), np.c_[np.ones(240), holed.x]).fit(),
    ):
        assert_allclose(fit.bayes_factor(other).log, 0, atol=1e-9)
    rescaled = br.bayes_ols("y ~ x", shuffled.assign(x=100 * shuffled.x))
    assert_allclose(fit.bayes_factor(rescaled, method="bic").log, 0, atol=1e-9)
    with pytest.raises(ComparisonError, match="flat"):  # the same rows, but another flat column
        fit.bayes_factor(rescaled)


def test_different_observations(data):
    data.loc[[3, 4], "y"] = 1.0
    data.loc[3, "x"] = data.loc[4, "z"] = np.nan
    permuted = data.assign(y=data.y.to_numpy()[::-1])
    for first, second, message in [
        (("y ~ x", data), ("y ~ z", data), "different rows.*of x"),
        (("y ~ x", data), ("y ~ k", data), "239 and 240"),
        (("w ~ k", data), ("log(w) ~ k", data), r"w and log\(w\)"),
        (("y ~ k", data.drop(3)), ("y ~ k", data.drop(4)), "different rows"),
        (("y ~ k", data), ("y ~ k", permuted), "different values of y"),
    ]:
        with pytest.raises(ComparisonError, match=message):
            br.bayes_ols(*first, "g").bayes_factor(br.bayes_ols(*second, "g"))
    first, second = (br.FlatModel(data.y.values, data[c].values).fit() for c in "xz")
    with pytest.raises(ComparisonError, match="different rows"):
        first.bayes_factor(second, method="bic")


def test_absorbed_factors_match_as_partitions(data):
    def against(rows, absorb):
        fit = br.bayes_ols("y ~ x", data, "g", absorb="firm")
        return fit.bayes_factor(br.bayes_ols("y ~ z", rows, "g", absorb=absorb)).log

    renamed = data.assign(firm="f" + (999 - data.firm).astype(str))[::-1]
    assert_allclose(against(renamed, "firm"), against(data, "firm"))
    for absorb in (data.firm[::-1].values, None):
        with pytest.raises(ComparisonError, match="flat"):
            against(data, absorb)
