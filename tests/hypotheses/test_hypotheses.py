import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesreg.exceptions import FormulaError
from bayesreg.hypotheses import MAX_DEPTH, MAX_LENGTH, Names, parse_quantity, parse_statement

NAMES = Names(["a", "b", "c"], ["sigma2", "sigma", "rho1"], positive=["sigma2", "sigma"])
RNG = np.random.default_rng(0)
BETA = RNG.normal(size=(200, 3))
OTHERS = {"sigma": RNG.gamma(2, size=200), "rho1": RNG.uniform(-1, 1, 200)}
OTHERS["sigma2"] = OTHERS["sigma"] ** 2
A, B, C = BETA.T
SCOPE = {"a": A, "b": B, "c": C, "np": np, **OTHERS, "min": np.minimum, "max": np.maximum}
SCOPE |= {f: getattr(np, f) for f in ["exp", "expm1", "log", "log10", "log1p", "sqrt", "abs"]}
FUZZ = settings(max_examples=300, deadline=None, derandomize=True, database=None)

AWKWARD = [
    *["Intercept", "(Intercept)", "x", "x2", "log(x)", "np.sqrt(x)", "I(x ** 2)", "x:z", "exp"],
    *["C(region)[T.south east]", "C(region)[T.south]", "C(g, Treatment('a'))[T.b-c]:x"],
    *["I(x > 0)[T.True]", "Sepal.Length", "house price", "house", "poly(x, 2)[0]", "sigma"],
    *['Q("wage rate")', "Q('my g')[T.u]:z", "g[T.O'Brien]", "bin[T.(0, 5]]:x", "t[T.10:30]:z"],
    *["not married", "2nd", "賃金", "वेतन", "x:z:w", "lambda", "50%", "C(k)[T.a & b]", "-x"],
]


def python(text):
    with np.errstate(all="ignore"):
        return eval(text.replace("^", "**"), dict(SCOPE))


def message(parse, text, names=NAMES):
    with pytest.raises(FormulaError) as caught:
        parse(text, names)
    return str(caught.value)


@pytest.mark.parametrize("name", AWKWARD)
def test_any_column_name_works_bare_and_quoted(name):
    names, j = Names(AWKWARD, ["sigma"]), AWKWARD.index(name)
    for spelling in [name, f" {name} ", f"`{name}`", f"Q({name!r})"]:
        assert names.position(spelling) == j
        weights = parse_quantity(f"2*{spelling}+1", names).linear.weights
        np.testing.assert_array_equal(weights, 2 * np.eye(len(AWKWARD))[j])
        assert parse_statement(f"{spelling}>0&{spelling}<1", names).coefficients == (j,)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("I(x^2)", "I(x ** 2)"),
        ("z : x", "x:z"),
        ("w:x:z", "x:z:w"),
        ("`z:x`", "x:z"),
        ("np.log( x )", "log(x)"),
        ("sqrt(x)", "np.sqrt(x)"),
        ('x:C(g,Treatment("a"))[T.b-c]', "C(g, Treatment('a'))[T.b-c]:x"),
        ("factor(region)[T.south]", "C(region)[T.south]"),
        ("`wage rate`", 'Q("wage rate")'),
        ("wage rate", 'Q("wage rate")'),
        ("z:`my g`[T.u]", "Q('my g')[T.u]:z"),
        ("x:bin[T.(0,5]]", "bin[T.(0, 5]]:x"),
        ("z:t[T.10:30]", "t[T.10:30]:z"),
    ],
)
def test_other_spellings(spelling, name):
    names = Names(AWKWARD)
    assert names.position(spelling) == AWKWARD.index(name)
    assert parse_quantity(f"1 + {spelling}", names).coefficients == (AWKWARD.index(name),)


def test_names_that_patsy_really_makes():
    frame = pd.DataFrame({"x": np.arange(1.0, 13), "g": ["a b", "c-d", "e)"] * 4, "my z": 1.0})
    frame["bin"] = pd.cut(frame.x, 3)
    formula = "C(g, Treatment('c-d')) * np.log(x) * Q('my z') + bin:x + bs(x, df=4) + I(x>3)"
    columns = patsy.dmatrix(
        formula, frame, patsy.EvalEnvironment([{"np": np}])
    ).design_info.column_names
    text = "+".join(f"{j}*{name}" for j, name in enumerate(columns))
    weights = parse_quantity(text, Names(columns)).linear.weights
    np.testing.assert_array_equal(weights, np.arange(len(columns)))


