"""What a design can be asked: rows, new rows, selections, updates and comparisons."""

import operator
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from design_checks import assert_factor_of, assert_same, build, chunked
from numpy.testing import assert_allclose, assert_array_equal

from bayesreg.design import columns_match, from_arrays, observation_mismatch
from bayesreg.exceptions import DataError, FormulaError, IdentificationError


def test_attributes(holed):
    design = build("log(z) ~ x*g", holed, weights="w", cluster="firm", variance="k + h")
    rows, kept = design.rows(), holed.dropna(subset=["x", "g"])
    assert (design.response, design.intercept, design.n_dropped) == ("log(z)", 0, 5)
    assert (design.variables, design.variance_names) == (("x", "g"), ("h[T.high]", "k"))
    assert design.terms[-1].factors == {"x", "g"}
    assert design.statistic.groups is None
    assert_array_equal(design.levels[rows.codes], kept.firm)
    assert_array_equal(rows.Z, np.column_stack([kept.h == "high", kept.k]))
    assert_array_equal(rows.positions, kept.index)
    assert_allclose(design.statistic.log_weight_sum, np.log(kept.w).sum())
    assert_factor_of(design.statistic.R, np.c_[rows.X, rows.y] * np.sqrt(rows.weights)[:, None])
    pd.testing.assert_frame_equal(design.frame(), kept[["x", "g"]])


@pytest.mark.parametrize("weights", [None, "w"])
def test_absorb_demeans_within_levels(holed, weights):
    holed.loc[holed.firm == 105, "y"] = np.nan
    design = build("y ~ 0 + x + g", holed, absorb="firm", weights=weights)
    rows = design.rows()
    assert (design.names, design.intercept) == (("g[T.south]", "g[T.west]", "x"), None)
    assert list(design.levels) == [firm for firm in range(100, 120) if firm != 105]
    roots = np.sqrt(rows.weights)[:, None] if weights else 1
    columns, dummies = np.c_[rows.X, rows.y] * roots, np.eye(19)[rows.codes] * roots
    means = np.linalg.lstsq(dummies, columns)[0]
    assert_allclose(design.statistic.groups.means, means, atol=1e-12)
    assert_factor_of(design.statistic.R, columns - dummies @ means)


def test_absorb_names_a_column_that_is_constant_within_levels(data):
    for source in (data, chunked(data, 17)):
        with pytest.raises(IdentificationError, match=r"log\(firm\) does not vary.*firm"):
            build("y ~ x + log(firm)", source, absorb="firm", weights="w")
    assert build("y ~ I(1e9 + x)", data, absorb="firm").statistic.n == 240


def test_arrays(holed):
    X = np.column_stack([holed.x, np.ones(240), holed.z])
    design = from_arrays(holed.y.to_numpy(), X, weights=holed.w, variance="x2")
    assert (design.names, design.intercept, design.response) == (("x1", "const", "x2"), 1, "y")
    assert [term.factors for term in design.terms] == [{"x1"}, set(), {"x2"}]
    kept = (holed.x + holed.y).notna()
    assert_factor_of(design.statistic.R, (np.c_[X, holed.y] * np.c_[holed.w] ** 0.5)[kept])
    assert_array_equal(design.new_rows(X[:5]).X[:3], X[:3])
    assert_array_equal(design.new_rows([2, 1, 3]).X, [[2, 1, 3]])
    first = from_arrays(holed.y[:100], X[:100], weights=holed.w[:100])
    assert_same(first.extend((holed.y[100:], X[100:]), weights=holed.w[100:]), design)
    assert from_arrays(holed.y, X, absorb=holed.firm).names == ("x1", "x2")
    with pytest.raises(DataError, match="2 columns, but the model has 3"):
        design.new_rows(X[:, :2])
    with pytest.raises(DataError, match="has 239 values"):
        from_arrays(np.ones(239), X)


def test_labelled_arrays(data):
    design = from_arrays(data.z, data[["x", "b", "y"]][::-1])
    assert (design.response, design.names, design.intercept) == ("z", ("x", "b", "y"), None)
    assert_array_equal(design.rows().X, data[["x", "b", "y"]].astype(float))
    assert_array_equal(design.new_rows(data).X, design.rows().X)
    with pytest.raises(DataError, match="no column 'b'"):
        design.new_rows(data[["x", "k", "y"]])
    with pytest.raises(DataError, match="g must be numeric"):
        from_arrays(data.y, data[["x", "g"]])


