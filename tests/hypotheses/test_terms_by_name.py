"""A term's name stands for all its columns."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

HOUSES = br.datasets.load("houses")
FORMULA = "log(price) ~ C(stories) * log(lotsize) + aircon + bs(bedrooms, df=3)"
STORIES = [f"C(stories)[T.{level}]" for level in (2, 3, 4)]
SLOPES = [f"{name}:log(lotsize)" for name in STORIES]
SPLINE = [f"bs(bedrooms, df=3)[{j}]" for j in range(3)]
SPELLINGS = [
    ("C(stories)", STORIES),
    ("factor( stories )", STORIES),
    ("`C(stories)`", STORIES),
    ("np.log(lotsize) : C(stories)", SLOPES),
    ("bs(bedrooms,df = 3)", SPLINE),
    ("aircon", ["aircon[T.yes]"]),
]


@pytest.mark.parametrize(("term", "columns"), SPELLINGS)
def test_a_term_is_its_columns_in_priors_restrictions_and_bayes_factors(term, columns):
    fit = br.bayes_ols(FORMULA, HOUSES, {term: (0.1, 0.2)})
    listed = br.bayes_ols(FORMULA, HOUSES, dict.fromkeys(columns, (0.1, 0.2)))
    pd.testing.assert_series_equal(fit.params, listed.params)
    assert repr(fit.prior) == repr(listed.prior)
    zeros = " & ".join(f"{name} = 0" for name in columns)
    assert fit.bayes_factor(f"{term} = 0").log == listed.bayes_factor(zeros).log
    params = fit.restrict(f"{term} = 0").params
    assert list(params.index[params == 0]) == columns


def test_conjugate_takes_a_mean_by_coefficient_and_a_spread_by_term():
    def fit(V):
        return br.bayes_ols(FORMULA, HOUSES, br.Conjugate({STORIES[1]: 0.3}, V=V)).params

    pd.testing.assert_series_equal(fit({"C(stories)": 2}), fit(dict.fromkeys(STORIES, 2)))


def test_a_comparison_holds_of_every_column():
    fit = br.bayes_ols("log(price) ~ C(stories) + lotsize", HOUSES)
    listed = " & ".join(f"abs({name} - lotsize) < 0.5" for name in STORIES)
    assert 0.1 < fit.prob("abs(C(stories) - lotsize) < 0.5") == fit.prob(listed) < 0.9
    assert fit.prob("not C(stories) > 0.2") == pytest.approx(1 - fit.prob("C(stories) > 0.2"))


def test_an_average_says_whether_a_term_is_in():
    fit = br.bma("log(price) ~ C(garage) + lotsize + aircon + driveway + bathrooms", HOUSES)
    inclusion = fit.inclusion_probs["C(garage)"]
    assert fit.prob("C(garage) != 0") == pytest.approx(inclusion)
    assert fit.prob("C(garage) = 0") == pytest.approx(1 - inclusion)


def test_a_factor_named_like_a_parameter_is_the_factor_where_only_that_can_be_meant():
    fit = br.bayes_ols("price ~ g", HOUSES.assign(g=pd.Categorical(HOUSES.stories)), "hyper-g")
    assert fit.marginal("g").median() > 1
    assert np.count_nonzero(fit.restrict("g = 0").params) == 1


def test_plots_draw_each_column_of_a_term():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("Agg")
    fit = br.bayes_ols(FORMULA, HOUSES, {"C(stories)": (0, 1)})
    for plot in (fit.plot, fit.prior.plot):
        assert [axes.get_title() for axes in plot("C(stories)").axes[:3]] == STORIES
    pyplot.close("all")


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"stories": (0, 1)}, "Did you mean 'C.stories.'"),
        ({"C(stories)": (0, 1), STORIES[0]: (0, 2)}, "name the same coefficient"),
        (br.Normal(cov=pd.DataFrame([[1]], ["C(stories)"], ["C(stories)"])), "its own row"),
    ],
)
def test_priors_that_are_unclear_are_refused(prior, message):
    with pytest.raises(br.PriorError, match=message):
        br.bayes_ols(FORMULA, HOUSES, prior)
