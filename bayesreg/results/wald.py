"""Tests of linear hypotheses, which ask how far out in the posterior the hypothesis lies.

`posterior/ellipsoid.py` has the formula. Under the flat prior these are statsmodels' tests.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import as_numbers, check_count
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical, mean_error
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import BayesRegError, FormulaError, IdentificationError, listing, warn
from bayesreg.hypotheses.linear import Hypothesis, read_hypothesis, spell
from bayesreg.posterior import ellipsoid
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import Estimate
from bayesreg.posterior.ellipsoid import Ellipsoid
from bayesreg.results.contrasts import CLASSICAL, JOINT, SINGLE, JointTest, SeparateTests, TermTests
from bayesreg.results.testable import is_inside, testable
from bayesreg.results.views import PosteriorView, locate

_BEYOND_ONE_SD = 0.3173105078629141  # the probability of that, for a normal


def read(posterior: PosteriorView, given: Any) -> Hypothesis:
    """A hypothesis about this fit's coefficients."""
    return read_hypothesis(given, posterior.questions.linear_names)


def joint_test(posterior: PosteriorView, hypothesis: Hypothesis, use_f: bool | None) -> JointTest:
    """The test of all the rows together. Its `note` says if some of them had to be left out."""
    problem = posterior.problem
    posterior.questions.refuse_point_masses(hypothesis.text, hypothesis.R)
    A, c, unidentified = testable(hypothesis, problem, posterior.joint)
    r, note = len(A), ""
    if unidentified:
        note = (
            f"The columns are collinear, so the data identify only {r} of the {r + unidentified} "
            f"restrictions in {hypothesis.text!r}, and the test is of those."
        )
    try:
        with problem.clock("Testing"):
            (distance, tail), df = (_single if r == 1 else _several)(posterior, A, c)
    except ellipsoid.SingularSpread:
        raise IdentificationError(
            f"The {r} restrictions in {hypothesis.text!r} cannot be tested together: their "
            "covariance is singular, as happens with fewer clusters or draws than restrictions. "
            "Test fewer at a time."
        ) from None
    test = JointTest(hypothesis.text, distance / r, *tail, r, df, "F", JOINT, note)
    test = replace(test, meaning=SINGLE) if r == 1 else test
    if use_f or (use_f is None and problem.has_variance):
        return test
    if use_f is not None and np.isfinite(df):  # statsmodels' test that takes the scale as known
        test = replace(test, pvalue=float(ellipsoid.f_tail(distance, r, np.inf)), meaning=CLASSICAL)
    return replace(test, statistic=distance, df_denom=r, distribution="chi2")


def _single(posterior: PosteriorView, A: Array, c: Array) -> tuple[Ellipsoid, float]:
    """One restriction, and the degrees of freedom if its posterior is a t."""
    line = posterior.joint.linear(A, c)
    (centre,), (spread,), (df,) = _centre_and_spread(posterior, line, A, c)
    (p,), (error,) = _two_tails(line)
    return Ellipsoid(float(centre / spread) ** 2, Estimate(float(p), float(error))), float(df)


def _several(posterior: PosteriorView, A: Array, c: Array) -> tuple[Ellipsoid, float]:
    """Two or more, and likewise."""
    joint, simulation = posterior.joint, posterior.problem.simulation
    if isinstance(joint, Adjusted):  # under cluster=, the df and the scale are Hotelling's
        joint = joint.jointly(A)
    d, rng = ellipsoid.contrasts(joint, A, c), simulation.rng("ellipsoid")
    if d is not None and d.is_t:
        return ellipsoid.under_t(d), d.parts.df
    heavy = bool(np.any(joint.linear(A).tail_index <= 2))
    if d is None:
        draws = joint.simulate(posterior.problem.independent_draws, rng)
        return ellipsoid.by_counting(draws, A, c, heavy), np.nan
    found = ellipsoid.under_mixture(d, rng)
    return found._replace(distance=np.nan) if heavy else found, np.nan


