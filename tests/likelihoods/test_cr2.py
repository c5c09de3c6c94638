"""`cluster=` against n × n algebra."""

import pickle

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from dense_cr2 import DenseCR2
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

pytestmark = pytest.mark.slow
SLOPES = ["treat", "x", "z"]
FORMULA = "y ~ treat + x + z"
ABSORBED = [
    *([], ["county"], ["year"], ["worker"], ["family"]),
    *(["state", "year"], ["county", "state"], ["worker", "county"], ["family", "state", "year"]),
]


def make_panel(n=360, states=14, seed=0):
    """Unequal states, three of them treated, with counties inside them and workers who move."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "e"])
    data["state"] = (states * rng.uniform(size=n) ** 1.7).astype(int)
    data["year"], data["w"] = rng.integers(0, 6, n), rng.lognormal(size=n)
    data["county"] = 3 * data.state + rng.integers(0, 3, n)
    data["worker"] = np.where(rng.uniform(size=n) < 0.8, data.county, rng.integers(0, 60, n))
    data["family"] = rng.integers(0, n // 3, n)
    data["treat"] = 1.0 * (data.state.isin([1, 4, 6]) & (data.year > 2))
    data["y"] = data.treat + data.x + data.e + np.sin(data.state * data.year)
    return data


PANEL = make_panel()


@pytest.fixture(scope="module")
def fit():
    return br.bayes_ols(FORMULA, PANEL, cluster="state")


@pytest.fixture(scope="module")
def dense():
    return DenseCR2(FORMULA, PANEL, "state")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["state", "family"])
@pytest.mark.parametrize("absorb", ABSORBED, ids=str)
def test_intervals_equal_dense_algebra(absorb, cluster, weights):
    options = {"cluster": cluster, "weights": weights}
    fit = br.bayes_ols(FORMULA, PANEL, absorb=absorb or None, **options)
    dense = DenseCR2(FORMULA + "".join(f" + C({f})" for f in absorb), PANEL, **options)
    assert_allclose(fit.conf_int().loc[SLOPES], dense.intervals(SLOPES), rtol=1e-8)
    test, expected = fit.f_test("x = 0 & z = 0"), dense.f_test(dense.weights("x", "z"))
    assert_allclose([test.statistic, test.df_denom, test.pvalue], expected, rtol=1e-7)


def test_every_linear_quantity_has_its_own_df(fit, dense):
    treat, gap = dense.t([0, 1, 0, 0]), dense.t([0, 1, -4, 0])
    assert treat.args[0] < 3 < dense.t([0, 0, 1, 0]).args[0] / 2
    assert_allclose(fit.pvalues["treat"], 2 * treat.cdf(0))
    assert_allclose(fit.bse["treat"], treat.std())
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    assert_allclose(fit.marginal("treat - 4*x").interval(0.9), gap.interval(0.9))
    assert_allclose(fit.marginal("exp(treat)").interval(0.9), np.exp(treat.interval(0.9)))
    assert_allclose(fit.prob("treat - 4*x > -3"), gap.sf(-3))
    table = fit.compare_ols()
    assert_allclose(table[["ols_ci_lower", "ols_ci_upper"]], dense.intervals(dense.names))
    assert_allclose(table["ols_se"] ** 2, np.diag(dense.cov(np.eye(4))))
    assert_allclose(pickle.loads(pickle.dumps(fit)).conf_int(), fit.conf_int())


def test_predictions(fit, dense):
    new = PANEL.head(40)
    ts = [dense.t([1, *row]) for row in new[SLOPES].to_numpy()]
    prediction = fit.get_prediction(new)
    assert_allclose(prediction.conf_int(), [t.interval(0.95) for t in ts])
    df, loc, scale = np.transpose([t.args for t in ts])
    half = np.hypot(scale * stats.t.ppf(0.975, df), dense.s2**0.5 * stats.t.ppf(0.975, 13))
    assert_allclose(prediction.conf_int(obs=True).T, [loc - half, loc + half])


def test_with_three_clusters_a_response_is_less_certain_than_its_mean():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(3), [20, 30, 80])
    x = rng.normal(size=130) * np.array([3, 1, 0.5])[g]
    data = {"g": g, "x": x, "y": x * rng.normal(size=3)[g] + rng.normal(size=130)}
    prediction = br.bayes_ols("y ~ x", data, cluster="g").get_prediction({"x": np.arange(-30, 30)})
    assert (np.diff(prediction.conf_int(obs=True)) > np.diff(prediction.conf_int())).all()


def test_other_questions_have_the_least_df_of_their_coefficients(fit, dense):
    for first, second in [("x", "z"), ("treat", "x")]:
        C = dense.weights(first, second)
        df = min(dense.eta(c[None]) for c in C)
        joint = stats.multivariate_t(C @ dense.b, dense.cov(C), df, seed=0)
        a, b = joint.rvs(400_000).T
        ends = np.quantile(a * b, [0.01, 0.99])
        assert abs(fit.prob(f"{ends[0]} < {first} * {second} < {ends[1]}") - 0.98) < 0.002
        p, q = np.quantile(a, 0.02), np.quantile(b, 0.98)
        found = fit.prob(f"{first} > {p} & {second} < {q}")
        assert abs(found - np.mean((a > p) & (b < q))) < 0.0015


def test_normal_prior_times_the_coefficients_own_t(fit, dense):
    stated = br.bayes_ols(FORMULA, PANEL, {"treat": (0.2, 0.5)}, cluster="state")
    t = dense.t([0, 1, 0, 0])

    def moment(power, lower=-9):
        def f(x):
            return x**power * t.pdf(x) * stats.norm.pdf(x, 0.2, 0.5)

        return integrate.quad(f, lower, 9, epsabs=0, epsrel=1e-11)[0]

    mean, cov = moment(1) / moment(0), dense.cov(np.eye(4))[1]
    assert_allclose(stated.params, dense.b + cov / cov[1] * (mean - dense.b[1]), rtol=1e-8)
    assert_allclose(stated.bse["treat"] ** 2, moment(2) / moment(0) - mean**2, rtol=1e-8)
    assert_allclose(float(stated.bayes_factor("treat = 0")), moment(0) / t.pdf(0), rtol=1e-8)
    above = moment(0, 1) / moment(0) / stats.norm.sf(1, 0.2, 0.5)
    assert_allclose(float(stated.bayes_factor("treat > 1")), 1 / above, rtol=1e-7)
    assert_allclose(stated.get_prediction(PANEL[:5]).predicted_mean, stated.fittedvalues[:5])
    wide = br.bayes_ols(FORMULA, PANEL, {"treat": (0, 1e5), "x": (0, 1e5)}, cluster="state")
    assert_allclose(wide.conf_int(), fit.conf_int(), rtol=1e-5)
    flat = fit.get_prediction(PANEL[:30]).conf_int(obs=True)
    assert_allclose(np.diff(wide.get_prediction(PANEL[:30]).conf_int(True)), np.diff(flat), 0.01)


@pytest.mark.parametrize("prior", ["flat", {"x": (0, 1)}])
def test_inequalities_that_always_hold_leave_each_quantity_its_own_df(prior):
    """Such a fit interpolates between a few df, here from under 3 to over 7."""
    free = br.bayes_ols(FORMULA, PANEL, prior, cluster="state")
    drawn, exact = free.restrict("x > -1e3, z > -1e3"), free.restrict("x > -1e3")
    widths = np.ptp(free.conf_int().to_numpy(), axis=1, keepdims=True)
    assert_allclose((drawn.conf_int() - free.conf_int()) / widths, 0, atol=0.012)
    assert_allclose(drawn.marginal("treat").mean(), drawn.params["treat"])
    assert drawn.t_test(np.eye(4)).mcse.all()

    ours = exact.get_prediction(PANEL[:60]).conf_int()
    for row, (_, values) in zip(ours[::12], PANEL[:60:12].iterrows(), strict=True):
        mean = " + ".join(["Intercept", *(f"{values[name]:.17f} * {name}" for name in SLOPES)])
        assert_allclose(row, free.marginal(mean).interval(), atol=1e-3 * np.ptp(row))


def test_restrictions(fit, dense):
    equal, reduced = fit.restrict("x = z"), DenseCR2("y ~ treat + I(x + z)", PANEL, "state")
    expected = reduced.intervals(["treat", "I(x + z)", "I(x + z)"])
    assert_allclose(equal.conf_int().loc[SLOPES], expected)
    assert_allclose(np.diag(equal.cov_params()), equal.bse**2)
    t = dense.t([0, 1, 0, 0])
    expected = t.isf(t.sf(1) * np.array([0.975, 0.025]))
    assert_allclose(fit.restrict("treat > 1").conf_int().loc["treat"], expected)
    assert_allclose(fit.restrict("x > -1e6").conf_int(), fit.conf_int(), rtol=1e-6)
    both = fit.restrict("x > 1 & z > 0")
    assert (both.sample(100, 0)[["x", "z"]].min() > [1, 0]).all()
    assert (both.conf_int().loc[["x", "z"], 0] > [1, 0]).all()


def test_margins(fit):
    formula = "y ~ treat*x + z"
    dense = DenseCR2(formula, PANEL, "state")
    effects = br.bayes_ols(formula, PANEL, cluster="state")
    t = dense.t([1, PANEL.x.mean()] @ dense.weights("treat", "treat:x"))
    found = effects.margins().summary_frame().loc["treat", ["ci_lower", "ci_upper"]]
    assert_allclose(found, t.interval(0.95))
    question = "x > 0.8 & z < 0"
    assert_allclose(fit.margins().prob(question), fit.prob(question), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:There is no sd")
@pytest.mark.parametrize("absorb", [[], ["county"]], ids=str)
def test_two_ways_add_their_sandwiches_and_take_the_smaller_df(absorb):
    ways, formula = ["county", "family"], FORMULA + "".join(f" + C({f})" for f in absorb)
    first, second, both = (DenseCR2(formula, PANEL, g) for g in (*ways, ways))
    C = first.weights(*SLOPES)
    for fit in (
        br.bayes_ols(FORMULA, PANEL, absorb=absorb or None, cluster=ways),
        br.bayes_ols(formula, PANEL, cluster=ways),
    ):
        table = fit.compare_ols().loc[SLOPES]
        assert_allclose(table["ols_se"] ** 2, np.diag(first.cov(C) + second.cov(C) - both.cov(C)))
        assert_allclose(table["ols_df"], [min(first.eta(c[None]), second.eta(c[None])) for c in C])


def test_clusters_of_one_row_give_hc2():
    fit = br.bayes_ols(FORMULA, PANEL, weights="w", cluster=np.arange(len(PANEL)))
    hc2 = smf.wls(FORMULA, PANEL, weights=PANEL.w).fit(cov_type="HC2")
    assert_allclose(fit.compare_ols()["ols_se"], hc2.bse, rtol=1e-10)


@pytest.mark.parametrize("count", [2, 3])
def test_few_treated_clusters_keep_an_estimate_and_an_interval(count):
    data = PANEL.assign(treat=1.0 * (PANEL.state > 13 - count))
    fit, dense = br.bayes_ols(FORMULA, data, cluster="state"), DenseCR2(FORMULA, data, "state")
    assert_allclose(fit.params, dense.b)
    assert_allclose(fit.conf_int(), dense.intervals(dense.names))
    assert_allclose(fit.bse["treat"], dense.t([0, 1, 0, 0]).std())
    assert np.isnan(fit.tvalues["treat"]) == np.isinf(fit.bse["treat"]) == (count == 2)
    assert "Few clusters carry treat" in fit.summary().as_text()


@pytest.mark.parametrize("clusters", [2, 3])
def test_the_mean_of_equal_clusters_has_the_t_interval_of_their_means(clusters):
    data = PANEL.assign(g=np.arange(len(PANEL)) % clusters)
    fit, means = br.bayes_ols("y ~ 1", data, cluster="g"), data.groupby("g").y.mean()
    assert_allclose(fit.conf_int().iloc[0], stats.ttest_1samp(means, 0).confidence_interval())
    assert_allclose(fit.params, means.mean())
    assert np.isinf(fit.bse).all()


@pytest.mark.parametrize("absorb", [None, "state", "year", "family"])
def test_a_quantity_that_rests_on_one_cluster_has_no_sd(absorb):
    data = PANEL.assign(treat=1.0 * ((PANEL.state == 1) & (PANEL.year > 2)))
    with pytest.warns(br.BayesRegWarning, match="no sd or interval for treat"):
        fit = br.bayes_ols(FORMULA, data, absorb=absorb, cluster="state")
    dense = DenseCR2(FORMULA + (f" + C({absorb})" if absorb else ""), data, "state")
    assert_allclose(fit.params[SLOPES], dense.weights(*SLOPES) @ dense.b)
    assert fit.conf_int().loc["treat"].isna().all()
    assert_allclose(fit.conf_int().loc[["x", "z"]], dense.intervals(["x", "z"]))


def test_a_cluster_that_almost_decides_a_coefficient():
    data = PANEL.assign(treat=(PANEL.family == 5) + 1e-4 * np.cos(PANEL.index))
    fit, dense = br.bayes_ols(FORMULA, data, cluster="family"), DenseCR2(FORMULA, data, "family")
    assert_allclose(fit.conf_int(), dense.intervals(dense.names), rtol=1e-6)


@pytest.mark.parametrize("absorb", [None, "worker", ["worker", "year"]], ids=str)
def test_every_source_and_frequency_weights_give_one_answer(absorb):
    """The repeated rows are enough that they are reduced while they are read."""
    counted = PANEL.assign(count=400 + 10 * (PANEL.index % 7))
    data = counted.loc[counted.index.repeat(counted["count"])].sample(frac=1, random_state=0)
    options = {"cluster": "state", "absorb": absorb, "weights": "w"}
    expected = br.bayes_ols(FORMULA, counted, freq_weights="count", **options).conf_int()
    for source in (
        data,
        lambda: (data[start : start + 60_000] for start in range(0, len(data), 60_000)),
        dask.dataframe.from_pandas(data.reset_index(drop=True), 3),
    ):
        assert_allclose(br.bayes_ols(FORMULA, source, **options).conf_int(), expected, rtol=1e-8)


def test_the_ways_to_name_clusters(fit):
    model = br.FlatModel.from_formula(FORMULA, PANEL)
    for cluster in ("state", ["state"], PANEL.state[::-1], PANEL.state.astype(str).tolist()):
        assert_allclose(model.fit(cluster=cluster).conf_int(), fit.conf_int())
    gaps = PANEL.assign(state=PANEL.state.mask(PANEL.index < 9))
    complete = br.bayes_ols(FORMULA, PANEL[9:], cluster="state")
    assert_allclose(br.bayes_ols(FORMULA, gaps, cluster="state").bse, complete.bse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "stat"}, "cluster.*state"),
        ({"cluster": ["state", "year", "county"]}, "one way or two"),
        ({"cluster": np.ones(len(PANEL))}, "two groups"),
        ({"cluster": "state", "prior": "g"}, "cluster= needs the Flat or Normal"),
        ({"cluster": "state", "errors": "t"}, "cluster= corrects"),
        ({"cluster": "state", "cov_type": "HC1"}, "its own covariance"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(br.BayesRegError, match=message):
        br.bayes_ols(FORMULA, PANEL, **options)


@pytest.mark.parametrize("absorb", [None, "g", ["g", "year"]], ids=str)
@pytest.mark.parametrize("clusters", [60, 10_000])
def test_statsmodels_estimator_points_here_when_few_clusters_carry_a_coefficient(absorb, clusters):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(clusters * 8, 2)), columns=["y", "x"])
    data["g"], data["year"] = np.divmod(data.index, 8)
    options = {"absorb": absorb, "cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    for treated in (4, 30):
        data["treat"] = 1.0 * ((data.g < treated) & (data.year > 3))
        text = br.bayes_ols("y ~ treat + x", data, **options).summary().as_text()
        assert ("Few clusters carry treat, so" in text) == ("cluster=" in text) == (treated == 4)


def test_plots_beside_least_squares(fit):
    assert len(fit.plot_coefficients(ols=True, ax=Figure().subplots()).axes[0].get_yticks()) == 3


def test_restricted_draws_under_a_prior_match_the_free_draws_that_are_inside():
    rng, g = np.random.default_rng(0), np.arange(80) % 4
    data = {"g": g, **dict(zip("xzy", rng.normal(size=(3, 80)), strict=True))}
    fit = br.bayes_ols("y ~ x + z", data, {"x": (0.2, 0.2)}, cluster="g", draws=1000)
    inside = "Intercept > 0 and x > 0 and z < x"
    kept = fit.sample(300_000, seed=0).query(inside)
    drawn = fit.restrict(inside.replace(" and", ",")).sample(20_000, seed=1)
    for name in fit.params.index:
        assert stats.ks_2samp(kept[name], drawn[name]).pvalue > 0.001
