"""A failing call with the ways out that its message names, and the data that the cases share."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesreg as br

RNG = np.random.default_rng(0)
PANEL = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["x", "z", "e"]).assign(
    firm=np.repeat(np.arange(12), 10),
    year=np.tile(np.arange(2000, 2010), 12),
    g=np.tile(["a", "b", "c"], 40),
    w=RNG.uniform(1, 2, 120),
    size=lambda d: np.sqrt(d.firm),
    gap=lambda d: d.z.mask(d.index % 17 == 3),
    y=lambda d: 1 + 2 * d.x + d.e + np.sin(d.firm),
)
SERIES = PANEL.head(60).assign(year=np.arange(1950, 2010))
WIDE = pd.DataFrame(RNG.normal(size=(8, 11))).add_prefix("x").rename(columns={"x0": "y"})
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}
BY_FIRM = {"unit": "firm", "time": "year"}
BELIEF = {"x": (0, 2)}
ERRORS = ["t", br.AR(1), br.Heteroskedastic("z"), br.RandomIntercept("firm")]


def ols(formula="y ~ x", data=PANEL, prior="flat", **options):
    return br.bayes_ols(formula, data, prior, **{"draws": 2000, "eval_env": 1} | options)


def bma(formula="y ~ x + z", data=PANEL, **options):
    return br.bma(formula, data, **options)


def having(data=PANEL, **columns):
    """The data with more columns. A list is repeated down the rows."""
    return data.assign(
        **{k: v * (len(data) // len(v)) if isinstance(v, list) else v for k, v in columns.items()}
    )


def chunks(data=PANEL):
    return lambda: (data[start : start + 40] for start in range(0, len(data), 40))


class Case(NamedTuple):
    phrase: str
    fails: Callable
    ways_out: tuple


def case(phrase, fails, *ways_out):
    assert ways_out
    return Case(phrase, fails, ways_out)


@cache
def message_of(call):
    """The text of the error or warning that a call must give."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            call()
    except (br.BayesRegError, br.BayesRegWarning, AttributeError, ImportError) as error:
        return str(error)
    raise AssertionError("The call gave no error or warning.")


def numbers_in(answer):
    """The numbers that a user would read from an answer."""
    if isinstance(answer, bool | np.bool_):  # a comparison with the right value
        assert answer
    elif isinstance(answer, list):
        return np.concatenate([numbers_in(each) for each in answer])
    elif isinstance(answer, pd.DataFrame):
        answer = answer.select_dtypes("number")
    elif hasattr(answer, "savefig"):
        answer = [axes.get_xlim() for axes in answer.axes if axes.has_data()]
    elif hasattr(answer, "params"):
        answer = np.append(answer.params, answer.conf_int())
    elif hasattr(answer, "elpd"):
        answer = answer.elpd
    elif hasattr(answer, "evidence"):
        answer = answer.log
    return np.ravel(np.asarray(answer, dtype=float))


def same(fit, other):
    return np.allclose(fit.params, other.params)


def quietly(call, *arguments, **options):
    """Make a call that warns of something other than the matter in hand."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", br.BayesRegWarning)
        return call(*arguments, **options)
