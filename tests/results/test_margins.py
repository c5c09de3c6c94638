"""Average marginal effects, against derivatives worked by hand and differences of `predict`."""

import math
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.interpolate import BSpline

import bayesreg as br

WAGES, HOUSES = br.datasets.load("wages"), br.datasets.load("houses")
FIRMS = br.datasets.load("grunfeld")
MINCER = "np.log(wage) ~ educ * black + exper + I(exper ** 2)"


def means(fit, *arguments, **options):
    return fit.margins(*arguments, **options).summary_frame()["mean"]


def differenced(fit, data, name, step=1e-4):
    """Each row's central difference of `predict`."""
    up, down = (fit.predict(data.assign(**{name: data[name] + h})) for h in (step, -step))
    return (up - down) / (2 * step)


def contrasted(fit, data, name, base, level):
    return fit.predict(data.assign(**{name: level})) - fit.predict(data.assign(**{name: base}))


def frame(x):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": x, "z": rng.normal(size=len(x)), "y": rng.normal(size=len(x))})


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3", "use_t": True}])
def test_intervals_are_those_of_statsmodels_t_test(options):
    reference = smf.ols(MINCER, WAGES).fit(**options)
    educ, black, exper = WAGES[["educ", "black", "exper"]].mean()
    rows = [[0, 1, 0, black, 0, 0], [0, 0, 1, educ, 0, 0], [0, 0, 0, 0, 1, 2 * exper]]
    test = reference.t_test(np.array(rows))
    fit = br.bayes_ols(MINCER, WAGES, cov_type=options.get("cov_type", "nonrobust"))
    table = fit.margins().summary_frame(0.1)
    assert list(table.index) == ["educ", "black", "exper"]
    assert list(table.columns) == list(fit.summary_frame().columns)
    assert table["mean"].to_numpy() == pytest.approx(test.effect, rel=1e-10)
    assert table[["ci_lower", "ci_upper"]].to_numpy() == pytest.approx(test.conf_int(0.1), rel=1e-9)


def root(x):
    return np.array([math.sqrt(value) for value in x])


GRID = np.linspace(0, 10, 41)
FOURS = np.append(1, np.arange(0, 4096, 4))
BY_HAND = [
    ("log(x)", np.geomspace(1e-40, 1e40, 41), lambda x: 1 / x),
    ("log(x - 5)", 5 + np.geomspace(1e-7, 10, 41), lambda x: 1 / (x - 5)),
    ("log(1 + x)", np.append(0, np.geomspace(1e-18, 1e9, 40)), lambda x: 1 / (1 + x)),
    ("I(1 / x)", 1e-9 * (1 + GRID), lambda x: -1 / x**2),
    ("exp(x / 1e9)", 1e10 * GRID, lambda x: np.exp(x / 1e9) / 1e9),
    (
        "sin(pi * x / 2 + 1)",
        FOURS,
        lambda x: np.pi / 2 * np.cos(np.pi * x / 2 + 1),
    ),
    ("I(center(x) ** 3)", 1.7e9 + GRID, lambda x: 3 * (x - x.mean()) ** 2),
    ("I(x ** 1.5)", GRID, lambda x: 1.5 * x**0.5),
    ("arcsinh(x)", np.append(0, np.geomspace(1, 1e12, 40)), lambda x: (1 + x * x) ** -0.5),
    ("root(x)", np.geomspace(1e-6, 10, 41), lambda x: 0.5 / x**0.5),
    ("abs(x - 5)", np.append(GRID, 5 + 1e-5), lambda x: np.sign(x - 5)),
    ("np.maximum(x - 2, 0)", GRID, lambda x: np.heaviside(x - 2, 0.5)),
    ("np.minimum(x, 1.1)", np.geomspace(1e-9, 1e12, 41), lambda x: 1.0 * (x < 1.1)),
    ("I((x > 2) * (x - 2))", GRID, lambda x: np.heaviside(x - 2, 0.5)),
    ("I(x ** 2)", np.arange(41, dtype=np.int8), lambda x: 2.0 * x),
    ("log(x)", np.float32(0.1 + GRID), lambda x: 1 / x.astype(float)),
]


