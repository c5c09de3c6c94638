"""Error models where one row, or the group effects, dwarf everything else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesreg as br

GROUPS = br.RandomIntercept("g")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=80), np.arange(80) % 8
    y = 1 + 2 * x + rng.normal(size=80)
    return pd.DataFrame({"y": y, "x": x, "g": g, "effect": rng.normal(size=8)[g]})


@pytest.mark.parametrize(("formula", "size"), [("y ~ x", 200), ("y ~ x + C(g)", 1)])
def test_sampled_group_predictions_match_the_exact_ones(data, formula, size):
    panel = data.assign(y=data.y + size * data.effect)
    exact = br.bayes_ols(formula, panel, errors=GROUPS)
    sampled = br.bayes_ols(formula, panel, {"x": (0, 1000)}, errors=GROUPS)
    # A fitted value has a posterior sd of 0.3.
    assert sampled.fittedvalues.to_numpy() == pytest.approx(exact.fittedvalues, abs=0.03)
    assert sampled.predict(panel).to_numpy() == pytest.approx(exact.fittedvalues, abs=0.03)


def test_the_prior_of_tau_is_half_cauchy(data):
    tau = br.bayes_ols("y ~ x", data, errors=GROUPS).prior.marginal("tau")
    points = np.array([1e-9, 0.3, 3, 1e9])
    assert tau.sf(points) == pytest.approx(stats.halfcauchy.sf(points), rel=1e-10)
    assert tau.mean() == np.inf


@pytest.mark.parametrize("prior", ["flat", "g", {"x": (0, 3)}], ids=str)
@pytest.mark.parametrize("outlier", [1e15, -9.97e36])
def test_an_outlier_of_any_size_loses_its_pull(data, prior, outlier):
    near, far = (
        br.bayes_ols(
            "y ~ x", data.assign(y=data.y.mask(data.index == 3, y)), prior, errors=br.StudentT(3)
        )
        for y in (1e4, outlier)
    )
    assert (np.abs(far.params - near.params) < 0.1 * near.bse).all()
    assert far.scale == pytest.approx(near.scale, rel=0.03)


@pytest.mark.parametrize("df", [1, 2])
def test_a_dummy_for_one_row_has_the_tails_of_the_errors(data, df):
    lone = data.assign(own=(data.index == 3) * 1.0)
    fit = br.bayes_ols("y ~ own + x", lone, errors=br.StudentT(df))
    assert np.isfinite(fit.params).tolist() == [True, df > 1, True]
    assert np.isfinite(fit.bse).tolist() == [True, False, True]
    assert np.isfinite(np.diag(fit.cov_params())).tolist() == [True, False, True]
    assert np.isfinite(fit.conf_int()).all(axis=None)
    assert abs(fit.resid[3]) < 0.15
    proper = br.bayes_ols("y ~ own + x", lone, {"own": (0, 3)}, errors=br.StudentT(df))
    assert np.isfinite(proper.bse).all()


def test_the_variance_may_depend_on_past_responses_only(data):
    with pytest.raises(br.FormulaError, match="cannot depend on the response"):
        br.bayes_ols("y ~ x", data, errors=br.Heteroskedastic("x + abs(y)"))
    assert br.bayes_ols("y ~ x", data, errors=br.Heteroskedastic("abs(y.shift(1))")).nobs == 79


def test_predicting_without_groups_says_how_to_ask_for_a_new_one(data):
    fit = br.bayes_ols("y ~ x", data, errors=GROUPS)
    with pytest.raises(br.DataError, match="has not seen predicts a new group"):
        fit.predict({"x": [1.0]})
    assert fit.predict({"x": [1.0], "g": [99]})[0] == pytest.approx(fit.params.sum())


@pytest.mark.parametrize("errors", ["t", br.Heteroskedastic("x"), br.AR(2)], ids=str)
@pytest.mark.parametrize("unit", [1, 1e-60])
def test_intervals_far_from_the_data_leave_the_right_tails(errors, unit):
    """There the mean is far less certain than the error, or the error's sd is wide open."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 3)) * [1, 1, unit], columns=["x", "z", "y"])
    new = pd.DataFrame({"x": np.tile([0, 2, 40], 20), "z": np.geomspace(30, 3000, 60)})
    found = br.bayes_ols("y ~ x + z", data, errors=errors, seed=1).get_prediction(new)
    for alpha in 0.005, 0.05, 0.5:
        lower, upper = found.conf_int(True, alpha).T
        tails = np.array([found.cdf(lower), 1 - found.cdf(upper)])
        assert np.abs(stats.norm.ppf(tails) - stats.norm.ppf(alpha / 2)).max() < 0.05


def test_a_tau_that_may_be_zero_mixes_well_under_the_lasso():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 4)), columns=["x", "z", "w", "y"])
    data["g"] = rng.integers(150, size=600)
    fit = br.bayes_ols("y ~ x + z + w", data, "lasso", errors=br.RandomIntercept("g"), seed=1)
    assert fit.diagnostics().loc["tau", "ess_tail"] > 1000


def test_the_warning_about_poor_chains_points_at_the_users_line():
    houses = br.datasets.load("houses")
    with pytest.warns(br.BayesRegWarning, match="not mixed") as caught:
        br.bayes_ols("price ~ lotsize", houses, "lasso", draws=100, seed=1)
    assert caught[0].filename == __file__
