"""`f_test` and its relatives, against statsmodels and against counting draws."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import multivariate

import bayesreg as br

pytestmark = pytest.mark.slow

WAGES = br.datasets.load("wages").assign(
    kids=lambda d: d.sibs.clip(0, 3), w=lambda d: d.hours / 40, group=lambda d: d.index % 23
)
FORMULA = "np.log(wage) ~ educ + exper + tenure + C(kids) * urban"
SMALL = WAGES.head(40)
COVARIANCES = [
    ("nonrobust", None),
    ("HC1", None),
    ("HC3", None),
    ("HAC", {"maxlags": 3}),
    ("cluster", {"groups": WAGES.group}),
]
R = np.eye(11)[[1, 2, 9]] - np.eye(11)[[3, 3, 10]]
HYPOTHESES = [
    "exper = tenure",
    "exper, tenure",
    "(educ = 0.06), (exper = 2 * tenure)",
    "exper = tenure = 0.01",
    ["exper = 0.02", "tenure - educ"],
    {"educ": 0.07, "exper": 0.01},
    R,
    R[0],
    (R, [0.1, 0, 0.01]),
]


@pytest.fixture(scope="module", params=COVARIANCES, ids=lambda pair: pair[0])
def pair(request):
    kind, keywords = request.param
    theirs = smf.wls(FORMULA, WAGES, weights=WAGES.w).fit(
        cov_type=kind, cov_kwds=keywords, use_t=True
    )
    return br.bayes_ols(FORMULA, WAGES, weights="w", cov_type=kind, cov_kwds=keywords), theirs


def assert_same(ours, theirs, names):
    for name in names.split():
        assert_allclose(np.ravel(getattr(ours, name)), np.ravel(getattr(theirs, name)), rtol=1e-7)


def test_flat_tests_are_statsmodels(pair):
    ours, theirs = pair
    for given in HYPOTHESES:
        assert_same(ours.f_test(given), theirs.f_test(given), "fvalue pvalue df_num df_denom")
        a, b = (fit.wald_test(given, use_f=False, scalar=True) for fit in pair)
        assert_same(a, b, "statistic pvalue df_denom")
        for use_t in (None, False):
            a, b = (fit.t_test(given, use_t=use_t) for fit in pair)
            assert_same(a, b, "effect sd tvalue pvalue")
            assert_allclose(a.conf_int(0.1), b.conf_int(0.1), rtol=1e-7)
            assert list(a.summary_frame()) == list(b.summary_frame())
    assert_same(ours, theirs, "fvalue f_pvalue llf aic bic mse_resid")


def test_the_table_of_terms_is_statsmodels(pair):
    options = {"extra_constraints": [("mine", R)], "combine_terms": ["kids"], "scalar": True}
    for skip in (False, True):
        a, b = (fit.wald_test_terms(skip, **options).summary_frame() for fit in pair)
        pd.testing.assert_frame_equal(a, b.astype(float), check_dtype=False, rtol=1e-7)


def test_a_covariance_or_count_of_your_own_is_used_as_in_statsmodels(pair):
    cov = np.diag(np.arange(1, 12)) / 100
    for options in ({"cov_p": cov}, {"invcov": 50 * np.eye(3)}, {"df_constraints": 2}):
        assert_same(*(fit.wald_test(R, scalar=True, **options) for fit in pair), "statistic pvalue")
    assert_same(*(fit.t_test(R, cov) for fit in pair), "sd pvalue")
    assert pair[0].wald_test(R, scalar=False).statistic.shape == (1, 1)


@pytest.mark.parametrize("formula", ["wage ~ 0 + C(kids) + educ", "wage ~ 0 + educ + exper"])
def test_the_overall_f_knows_whether_there_is_a_constant(formula):
    assert_same(br.bayes_ols(formula, SMALL), smf.ols(formula, SMALL).fit(), "fvalue f_pvalue aic")


def test_redundant_rows_and_units_do_not_matter():
    fit = br.bayes_ols("wage ~ educ + exper + tenure", WAGES)
    scaled = WAGES.assign(exper=WAGES.exper * 1e12, tenure=WAGES.tenure * 1e-12)
    test = br.bayes_ols("wage ~ educ + exper + tenure", scaled).f_test(
        "exper, tenure, exper = tenure"
    )
    assert_same(test, fit.f_test("exper, tenure"), "statistic pvalue df_num")


def test_with_an_empty_cell_a_term_is_tested_as_nested_fits_test_it():
    data = WAGES.query("not (kids == 2 and urban == 0) and not (kids == 0 and urban == 1)")
    with pytest.warns(br.BayesRegWarning):
        fit = br.bayes_ols("wage ~ C(kids) * C(urban)", data)
    with pytest.warns(br.BayesRegWarning, match="only 1 of the 3"):
        test = fit.f_test("C(kids):C(urban)")
    cells = smf.ols("wage ~ C(10 * kids + urban)", data).fit()
    nested = cells.compare_f_test(smf.ols("wage ~ C(kids) + C(urban)", data).fit())
    assert_allclose([test.statistic, test.pvalue, test.df_num], nested)
    with pytest.raises(br.IdentificationError, match="no answer"):
        fit.f_test("C(urban)")
    with pytest.warns(br.BayesRegWarning, match="no answer"):
        assert np.isnan(fit.wald_test_terms().table.pvalue["C(urban)"])


def test_a_restricted_fit_tests_what_is_left():
    fit = br.bayes_ols("wage ~ educ + exper + tenure", SMALL).restrict("tenure = 0")
    theirs = smf.ols("wage ~ educ + exper", SMALL).fit()
    assert_same(fit.f_test("educ, exper, tenure"), theirs.f_test("educ, exper"), "fvalue pvalue")
    assert_same(fit, theirs, "fvalue llf aic bic mse_resid")
    assert_allclose(fit.t_test(np.eye(4)).pvalue, fit.pvalues)


FITS = {
    "g": {"prior": br.GPrior(3)},
    "conjugate": {"prior": br.Conjugate(0, V={"exper": 0.001}, nu=3, s2=0.1)},
    "normal": {"prior": {"exper": (0.03, 0.01)}},
    "hyper-g": {"prior": "hyper-g"},
    "ridge": {"prior": "ridge"},
    "sandwich": {"prior": {"exper": (0.03, 0.01)}, "cov_type": "HC1"},
    "AR": {"errors": br.AR(1)},
    "lasso": {"prior": "lasso"},
    "bounded": {},
}


@pytest.mark.parametrize("kind", FITS)
def test_the_p_value_is_the_share_of_draws_outside_the_ellipsoid(kind):
    fit = br.bayes_ols("log(wage) ~ educ + exper + tenure", SMALL, **FITS[kind])
    fit = fit.restrict("tenure > -0.005") if kind == "bounded" else fit
    test, names = fit.f_test("educ = 0.01, exper = 0, tenure = 0"), ["educ", "exper", "tenure"]
    precision = np.linalg.inv(fit.cov_params().loc[names, names])
    d = np.vstack([[0.01, 0, 0], fit.sample(100_000, seed=1)[names]]) - fit.params[names].to_numpy()
    distances = np.einsum("ij,jk,ik->i", d, precision, d)
    share = np.mean(distances[1:] >= distances[0])
    assert 0.001 < share < 0.99
    assert abs(test.pvalue - share) < 4 * np.hypot(test.mcse, np.sqrt(share * (1 - share) / 1e5))
    assert (test.mcse == 0) == (kind in ("g", "conjugate"))
    assert test.mcse < (0.03 if kind in ("lasso", "bounded") else 0.002)
    assert fit.f_test("exper").pvalue == fit.t_test("exper").pvalue
    assert fit.t_test("exper").pvalue == pytest.approx(fit.pvalues["exper"])
    for printed in (test, fit.t_test("exper, educ")):
        assert "not the probability that the hypothesis" in " ".join(str(printed).split())


def test_counting_finds_the_f_tail_of_a_posterior_with_no_covariance():
    """A bound that never binds turns the exact t on one degree of freedom into draws."""
    fit = br.bayes_ols("wage ~ educ + exper + iq", SMALL.head(5))
    exact, counted = (f.f_test("educ, exper") for f in (fit, fit.restrict("iq > -1e9")))
    assert exact.df_denom == 1
    assert 0 < counted.mcse < 0.005
    assert abs(counted.pvalue - exact.pvalue) < 4 * counted.mcse


def test_under_cluster_a_joint_test_is_hotelling_s():
    """With one row of each arm in each cluster, it is the exact test of a vector of means."""
    rng = np.random.default_rng(0)
    means = rng.normal(0.5, size=(9, 3))
    data = pd.DataFrame({"y": means.ravel(), "arm": [*"abc"] * 9, "firm": np.arange(27) // 3})
    fit = br.bayes_ols("y ~ 0 + arm", data, cluster="firm")
    theirs, test = multivariate.test_mvmean(means), fit.f_test("arm = 0")
    assert_allclose([test.statistic, test.pvalue], [theirs.statistic, theirs.pvalue])
    assert (test.df_num, test.df_denom) == (3, 6)
    assert_allclose(fit.t_test("arm").pvalue, fit.pvalues)
    wide = br.bayes_ols("y ~ 0 + arm", data, {"arm": (0, 1e4)}, cluster="firm")
    assert wide.f_test("arm = 0").pvalue == pytest.approx(test.pvalue, rel=1e-3)


def test_a_mixture_is_accurate_far_in_the_tail():
    """Under a very wide prior the mixture over the variance is the flat fit's t."""
    formula, given = "log(wage) ~ educ + exper + tenure", "exper, tenure"
    flat = br.bayes_ols(formula, WAGES).f_test(given)
    wide = br.bayes_ols(formula, WAGES, br.Normal(0, sd=1e5)).f_test(given)
    assert flat.pvalue < 1e-9
    assert wide.pvalue == pytest.approx(flat.pvalue, rel=1e-4, abs=0)


