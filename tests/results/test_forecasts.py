"""Dynamic forecasts, against closed forms and simulations written out by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesreg as br

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(R-hat|effective)")]

PHILLIPS = br.datasets.load("phillips")
LAST = PHILLIPS.iloc[-1]
AHEAD = pd.DataFrame({"year": LAST.year + np.arange(1, 5), "unemployment": [6, 5, 4, 7.0]})
GRUNFELD = br.datasets.load("grunfeld")
S = 20_000
LEVELS = [0.05, 0.5, 0.95]


def assert_follows(prediction, paths, obs=True):
    """The marginals and the joint draws agree with (S, m) paths simulated by hand."""
    paths = np.array(paths).T
    for i, path in enumerate(paths.T):
        shares = prediction.marginal(i, obs).cdf(np.quantile(path, LEVELS))
        assert_allclose(shares, LEVELS, atol=0.015)
    lower, upper = prediction.conf_int(obs).T
    assert_allclose([(paths < lower).mean(axis=0), (paths > upper).mean(axis=0)], 0.025, atol=0.008)
    ours = prediction.sample(S // 4, 1, obs=obs)
    assert_allclose(ours.corr("spearman"), pd.DataFrame(paths).corr("spearman"), atol=0.06)


def draws_of(fit):
    draws = fit.sample(S, 5)
    return {name: draws[name].to_numpy() for name in draws}, np.random.default_rng(6)


def test_closed_form_where_the_parameters_are_all_but_known():
    rng, y = np.random.default_rng(0), np.zeros(100_000)
    for t, shock in enumerate(rng.normal(size=len(y) - 1)):
        y[t + 1] = 1 + 0.8 * y[t] + shock
    fit = br.bayes_ols("y ~ lag(y)", {"y": y, "t": range(len(y))}, time="t")
    (a, rho), h = fit.params, np.arange(1, 7)
    prediction = fit.get_prediction({"t": len(y) - 1 + h})
    assert_allclose(prediction.predicted_mean, a * (1 - rho**h) / (1 - rho) + rho**h * y[-1], 1e-4)
    assert_allclose(prediction.se_obs**2, fit.scale * (1 - rho ** (2 * h)) / (1 - rho**2), 0.025)


def test_two_steps_ahead_has_the_mean_of_a_product():
    fit = br.bayes_ols("inflation ~ lag(inflation)", PHILLIPS, time="year")
    (a, rho), V = fit.params, fit.cov_params().to_numpy()
    exact = a + a * rho + V[0, 1] + (rho**2 + V[1, 1]) * LAST.inflation
    second = fit.get_prediction(AHEAD).marginal(1, obs=False)
    assert abs(fit.predict(AHEAD)[1] - exact) < 4 * second.mcse < 0.03
    assert fit.predict(AHEAD)[0] == pytest.approx(a + rho * LAST.inflation)
    assert_allclose(fit.predict(AHEAD[::-1])[::-1], fit.predict(AHEAD), atol=1e-12)


@pytest.mark.parametrize("errors", ["normal", "t", br.AR(1), br.Heteroskedastic("lag(inflation)")])
def test_error_models(errors):
    formula = "inflation ~ lag(inflation) + unemployment"
    fit = br.bayes_ols(formula, PHILLIPS, time="year", errors=errors)
    b, rng = draws_of(fit)

    def line(lag, x):
        return b["Intercept"] + b["lag(inflation)"] * lag + b["unemployment"] * x

    lags, rho = PHILLIPS.inflation[:-1], b.get("rho1", 0)
    error = carried = LAST.inflation - line(lags.iloc[-1], LAST.unemployment)
    paths, means = [LAST.inflation], [LAST.inflation]
    for x in AHEAD.unemployment:
        z = (paths[-1] - lags.mean()) / lags.std(ddof=0)
        sd = np.sqrt(b["sigma2"] * np.exp(b.get("gamma[lag(inflation)]", 0) * z))
        shock = rng.standard_t(b["df"]) if errors == "t" else rng.normal(size=S)
        error, carried = rho * error + sd * shock, rho * carried
        paths.append(line(paths[-1], x) + error)
        means.append(line(means[-1], x) + carried)
    prediction = fit.get_prediction(AHEAD)
    assert_follows(prediction, paths[1:])
    assert_follows(prediction, means[1:], obs=False)


def test_a_panel_with_absorbed_effects_in_dollars():
    formula = "log(invest) ~ lag(log(invest))"
    fit = br.bayes_ols(formula, GRUNFELD, unit="firm", time="year", absorb="firm")
    b, rng = draws_of(br.bayes_ols(f"{formula} + 0 + firm", GRUNFELD, unit="firm", time="year"))
    new, paths = (
        pd.DataFrame({"firm": np.repeat(["IBM", "Chrysler"], 3), "year": [1955, 1956, 1957] * 2}),
        [],
    )
    for firm in ("IBM", "Chrysler"):
        y = np.log(GRUNFELD.query("firm == @firm").invest.iloc[-1])
        for _ in range(3):
            y = b[f"firm[{firm}]"] + b["lag(log(invest))"] * y + rng.normal(0, b["sigma2"] ** 0.5)
            paths.append(np.exp(y))
    prediction = fit.get_prediction(new, original_scale=True)
    assert_follows(prediction, paths)
    plt.switch_backend("Agg")
    figure = prediction.plot()
    assert [ax.get_title() for ax in figure.axes] == ["Chrysler", "IBM"]
    assert_allclose(figure.axes[1].lines[1].get_ydata(), prediction.summary_frame()["median"][:3])
    plt.close(figure)


def test_growth_rates_add_up_to_levels():
    ibm = GRUNFELD.query("firm == 'IBM'")
    fit = br.bayes_ols("I(100*diff(log(value))) ~ lag(diff(log(value)))", ibm, time="year")
    (b, rng), logs = draws_of(fit), list(np.log(ibm.value[-2:]))
    for _ in range(3):
        mean = b["Intercept"] + b["lag(diff(log(value)))"] * (logs[-1] - logs[-2])
        logs.append(logs[-1] + rng.normal(mean, b["sigma2"] ** 0.5) / 100)
    new = {"year": [1955, 1956, 1957]}
    assert_follows(fit.get_prediction(new, original_scale=True), np.exp(logs[2:]))
    assert_follows(fit.get_prediction(new), [100 * (logs[i + 1] - logs[i]) for i in (1, 2, 3)])
    inside = fit.get_prediction(original_scale=True).predicted_median
    assert_allclose(inside, (ibm.value.shift() * np.exp(fit.fittedvalues / 100)).dropna())


def test_the_mean_of_a_nonlinear_model_is_not_its_path_without_errors():
    fit = br.bayes_ols(
        "inflation ~ abs(lag(inflation) - 3) + lag(inflation > 3)", PHILLIPS, time="year"
    )
    (b, rng), y = draws_of(fit), LAST.inflation
    for _ in range(2):
        mean = b["Intercept"] + b["abs(lag(inflation) - 3)"] * abs(y - 3)
        mean += b["lag(inflation > 3)[T.True]"] * (y > 3)
        y = rng.normal(mean, b["sigma2"] ** 0.5)
    small = br.bayes_ols(fit.model.formula, PHILLIPS, time="year", draws=400)
    assert small.predict(AHEAD[:2])[1] == pytest.approx(mean.mean(), abs=0.08)


def test_given_responses_come_first_and_missing_inputs_pass_on():
    fit = br.bayes_ols("inflation ~ lag(inflation) + unemployment", PHILLIPS, time="year")
    known = fit.predict(AHEAD.assign(inflation=[None, 9, None, None]))
    assert known[2] == pytest.approx(fit.params @ [1, 9, 4])
    assert known.notna().all()
    assert fit.predict(AHEAD.assign(unemployment=[6, None, 4, 4])).isna().tolist() == [0, 1, 1, 1]
    assert fit.predict(AHEAD.drop(1)).isna().tolist() == [0, 1, 1]
    with pytest.raises(br.DataError, match="ambiguous"):
        fit.predict(pd.concat([AHEAD, AHEAD]))


def test_the_mean_of_a_square():
    fit = br.bayes_ols("sqrt(value) ~ lag(sqrt(value))", GRUNFELD, unit="firm", time="year")
    new = {"firm": "IBM", "year": [1955, 1956]}
    roots, dollars = (fit.get_prediction(new, original_scale=s).marginal(1) for s in (False, True))
    assert dollars.mean() == pytest.approx(roots.mean() ** 2 + roots.var(), rel=1e-5)


def test_explosive_paths_leave_the_median_and_the_interval():
    formula = "inflation ~ lag(inflation) + I(lag(inflation)**3)"
    fit = br.bayes_ols(formula, PHILLIPS[:25], time="year", draws=400)
    prediction = fit.get_prediction({"year": PHILLIPS.year[25:29]})
    last, draws = prediction.summary_frame().iloc[-1], prediction.sample(S, 0).iloc[:, -1]
    assert not np.isfinite(last.mean_se)
    assert last.mean_ci_lower < last["mean"] < last.mean_ci_upper
    shares = [(draws < end).mean() for end in (last.obs_ci_lower, last.obs_ci_upper)]
    assert_allclose(shares, [0.025, 0.975], atol=0.012)


def test_a_gap_in_the_sample_is_bridged():
    data = PHILLIPS.assign(inflation=PHILLIPS.inflation.mask(PHILLIPS.index == 20))
    fit = br.bayes_ols("inflation ~ lag(inflation)", data, time="year")
    predicted = fit.predict(data)
    assert_allclose(predicted[fit.resid.index], fit.fittedvalues)
    assert predicted[21] == pytest.approx(fit.params @ [1, predicted[20]], abs=0.05)


def test_a_logit_in_its_own_lag_is_a_markov_chain():
    data = PHILLIPS.assign(high=(PHILLIPS.inflation > 3).astype(int))
    fit = br.bayes_logit("high ~ lag(high)", data, time="year")
    b, _ = draws_of(fit)
    enter, stay = special.expit([b["Intercept"], b["Intercept"] + b["lag(high)"]])
    chances = [data.high.iloc[-1]]
    for _ in range(4):
        chances.append(chances[-1] * stay + (1 - chances[-1]) * enter)
    prediction, means = fit.get_prediction(AHEAD), np.mean(chances[1:], axis=1)
    assert_allclose(fit.predict(AHEAD), means, atol=0.01)
    assert_allclose(1 - prediction.cdf(0), means, atol=0.03)
    assert_allclose(prediction.sample(S, 0).mean(), means, atol=0.015)
    assert_allclose(prediction.se_mean, np.std(chances[1:], axis=1), 0.15)
    draws = fit.get_prediction(AHEAD[:1]).sample(S, 0, obs=False)
    assert_allclose(draws.std(), chances[1].std(), 0.05)
    plt.switch_backend("Agg")
    bars = fit.get_prediction(AHEAD[:1]).plot().axes[0].patches
    assert_allclose([bar.get_height() for bar in bars], [1 - means[0], means[0]], atol=0.02)
    plt.close("all")