def test_new_rows_in_any_form(data):
    design = build("y ~ center(x) + g*h + C(k) + b", data)
    expected, row = design.rows().X[[4]], data.iloc[[4]]
    fewer = row.assign(h=row.h.cat.remove_unused_categories(), g=row.g.astype("category"))
    recoded = row.assign(k=row.k.astype(float), b=row.b.astype(int))
    forms = [row[row.columns[::-1]], fewer, recoded, data.iloc[4], data.iloc[4].to_dict()]
    for exog in [*forms, row.to_dict("list"), row.to_dict("records")]:
        assert_allclose(design.new_rows(exog).X, expected)
    assert design.new_rows(data[:0]).X.shape == (0, len(design.names))


def test_new_rows_are_nan_where_an_input_is_missing(holed):
    design = build("y ~ I(x > 0) + g + bs(z, df=4)", holed.dropna())
    rows = design.new_rows(holed.drop(columns="y"), weights="w")
    assert_array_equal(np.isnan(rows.X).all(axis=1), holed.x.isna() | holed.g.isna())
    assert_array_equal(rows.weights, holed.w)
    assert np.isnan(design.new_rows({"x": 1, "g": None, "z": None}).X).all()


def test_new_rows_refusals(data):
    x = data.x  # noqa: F841 (never a substitute for the column)
    design = build("y ~ x + g + bs(z, df=4)", data, absorb="firm")
    row = {"x": 1, "g": "west", "z": 3, "firm": 101}
    assert design.new_rows(row).codes == [1]
    for change, message in [
        ({"g": "east"}, "g has the level 'east'"),
        ({"firm": 7}, "firm has the level 7"),
        ({"z": 99}, "range it was fitted to"),
        ({"x": "a"}, "x must be numeric"),
    ]:
        with pytest.raises(DataError, match=message):
            design.new_rows(row | change)
    with pytest.raises(DataError, match="no column 'x'"):
        design.new_rows(data.drop(columns="x"))
    assert build("y ~ x", data, cluster="firm").new_rows({"x": 1, "firm": 7}).codes == [-1]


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

    design = build(f"y ~ {term}", data)
    with pytest.raises(FormulaError, match=r"center\(x\)"):
        design.new_rows(data)
    with pytest.raises(FormulaError, match="ready-made column"):
        design.extend(data)
    with pytest.raises(FormulaError, match=r"other rows|one value for each"):
        build(f"y ~ {term}", chunked(data, 60))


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
        design = build(f"y ~ g + {term}", frame)
        columns = np.c_[np.ones(70_000), frame.g == "late", expected, frame.y][expected.notna()]
        assert_factor_of(design.statistic.R, columns)
        assert_allclose(design.rows().X, columns[:, :3], atol=1e-12)


