"""`sensitivity` reuses a sampler's draws where it can. Its rows must match separate fits."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.inference.reweighting import resample

pytestmark = pytest.mark.slow

HOUSES, MROZ = br.datasets.load("houses"), br.datasets.load("mroz")
PRICE = "np.log(price) ~ np.log(lotsize) + bedrooms + bathrooms"
SCALES = [0.7, 4, 2, 0.5, 1]


def houses(prior, **options):
    return lambda s: br.bayes_ols(PRICE, HOUSES, prior(s), **options)


def stated(s):
    return {"bedrooms": (0.05, 0.1 * s), "bathrooms": (0.1, 0.3 * s)}


FITS = {
    "lasso": houses(lambda s: br.Lasso(scale=0.5 * s)),
    "horseshoe": houses(lambda s: br.Horseshoe(scale=0.3 * s)),
    "g, t errors": houses(lambda s: br.GPrior(400 * s**2), errors="t"),
    "AR errors": houses(stated, errors=br.AR(1)),
    "restricted": lambda s: houses(stated, errors="t")(s).restrict(
        "bathrooms = 3 * bedrooms, bedrooms > 0.06"
    ),
    "logit": lambda s: br.bayes_logit("inlf ~ educ + kidslt6", MROZ, {"kidslt6": (0, s)}),
    "tobit": lambda s: br.bayes_tobit("hours ~ educ + kidslt6", MROZ, br.GPrior(100 * s**2)),
}


@pytest.mark.parametrize("kind", FITS)
def test_rows_match_separate_fits(kind, monkeypatch):
    fit, reused = FITS[kind](1), []

    def spy(sources, scale):
        found = resample(sources, scale)
        reused.extend([scale] if found else [])
        return found

    monkeypatch.setattr("bayesreg.results.sensitivity.resample", spy)
    table = fit.sensitivity(scales=SCALES)
    assert table.index.tolist() == SCALES
    assert len(reused) >= 2
    for scale in min(reused), max(reused):
        own, row = FITS[kind](scale), table.loc[scale]
        assert (abs(row["mean"] - own.params) < 0.12 * own.bse).all()
        assert (abs(row["ci_upper"] - own.conf_int()[1]) < 0.3 * own.bse).all()
        factor = own.solution.log_evidence.value - fit.solution.log_evidence.value
        assert row["log_bayes_factor"].item() == pytest.approx(factor, abs=0.08)


def test_even_weights_do_not_hide_a_second_peak():
    # The data and the prior conflict, and a slightly narrower prior moves all the mass to its side.
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40)})
    data["y"] = 20 * data.x + 1e-3 * rng.normal(size=40)
    fit = br.bayes_ols("y ~ x", data, {"x": (0, 1)}, errors=br.AR(1))
    means = fit.sensitivity(scales=[2, 1, 0.6])["mean", "x"]
    assert means[1] == pytest.approx(20, abs=0.01)
    assert means[0.6] < 5
