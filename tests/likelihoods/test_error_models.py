"""Error models and shrinkage as users meet them: forecasts, refusals, hard data, diagnostics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import signal, stats

import bayesreg as br
from bayesreg.inference.mcmc.diagnostics import diagnose
from bayesreg.inference.mcmc.gibbs import Gibbs
from bayesreg.likelihoods.ar_process import ar_paths, predict_errors
from bayesreg.posterior.base import Sample

ERRORS = [br.StudentT(), br.AR(1), br.AR(2), br.Heteroskedastic("z"), br.RandomIntercept("g")]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, z, g = rng.normal(size=120), rng.normal(size=120), np.arange(120) // 10
    noise = signal.lfilter([1], [1, -0.6], rng.standard_t(5, 120) * np.exp(z / 3))
    return pd.DataFrame({"y": 1 + 2 * x + noise + rng.normal(size=12)[g], "x": x, "z": z, "g": g})


@pytest.mark.parametrize("errors", ERRORS, ids=repr)
def test_forecast_draws_agree_with_the_intervals(data, errors):
    fit = br.bayes_ols("y ~ x", data, errors=errors)
    new = pd.DataFrame({"x": [0.0, 1, 2], "z": [-2.0, 0, 2], "g": [3, 3, 99]})
    for exog in (new, None):
        prediction = fit.get_prediction(exog)
        table, draws = (
            prediction.summary_frame(0.2)[:3],
            np.asarray(prediction.sample(8000, seed=0))[:, :3],
        )
        assert (draws < table.obs_ci_lower.to_numpy()).mean(axis=0) == pytest.approx(0.1, abs=0.02)
        assert (draws > table.obs_ci_upper.to_numpy()).mean(axis=0) == pytest.approx(0.1, abs=0.02)
    assert pickle.loads(pickle.dumps(fit)).predict(new).equals(fit.predict(new))
    gap = fit.predict(new.assign(x=[0, np.nan, 2]))
    assert gap.isna().tolist() == [False, True, False]


@pytest.mark.parametrize("errors", ERRORS, ids=repr)
def test_equalities_can_fix_some_or_all_coefficients(data, errors):
    fit = br.bayes_ols("y ~ x + z", data, "g", errors=errors)
    smaller = br.bayes_ols("y ~ x", data, "g", errors=errors)
    factor = fit.restrict("z = 0").bayes_factor(smaller)
    assert abs(factor.log) < 4 * factor.mcse + 1e-8
    fixed = fit.restrict("z = 0 & x = 2 & Intercept = 1")
    assert fixed.params.tolist() == [1, 2, 0]
    assert fixed.scale == pytest.approx(fit.scale, rel=0.3)
    assert fit.restrict("z > 0").prob("z > 0") == pytest.approx(1)


@pytest.mark.parametrize("errors", ERRORS, ids=repr)
def test_units_change_nothing(data, errors):
    fit = br.bayes_ols("y ~ x", data, "hyper-g", errors=errors)
    moved = data.assign(y=1e-6 * data.y + 5, x=1e8 * (data.x + 2000), z=7 * data.z + 1)
    other = br.bayes_ols("y ~ x", moved, "hyper-g", errors=errors)
    assert other.params["x"] * 1e14 == pytest.approx(fit.params["x"], abs=0.1 * fit.bse["x"])


@pytest.mark.parametrize("rho", [[0.9], [0.5, 0.6, -0.2]])
def test_looking_ahead_equals_running_the_recursion(rho):
    rho, horizons = np.array([rho]), np.r_[12:19, 60:64, 1]
    impulse = signal.lfilter([1], [1, *-rho[0]], np.eye(1, 70)[0])
    last = np.array([[1.0, -2, 3]])[:, : rho.size]
    carried, variance = predict_errors(rho, horizons, last[:, :, None])
    assert variance[0] == pytest.approx(np.cumsum(impulse**2)[horizons - 1])
    paths = ar_paths(rho, np.zeros((1, 70)), last)
    assert carried[0, :, 0] == pytest.approx(paths[0, horizons - 1])


@pytest.mark.parametrize("known", [0, 1, 3])
def test_long_paths_of_few_processes_equal_those_of_many(known):
    rng = np.random.default_rng(0)
    rho, shocks = rng.uniform(-0.3, 0.3, (50, 3)), rng.normal(size=(50, 20))
    last = rng.normal(size=(50, known))
    few = ar_paths(rho[:2], shocks[:2], last[:2])
    assert few == pytest.approx(ar_paths(rho, shocks, last)[:2], rel=1e-10)


def test_ar_forecasts_carry_the_last_error(data):
    fit = br.bayes_ols("y ~ x", data, errors=br.AR(1))
    draws = fit.sample(40_000, seed=0)
    last = data.y.iloc[-1] - draws.Intercept - draws.x * data.x.iloc[-1]
    expected = [(draws.Intercept + draws.rho1**h * last).mean() for h in (1, 2)]
    assert fit.predict({"x": [0, 0]}).tolist() == pytest.approx(expected, abs=0.01)
    assert fit.fittedvalues.to_numpy() == pytest.approx(fit.params.iloc[0] + fit.params.x * data.x)


def test_random_effects_are_close_to_those_of_mixedlm():
    import statsmodels.formula.api as smf

    rng = np.random.default_rng(0)
    g = rng.integers(300, size=3000)
    frame = pd.DataFrame({"g": g, "x": rng.normal(size=3000)})
    frame["y"] = frame.x + rng.normal(size=300)[g] + rng.normal(size=3000)
    fit = br.bayes_ols("y ~ x", frame, errors=br.RandomIntercept("g"))
    peer = smf.mixedlm("y ~ x", frame, groups="g").fit()
    assert fit.fittedvalues.to_numpy() == pytest.approx(peer.fittedvalues.to_numpy(), abs=0.005)
    effects = [effect.iloc[0] for effect in peer.random_effects.values()]
    assert fit.random_effects["mean"].to_numpy() == pytest.approx(effects, abs=0.005)


def test_loo_of_random_intercepts_matches_refitting(data):
    errors = br.RandomIntercept("g")
    pointwise = br.bayes_ols("y ~ x", data, errors=errors).loo().pointwise
    for i in (0, 57):
        refit = br.bayes_ols("y ~ x", data.drop(i), errors=errors)
        exact = np.asarray(refit.get_prediction(data.loc[[i]]).logpdf(data.y[[i]]))[0]
        assert pointwise[i] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("prior", ["flat", {"x": (2, 1)}])
def test_two_groups_leave_the_intercept_without_a_variance(data, prior):
    two = data.assign(g=data.g // 6)
    fit = br.bayes_ols("y ~ x", two, prior, errors=br.RandomIntercept("g"))
    assert fit.bse["Intercept"] == fit.marginal("tau").std() == np.inf
    assert 0 < fit.bse["x"] < 1
    assert np.isfinite(fit.conf_int().to_numpy()).all()


def test_groups_that_cannot_identify_tau_still_give_predictions(data):
    dummies = br.bayes_ols("y ~ x + C(g)", data, errors=br.RandomIntercept("g"))
    fixed = br.bayes_ols("y ~ x + C(g)", data)
    assert dummies.fittedvalues.to_numpy() == pytest.approx(fixed.fittedvalues.to_numpy(), abs=1e-5)
    assert dummies.marginal("tau").median() == pytest.approx(1)
    singles = br.bayes_ols(
        "y ~ x", data.assign(g=data.index), "ridge", errors=br.RandomIntercept("g")
    )
    assert np.isfinite(singles.bse).all()
    assert singles.marginal("tau_group").median() == pytest.approx(1, abs=0.4)


def test_a_cluster_of_outliers_does_not_capture_student_errors():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=170), rng.normal(6, 0.3, 30)]
    y = np.r_[x[:170], np.full(30, -4)] + 0.05 * rng.normal(size=200)
    fit = br.bayes_ols("y ~ x", {"x": x, "y": y}, errors=br.StudentT(3))
    assert fit.params["x"] == pytest.approx(1, abs=0.03)


def test_both_modes_of_a_conflict_are_found():
    # With normal errors Pr(σ < 1) is 0.4816526693, by quadrature in high precision.
    y, prior = (-1.0) ** np.arange(1, 11) / 10, br.Normal(10, sd=1, nu=2, s2=0.01)
    fit = br.bayes_ols("y ~ 1", {"y": y}, prior, errors=br.StudentT(1e8))
    assert fit.prob("sigma2 < 1") == pytest.approx(0.48165, abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "student"}, "not an error model"),
        ({"errors": br.AR}, "Call it"),
        ({"errors": "t", "absorb": "g"}, "absorb"),
        ({"errors": br.AR(1), "weights": np.arange(1.0, 121)}, "weights"),
        ({"errors": br.Heteroskedastic("I(0 * z)")}, "does not vary"),
        ({"errors": br.RandomIntercept("g"), "subset": np.arange(120) < 10}, "one group"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(br.BayesRegError, match=message):
        br.bayes_ols("y ~ x", data, **options)


@pytest.mark.parametrize(
    ("change", "errors", "message"),
    [
        (lambda d: d.y.where(d.index != 50), br.AR(2), "unbroken"),
        (lambda d: d.y.where(d.index < 30, 0), "t", "90 of the 120 responses tie"),
        (lambda d: d.y.where(d.index < 10, 3 * d.x), "t", "exactly on one line"),
        (lambda d: d.g + d.x, br.RandomIntercept("g"), "perfect within"),
        (lambda d: d.x + (-1.0) ** d.index, br.AR(1), "improper"),
        (lambda d: d.x + np.sin(d.index), br.AR(2), "improper"),
    ],
)
def test_data_that_the_errors_cannot_describe(data, change, errors, message):
    with pytest.raises(br.BayesRegError, match=message):
        br.bayes_ols("y ~ x", data.assign(y=change(data)), errors=errors)


def test_diagnostics_match_arviz():
    rng = np.random.default_rng(0)
    columns = [signal.lfilter([1], [1, -r], rng.normal(size=(4, 1000))) for r in (0, 0.5, 0.9)]
    columns = np.array([*columns, np.exp(columns[1].round(1)) + np.arange(4)[:, None] / 20])
    flat = columns.reshape(4, -1)
    rhat, bulk, tail, mcse = diagnose(Sample(flat[:3].T, {"sigma2": flat[3]}, 4))
    assert rhat == pytest.approx(array_stats.rhat(columns), rel=1e-6)
    assert bulk == pytest.approx(array_stats.ess(columns), rel=0.02)
    assert tail == pytest.approx(
        array_stats.ess(columns, method="tail", prob=(0.05, 0.95)), rel=0.03
    )
    assert mcse == pytest.approx(array_stats.mcse(columns), rel=0.02)


def test_short_chains_warn_and_give_no_evidence(data):
    with pytest.warns(br.BayesRegWarning, match="draws="):
        fit = br.bayes_ols("y ~ x", data, "lasso", draws=100)
    with pytest.raises(br.ComparisonError, match="loo"):
        fit.bayes_factor(br.bayes_ols("y ~ x", data, "g"))


def test_seeds_repeat_and_an_interruption_leaves_nothing_behind(data, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    model = br.ShrinkageModel.from_formula("y ~ x + z", data, prior="horseshoe")
    first = model.fit(seed=1).params
    with monkeypatch.context() as patch:
        patch.setattr(Gibbs, "sweep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(seed=1, progress=True)
    assert model.fit(seed=1).params.equals(first)
    assert not model.fit(seed=2).params.equals(first)


def test_prior_marginals(data):
    df = br.bayes_ols("y ~ x", data, errors="t").prior.marginal("df")
    expected = stats.gamma(2, loc=2, scale=10)
    assert (df.mean(), df.cdf(9), df.pdf(9)) == pytest.approx(
        (22, expected.cdf(9), expected.pdf(9))
    )
    rho = br.bayes_ols("y ~ x", data, errors=br.AR(1)).prior.marginal("rho1")
    assert (rho.std(), rho.pdf(0.5)) == pytest.approx((0.2**0.5, 0.75 * 0.75))
