"""`sensitivity` reuses a sampler's draws where it can. Its rows must match separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.reweighting import Pool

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
    fit, reused, resample = FITS[kind](1), [], Pool.resample

    def spy(pool, scale, more):
        found = resample(pool, scale, more)
        reused.extend([scale] if found else [])
        return found

    monkeypatch.setattr(Pool, "resample", spy)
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


def test_pooled_rows_against_a_grid():
    y, scales = np.repeat([1, 0], [27, 3]), np.array([0.1, 0.25, 0.5, 0.7, 1, 2, 4, 10])
    table = br.bayes_logit("y ~ 1", {"y": y}, {"Intercept": (0, 1)}).sensitivity(scales=scales)
    b = np.linspace(-2, 10, 6001)
    joint = special.expit(b) ** 27 * special.expit(-b) ** 3 * stats.norm.pdf(b, 0, scales[:, None])
    evidence = joint.sum(axis=1)
    mean, square = joint @ b / evidence, joint @ b**2 / evidence
    assert (abs(table["mean", "Intercept"] - mean) < 0.06 * np.sqrt(square - mean**2)).all()
    np.testing.assert_allclose(table["log_bayes_factor"], np.log(evidence / evidence[4]), atol=0.04)
