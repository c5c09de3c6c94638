"""`bma` against published values, and against fitting every model with `bayes_ols`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesreg as br
from bayesreg.averaging import components, enumeration


def crime():
    data = br.datasets.load("crime")
    return np.log(data.drop(columns="So")).assign(So=data["So"])[data.columns]


def test_attitude_matches_the_bms_vignette():
    fit = br.bma("rating ~ .", br.datasets.load("attitude"), "g", model_prior="uniform")
    pip = [0.9996351, 0.1737658, 0.4056392, 0.1665853, 0.1535886, 0.2129325]
    mean = [0.684449094, -0.011854183, 0.096481513, 0.010567022, 0.001034563, -0.026686161]
    sd = [0.13038429, 0.06143387, 0.15135419, 0.08355244, 0.05465097, 0.09133894]
    assert fit.inclusion_probs.tolist() == pytest.approx(pip, abs=6e-8)
    assert fit.params.tolist()[1:] == pytest.approx(mean, abs=6e-10)
    assert fit.bse.tolist()[1:] == pytest.approx(sd, abs=6e-9)
    assert fit.model_size == pytest.approx(2.112146530153163, rel=1e-12)


# From an independent enumeration of the 32,768 models: M, Po1, Po2 and Time.
CRIME = [
    (
        "zellner-siow",
        "uniform",
        [0.8497938211918, 0.6642506420357, 0.4477211075388, 0.3657242802034],
    ),
    ("hyper-g", "uniform", [0.8429514096004, 0.6624773085155, 0.4654535864023, 0.3815291647955]),
    ("g", "uniform", [0.8503615274037, 0.6654872844174, 0.4215796563689, 0.3333490478189]),
    ("g", "beta-binomial", [0.8524956279910, 0.6866073193203, 0.4505230240582, 0.4061156148110]),
    ("benchmark", "uniform", [0.7537284488737, 0.6568964132076, 0.3859908992903, 0.1859673967021]),
]


@pytest.mark.parametrize(("prior", "model_prior", "expected"), CRIME)
def test_crime_matches_the_reference(prior, model_prior, expected):
    fit = br.bma("y ~ .", crime(), prior, model_prior=model_prior)
    found = fit.inclusion_probs[["M", "Po1", "Po2", "Time"]]
    assert found.tolist() == pytest.approx(expected, abs=1e-9)
    if prior == "zellner-siow":
        assert fit.top_models(1)["log_bayes_factor"][0] == pytest.approx(23.868183978640, abs=1e-8)


def test_growth_matches_a_long_run_of_bms():
    fit = br.bma("y ~ .", br.datasets.load("growth"), model_prior="uniform")
    found = fit.inclusion_probs[["GDP60", "Confucian", "LifeExp", "EquipInv", "SubSahara"]]
    assert fit.method == "mcmc"
    assert found.tolist() == pytest.approx([0.999, 0.989, 0.933, 0.924, 0.739], abs=0.015)
    assert 0 < fit.inclusion_mcse.max() < 0.0051
    assert fit.diagnostics()["r_hat"].max() < 1.02


def simulated(n=45, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)), columns=list("abcd"))
    data["f"], data["firm"] = np.resize(list("pqr"), n), rng.permutation(np.arange(n) % 4)
    data["w"], data["year"] = rng.uniform(0.5, 30, n), 1975.0 + np.arange(n)
    data["twin"], data["total"], data["one"] = data.a, data.b + data.c, 2.5
    data["near"] = data.a + 1e-7 * rng.normal(size=n)
    data["y"] = 3 + 0.6 * data.a + 0.3 * data.b + 0.7 * (data.f == "q") + rng.normal(size=n)
    return data


def every_model(terms, data, prior, *, always=(), lead="1", **options):
    """Each allowed model's ordinary fit, terms and probability, under the beta-binomial."""
    fits, models, log_priors = [], [], []
    optional = [term for term in terms if term not in always]
    for size in range(len(optional) + 1):
        for chosen in itertools.combinations(optional, size):
            model = [term for term in terms if term in chosen or term in always]
            if any(part not in model for term in model for part in term.split(":")):
                continue
            try:
                fit = br.bayes_ols(f"y ~ {' + '.join([lead, *model])}", data, prior, **options)
            except br.IdentificationError:
                continue
            fits.append(fit)
            models.append(model)
            log_priors.append(special.betaln(size + 1, len(optional) - size + 1))
    log_weights = [fit.bayes_factor(fits[0]).log for fit in fits] + special.log_softmax(log_priors)
    return fits, models, special.softmax(log_weights), special.logsumexp(log_weights)


