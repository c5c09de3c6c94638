"""A fit keeps the digits that NIST's Statistical Reference Datasets ask for."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from design_checks import chunked
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.exceptions import DataError, IdentificationError

NIST = Path(__file__).parents[3] / "shared" / "reference" / "nist"
DIGITS = {"filip": 7, "pontius": 11, "longley": 12, "wampler4": 7, "wampler5": 5.5}
DIGITS |= dict.fromkeys(["norris", "noint1", "noint2", "wampler1", "wampler2", "wampler3"], 9)


@pytest.mark.skipif(not NIST.exists(), reason="NIST's files are not beside the checkout")
@pytest.mark.parametrize("name", DIGITS)
@pytest.mark.parametrize("chunk", [None, 5])
def test_nist(name, chunk):
    case = json.loads((NIST / "certified.json").read_text())[name]
    data = pd.read_csv(NIST / f"{name}.csv")
    prior = br.Conjugate(nu=1, s2=1)  # flat in the coefficients; two of the cases fit perfectly
    fit = br.bayes_ols(case["formula"], chunked(data, chunk) if chunk else data, prior)
    digits = DIGITS[name] - bool(chunk)
    assert_allclose(fit.params, np.array(case["coef"], dtype=float), rtol=10.0**-digits)


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_a_distant_origin_costs_no_digits(data, absorb):
    data = data.assign(x=(64 * data.x).round(), y=(64 * data.y).round())
    distant = data.assign(x=data.x + 2.0**40, y=data.y - 2.0**40)
    expected = br.bayes_ols("y ~ z + x", data, absorb=absorb).params[["z", "x"]]
    for source in (distant, chunked(distant, 23)):
        fit = br.bayes_ols("y ~ z + x", source, absorb=absorb)
        assert_allclose(fit.params[["z", "x"]], expected, rtol=1e-12)


@pytest.mark.parametrize("absorb", [None, "firm"])
@pytest.mark.parametrize("gap", [1, 0.1, 0.05, 1e-3, 1e-6])
@pytest.mark.parametrize("unit", [1.0, 1e-110, 1e110])
def test_many_rows_keep_their_digits_however_collinear(gap, unit, absorb):
    # Many rows are factored from cross products where that is safe; few rows never are.
    rng = np.random.default_rng(3)
    x, noise, error = rng.normal(size=(3, 10_000))
    data = pd.DataFrame({"y": x + gap * (noise + error), "x": x, "z": (x + gap * noise) * unit})
    data["firm"] = rng.integers(5000, size=len(data))
    sources = (data, chunked(data, 2500))
    whole, cut = (br.bayes_ols("y ~ x + z", source, absorb=absorb) for source in sources)
    assert_allclose(whole.bse, cut.bse, rtol=max(1e-12, 1e-15 / gap))
    assert_allclose(whole.params["z"], cut.params["z"], rtol=max(1e-12, 1e-14 / gap))


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_whose_squares_overflow_are_refused(unit):
    data = pd.DataFrame(np.random.default_rng(5).normal(size=(10_000, 2)), columns=["y", "z"])
    with pytest.raises(DataError, match="units of z"):
        br.bayes_ols("y ~ z", data.assign(z=data.z * unit))


def test_many_rows_keep_exact_dependence_visible():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(10_000, 3)), columns=["y", "x", "z"])
    for formula in ("y ~ x + z + I(x + z)", "y ~ I(0 * x) + z"):
        with pytest.raises(IdentificationError):
            br.bayes_ols(formula, data)


@pytest.mark.parametrize(
    "shape",
    [
        lambda t: 1e9 + t,
        lambda t: t % 2,
        lambda t: t % 2048,
        lambda t: 1e12 * (t == 77),
        lambda t: np.where(t == 5000, np.nan, np.sin(t)),
    ],
)
def test_fingerprints_ignore_cuts_but_not_edits(shape):
    t = np.arange(300_000.0)
    data = pd.DataFrame({"y": np.cos(t), "x": shape(t)})
    sizes = iter([2048 * 100, 70_001, 2048, 70_001])
    fit = br.bayes_ols("y ~ x", lambda: chunked(data, next(sizes))())
    assert len(fit.model.endog) == len(fit.model.exog) == data.x.count()
    data.loc[4100, "x"] += 1e-6 * data.x.max()
    with pytest.raises(DataError, match="different rows"):
        _ = fit.resid