def test_the_frame_is_never_copied():
    values = np.random.default_rng(2).normal(size=(400_000, 21))
    frame = pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(20))])
    frame.loc[::9, "x3"] = np.nan
    tracemalloc.start()
    build("y ~ . + exp(x1) + x1:x2", frame, subset=frame.x0 < 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * values.nbytes


def test_edits_after_the_fit(data):
    design = build("y ~ x + g", data)
    before = design.rows()
    data.loc[0, ["x", "g"]] = 99, "west"
    data["y"] *= 2
    if pd.__version__.startswith("2."):  # no copy-on-write, so the edit reaches the fit's frame
        with pytest.raises(DataError, match="edited since the fit"):
            design.rows()
    else:
        assert_array_equal(design.rows().X, before.X)
        assert_array_equal(design.rows().y, before.y)
    for edit in (lambda v: v.sort(), lambda v: v.put(5, v[5] + 1e-6), lambda v: v.put(5, np.nan)):
        columns = {"y": data.y.to_numpy(copy=True), "x": data.x.to_numpy(copy=True)}
        design = build("y ~ x", columns)
        edit(columns["x"])
        with pytest.raises(DataError, match="edited since the fit"):
            design.rows()


def test_reduce_gives_groups_that_follow_dropped_rows(holed):
    design, kept = build("y ~ x + g", holed), holed.dropna()
    for groups in (["firm", "g"], holed[["firm", "g"]][::-1], holed[["firm", "g"]].to_numpy()):
        (labels,) = design.reduce(lambda block: [block.groups], operator.add, groups=groups)
        for found, name in zip(labels, ["firm", "g"], strict=True):
            assert_array_equal(pd.factorize(found)[0], pd.factorize(kept[name])[0])
    with pytest.raises(DataError, match="groups is missing in rows 7, 200"):
        build("y ~ x", holed).reduce(id, max, groups="g")


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_select_and_extend(holed, absorb):
    options = {"weights": "w", "absorb": absorb}
    holed = holed.sort_values("firm")
    full = build("y ~ x + g + log(z)", holed, **options)
    first = build("y ~ x + g + log(z)", holed[:100], **options)
    extended = first.extend(holed[100:150]).extend(holed[:0]).extend(chunked(holed[150:], 40))
    assert_same(extended, full)
    assert_allclose(extended.rows().X, full.rows().X)
    assert observation_mismatch(extended, full) is None
    smaller = extended.select(["log(z)", "g"])
    assert smaller.formula == "y ~ g + log(z)"
    refit = build(smaller.formula, holed.dropna(), **options)
    assert_factor_of(smaller.statistic.R, refit.statistic.R)
    assert_allclose(smaller.new_rows(holed.dropna().drop(columns="x")).X, refit.rows().X)


def test_extend_keeps_what_was_learnt(data):
    first = build("y ~ center(x) + g", data[:100], weights=data.w)
    both = first.extend(data[100:], weights=data.w)
    assert_allclose(both.rows().X[:, -1], data.x - data.x[:100].mean())
    with pytest.raises(DataError, match="pass weights="):
        first.extend(data[100:])
    with pytest.raises(DataError, match="'east'"):
        first.extend(data.assign(g="east"), weights="w")


def test_same_observations(holed):
    design, shuffled = build("y ~ x + z", holed), holed.sample(frac=1, random_state=0)
    for other in (
        build("y ~ x", shuffled),
        build("y ~ x", shuffled.reset_index(drop=True)),
        build("y ~ 1", holed.dropna(subset="x").reset_index(drop=True)),
        build("y ~ x", shuffled.assign(x=100 * shuffled.x), weights="w"),
        build("y ~ x", chunked(shuffled, 50)),
        build("Y ~ x", holed.rename(columns={"y": "Y"})),
        from_arrays(holed.y.to_numpy(), holed.x.to_numpy()),
    ):
        assert observation_mismatch(design, other) is None
        assert columns_match(design, [1], other, [len(other.names) - 1]) == (
            other.names[-1] != "Intercept" and not other.weighted
        )


def test_different_observations(data):
    data.loc[[3, 4], "y"] = 1.0
    data.loc[3, "x"] = data.loc[4, "z"] = np.nan
    assert "different rows" in observation_mismatch(build("y ~ x", data), build("y ~ z", data))
    assert "239 and 240" in observation_mismatch(build("y ~ x", data), build("y ~ k", data))
    assert "w and log(w)" in observation_mismatch(build("w ~ k", data), build("log(w) ~ k", data))
    assert observation_mismatch(build("y ~ k", data.drop(3)), build("y ~ k", data.drop(4)))
    assert observation_mismatch(*(from_arrays(data.y.values, data[c].values) for c in "xz"))
    permuted = data.assign(y=data.y.to_numpy()[::-1])
    assert observation_mismatch(build("y ~ k", data), build("y ~ k", permuted))


def test_absorbed_factors_match_as_partitions(data):
    design = build("y ~ x", data, absorb="firm")
    renamed = data.assign(firm="f" + (999 - data.firm).astype(str))[::-1]
    assert columns_match(design, [], build("y ~ z", renamed, absorb="firm"), [])
    assert not columns_match(design, [], build("y ~ z", data, absorb=data.firm[::-1].values), [])
    assert not columns_match(design, [], build("y ~ z", data), [])
