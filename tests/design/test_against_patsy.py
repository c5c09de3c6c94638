"""A formula that patsy builds correctly gives the same names and numbers here."""

import numpy as np
import patsy
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.exceptions import FormulaError

PROPER = br.Conjugate(0, V=1, nu=3, s2=1)  # it fits collinear columns too

FACTORS = [
    *["x", "z", "k", "g", "h", "b", "C(k)", "np.log( z )", "I(x**2)", "I(x*z-1)", "I(x > 0)"],
    *["C(g, Sum)", "C(g, Treatment('south'))", "C(k, Poly)", "C(h, Helmert)", "C(k // 2)"],
    *["center(z)", "standardize(x)", "bs(z, df=4)", "cr(x, df=3)", "Q('w')", "I(-z)"],
    *["C(g, levels=['west', 'north', 'south'])", "g.str.upper()", "np.where(x > 0, z, 0)"],
]


def joined(parts):
    pair = st.tuples(parts, st.sampled_from(["+", "+", "-", "*", ":", "/"]), parts).map(" ".join)
    return pair | pair.map("({})".format) | pair.map("({})**2".format)


RIGHT_SIDES = st.tuples(
    st.sampled_from(["", "", "0 + ", "1 + ", "-1 + "]),
    st.recursive(st.sampled_from(FACTORS), joined, max_leaves=5),
    st.sampled_from(["", "", " - 1", " + 0", " + 1", " - 0"]),
).map("".join)


def assert_like_patsy(formula, data):
    y, X = patsy.dmatrices(formula, data)
    fit = br.bayes_ols(formula, data, PROPER)
    assert fit.model.exog_names == X.design_info.column_names
    assert fit.model.endog_names == y.design_info.column_names[0]
    assert {term.name: term.columns for term in fit.model.design.terms} == {
        name: tuple(range(span.start, span.stop))
        for name, span in X.design_info.term_name_slices.items()
        if span.stop > span.start
    }
    assert_allclose(fit.model.exog, X, atol=1e-11)
    new = data.loc[fit.fittedvalues.index[:9]]
    assert_allclose(fit.predict(new), X[:9] @ fit.params.to_numpy(), atol=1e-11)
    # Under this prior the posterior mean solves ridge's normal equations.
    left = (X.T @ X + np.eye(X.shape[1])) @ fit.params.to_numpy()
    scale = np.linalg.norm(X, axis=0) * np.linalg.norm(y) + 1e-300
    assert_allclose(left / scale, X.T @ np.ravel(y) / scale, atol=1e-11)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(RIGHT_SIDES)
@pytest.mark.slow
def test_random_formulas(pristine, right):
    try:
        br.bayes_ols(f"y ~ {right}", pristine, PROPER)
    except FormulaError as error:
        # We refuse only a term that vanishes, and a model with no columns.
        assume("with itself" not in str(error) and "no columns" not in str(error))
    assert_like_patsy(f"y ~ {right}", pristine)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "np.log(z) ~ x*g + h:b",
        "y ~ g:h - 1",
        "y ~ (x + g + h)**3",
        "y ~ g/x/z",
        "y ~ x + (z - 1)",
        "y ~ (z - 1) + x",
        "y ~ x - (-0)",
        "y ~ x\n + z",
        "y ~ C(k, Diff):x + C(h, [[1], [-1]])",
        "y ~ C(C(g, Sum), levels=['south', 'west', 'north'])",
        "y ~ I(k & 1) + z.clip(1, 4) + np.column_stack([z, w])",
    ],
)
def test_chosen_formulas_with_missing_rows(formula, holed):
    assert_like_patsy(formula, holed)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ te(cr(x, df=3), cc(z, df=3), constraints='center')",
        "standardize(y) ~ center(center(x) ** 2) + scale(z, ddof=1)",
        "y ~ C(center(x) > 0) + bs(z, knots=[2, 3], degree=1)",
        "y ~ 0 + bs(z, df=6, include_intercept=True) + bs(k, knots=[2, 3], degree=0)",
        "y ~ bs(k, df=9) + bs(x, 5, None, 2, True)",
        "y ~ I(x - x.mean()) + z.shift(1) + z.rank() + x.groupby(g).transform('mean')",
    ],
)
def test_transforms(formula, data):
    y, X = patsy.dmatrices(formula, data)
    model = br.bayes_ols(formula, data, PROPER).model
    assert model.exog_names == X.design_info.column_names
    assert_allclose(model.exog, X, atol=1e-11)
    assert_allclose(model.endog, np.ravel(y), atol=1e-11)