CASES = {
    "plain": (["a", "b", "c", "d"], {}),
    "heredity": (["f", "a", "f:a", "b", "a:b"], {}),
    "always": (["f", "a", "b", "c"], {"always": ["b", "f"]}),
    "weights": (["f", "a", "b"], {"weights": "w"}),
    "absorb": (["f", "a", "b"], {"absorb": "firm", "weights": "w", "always": ["b"]}),
    "no intercept": (["a", "b", "c"], {"lead": "0", "always": ["c"]}),
    "dependent": (["a", "twin", "b", "c", "total", "one"], {}),
    "near": (["a", "near", "b"], {}),
    "cubic": (["year", "I(year ** 2)", "I(year ** 3)", "a"], {}),
}


@pytest.mark.parametrize("prior", [br.GPrior(20), br.HyperGN(), br.ZellnerSiow()], ids=repr)
@pytest.mark.parametrize("case", CASES)
def test_enumeration_equals_fitting_every_model(case, prior):
    (terms, options), data = CASES[case], simulated()
    fits, models, weights, log_bf = every_model(terms, data, prior, **options)
    options = dict(options)
    fit = br.bma(f"y ~ {' + '.join([options.pop('lead', '1'), *terms])}", data, prior, **options)
    close = {"rel": 2e-7, "abs": 1e-12}  # the nearly dependent cases keep about eight digits

    inclusion = weights @ [[term in model for term in terms] for model in models]
    assert fit.inclusion_probs[terms].tolist() == pytest.approx(inclusion, **close)
    assert fit.top_models(999)["posterior_prob"].tolist() == pytest.approx(
        np.sort(weights)[::-1], **close
    )
    assert fit.bayes_factor(fits[0]).log == pytest.approx(log_bf, abs=1e-7)
    assert fit.sigma2.mean() == pytest.approx(weights @ [o.sigma2.mean() for o in fits], **close)

    names = fit.params.index
    means = np.array([one.params.reindex(names, fill_value=0) for one in fits])
    covs = [one.cov_params().reindex(index=names, columns=names, fill_value=0) for one in fits]
    gaps = means - weights @ means
    cov = np.tensordot(weights, covs, 1) + gaps.T * weights @ gaps
    sd = np.sqrt(np.diag(cov))
    assert np.all(np.abs(fit.params - weights @ means) <= 2e-7 * sd)
    assert np.all(np.abs(fit.cov_params() - cov) <= 2e-7 * np.outer(sd, sd))
    assert fit.bse.to_numpy() == pytest.approx(sd, **close)

    for name, (lower, upper) in fit.conf_int(0.1).iterrows():
        ends = np.array([lower, upper])
        each = [
            one.marginal(f"`{name}`").cdf(ends) if name in one.params else ends >= 0 for one in fits
        ]
        below, jump = (
            weights @ each,
            (ends == 0) * (weights @ [name not in one.params for one in fits]),
        )
        assert np.all((below - jump - 1e-7 <= [0.05, 0.95]) & (below + 1e-7 >= [0.05, 0.95]))

    new = data.iloc[:3]
    predictions = [one.get_prediction(new) for one in fits]
    mean = weights @ [one.predicted_mean for one in predictions]
    second = weights @ [one.se_mean**2 + (one.predicted_mean - mean) ** 2 for one in predictions]
    density = weights @ np.exp([one.logpdf(new["y"]) for one in predictions])
    ours = fit.get_prediction(new)
    assert ours.predicted_mean == pytest.approx(mean, rel=1e-6)
    assert ours.se_mean == pytest.approx(np.sqrt(second), rel=1e-6)
    assert np.exp(ours.logpdf(new["y"])).to_numpy() == pytest.approx(density, rel=1e-6)


def test_the_marginal_of_g_is_the_mixture_of_each_models():
    fits, _, weights, _ = every_model(["a", "b", "c"], simulated(), "hyper-g")
    fit = br.bma("y ~ a + b + c", simulated(), "hyper-g")
    expected = weights @ [21**-0.5, *(one.prob("g > 20") for one in fits[1:])]
    assert fit.prob("g > 20") == pytest.approx(expected, abs=1e-8)
    assert (fit.sample(40_000, seed=0)["g"] > 20).mean() == pytest.approx(expected, abs=0.01)
    assert fit.marginal("g").mean() == np.inf  # the empty model leaves g with its prior


