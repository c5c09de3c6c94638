"""Changes that must not matter, identities that must hold, and coverage at the stated rate."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tools.calibrate import priors as calibrate

pytestmark = pytest.mark.slow

DEFAULTS = ["flat", "g", "hyper-g", "hyper-g/n", "zellner-siow", "ridge"]
FORMULA = "y ~ a + b + C(g)"
seeds = pytest.mark.parametrize("seed", range(3))


def simulated(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(20, 90))
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "y"])
    data = data.assign(g=np.arange(n) % 3, w=rng.uniform(0.3, 3, n), y=data.y + 0.4 * data.a)
    return data, rng


def factor(fit):
    flat = isinstance(fit.model, br.FlatModel)
    return fit.bayes_factor("b = 0", method="fractional" if flat else "exact").log


@seeds
@pytest.mark.parametrize("prior", DEFAULTS)
def test_units_and_origins_only_rescale(seed, prior):
    data, rng = simulated(seed)
    unit_y, unit_a, unit_w = 10.0 ** rng.uniform(-40, 40, 3)
    moved = data.assign(y=(data.y + 1e3) * unit_y, a=(data.a - 1e4) * unit_a, w=data.w * unit_w)
    fit, other = (br.bayes_ols(FORMULA, d, prior, weights="w") for d in (data, moved))
    assert_allclose(other.conf_int().loc["a"] * unit_a / unit_y, fit.conf_int().loc["a"], atol=1e-9)
    assert_allclose(other.predict() / unit_y - 1e3, fit.predict(), atol=1e-9)
    assert_allclose(other.sigma.mean() / unit_y / unit_w**0.5, fit.sigma.mean(), rtol=1e-9)
    assert_allclose([factor(other), other.rsquared], [factor(fit), fit.rsquared], atol=1e-9)


@seeds
@pytest.mark.parametrize("prior", [*DEFAULTS, {"b": (0, 1)}, br.Conjugate(0, V=2, nu=3, s2=1)])
def test_order_and_chunks_do_not_matter(seed, prior):
    data, rng = simulated(seed)
    fit, cuts = (
        br.bayes_ols(FORMULA, data, prior),
        [0, *sorted(rng.integers(len(data), size=4)), None],
    )
    for other in [
        br.bayes_ols(FORMULA, data.sample(frac=1, random_state=rng).reset_index(drop=True), prior),
        br.bayes_ols("y ~ b + C(g) + a", data, prior),
        br.bayes_ols(FORMULA, lambda: (data[i:j] for i, j in pairwise(cuts)), prior),
        br.bayes_ols(FORMULA, data[:12], prior).update(data[12:]),
    ]:
        assert_allclose(
            other.summary_frame().loc[fit.params.index], fit.summary_frame(), atol=1e-10
        )
        assert_allclose([other.bayes_factor(fit).log, factor(other)], [0, factor(fit)], atol=1e-9)


@seeds
@pytest.mark.parametrize("prior", DEFAULTS[:-1])  # ridge shrinks each dummy, so coding matters
def test_recoding_a_factor_changes_no_prediction(seed, prior):
    data, _ = simulated(seed)
    fit = br.bayes_ols(FORMULA, data, prior)
    for coding in ("C(g, Sum)", "C(g, Treatment(2))", "C(g.map({0: 'z', 1: 'x', 2: 'y'}))"):
        other = br.bayes_ols(f"y ~ a + b + {coding}", data, prior)
        tables = [result.get_prediction().summary_frame() for result in (other, fit)]
        assert_allclose(*tables, atol=1e-9)
        assert_allclose(factor(other), factor(fit), atol=1e-9)


@seeds
def test_bayes_factors_are_reciprocal_and_transitive(seed):
    data, rng = simulated(seed)
    formulas = rng.choice(["y ~ a", "y ~ a + b", FORMULA, "y ~ 1"], 3).tolist()
    priors = rng.choice(DEFAULTS[1:], 3).tolist()
    a, b, c = (br.bayes_ols(f, data, p) for f, p in zip(formulas, priors, strict=True))
    for method in ("exact", "bic"):
        ab, ba, bc, ac = (
            x.bayes_factor(y, method).log for x, y in [(a, b), (b, a), (b, c), (a, c)]
        )
        assert_allclose([ab + ba, ab + bc - ac], 0, atol=1e-10)


@pytest.mark.parametrize(
    "case",
    [
        ("Conjugate", "weights", ""),
        ("Normal", "normal", ""),
        ("Zellner-Siow", "normal", ""),
        ("ridge", "normal", ""),
        ("Conjugate", "normal", "x1 > 0"),
    ],
    ids=" ".join,
)
def test_intervals_cover_at_their_stated_rate(case):
    assert calibrate.coverage(case, 150)[1] < 3.5


def test_calibration_notices_the_wrong_prior(monkeypatch):
    wrong = br.Normal(calibrate.MEAN, sd=calibrate.SD / 4, nu=6, s2=1.5)
    monkeypatch.setitem(calibrate.PRIORS, "Normal", (wrong, calibrate.PRIORS["Normal"][1]))
    assert calibrate.coverage(("Normal", "normal", ""), 60)[1] > 3.5


def test_a_first_fit_imports_nothing_slow():
    code = (
        "import sys, bayesreg as br;"
        "br.bayes_ols('price ~ lotsize', br.datasets.load('houses'), 'hyper-g').conf_int();"
        "print(*sorted({'scipy.stats', 'statsmodels', 'matplotlib', 'dask'} & set(sys.modules)))"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "\n"