def _centre_and_spread(
    posterior: PosteriorView, lines: Distribution, A: Array, c: Array
) -> tuple[Array, Array, Array]:
    """The centre of each row of Aβ + c, with its scale and df if it is a t, or its sd and NaN.

    Where there is no sd, half the interval that holds as much as a normal's ±1 sd stands in.
    """
    if posterior.medians:
        return *locate(lines, medians=True), np.full(len(A), np.nan)
    centre = A @ posterior.joint.centre() + c
    if isinstance(lines, StudentMixture) and len(lines.weights) == 1:
        return centre, lines.scale[0], np.broadcast_to(lines.df, lines.scale.shape)[0]
    sd = lines.std()
    if not np.isfinite(sd).all():
        lower, upper = lines.interval(_BEYOND_ONE_SD)
        sd = np.where(np.isfinite(sd), sd, (upper - lower) / 2)
    return centre, sd, np.full(len(A), np.nan)


def _two_tails(lines: Distribution) -> tuple[Array, Array]:
    """Twice the smaller tail at zero of each quantity, and its Monte Carlo error."""
    zero = np.zeros_like(lines.mcse())
    tail = np.minimum(lines.cdf(zero), lines.sf(zero) + lines.mass(zero))
    if isinstance(lines, Empirical):
        positive = (lines.draws > 0).astype(float)
        error = np.maximum(mean_error(positive, lines.chains), 1 / len(positive))
    else:  # the components of an average may be a sample
        error = lines.mcse() * np.exp(lines.logpdf(zero)) if lines.mcse().any() else zero
    return np.minimum(2 * tail, 1), 2 * error


def wald_test(
    posterior: PosteriorView,
    given: Any,
    cov_p: Any = None,
    invcov: Any = None,
    use_f: bool | None = None,
    df_constraints: Any = None,
    scalar: bool = True,
) -> JointTest:
    """`joint_test`, with statsmodels' options."""
    hypothesis = read(posterior, given)
    test = joint_test(posterior, hypothesis, use_f)
    if test.note:
        warn(test.note)
    if not (cov_p is None and invcov is None and df_constraints is None):
        test = _classical(posterior, hypothesis, test, cov_p, invcov, df_constraints)
    return test if scalar else replace(test, statistic=np.array([[test.statistic]]))


def _classical(
    posterior: PosteriorView,
    hypothesis: Hypothesis,
    test: JointTest,
    cov_p: Any,
    invcov: Any,
    df_constraints: Any,
) -> JointTest:
    """Wald's formula at the posterior mean, with the user's own covariance or count."""
    joint, R, distance = posterior.joint, hypothesis.R, test.fvalue * test.df_num
    if invcov is not None:
        gap = R @ joint.centre() - hypothesis.q
        distance = gap @ _square("invcov", invcov, len(R)) @ gap
    elif cov_p is not None:
        A, c, _ = testable(hypothesis, posterior.problem, joint)
        gap, cov = A @ joint.centre() + c, _square("cov_p", cov_p, R.shape[1])
        distance = gap @ np.linalg.solve(A @ cov @ A.T, gap)
    r = test.df_num if df_constraints is None else check_count("df_constraints", df_constraints)
    is_f = test.distribution == "F"
    df = test.df_denom if is_f and np.isfinite(test.df_denom) else np.inf
    return replace(
        test,
        statistic=float(distance / r if is_f else distance),
        pvalue=float(ellipsoid.f_tail(distance, r, df)),
        mcse=0.0,
        df_num=r,
        df_denom=df if is_f else r,
        meaning=CLASSICAL,
    )


def _square(argument: str, given: Any, size: int) -> Array:
    matrix = np.atleast_2d(as_numbers(argument, given))
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise BayesRegError(f"{argument} must be a {size} by {size} matrix of finite numbers.")
    return matrix


