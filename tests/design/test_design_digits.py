"""The factor keeps the digits that NIST's Statistical Reference Datasets ask for."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from design_checks import build, chunked
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

from bayesreg.exceptions import DataError

NIST = Path(__file__).parents[3] / "shared" / "reference" / "nist"
DIGITS = {"filip": 7, "pontius": 11, "longley": 12, "wampler4": 7, "wampler5": 5.5}
DIGITS |= dict.fromkeys(["norris", "noint1", "noint2", "wampler1", "wampler2", "wampler3"], 9)


def coefficients(design):
    R = design.statistic.R
    return solve_triangular(R[:-1, :-1], R[:-1, -1])


@pytest.mark.skipif(not NIST.exists(), reason="NIST's files are not beside the checkout")
@pytest.mark.parametrize("name", DIGITS)
@pytest.mark.parametrize("chunk", [None, 5])
def test_nist(name, chunk):
    case = json.loads((NIST / "certified.json").read_text())[name]
    data = pd.read_csv(NIST / f"{name}.csv")
    design = build(case["formula"], chunked(data, chunk) if chunk else data)
    digits = DIGITS[name] - bool(chunk)
    assert_allclose(coefficients(design), np.array(case["coef"], dtype=float), rtol=10.0**-digits)


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_a_distant_origin_costs_no_digits(data, absorb):
    data = data.assign(x=(64 * data.x).round(), y=(64 * data.y).round())
    distant = data.assign(x=data.x + 2.0**40, y=data.y - 2.0**40)
    expected = coefficients(build("y ~ z + x", data, absorb=absorb))[-2:]
    for source in (distant, chunked(distant, 23)):
        assert_allclose(
            coefficients(build("y ~ z + x", source, absorb=absorb))[-2:], expected, rtol=1e-12
        )


@pytest.mark.parametrize("absorb", [None, "firm"])
@pytest.mark.parametrize("gap", [1, 0.1, 0.05, 1e-3, 1e-6])
@pytest.mark.parametrize("unit", [1.0, 1e-170, 1e170])
def test_many_rows_keep_their_digits_however_collinear(gap, unit, absorb):
    # Many rows are factored from cross products where that is safe; few rows never are.
    rng = np.random.default_rng(3)
    x, noise, error = rng.normal(size=(3, 10_000))
    data = pd.DataFrame({"y": x + gap * (noise + error), "x": x, "z": (x + gap * noise) * unit})
    data["firm"] = rng.integers(5000, size=len(data))
    whole, cut = (build("y ~ x + z", d, absorb=absorb) for d in (data, chunked(data, 2500)))
    diagonals = [abs(design.statistic.R.diagonal()) for design in (whole, cut)]
    assert_allclose(*diagonals, rtol=max(1e-12, 1e-15 / gap))
    assert_allclose(coefficients(whole)[-1], coefficients(cut)[-1], rtol=max(1e-12, 1e-14 / gap))


def test_many_rows_keep_exact_dependence_visible():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(10_000, 3)), columns=["y", "x", "z"])
    assert abs(build("y ~ x + z + I(x + z)", data).statistic.R[3, 3]) < 1e-12
    assert not build("y ~ I(0 * x) + z", data).statistic.R[:, 1].any()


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
    design = build("y ~ x", lambda: chunked(data, next(sizes))())
    assert len(design.rows().y) == len(design.rows().y) == data.x.count()
    data.loc[4100, "x"] += 1e-6 * data.x.max()
    with pytest.raises(DataError, match="different rows"):
        design.rows()