def test_rival_readings():
    names = Names(["a", "b", "a-b", "log(a)", "np.log(a)", "0", "exp", "Q('g')"], ["g", "sigma"])
    assert parse_quantity("2 * a-b", names).coefficients == (2,)
    for text in ["`a` - b", "a - `b`", "(a) - b"]:
        assert parse_quantity(text, names).coefficients == (0, 1)
    assert [names.position(n) for n in ["log( a )", "np.log( a )", "g"]] == [3, 4, 7]
    assert [names.position(n) for n in ["numpy.log(a)", "sigma", "a+b", "", 3]] == [None] * 5
    assert "could be any of" in message(parse_quantity, "numpy.log(a)", names)
    assert parse_statement("a > 0", names).coefficients == (0,)
    assert parse_statement("`0` > 0", names).coefficients == (5,)
    assert parse_quantity("exp(exp)", names).coefficients == (6,)
    assert parse_quantity("g", names).coefficients == (7,)


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("(a+b)/2 - 1", [0.5, 0.5, 0], -1),
        ("2*(a - 3*b)", [2, -6, 0], 0),
        ("log(2)*a + c^1", [np.log(2), 0, 1], 0),
        ("--a - -1e-3 + .5 − 2^3^2", [1, 0, 0], 1e-3 + 0.5 - 512),
        ("a - a + sigma - sigma + 3/10", [0, 0, 0], 0.3),
    ],
)
def test_linear(text, weights, constant):
    linear = parse_quantity(text, NAMES).linear
    assert (linear.weights.tolist(), linear.constant) == (weights, constant)


def test_what_a_quantity_uses():
    quantity = parse_quantity("-c / (2*a) + sigma", NAMES)
    assert (quantity.coefficients, quantity.parameters) == ((0, 2), ("sigma",))
    assert quantity.linear is None


@pytest.mark.parametrize("text", ["1/a", "log(a)", "sqrt(a-1)", "0*log(a)", "log(a)^0", "b/a"])
def test_undefined_is_nan(text):
    assert np.isnan(parse_quantity(text, NAMES).evaluate(np.zeros((2, 3)), {})).all()