@pytest.mark.parametrize("prior", ["g", "zellner-siow"])
def test_sampled_mixtures_agree_with_whole_ones_within_their_stated_error(prior, monkeypatch):
    data = crime().iloc[:, 3:]
    whole = br.bma("y ~ .", data, prior)
    ends = whole.conf_int()
    assert whole.marginal("Prob").mcse < 1e-8
    monkeypatch.setattr(enumeration, "_KEPT_WHOLE", 1)
    monkeypatch.setattr(enumeration, "_SAMPLED", 600)
    monkeypatch.setattr(components, "SAMPLED", 300)
    fit = br.bma("y ~ .", data, prior)
    pd.testing.assert_series_equal(fit.bse, whole.bse, rtol=1e-12)
    for name in data.columns[:-1]:
        marginal = fit.marginal(name)
        assert 0 < marginal.mcse < 0.05 * marginal.std()
        for point in 0, *ends.loc[name]:
            chance = fit.prob(f"{name} > {point}")
            assert abs(chance - whole.prob(f"{name} > {point}")) <= 4 * chance.mcse < 0.12
        jump = marginal.cdf(0) - marginal.cdf(-1e-300)
        assert jump == pytest.approx(1 - whole.inclusion_probs[name], abs=1e-12)


@pytest.mark.parametrize("prior", ["benchmark", "hyper-g"])
def test_search_agrees_with_enumeration(prior):
    exact = br.bma("y ~ .", crime(), prior)
    fit = br.bma("y ~ .", crime(), prior, method="mcmc", draws=40_000)
    assert np.all((fit.inclusion_probs - exact.inclusion_probs).abs() <= 4 * fit.inclusion_mcse)
    errors = [fit.marginal(name).mcse for name in fit.params.index]
    assert np.all((fit.params - exact.params).abs() <= 4 * np.array(errors))
    assert fit.bse.to_numpy() == pytest.approx(exact.bse.to_numpy(), rel=0.06)
    assert fit.top_models(5)["terms"].equals(exact.top_models(5)["terms"])
    factor = fit.bayes_factor(exact)
    assert abs(factor.log) <= 4 * factor.mcse < 0.1


def test_more_candidates_than_rows():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(40, 120))).add_prefix("x")
    data["y"] = 2 * data.x3 - 2 * data.x77 + 0.5 * rng.normal(size=40)
    fit = br.bma("y ~ .", data)
    assert fit.median_model().model.exog_names == ["Intercept", "x3", "x77"]
    assert np.all(fit.bse > 0)
    assert fit.params[["x3", "x77"]].tolist() == pytest.approx([2, -2], abs=0.3)
    assert "too many for the rows" in " ".join(fit.summary().as_text().split())


def test_nearly_perfect_fits_keep_their_digits():
    data = simulated()
    data["y"] = 5 * data.a + 1e-7 * data.y
    fit, only = br.bma("y ~ a + c", data, "hyper-g", always="a"), ["a", "c"]
    fits, _, weights, _ = every_model(only, data, "hyper-g", always=["a"])
    means, sds = np.array([(one.params["a"] - 5, one.bse["a"]) for one in fits]).T
    expected = np.sqrt(weights @ (sds**2 + (means - weights @ means) ** 2))
    assert fit.bse["a"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_units_weights_scale_and_chunks_change_nothing():
    data, formula = simulated(), "y ~ f + a * b"
    fit = br.bma(formula, data, "zellner-siow", weights="w")
    rescaled = data.assign(a=data.a * 1e9, y=data.y * 1e-6, w=data.w * 1e4)
    for other in rescaled, lambda: (data[start : start + 7] for start in range(0, 45, 7)):
        again = br.bma(formula, other, "zellner-siow", weights="w")
        pd.testing.assert_series_equal(again.inclusion_probs, fit.inclusion_probs, rtol=1e-9)
        pd.testing.assert_series_equal(again.tvalues, fit.tvalues, rtol=1e-9)


def test_arrays_may_have_their_constant_anywhere():
    data = simulated().assign(Intercept=1.0)
    fit = br.AveragedModel(data["y"], data[["a", "Intercept", "b"]]).fit()
    expected = br.bma("y ~ a + b", data).summary_frame()
    pd.testing.assert_frame_equal(fit.summary_frame().loc[expected.index], expected, rtol=1e-8)


@pytest.mark.slow
def test_a_thousand_terms_may_be_in_every_model():
    data = pd.DataFrame(np.random.default_rng(5).normal(size=(1200, 1002))).add_prefix("x")
    fit = br.bma("x0 ~ .", data, "g", always=data.columns[2:], model_prior="uniform")
    odds = float(br.bayes_ols("x0 ~ .", data, "g").bayes_factor("x1 = 0"))
    assert fit.inclusion_probs["x1"] == pytest.approx(odds / (1 + odds), rel=1e-8)
