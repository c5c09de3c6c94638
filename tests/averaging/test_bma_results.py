"""What `AveragedResults` answers, draws and refuses."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesreg as br


@pytest.fixture(scope="module")
def attitude():
    return br.datasets.load("attitude")


@pytest.fixture(scope="module", params=["g", "hyper-g"])
def fit(request, attitude):
    return br.bma("rating ~ .", attitude, request.param, model_prior="uniform")


def test_point_masses_are_exact(fit):
    models, inside = fit.top_models(64), fit.inclusion_probs["learning"]
    assert fit.prob("learning != 0") == inside
    assert fit.prob("learning = 0") == pytest.approx(1 - inside, rel=1e-12)
    assert fit.prob("learning >= 0") - fit.prob("learning > 0") == pytest.approx(1 - inside)
    assert fit.pvalues["critical"] == 1
    both = fit.prob("learning != 0 & advance = 0")
    chosen = [("learning" in terms and "advance" not in terms) for terms in models["terms"]]
    assert (both, both.mcse) == (pytest.approx(models["posterior_prob"][chosen].sum()), 0)
    sizes = models.groupby("size")["posterior_prob"].sum()
    assert fit.model_size_probs.tolist() == pytest.approx(sizes.tolist())


def test_draws_follow_the_marginals(fit):
    draws = fit.sample(60_000, seed=1)
    assert np.all((draws.mean()[fit.params.index] - fit.params).abs() < 0.02 * fit.bse)
    gaps = draws[fit.params.index].cov() - fit.cov_params()
    assert np.all(gaps.abs() < 0.05 * np.outer(fit.bse, fit.bse))
    assert (draws["raises"] != 0).mean() == pytest.approx(fit.inclusion_probs["raises"], abs=0.01)
    for name in "Intercept", "sigma2":
        assert stats.kstest(draws[name][:600], fit.marginal(name).cdf).pvalue > 0.001
    combination = fit.marginal("learning + advance")
    for values in draws.eval("learning + advance"), combination.rvs(60_000, 2):
        for point in -0.1, 0, 0.2:
            assert np.mean(values <= point) == pytest.approx(combination.cdf(point), abs=0.01)


def test_quantiles_invert_the_cdf_far_into_the_tails(fit):
    marginal, levels = fit.marginal("advance"), np.array([1e-30, 1e-10, 1e-6, 0.01])
    assert marginal.cdf(marginal.ppf(levels)) == pytest.approx(levels, rel=1e-6, abs=0)
    assert marginal.sf(marginal.isf(levels)) == pytest.approx(levels, rel=1e-6, abs=0)
    assert marginal.ppf([0, 0.5, 1]).tolist() == [-np.inf, 0, np.inf]


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_shortest_intervals_are_shortest(fit, level):
    for name, (lower, upper) in fit.credible_interval(level, kind="hpd").iterrows():
        marginal, shares = fit.marginal(name), np.linspace(0, 1 - level, 102)[1:-1]
        assert fit.prob(f"{lower!r} <= {name} <= {upper!r}") >= level - 1e-8
        assert upper - lower <= np.min(marginal.ppf(shares + level) - marginal.ppf(shares)) + 1e-8


def test_predictive_intervals_hold_their_share_of_draws(fit, attitude):
    prediction = fit.get_prediction(attitude[:4])
    table, draws = prediction.summary_frame(0.2), prediction.sample(40_000, seed=0)
    assert (draws < table["obs_ci_lower"]).mean().tolist() == pytest.approx([0.1] * 4, abs=0.01)
    assert (draws > table["obs_ci_upper"]).mean().tolist() == pytest.approx([0.1] * 4, abs=0.01)


def test_best_and_median_models_keep_the_rows_and_g(attitude):
    data = attitude.assign(critical=attitude["critical"].mask(attitude.index < 3))
    fit = br.bma("rating ~ .", data)
    expected = br.bayes_ols("rating ~ complaints", data.dropna(), br.GPrior(36))
    for ordinary in fit.best_model(), fit.median_model():
        assert type(ordinary) is br.BayesRegressionResults
        pd.testing.assert_frame_equal(ordinary.summary_frame(), expected.summary_frame())
    empty = br.bma("critical ~ privileges", attitude).best_model()
    assert empty.params.to_dict() == {"Intercept": pytest.approx(attitude["critical"].mean())}


def test_top_models_goes_past_those_remembered():
    table = br.bma("y ~ .", br.datasets.load("crime").iloc[:, 4:]).top_models(5000)
    assert table["terms"].nunique() == 2**11
    assert table["posterior_prob"].sum() == pytest.approx(1)
    assert table["posterior_prob"].is_monotonic_decreasing


def test_always_brings_lower_order_terms(attitude):
    fit = br.bma("rating ~ complaints * raises + advance", attitude, always="raises : complaints")
    assert fit.inclusion_probs.drop("advance").tolist() == [1, 1, 1]
    assert fit.model_size_probs[:3].tolist() == [0, 0, 0]


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_fits_repeat_and_pickle(attitude, method):
    first, second = (br.bma("rating ~ .", attitude, "hyper-g", method=method) for _ in range(2))
    text = first.summary().as_text()
    assert (
        text == second.summary().as_text() == pickle.loads(pickle.dumps(first)).summary().as_text()
    )
    assert max(map(len, text.splitlines())) <= 80


def test_a_short_search_warns():
    with pytest.warns(br.BayesRegWarning, match="unreliable.*draws=") as caught:
        fit = br.bma("y ~ .", br.datasets.load("growth"), model_prior="uniform", draws=500)
    assert caught[0].filename == __file__
    assert "unreliable" in fit.summary().as_text()


def test_progress_is_shown_on_request(attitude, capsys):
    br.bma("rating ~ .", attitude, progress=True)
    br.bma("rating ~ .", attitude, method="mcmc", progress=True)
    assert re.search("Enumerating.*Searching", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"prior": "flat"}, br.PriorError, "needs a g-prior"),
        ({"model_prior": "unifrom"}, br.PriorError, "Did you mean 'uniform'"),
        ({"method": "gibbs"}, br.BayesRegError, "method must be"),
        ({"always": ["complaint"]}, br.FormulaError, "Did you mean 'complaints'"),
        ({"always": 3}, br.FormulaError, "not a term"),
        ({"errors": "t"}, br.PriorError, "does not take errors"),
        ({"cov_type": "HC1"}, br.PriorError, "does not take cov_type"),
        ({"draws": 0}, br.BayesRegError, "draws must be"),
        ({"formula": "rating ~ 1"}, br.FormulaError, "no terms"),
        ({"formula": "I(0 * rating + 1) ~ raises"}, br.IdentificationError, "does not vary"),
        ({"formula": "rating ~ I(0 * raises)", "method": "mcmc"}, br.IdentificationError, "enter"),
        (
            {"formula": "rating ~ I(0 * raises)", "always": "I(0*raises)"},
            br.IdentificationError,
            "always",
        ),
        (
            {"formula": "I(2 * raises) ~ raises + advance", "prior": "hyper-g"},
            br.IdentificationError,
            "perfectly",
        ),
        ({"formula": "rating ~ 0 + C(raises > 60)"}, br.PriorError, "y ~ C"),
    ],
)
def test_bad_calls_are_refused(attitude, options, error, message):
    with pytest.raises(error, match=message):
        br.bma(**{"formula": "rating ~ .", "data": attitude, **options})


def test_too_large_an_enumeration_is_refused():
    with pytest.raises(br.BayesRegError, match=r"2\^30"):
        br.bma("y ~ .", br.datasets.load("growth").iloc[:, :32], method="enumerate")


@pytest.mark.parametrize("make", [lambda: br.Bernoulli(1), lambda: br.BetaBinomial(0, 1)])
def test_bad_model_priors_are_refused(make):
    with pytest.raises(br.PriorError):
        make()


def test_model_priors_are_scipys_distributions():
    sizes, counts = np.arange(8), [1, 7, 21, 35, 35, 21, 7, 1]
    for prior, expected in [
        (br.BetaBinomial(2, 5.5), stats.betabinom(7, 2, 5.5)),
        (br.Bernoulli(0.2), stats.binom(7, 0.2)),
    ]:
        assert np.exp(prior.log_probs(7)) * counts == pytest.approx(expected.pmf(sizes))


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, _: fit.restrict("raises > 0"),
        lambda fit, _: fit.bayes_factor("raises = 0"),
        lambda fit, data: fit.update(data),
        lambda fit, _: fit.sensitivity(),
        lambda fit, _: fit.best_model().sensitivity(fit),
        lambda fit, _: fit.loo(),
        lambda fit, _: br.compare(fit, fit.best_model(), method="loo"),
        lambda fit, _: fit.bayes_factor(fit.best_model(), method="bic"),
    ],
)
def test_what_needs_one_model_is_refused(fit, attitude, call):
    with pytest.raises(br.BayesRegError, match="over models"):
        call(fit, attitude)


def test_plots_show_the_probabilities_and_keep_names_as_text(attitude):
    plt = pytest.importorskip("matplotlib.pyplot")
    fit = br.bma("rating ~ .", attitude.rename(columns={"learning": r"$\no$"}))
    figure, (left, right) = plt.subplots(1, 2)
    assert fit.plot_inclusion(ax=left) is figure
    assert fit.plot_models(5, ax=right) is figure
    figure.canvas.draw()
    assert [bar.get_width() for bar in left.patches] == sorted(fit.inclusion_probs, reverse=True)
    assert right.get_xlim()[1] == pytest.approx(fit.top_models(5)["posterior_prob"].sum())
    assert "Not shown: 4 terms" in fit.plot_inclusion(2).legends[0].get_title().get_text()
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "options", "statement", "expected"),
    [
        ("rating ~ .", {}, "raises != 0 & learning != 0", 1 / 3),  # E θ² for a uniform θ
        ("rating ~ .", {"method": "mcmc", "model_prior": br.Bernoulli(0.2)}, "raises = 0", 0.8),
        ("rating ~ .", {"always": "raises"}, "raises != 0 & learning = 0", 1 / 2),
        ("rating ~ raises * learning", {"model_prior": "uniform"}, "raises != 0", 3 / 5),
        ("rating ~ raises * learning", {}, "raises != 0 & learning != 0", 4 / 9),
        ("rating ~ raises + I(2 * raises)", {"model_prior": "uniform"}, "raises != 0", 1 / 3),
    ],
)
def test_the_prior_is_that_of_the_average(attitude, formula, options, statement, expected):
    fit = br.bma(formula, attitude, **options)
    assert fit.prior.prob(statement) == pytest.approx(expected, rel=1e-12)
    assert fit.model_prior.describe() in repr(fit.prior)
    with pytest.raises(br.PriorError, match="model average"):
        fit.prior.prob("raises > 0")


def test_a_search_over_constrained_models_refuses_their_prior(attitude):
    fit = br.bma("rating ~ raises * learning", attitude, method="mcmc")
    with pytest.raises(br.PriorError, match="enumerate"):
        fit.prior.prob("raises = 0")


@pytest.mark.parametrize("term", ["learning", "complaints"])  # the latter is all but certain
def test_chains_that_alternate_still_weigh_both_models(attitude, term):
    exact, found = (br.bma(f"rating ~ {term}", attitude, method=m) for m in ("enumerate", "mcmc"))
    pd.testing.assert_frame_equal(found.summary_frame(), exact.summary_frame(), rtol=1e-7)
    assert found.bayes_factor(exact).mcse > 0


@pytest.mark.parametrize("prior", ["g", "hyper-g"])
def test_sds_without_the_covariance_matrix_equal_its_diagonal(attitude, prior, monkeypatch):
    monkeypatch.setattr("bayesreg.averaging.posterior._MANY_SLOPES", 0)
    fit = br.bma("rating ~ .", attitude, prior, method="mcmc", draws=4000)
    assert fit.bse.tolist() == pytest.approx(np.sqrt(np.diag(fit.cov_params())), rel=1e-10)


def test_the_summary_says_which_sds_not_to_trust(attitude):
    def notes(rows, **options):
        return " ".join(str(br.bma("rating ~ .", attitude[:rows], **options).summary()).split())

    assert "does not exist" in notes(3)
    assert "sds are rough" in notes(7, method="mcmc")
    assert "sds are rough" not in notes(30, method="mcmc")