@pytest.mark.parametrize(("term", "x", "slope"), BY_HAND, ids=[case[0] for case in BY_HAND])
def test_each_row_has_the_derivative_worked_by_hand(term, x, slope):
    data = frame(x).assign(row=np.minimum(np.arange(len(x)), 50))
    fit = br.bayes_ols(f"y ~ {term}", data)
    expected = pd.Series(slope(x)).groupby(data.row).mean().to_numpy()
    found = means(fit, by="row").to_numpy() / fit.params.iloc[1]
    assert found[expected != 0] == pytest.approx(expected[expected != 0], rel=1e-8, abs=0)
    assert found[expected == 0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("degree", [2, 3])
def test_a_spline_has_its_derivative_at_the_knots_and_the_bounds(degree):
    fit = br.bayes_ols(f"y ~ bs(x, knots=[2, 7], degree={degree})", frame(GRID))
    knots = [0] * (degree + 1) + [2, 7] + [10] * (degree + 1)
    spline = BSpline(knots, np.append(0, fit.params.iloc[1:]), degree)
    assert means(fit, by="x").to_numpy() == pytest.approx(spline(GRID, nu=1), rel=1e-9)
    with pytest.raises(br.DataError, match=r"At x = 11.*spline ends"):
        fit.margins(at={"x": 11})


@pytest.mark.parametrize("term", ["ns(x, 3)", "cr(x, df=4, constraints='center')"])
def test_knots_that_are_close_together_beside_the_range_lose_no_digits(term):
    data = frame(np.random.default_rng(1).lognormal(sigma=2.5, size=300))
    fit = br.bayes_ols(f"y ~ {term}", data)
    expected = differenced(fit, data.sort_values("x"), "x", 1e-5).to_numpy()
    assert means(fit, by="x").to_numpy() == pytest.approx(expected, abs=1e-7 * abs(expected).max())


@pytest.mark.parametrize(
    "terms",
    [
        "ns(exper, 3) * educ",
        "poly(exper, 3):C(south) + log(exper + educ)",
        "standardize(exper) * log(exper) * C(urban, Sum) + I(educ / exper)",
        "cr(exper, df=4) + educ",  # its columns sum to the intercept
        "te(cr(exper, df=3), cr(educ, df=3), constraints='center')",
    ],
)
@pytest.mark.filterwarnings("ignore:There is no answer")
def test_every_term_made_from_a_variable_moves(terms):
    fit = br.bayes_ols(f"wage ~ {terms}", WAGES)
    for name in ("exper", "educ"):
        expected = differenced(fit, WAGES, name, 1e-5).mean()
        assert means(fit, name)[name] == pytest.approx(expected, rel=1e-6)


def test_levels_get_differences_from_their_base():
    data = HOUSES.assign(
        big=HOUSES.bedrooms > 3,
        two=(HOUSES.bathrooms > 1) * 1.0,
        drive=pd.Categorical(HOUSES.driveway, ["yes", "no"]),
    )
    formula = "price ~ C(stories, Treatment(2)) + stories:lotsize + big * drive + exp(two):lotsize"
    fit = br.bayes_ols(formula + " + I(aircon == 'yes')", data)
    expected = {
        **{f"stories[T.{level}]": ("stories", 2, level) for level in (1, 3, 4)},
        "big": ("big", False, True),
        "drive[T.no]": ("drive", "yes", "no"),
        "two": ("two", 0, 1),
        "aircon[T.yes]": ("aircon", "no", "yes"),
    }
    found = means(fit).drop("lotsize").to_dict()
    assert found == pytest.approx(
        {k: contrasted(fit, data, *v).mean() for k, v in expected.items()}
    )


@pytest.mark.parametrize(
    "step", ["I(educ > 12)", "I(1 * (educ > 12.5))", "I(-educ * (educ > 12))", "floor(educ / 4)"]
)
def test_a_number_with_a_step_has_differences_but_no_derivative(step):
    fit = br.bayes_ols(f"wage ~ educ + {step} + exper", WAGES)
    with pytest.raises(br.FormulaError, match="moves in steps"):
        fit.margins("educ")
    with pytest.warns(br.BayesRegWarning, match="leaves out educ"):
        assert fit.margins().names == ["exper"]
    expected = contrasted(fit, WAGES, "educ", 12, 16).mean()
    assert means(fit, {"educ": [12, 16]})["educ[T.16]"] == pytest.approx(expected)


@pytest.mark.parametrize("term", ["np.maximum(x - 2, 0)", "bs(x, knots=[2])", "abs(x - 2)"])
def test_rows_within_rounding_of_a_kink_or_a_knot_have_a_slope_between_its_two(term):
    near = 2 + np.outer([-1, 1], np.geomspace(3e-16, 1e-6, 40)).ravel()
    fit = br.bayes_ols(f"y ~ {term}", frame(GRID))
    ends = means(fit, at={"x": [2 - 2e-6, 2 + 2e-6]})
    assert means(fit, by="x", data={"x": near}).between(ends.min() - 1e-9, ends.max() + 1e-9).all()


@pytest.mark.parametrize("term", ["sqrt(x)", "np.where(x > 0, log(x), 0)", "abs(x - 5) ** 0.5"])
def test_a_row_with_no_finite_derivative_is_named(term):
    with pytest.raises(br.DataError, match=r"no finite derivative in x in row (0|20)\."):
        br.bayes_ols(f"y ~ I({term})", frame(GRID)).margins()


def test_at_by_and_data():
    fit = br.bayes_ols("wage ~ educ * exper * meduc + I(exper ** 2) * black", WAGES)
    used = WAGES.dropna(subset="meduc")
    table = means(fit, ["exper", "black"], {"exper": [20, 0], "educ": 12}, ["south", "urban"])
    assert table.index.names == ["variable", "exper", "south", "urban"]
    assert len(table) == 16
    for (name, exper, south, urban), value in table.items():
        rows = used[(used.south == south) & (used.urban == urban)].assign(exper=exper, educ=12)
        each = (
            differenced(fit, rows, name) if name == "exper" else contrasted(fit, rows, name, 0, 1)
        )
        assert value == pytest.approx(each.mean(), rel=1e-7)
    assert means(fit, data=WAGES).to_numpy() == pytest.approx(means(fit).to_numpy())
    one = {"exper": [3], "meduc": [8], "black": [1]}
    expected = differenced(fit, pd.DataFrame(one).assign(educ=9), "exper")[0]
    assert means(fit, "exper", at={"educ": 9}, data=one)["exper"] == pytest.approx(expected)
    assert list(means(fit, "educ", by="brthord")["educ"].index) == sorted(
        used.brthord.dropna().unique()
    )


SETTINGS = {
    "weights": {"weights": "capital"},
    "absorb": {"absorb": "firm"},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    "CR2": {"cluster": "firm"},
    "two-way": {"absorb": ["firm", "year"], "cluster": "firm"},
    "hyper-g": {"prior": "hyper-g"},
    "horseshoe": {"prior": "horseshoe", "draws": 1000},
    "variance": {"errors": br.Heteroskedastic("year"), "draws": 1000},
    "AR": {"errors": br.AR(1), "unit": "firm", "time": "year"},
    "groups": {"errors": br.RandomIntercept("firm")},
}


@pytest.mark.parametrize("setting", [*SETTINGS, "restricted", "bma"])
def test_an_effect_is_the_fits_own_linear_combination(setting):
    formula = "invest ~ value * capital"
    fit = (br.bma if setting == "bma" else br.bayes_ols)(
        formula, FIRMS, **SETTINGS.get(setting, {})
    )
    fit = fit.restrict("value = 0.1 & capital > 0") if setting == "restricted" else fit
    mean = np.average(FIRMS.capital, weights=FIRMS.capital if setting == "weights" else None)
    expected, effects = fit.marginal(f"value + {mean} * value:capital"), fit.margins()
    assert effects.names == ["value", "capital"]
    row = effects.summary_frame(1 - 0.95).loc["value"]
    assert list(row[:4]) == pytest.approx(
        [expected.mean(), expected.std(), *expected.interval(0.95)]
    )
    assert effects.marginal("value").median() == pytest.approx(expected.median())
    assert effects.prob("value > 0.11") == pytest.approx(expected.sf(0.11))
    assert effects.sample(900, 0)["value"].mean() == pytest.approx(row["mean"], abs=row["sd"] / 5)


def test_questions_about_several_effects():
    fit = br.bayes_ols(MINCER, WAGES)
    effects = pickle.loads(pickle.dumps(fit.margins(["educ", "exper"], by="black")))
    assert effects.prob("educ[black=1] > educ[black = 0]") == pytest.approx(
        fit.prob("educ:black > 0")
    )
    both = effects.prob("educ[black=0] > 0.07 & educ[black=1] > 0.03")
    assert both == pytest.approx(fit.prob("educ > 0.07 & educ + educ:black > 0.03"), abs=1e-3)
    assert list(effects.sample(2)) == effects.names
    assert "educ[black=1]" in repr(effects)
    assert "935 rows" in effects._repr_html_()
    average = br.bma("rating ~ .", br.datasets.load("attitude"))
    assert average.margins().prob("raises = 0") == pytest.approx(average.prob("raises = 0"))


def test_chunks_dask_and_arrays():
    data = HOUSES.sort_values("garage").assign(garage=lambda d: d.garage * 1.0)
    formula = "price ~ log(lotsize) * aircon + garage * lotsize"
    expected = br.bayes_ols(formula, data).margins(by="prefer").summary_frame()
    chunks = [data[start : start + 100] for start in range(0, len(data), 100)]
    for source in (chunks, dd.from_pandas(data, npartitions=3)):
        found = br.bayes_ols(formula, source).margins(by="prefer").summary_frame()
        pd.testing.assert_frame_equal(found, expected, rtol=1e-8, check_index_type=False)
    X = np.column_stack([np.ones(len(WAGES)), WAGES.educ, WAGES.black])
    fit = br.FlatModel(WAGES.wage, X).fit()
    for rows in (None, X[:5]):
        pd.testing.assert_frame_equal(
            fit.margins(data=rows).summary_frame(), fit.summary_frame()[1:]
        )


def test_frequency_weights_count_rows():
    counted = br.bayes_ols(MINCER, WAGES, freq_weights="sibs").margins(by="south")
    repeated = br.bayes_ols(MINCER, WAGES.loc[WAGES.index.repeat(WAGES.sibs)]).margins(by="south")
    pd.testing.assert_frame_equal(counted.summary_frame(), repeated.summary_frame())
    assert f"{WAGES.sibs.sum():,} rows" in repr(counted)


def test_lags_are_variables_of_their_own():
    panel = {"unit": "firm", "time": "year"}
    fit = br.bayes_ols("invest ~ value + log(lag(value)) + lag(invest)", FIRMS, **panel)
    slope = (1 / FIRMS.groupby("firm").value.shift()).mean() * fit.params["log(lag(value))"]
    expected = {
        "value": fit.params["value"],
        "lag(value)": slope,
        "lag(invest)": fit.params.iloc[3],
    }
    assert means(fit).to_dict() == pytest.approx(expected)
    assert means(fit, data=FIRMS).to_dict() == pytest.approx(expected)
    for terms in ("value + diff(value)", "lag(value) + lag(value ** 2)"):
        with pytest.raises(br.FormulaError, match="stays fixed"):
            br.bayes_ols(f"invest ~ {terms}", FIRMS, **panel).margins(terms.split()[0])


def test_an_effect_that_the_data_do_not_identify_has_no_answer():
    data = WAGES[(WAGES.black == 0) | (WAGES.south == 1)]
    with pytest.warns(br.BayesRegWarning):
        fit = br.bayes_ols("wage ~ C(black) * C(south) + log(educ)", data)
    effects = fit.margins()
    assert effects.summary_frame()["mean"].isna().tolist() == [True, True, False]
    assert effects.sample(3).isna().all().tolist() == [True, True, False]
    with pytest.raises(br.IdentificationError, match="no answer"):
        effects.prob("black > 0")
    expected = contrasted(fit, data.assign(south=1), "black", 0, 1).mean()
    assert means(fit, "black", at={"south": 1})["black"] == pytest.approx(expected)
    ratios = means(fit, elasticity=True)
    assert ratios.isna().tolist() == [True, True, False]


def test_a_logit_has_the_effects_that_statsmodels_and_predict_give():
    formula = "married ~ educ + age + south"
    table = br.bayes_logit(formula, WAGES).margins().summary_frame()
    reference = smf.logit(formula, WAGES).fit(disp=0).get_margeff(dummy=True)
    assert (abs(table["mean"] - reference.margeff) < 0.1 * reference.margeff_se).all()
    assert table["sd"].to_numpy() == pytest.approx(reference.margeff_se, rel=0.06)
    fit = br.bayes_logit("married ~ log(educ) * south + age", WAGES, draws=400)
    found, rows = means(fit, at={"age": 30}), WAGES.assign(age=30)
    assert found["educ"] == pytest.approx(differenced(fit, rows, "educ").mean(), rel=1e-6)
    assert found["south"] == pytest.approx(contrasted(fit, rows, "south", 0, 1).mean())


def test_elasticities_of_a_logged_response_are_exact():
    fit = br.bayes_ols("log(price) ~ log(lotsize) + bedrooms + aircon", HOUSES)
    table, own = fit.margins(elasticity=True).summary_frame(), fit.summary_frame()
    assert list(table.loc["lotsize"]) == pytest.approx(list(own.loc["log(lotsize)"]))
    assert list(table.loc["aircon[T.yes]"]) == pytest.approx(list(own.loc["aircon[T.yes]"]))
    assert table["sd"]["bedrooms"] == pytest.approx(own["sd"]["bedrooms"] * HOUSES.bedrooms.mean())


@pytest.mark.parametrize("absorb", [None, "stories"])
def test_elasticities_in_levels_are_averaged_draw_by_draw(absorb):
    table = br.bayes_ols("price ~ lotsize + aircon", HOUSES, absorb=absorb).margins(elasticity=True)
    fit = br.bayes_ols("price ~ lotsize + aircon" + " + C(stories)" * bool(absorb), HOUSES)
    beta, on = fit.sample(4000, seed=1), (HOUSES.aircon == "yes").to_numpy()
    mean = beta[fit.params.index].to_numpy() @ fit.model.exog.T
    off = mean - np.outer(beta["aircon[T.yes]"], on)
    expected = {
        "lotsize": (np.outer(beta.lotsize, HOUSES.lotsize) / mean).mean(axis=1),
        "aircon[T.yes]": np.log1p(beta[["aircon[T.yes]"]].to_numpy() / off).mean(axis=1),
    }
    for name, draws in expected.items():
        assert table.marginal(name).mean() == pytest.approx(draws.mean(), abs=draws.std() / 10)
        assert table.marginal(name).std() == pytest.approx(draws.std(), rel=0.06)


def test_the_slopes_of_many_distinct_values_keep_their_kinks():
    rng = np.random.default_rng(0)
    x = np.append(rng.lognormal(size=12_000), [2.0] * 500)
    data = {"x": x, "y": np.log(x) + abs(x - 2) + np.sin(9 * x) + rng.normal(size=len(x))}
    fit = br.bayes_ols("y ~ np.log(x) + np.abs(x - 2) + np.sin(9 * x)", data)
    slopes = np.mean([1 / x, np.sign(x - 2), 9 * np.cos(9 * x)], axis=1)
    found = fit.margins().summary_frame()["mean"].item()
    assert found == pytest.approx(slopes @ fit.params.iloc[1:], rel=1e-8)
