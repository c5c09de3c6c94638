"""`cluster=` and `cov_type` in binary, count, censored and ordered models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import bayesreg as br

pytestmark = pytest.mark.slow

MROZ = br.datasets.load("mroz").assign(work=lambda d: np.digitize(d.hours, [1, 1500]))
RIGHT = " ~ educ + nwifeinc + kidslt6"
RESPONSES = {"logit": "inlf", "probit": "inlf", "poisson": "exper", "negbin": "exper"}
RESPONSES |= {"tobit": "hours", "ordered": "work"}
KINDS = [("HC0", {}), ("HC1", {}), ("cluster", {"groups": MROZ.age}), ("HAC", {"maxlags": 3})]


def fitted(model, *prior, more="", data=MROZ, **options):
    return getattr(br, f"bayes_{model}")(RESPONSES[model] + RIGHT + more, data, *prior, **options)


@pytest.mark.parametrize(("kind", "keywords"), KINDS)
@pytest.mark.parametrize("model", ["logit", "probit", "poisson", "negbin"])
def test_cov_type_is_statsmodels(model, kind, keywords):
    options = {"cov_type": kind} | ({"cov_kwds": keywords} if keywords else {})
    fit = fitted(model, **options)
    build = getattr(smf, model.replace("negbin", "negativebinomial"))
    table = fit.compare_mle()
    theirs = build(RESPONSES[model] + RIGHT, MROZ).fit(
        table.mle_coef.to_numpy(), "newton", disp=False, **options
    )
    np.testing.assert_allclose(fit.params, theirs.params[:4], rtol=1e-6)
    np.testing.assert_allclose(fit.conf_int(), theirs.conf_int()[:4], rtol=1e-5)
    np.testing.assert_allclose(table.mle_se, theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(fit.to_statsmodels().bse, theirs.bse, rtol=1e-6)
    if model != "negbin":
        np.testing.assert_allclose(fit.predict(), theirs.predict(), rtol=1e-6)
        ours, effects = fit.margins().summary_frame(), theirs.get_margeff()
        np.testing.assert_allclose(ours["mean"], effects.margeff, rtol=1e-5)
        np.testing.assert_allclose(ours["sd"], effects.margeff_se, rtol=1e-4)


def test_ordered_is_statsmodels():
    model = OrderedModel(MROZ.work, MROZ[["educ", "nwifeinc", "kidslt6"]])
    theirs = model.fit(method="newton", disp=False, cov_type="HC0")
    np.testing.assert_allclose(
        fitted("ordered", cov_type="HC0").compare_mle().sd[:4], theirs.bse[:4], rtol=1e-3
    )


def test_tobit_is_the_sandwich_of_numerical_derivatives():
    table = fitted("tobit", cov_type="HC0").compare_mle()
    X, scale = np.c_[np.ones(753), MROZ[["educ", "nwifeinc", "kidslt6"]]], table.mle_coef.to_numpy()

    def rows(ratios):
        *beta, sigma = ratios * scale
        normal = stats.norm(X @ beta, sigma)
        return np.where(MROZ.hours > 0, normal.logpdf(MROZ.hours), normal.logcdf(0))

    scores = approx_fprime(np.ones(5), rows, centered=True)
    bread = np.linalg.inv(approx_hess(np.ones(5), lambda r: rows(r).sum()))
    errors = np.linalg.norm(scores @ bread, axis=0) * np.abs(scale)
    np.testing.assert_allclose(table.mle_se, errors, rtol=1e-4)
    np.testing.assert_allclose(table.sd, errors, rtol=1e-2)


def test_cluster_is_bell_and_mccaffrey_on_the_working_regression():
    data = MROZ.assign(g=MROZ.age // 4)
    theirs = smf.logit("inlf" + RIGHT, data).fit(disp=False)
    p = theirs.predict()
    root = np.sqrt(p * (1 - p))
    X, e = theirs.model.exog * root[:, None], (data.inlf.to_numpy() - p) / root
    rest, weights = np.eye(753) - X @ np.linalg.pinv(X), np.linalg.pinv(X)[1]
    a = np.zeros((753, data.g.nunique()))
    for j, at in enumerate(data.groupby("g").indices.values()):
        a[at, j] = np.linalg.solve(linalg.sqrtm(rest[np.ix_(at, at)]).real, weights[at])
    P = a.T @ rest @ a
    expected = stats.t(
        np.trace(P) ** 2 / (P**2).sum(), theirs.params["educ"], np.linalg.norm(e @ a)
    )
    found = fitted("logit", data=data, cluster="g").conf_int().loc["educ"]
    np.testing.assert_allclose(found, expected.interval(0.95), rtol=1e-6)


@pytest.mark.parametrize("model", RESPONSES)
def test_a_clustered_fit_answers_the_usual_questions(model):
    fit, flat = fitted(model, {"educ": (0, 0.05)}, cluster="age"), fitted(model, cluster="age")
    assert "CR2" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert np.isfinite(flat.posterior.summary()).all(axis=None)
    assert abs(fit.params["educ"]) < abs(flat.params["educ"])
    # Savage and Dickey's ratio of densities.
    ratio = stats.norm(0, 0.05).pdf(0) / fit.marginal("educ").pdf(0)
    assert fit.bayes_factor("educ = 0").log == pytest.approx(np.log(ratio), abs=0.02)
    assert flat.f_test("educ = 0, kidslt6 = 0").df_denom < 30
    for each in (flat, fit.restrict("nwifeinc = 0 & kidslt6 < 0")):
        frame = each.get_prediction(MROZ[:3]).summary_frame()
        assert (frame.mean_ci_lower < frame["mean"]).all()
        assert (frame["mean"] < frame.mean_ci_upper).all()
        assert (each.margins("kidslt6").summary_frame().sd > 0).all()
    dropped = getattr(br, f"bayes_{model}")(
        f"{RESPONSES[model]} ~ educ + kidslt6", MROZ, cluster="age"
    )
    kept = flat.restrict("nwifeinc = 0").conf_int().drop("nwifeinc")
    np.testing.assert_allclose(kept, dropped.conf_int(), rtol=1e-5)


@pytest.mark.parametrize("model", ["logit", "tobit"])
def test_inequalities_that_always_hold_leave_predictions_alone(model):
    free = fitted(model, data=MROZ.assign(decade=MROZ.age // 4), cluster="decade")
    ours = free.restrict("educ > -1e6, kidslt6 < 1e6").get_prediction(MROZ[:40]).conf_int()
    theirs = free.get_prediction(MROZ[:40]).conf_int()
    np.testing.assert_allclose(np.mean(np.ptp(ours, axis=1) / np.ptp(theirs, axis=1)), 1, atol=0.04)


@pytest.mark.parametrize("model", RESPONSES)
@pytest.mark.parametrize(
    "options", [{"cluster": "age"}, {"cov_type": "cluster", "cov_kwds": {"groups": "age"}}]
)
def test_what_rests_on_one_cluster_has_no_sd(model, options):
    data = MROZ.assign(one=(MROZ.age == 43) * 1)
    with pytest.warns(br.BayesRegWarning, match="single cluster"):
        fit = fitted(model, more=" + one", data=data, **options)
    assert fit.bse.isna().tolist() == (fit.params.index == "one").tolist()
    assert fit.margins("one").summary_frame().sd.isna().all()
    errors = fit.get_prediction(data[:1].loc[[0, 0]].assign(one=[0, 1])).se_mean
    assert np.isnan(errors).tolist() == [False, True]


def test_cut_points_that_rest_on_one_cluster_have_no_sd():
    data = MROZ.assign(rest=(MROZ.age != 43) * 1)
    with pytest.warns(br.BayesRegWarning, match="single cluster"):
        fit = fitted("ordered", more=" + rest", data=data, cluster="age")
    assert fit.posterior.summary().sd[["cut1", "cut2"]].isna().all()
    assert np.isnan(fit.get_prediction(data[:1].assign(rest=0), which=1).se_mean).all()


@pytest.mark.parametrize("options", [{"cluster": "age"}, {"cov_type": "HC1"}])
@pytest.mark.parametrize("model", ["negbin", "tobit", "ordered"])
def test_frequency_weights_are_copies_and_chunks_are_rows(model, options):
    data = MROZ.assign(copies=1 + np.arange(753) % 3)
    copies = pd.DataFrame(data.loc[data.index.repeat(data.copies)])
    chunked = fitted(model, data=lambda: (copies[:700], copies[700:]), **options)
    weighted = fitted(model, data=data, freq_weights="copies", **options)
    np.testing.assert_allclose(weighted.compare_mle(), chunked.compare_mle(), rtol=1e-5)


@pytest.mark.parametrize("clusters", [4, 9, 31])
def test_predictions_that_share_refits_keep_each_rows_own_interval(clusters):
    data = MROZ.assign(g=MROZ.age % clusters)
    fit = fitted("logit", {"educ": (0, 0.2)}, data=data, cluster="g")
    new = pd.DataFrame({"educ": [8, 12, 17], "nwifeinc": [5, 20, 60], "kidslt6": [0, 1, 2]})
    ends = fit.get_prediction(new, which="linear").conf_int()
    for (educ, income, kids), found in zip(new.to_numpy(), ends, strict=True):
        own = fit.marginal(f"Intercept + {educ} * educ + {income} * nwifeinc + {kids} * kidslt6")
        exact = own.ppf([0.025, 0.975])
        np.testing.assert_allclose(found, exact, atol=1e-4 * np.ptp(exact))
