"""The route for many rows, against exact posteriors and the fit that holds every row."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import bayesreg as br
from bayesreg.likelihoods.outcomes import large

pytestmark = pytest.mark.slow

N = 40_000


def simulated(model):
    rng = np.random.default_rng(1)
    x, rare = rng.normal(size=N), (np.arange(N) % 2000 == 7) * 1
    eta, e = 0.3 + 0.5 * x - rare, rng.normal(size=N)
    y = {
        "probit": eta + e > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "negbin": rng.poisson(np.exp(eta + e)),
        "tobit": 1e4 * np.maximum(eta + e, 0),
        "ordered": np.digitize(eta + e, [-0.5, 1]),
    }[model]
    return pd.DataFrame({"y": y * 1, "x": x + 2000, "rare": rare})


def chunks(data):
    return lambda: (data[start : start + 9000] for start in range(0, len(data), 9000))


@pytest.mark.parametrize("model", ["probit", "poisson", "negbin", "tobit", "ordered"])
def test_collapsing_agrees_with_holding_every_row(model, monkeypatch):
    def fit(data, draws):
        return getattr(br, f"bayes_{model}")("y ~ x + rare", data, "g", draws=draws)

    quick = fit(chunks(simulated(model)), 4000)
    assert "collapsed" in str(quick.summary())
    ours = quick.compare_mle()
    monkeypatch.setattr(large, "MANY_ROWS", np.inf)
    exact = fit(simulated(model), 600)
    theirs = exact.compare_mle()
    np.testing.assert_allclose((ours.mle_coef - theirs.mle_coef) / ours.sd, 0, atol=1e-3)
    np.testing.assert_allclose(ours.mle_se, theirs.mle_se, rtol=1e-3)
    np.testing.assert_allclose((ours["mean"] - theirs["mean"]) / ours.sd, 0, atol=0.2)
    np.testing.assert_allclose(ours.sd, theirs.sd, rtol=0.15)
    assert quick.bayes_factor(exact).log == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("streamed", [False, True])
def test_rare_cells_are_logits_of_betas(streamed):
    cells = {"a": (30_000, 20_000), "b": (19, 1), "c": (30, 3000), "d": (400, 600)}
    rows = [(g, y) for g, counts in cells.items() for y in np.repeat([1, 0], counts)]
    data = pd.DataFrame(rows, columns=["g", "y"])
    fit = br.bayes_logit("y ~ 0 + g", chunks(data) if streamed else data, draws=8000)
    assert "collapsed" in fit.solution.inference.method
    for g, counts in cells.items():
        levels = np.array([0.025, 0.5, 0.975])
        exact = special.logit(stats.beta(*counts).ppf(levels))
        np.testing.assert_allclose(fit.marginal(f"g[{g}]").cdf(exact[1]), 0.5, atol=0.03)
        np.testing.assert_allclose(fit.marginal(f"g[{g}]").cdf(exact[::2]), levels[::2], atol=0.01)
    evidence = sum(special.betaln(*counts) - np.log(2) for counts in cells.values())
    assert fit.solution.log_evidence.value == pytest.approx(evidence, abs=0.05)


def test_a_stream_that_cannot_collapse_is_read_block_by_block():
    data = pd.DataFrame({"y": (np.arange(N) % 5000 == 0) * 1})
    fit = br.bayes_poisson("y ~ 1", chunks(data), draws=800)
    assert "block by block" in fit.solution.inference.method
    assert fit.params.iloc[0] == pytest.approx(special.digamma(8) - np.log(N), abs=0.06)


@pytest.mark.parametrize("change", ["y * (1 - rare)", "(x > 2000) * 1"])
def test_separation_is_refused_in_a_stream(change):
    data = simulated("probit").assign(y=lambda d: d.eval(change))
    with pytest.raises(
        br.IdentificationError, match="separated by " + ("rare" if "rare" in change else ".*x")
    ):
        br.bayes_logit("y ~ x + rare", chunks(data))


def test_dask_gives_statsmodels_sandwich():
    frames, data = pytest.importorskip("dask.dataframe"), simulated("poisson")
    fit = br.bayes_poisson("y ~ x + rare", frames.from_pandas(data, npartitions=3), cov_type="HC0")
    theirs = smf.poisson("y ~ I(x - 2000) + rare", data).fit(disp=False, cov_type="HC0")
    np.testing.assert_allclose(fit.bse[1:], theirs.bse[1:], rtol=1e-5)
    assert fit.llf == pytest.approx(theirs.llf)