def t_test(posterior: PosteriorView, given: Any, cov_p: Any, use_t: bool | None) -> SeparateTests:
    """The test of each row by itself; NaN where the fit cannot test one."""
    problem, joint, (text, R, q) = posterior.problem, posterior.joint, read(posterior, given)
    if (lacking := problem.estimability.lacks_spread(R)).all():
        problem.require_answer(text, R)
    lines, marginals, meaning = joint.linear(R, -q), joint.linear(R), SINGLE
    effect, sd, df = _centre_and_spread(posterior, marginals, R, np.zeros(len(R)))
    p, error = _two_tails(lines)
    normal = use_t is not None and not use_t and bool(np.isfinite(df).all())
    if cov_p is not None or normal:
        if cov_p is not None:
            sd = np.sqrt(np.einsum("ij,jk,ik->i", R, _square("cov_p", cov_p, R.shape[1]), R))
        df = np.where(np.isnan(df) | normal, np.inf, df)
        marginals, meaning = StudentMixture(np.ones(1), effect[None], sd[None], df[None]), CLASSICAL
        p, error = 2 * np.minimum(marginals.cdf(q), marginals.sf(q)), np.zeros(len(R))
    inside = [is_inside(row[None], problem, joint) for row in np.column_stack([R, -q])]
    untestable = lacking | (sd == 0) | ~np.array(inside)
    ratio = (effect - q) / np.where(untestable, np.nan, sd)
    names = [spell(row, posterior.questions.names) for row in R]
    return SeparateTests(
        [f"{name} = {value:g}" for name, value in zip(names, q, strict=True)],
        np.where(problem.estimability.lacks_estimate(R), np.nan, effect),
        np.where(lacking, np.nan, sd),
        ratio,
        np.where(untestable, np.nan, p).squeeze()[()],
        np.where(untestable, 0.0, error).squeeze()[()],
        df if len(np.unique(df)) > 1 else float(df[0]),
        "norm" if normal else "t",
        meaning,
        marginals,
    )


def term_tests(
    posterior: PosteriorView, skip_single: bool, extra_constraints: Any, combine_terms: Any
) -> TermTests:
    """The joint test of each term, of groups of terms, and of further hypotheses."""
    design, identity = (
        posterior.problem.likelihood.design,
        np.eye(len(posterior.problem.prior.flat)),
    )
    groups = [(t.name, t.columns) for t in design.terms if len(t.columns) > 1 or not skip_single]
    for part in [combine_terms] if isinstance(combine_terms, str) else combine_terms or ():
        columns = tuple(j for term in design.terms if str(part) in term.name for j in term.columns)
        if not columns:
            names = listing([term.name for term in design.terms])
            raise FormulaError(f"combine_terms has {part!r}, which is in none of {names}.")
        groups.append((part, columns))
    hypotheses = [(name, _all_zero(name, identity[list(columns)])) for name, columns in groups]
    hypotheses += [(name, read(posterior, given)) for name, given in _pairs(extra_constraints)]
    rows, notes = [], []
    for _, hypothesis in hypotheses:
        posterior.questions.refuse_point_masses(hypothesis.text, hypothesis.R)
        try:
            test = joint_test(posterior, hypothesis, None)
            rows.append([test.statistic, test.pvalue, test.df_num, test.df_denom, test.mcse])
            notes += [test.note] if test.note else []
        except BayesRegError as refusal:
            rows.append([np.nan, np.nan, len(hypothesis.R), np.nan, 0.0])
            notes.append(str(refusal))
    if notes:
        warn(" ".join(notes))
    headings = ["statistic", "pvalue", "df_constraint", "df_denom", "mcse"]
    table = pd.DataFrame(rows, [name for name, _ in hypotheses], headings)
    table = table if table["mcse"].any() else table.drop(columns="mcse")
    if posterior.problem.has_variance:
        return TermTests(table, "F")
    return TermTests(table.drop(columns="df_denom"), "chi2")


def _all_zero(name: str, R: Array) -> Hypothesis:
    return Hypothesis(f"{name} = 0", R, np.zeros(len(R)))


def _pairs(given: Any) -> Iterable[tuple[str, Any]]:
    pairs = list(given.items() if hasattr(given, "items") else given or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise BayesRegError("extra_constraints must be a list of pairs (name, hypothesis).")
    return pairs


def all_slopes(posterior: PosteriorView, constant: Array | None) -> tuple[float, float]:
    """The F statistic and p-value of a model with only a constant; NaN if there is no such test.

    `constant` is the c with Xc = 1, so the hypothesis is that β is a multiple of c.
    """
    R = np.eye(len(posterior.problem.prior.flat))
    if constant is not None and constant.any():
        j = np.argmax(np.abs(constant))
        R = np.delete(R - np.outer(constant / constant[j], R[j]), j, axis=0)
    try:
        test = joint_test(posterior, _all_zero("every slope", R), True)
    except BayesRegError:
        return np.nan, np.nan
    return test.statistic, test.pvalue