ARITHMETIC = st.recursive(
    st.sampled_from(["a", "b", "c", "sigma", "rho1", "2.0", "0.3"]),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from(["+", " - ", "*", "/"]), inner),
        st.builds("({}){}".format, inner, st.sampled_from(["", "^2.0", "**-1", "**0.5"])),
        st.builds("{}({})".format, st.sampled_from(["-", "np.exp", "log", "sqrt", "abs"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    ),
    max_leaves=6,
)


@FUZZ
@given(ARITHMETIC)
def test_arithmetic_agrees_with_python(text):
    try:
        quantity = parse_quantity(text, NAMES)
    except FormulaError as error:
        refusal = str(error)
    else:
        ours = quantity.evaluate(BETA, OTHERS)
        defined = np.isfinite(ours)
        if defined.any():
            theirs = np.broadcast_to(python(text), ours.shape)
            np.testing.assert_allclose(ours[defined], theirs[defined], rtol=1e-7, atol=1e-7)
        if (linear := quantity.linear) is not None:
            np.testing.assert_allclose(BETA @ linear.weights + linear.constant, ours, atol=1e-10)
        return
    assert "undefined" in refusal or "by zero" in refusal


@pytest.mark.parametrize(
    ("text", "increasing", "lower", "upper"),
    [
        ("a - b", True, -np.inf, np.inf),
        ("100*(exp(a) - 1)", True, -np.inf, np.inf),
        ("-expm1(a + 2*b)", False, -np.inf, np.inf),
        ("1/(1 + exp(a))", False, -np.inf, np.inf),
        ("0.5^a", True, -np.inf, np.inf),
        ("log(a)", True, 0, np.inf),
        ("log1p(a)", True, -1, np.inf),
        ("a^1.5", True, 0, np.inf),
        ("sqrt(2 - exp(a))", False, -np.inf, np.log(2)),
        ("log10(1 - sqrt(a))", False, 0, 1),
        ("sigma", True, 0, np.inf),
        ("1 - 2*sigma", False, 0, np.inf),
        ("3/sigma^2", False, 0, np.inf),
        ("log(1 - rho1)", False, -np.inf, 1),
    ],
)
def test_monotone(text, increasing, lower, upper):
    quantity = parse_quantity(text, NAMES)
    f = quantity.monotone
    assert (f.increasing, f.lower, f.upper) == (increasing, lower, pytest.approx(upper))
    x = OTHERS[f.base] if isinstance(f.base, str) else BETA @ f.base.weights + f.base.constant
    np.testing.assert_allclose(f.forward(x), python(text), rtol=1e-12)
    np.testing.assert_allclose(quantity.evaluate(BETA, OTHERS), python(text), rtol=1e-12)
    x = x[(x > lower + 0.01) & (x < upper - 0.01)]
    np.testing.assert_allclose(f.inverse(f.forward(x)), x, atol=1e-10)
    slope = (f.forward(x + 1e-6) - f.forward(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(np.exp(f.log_slope(x)), slope if increasing else -slope, rtol=1e-5)
    ends = f.inverse([-np.inf, np.inf])
    np.testing.assert_allclose(ends if increasing else ends[::-1], [lower, upper])


def test_inverse_outside_the_range():
    logistic = parse_quantity("1 - 1/(1 + exp(a))", NAMES).monotone
    assert logistic.inverse([-1, 0, 1, 2]).tolist() == [-np.inf, -np.inf, np.inf, np.inf]
    assert parse_quantity("-1/sigma", NAMES).monotone.inverse([0, 1]).tolist() == [np.inf] * 2


@pytest.mark.parametrize(
    "text",
    [
        *["a^2", "1/a", "1/rho1", "(sigma-1)^2", "abs(a)", "a*b", "a+sigma", "exp(a)+a"],
        *["log(-exp(a))", "2", "0*exp(a)", "sigma^a"],
    ],
)
def test_not_monotone(text):
    assert parse_quantity(text, NAMES).monotone is None


@pytest.mark.parametrize(
    ("text", "expected", "conjunction"),
    [
        ("a < 0.1", A < 0.1, True),
        ("-1 <= a < b", (A >= -1) & (A < B), True),
        ("a > b & c > 0, a ≥ 0 and b != 0", (A > B) & (C > 0) & (A >= 0), True),
        ("a > 0 | b > 0 & c > 0", (A > 0) | ((B > 0) & (C > 0)), False),
        ("(a > 0 or b > 0) and not c > 0", ((A > 0) | (B > 0)) & (C <= 0), False),
        ("~(a < 0 | b < 0)", (A >= 0) & (B >= 0), True),
        ("~(0 < a < 1)", (A <= 0) | (A >= 1), False),
        ("(a + b) * 2 > max(c, sigma)", np.maximum(C, OTHERS["sigma"]) < (A + B) * 2, True),
        ("max(a, 0) = 0", A <= 0, True),
        ("a > 0 & log(a) < 0", (A > 0) & (A < 1), True),
    ],
)
def test_statements(text, expected, conjunction):
    statement = pickle.loads(pickle.dumps(parse_statement(text, NAMES)))
    np.testing.assert_array_equal(statement.holds(BETA, OTHERS), expected)
    assert not statement.undefined(BETA, OTHERS).any()
    assert statement.conjunction == conjunction
    truths = []
    for leaf in statement.comparisons:
        operator = "==" if leaf.operator == "=" else leaf.operator
        truths.append(python(f"{leaf.difference.text} {operator} 0"))
    np.testing.assert_array_equal(statement.combine(truths), expected)


@pytest.mark.parametrize("text", ["log(a) < 0", "~(log(a) < 0)", "sqrt(a) != 1"])
def test_undefined_statements_do_not_hold(text):
    statement = parse_statement(text, NAMES)
    np.testing.assert_array_equal(statement.undefined(BETA, OTHERS), A < 0)
    assert not statement.holds(BETA, OTHERS)[A < 0].any()


@pytest.mark.parametrize(
    ("text", "words", "underlined"),
    [
        ("x + x22 > 0", "Did you mean 'x2'", "x22"),
        ("C(region)[T.soth] > 0", "'C(region)[T.south]'", "C(region)[T.soth]"),
        ("region > 0", "'C(region)[T.south east]'", "region"),
        ("x:y > 0", "Unknown name", "x:y"),
        ("house prize > 0", "'house price'", "prize"),
        ("sqr(x2) > 0", "mean 'sqrt'", "sqr(x2)"),
        ("(x + 1 > 0", "never closed", "("),
        ("x > 0)", "Expected an operator", ")"),
        ("x => 0", "Expected a number", ">"),
        ("x > 1,000", "without commas", "000"),
        ("x / (1 - 1) > 0", "by zero", "(1 - 1)"),
        ("x > log(-1)", "undefined", "log(-1)"),
        ("x > 9^9^9", "too large", "9^9^9"),
        ("(x > 0) + 1 > 0", "as a number", "("),
        ("log(x2, 2) > 0", "one argument", "log(x2, 2)"),
        ("x + " * 50 + "oops" + " + x" * 50, "Unknown name", "oops"),
        ("__import__('os') > 0", "Unknown name", "__import__('os')"),
    ],
)
def test_errors_point_at_the_fault(text, words, underlined):
    said, line, carets = message(parse_statement, text, Names(AWKWARD)).split("\n")
    assert words in said
    assert line[carets.index("^") : len(carets)] == underlined


def test_carets_allow_for_wide_characters():
    assert message(parse_quantity, "賃金 + q", Names(["賃金"])).endswith("\n" + " " * 11 + "^")


def test_the_wrong_kind_of_expression():
    assert "prob()" in message(parse_quantity, "a > 0")
    assert "marginal()" in message(parse_statement, "a")
    assert "is text" in message(parse_statement, True)
    assert "found the end" in message(parse_statement, "")


def test_limits():
    deepest = parse_quantity("abs(1+a*" * MAX_DEPTH + "a" + ")" * MAX_DEPTH, NAMES)
    assert pickle.loads(pickle.dumps(deepest)).evaluate(np.zeros((1, 3)), {}) == 1
    for text in ["(" * 5000 + "a", "a^" * 5000 + "a", "exp(" * 5000]:
        assert "nested" in message(parse_quantity, text)
    assert "characters" in message(parse_quantity, "a" + " " * MAX_LENGTH)
    assert parse_quantity("-" * 5001 + "a", NAMES).linear.weights[0] == -1
    assert parse_quantity("a/" * 5000 + "a", NAMES).evaluate(np.ones((1, 3)), {}) == 1
    assert len(parse_statement("~" * 5000 + "a<" * 5000 + "a", NAMES).comparisons) == 5000
    many = [f"x{j}" for j in range(10_000)]
    assert parse_quantity(" + ".join(many), Names(many)).linear.weights.sum() == 10_000


PIECES = [*AWKWARD, *"()[]`'\"+-*/^<>=!&|~,:. \n\\", "Q(", "log(", "min(", "1e308", "0", " or "]


@settings(FUZZ, max_examples=1000)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_gives_an_answer_or_a_formula_error(text):
    names, beta = Names(AWKWARD), np.ones((2, len(AWKWARD)))
    assert names.position(text) in (None, *range(len(AWKWARD)))
    try:
        statement = parse_statement(f"{text} > 0", names)
    except FormulaError:
        return
    assert not (statement.holds(beta, {}) & statement.undefined(beta, {})).any()


@FUZZ
@given(st.lists(st.text(st.characters(exclude_characters="`"), min_size=1), unique=True))
def test_backticks_reach_any_name(columns):
    names = Names(columns)
    for j, name in enumerate(columns):
        assert parse_quantity(f"2 * `{name}`", names).coefficients == (j,)
