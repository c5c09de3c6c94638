"""The quick ways to the triangular factor agree with reflections of patsy's dense matrix."""

import numpy as np
import pandas as pd
import patsy
import pytest
from design_checks import chunked
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.design import cells, moments
from bayesreg.design.data import table
from bayesreg.exceptions import IdentificationError


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(11), 10_000
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    data["firm"] = rng.integers(1, 40, n)
    data.loc[[17, n - 1], "firm"] = 0, 40  # the reference and the last level have one row each
    data["state"] = rng.choice(list("abcdefgh"), n)
    data["size"] = pd.Categorical(rng.choice(list("smlx"), n), list("xsnml"))
    data["year"] = rng.integers(1980, 2020, n)
    data["w"] = rng.lognormal(0, 2, n)
    return data.assign(y=data.y + data.x + np.sin(data.firm))


@pytest.fixture
def calls(monkeypatch):
    """Cut a table into several pieces, and note the routes that a fit takes."""
    seen = []

    def note(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(name) or original(*a, **k))

    note(cells.ByCell, "pooled")
    note(moments, "precondition")
    note(moments, "add_rows")
    monkeypatch.setattr(table, "_SLICE_ROWS", 5000)
    monkeypatch.setattr(cells, "_STRETCH", 2000)
    return seen


def assert_matches_dense(fit, formula, data, weights, rtol):
    data = data.assign(size=data["size"].cat.remove_unused_categories())
    y, X = patsy.dmatrices(formula, data, return_type="dataframe")
    roots = np.sqrt(data.loc[X.index, [weights]].to_numpy()) if weights else 1.0
    R = np.linalg.qr(np.c_[X, y] * roots, "r")
    inverse = np.linalg.inv(R[:-1, :-1])
    sd = np.linalg.norm(inverse, axis=1) * abs(R[-1, -1]) / np.sqrt(len(X) - X.shape[1] - 2)
    assert list(fit.params.index) == list(X)
    assert_allclose(fit.bse, sd, rtol=rtol)
    assert_allclose(fit.params / sd, inverse @ R[:-1, -1] / sd, rtol=rtol, atol=100 * rtol)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ C(firm)",
        "y ~ 0 + x + C(firm)",
        "y ~ x + C(firm, Sum) + state + z:size",
        "y ~ x * z + state * size",
        "y ~ 0 + state:size + x",
        "y ~ C(year) + C(firm) + x",
    ],
)
def test_dummies_by_cell(panel, calls, formula, weights):
    data = panel.assign(x=panel.x.mask(panel.index % 97 == 3))
    for rows in (data, data.sort_values(["firm", "state"])):
        fit = br.bayes_ols(formula, rows, weights=weights)
        assert_matches_dense(fit, formula, rows, weights, 1e-11)
    assert calls.count("pooled") == 2


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("y ~ C(firm) + x", None),
        ("y ~ 0 + C(firm) + x", "w"),
        ("y ~ big + C(firm, Treatment(7)) + x", "w"),
        ("y ~ C(firm, Sum) + x", None),
    ],
)
def test_hundreds_of_levels(panel, calls, formula, weights):
    data = panel[:6000].assign(firm=np.arange(6000) ** 2 % 419, big=panel.z > 0)
    fit = br.bayes_ols(formula, data, weights=weights)
    assert_matches_dense(fit, formula, data, weights, 1e-11)
    assert "pooled" in calls


@pytest.mark.parametrize("weights", [None, "w"])
def test_cells_keep_traps_visible(calls, weights):
    rng, n = np.random.default_rng(2), 60_000
    firm = np.where(rng.random(n) < 0.9, 3, rng.integers(30, size=n))  # one long sum
    data = pd.DataFrame({"y": rng.normal(size=n), "firm": firm, "w": rng.lognormal(size=n)})
    with pytest.raises(IdentificationError, match="age"):
        br.bayes_ols("y ~ C(firm) + age", data.assign(age=np.sin(firm)), weights=weights)
    assert "pooled" in calls


def test_cells_lose_no_digits_to_a_distant_origin(panel, calls):
    data = panel.assign(x=(64 * panel.x).round(), y=(64 * panel.y).round())
    distant = data.assign(x=data.x + 2.0**40, y=data.y - 2.0**40)
    expected = br.bayes_ols("y ~ C(firm) + x", data).params[1:]
    for source in (distant, chunked(distant, 4500)):
        assert_allclose(br.bayes_ols("y ~ C(firm) + x", source).params[1:], expected, rtol=1e-11)
    assert calls.count("pooled") == 4


@pytest.mark.parametrize(("degree", "rtol"), [(2, 1e-11), (4, 1e-9), (10, 1e-7)])
def test_preconditioned_polynomials_have_the_exact_answer(calls, degree, rtol):
    # Each t has the errors +1 and -1, so least squares gives the coefficients exactly.
    t = np.random.default_rng(5).integers(-12, 20, 5000).repeat(2) + {2: 2000, 4: 40, 10: 0}[degree]
    data = pd.DataFrame({f"t{p}": t.astype(float) ** p for p in range(1, degree + 1)})
    data["y"] = data["t1"] + data["t2"] + np.tile([1, -1], 5000)
    fit = br.bayes_ols("y ~ .", data)
    assert "precondition" in calls
    assert "add_rows" not in calls
    assert_allclose(fit.params[["t1", "t2"]], 1, rtol=rtol * 100)
    assert_allclose(fit.bse, br.bayes_ols("y ~ .", chunked(data, 2000)).bse, rtol=rtol)


def test_a_misleading_sample_falls_back_to_reflections(panel, calls, monkeypatch):
    monkeypatch.setattr(moments, "PRODUCT_CELLS", 1)
    early = panel.index % 5000 < 1000  # in each first block z is x, and later it is year
    data = panel.assign(z=np.where(early, panel.x, 1e4 * (panel.year - 2000)))
    data["year"] = np.where(early, 0, panel.year - 2000) + 1e-3 * panel.w
    data["z"] += 1e-3 * panel.z
    fit = br.bayes_ols("y ~ x + z + year", data)
    assert {"precondition", "add_rows"} <= set(calls)
    assert_matches_dense(fit, "y ~ x + z + year", data, None, 1e-11)
