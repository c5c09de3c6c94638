"""Random formulas with a bar, instruments or lags equal the same model written out in full."""

import numpy as np
import patsy
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br

pytestmark = pytest.mark.slow

SPACES = st.sampled_from(["", " ", "  ", "\n "])
TERMS = ["x", "I(x**2)", "log(z)", "x:z", "I((x > 0) | b)", "I(~b)", "bs(w, df=4)", "x:h"]
#: Each absorbed factor, and its dummies.
ABSORBED = {"firm": "C(firm)", "g": "g", "k": "C(k)", "g:k": "g:C(k)", "k^g": "g:C(k)"}


def fuzz(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def some(choices, least=1, most=3):
    return st.lists(st.sampled_from(list(choices)), min_size=least, max_size=most, unique=True)


def residuals(y, X):
    return y - X @ np.linalg.lstsq(X, y, rcond=1e-10)[0]


@fuzz(40)
@given(some(TERMS), some(ABSORBED), SPACES)
def test_a_bar_equals_dummies(pristine, terms, factors, space):
    fit = br.bayes_ols(f"y ~ {' + '.join(terms)}{space}|{space}{'+'.join(factors)}", pristine)
    written = " + ".join([*terms, *map(ABSORBED.get, factors)]).replace("log", "np.log")
    X = np.asarray(patsy.dmatrix(written, pristine))
    assert_allclose(fit.resid, residuals(pristine.y, X), atol=1e-9)
    assert fit.df_resid == len(X) - np.linalg.matrix_rank(X)


@fuzz(25)
@given(
    some(["w", "I(~b)", "h", "I((w > 1) | b)"], 0),
    some(["z", "log(z)", "C(k)", "z:w"]),
    some(["firm", "g"], 0),
    st.integers(0, 4),
    SPACES,
)
def test_instruments_anywhere_give_two_stage_least_squares(
    pristine, controls, instruments, factors, place, space
):
    data = pristine.assign(x=pristine.x + pristine.z + pristine.k)
    stage, bar = f"x{space}~{space}{' + '.join(instruments)}", [" + ".join(factors)] * bool(factors)
    if place > len(controls):
        parts = [" + ".join(controls) or "1", *bar, stage]
    else:
        parts = [" + ".join([*controls[:place], f"[{space}{stage}]", *controls[place:]]), *bar]
    fit = br.bayes_iv("y ~ " + f"{space}|{space}".join(parts), data)
    exogenous = ["1", *controls, *map(ABSORBED.get, factors)]
    W, Z = (
        np.asarray(patsy.dmatrix(" + ".join(terms).replace("log", "np.log"), data))
        for terms in (exogenous, exogenous + instruments)
    )
    moved = residuals(data.x, W) - residuals(data.x, Z)
    assert_allclose(fit.compare_ols().loc["x", "tsls_coef"], moved @ data.y / (moved @ data.x))


def shifted(series, k):
    """By the calendar, in a wide table with a row for every period."""
    return series.unstack("unit").reindex(range(40)).shift(k).stack().reindex(series.index)


def lagged(operands):
    """Pairs of an expression and the function that computes it with pandas."""

    def call(operator, operand, k, spelling):
        text, values = operand
        compute = {
            "lag": lambda d: shifted(values(d), k),
            "lead": lambda d: shifted(values(d), -k),
            "diff": lambda d: values(d) - shifted(values(d), k),
        }
        periods = "" if k == 1 and spelling == "," else f"{spelling}{k}"
        return f"{operator}({text}{periods})", compute[operator]

    operators = st.sampled_from(["lag", "lead", "diff"])
    spellings = st.sampled_from([",", " , ", ", k="])
    calls = st.builds(call, operators, operands, st.integers(1, 2), spellings)
    return calls | calls.map(lambda c: (f"I({c[0]} * w)", lambda d: c[1](d) * d.w))


COLUMNS = st.sampled_from([("x", lambda d: d.x), ("log(z)", lambda d: np.log(d.z))])


@fuzz(50)
@given(lagged(st.recursive(COLUMNS, lagged, max_leaves=2)), st.booleans(), st.integers(0, 9))
def test_lags_follow_the_calendar_of_a_shuffled_panel(pristine, term, absorb, seed):
    panel = pristine.assign(unit=np.arange(240) % 6, t=np.arange(240) // 6)
    panel = panel.sample(frac=0.9, random_state=seed)
    column = term[1](panel.set_index(["t", "unit"])).to_numpy()
    kept = panel.assign(column=column).dropna(subset="column")
    assume(len(kept) > 30)
    fit = br.bayes_ols(f"y ~ {term[0]}" + " | unit" * absorb, panel, time="t", unit="unit")
    X = np.asarray(patsy.dmatrix("column" + " + C(unit)" * absorb, kept))
    assert_allclose(fit.params.iloc[-1], np.linalg.lstsq(X, kept.y)[0][-1])
    assert_allclose(fit.predict(panel), (kept.y - residuals(kept.y, X)).reindex(panel.index))


PIECES = [*"xzwkgby[]()+-*:^~|,.10 ", "firm", " | firm", "[x ~ z]", " | x ~ z", "lag(", "diff("]
PIECES += ["lead(", "lag(x)", "lag(y)", ", [1, 2])", ", k=", "I(", "C(", " + ", "range(", "'g'"]


@fuzz(500)
@given(
    st.sampled_from(["y ~ {}", "y ~ w | {}", "y ~ w + [{}]", "y ~ [x ~ {}]", "y ~ lag({})"])
    | st.sampled_from(["y ~ [x ~ z] {}", "y ~ w | g | {}", "y ~ lag(x, {})", "{} ~ [x ~ z]"]),
    st.lists(st.sampled_from(PIECES), max_size=5).map("".join),
)
@pytest.mark.filterwarnings("ignore::bayesreg.exceptions.BayesRegWarning")
def test_any_text_gives_a_fit_or_a_named_error(pristine, frame, text):
    data = pristine.assign(t=np.arange(len(pristine)))
    for function in (br.bayes_ols, br.bayes_iv):
        try:
            fit = function(frame.format(text), data, time="t")
        except br.BayesRegError:
            continue
        assert 0 < fit.nobs <= len(data)
        assert np.isfinite(fit.fittedvalues).all()