def test_an_average_tests_only_what_is_in_every_model():
    fit = br.bma("log(wage) ~ educ + exper + tenure", SMALL, always=["exper", "tenure"])
    assert 0 < fit.f_test("exper, tenure").pvalue < 1
    assert_allclose(fit.t_test(np.eye(4)).pvalue, fit.pvalues)
    assert np.isnan(fit.fvalue)
    with pytest.raises(br.BayesRegError, match="no F test in an average"):
        fit.wald_test_terms()


@pytest.mark.parametrize(
    "given",
    [None, 3, [], "", "educ * exper = 0", "educ = 1,000", "sigma = 1", "educ = 0 | exper = 0"],
)
def test_what_is_not_a_linear_hypothesis_is_refused(given):
    with pytest.raises(br.FormulaError):
        br.bayes_ols("wage ~ educ + exper", SMALL).f_test(given)


@pytest.mark.parametrize("call", [br.bayes_ols, br.bma])
def test_a_summary_shows_chosen_terms_and_shortest_intervals(call):
    fit = call("log(wage) ~ educ + C(kids)", SMALL)
    summary = fit.summary(keep=["educ", "C(kids)"], drop="C(kids)[T.2]", kind="hpd")
    rows = summary.tables[1].data[1:]
    names = ["educ", "C(kids)[T.1]", "C(kids)[T.3]"]
    assert [row[0] for row in rows] == names
    shown = [[float(cell.exact) for cell in row[3:5]] for row in rows]
    assert_allclose(shown, fit.conf_int(kind="hpd").loc[names])
    assert "3 of 5 coefficients" in str(summary)
    assert "shortest" in str(summary)
