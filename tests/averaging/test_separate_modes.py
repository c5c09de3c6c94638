"""Terms that matter only together, which no single flip reaches."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.averaging.search import sampler

pytestmark = pytest.mark.slow


def suppressed(n, p, parts=5, noise=0.4):
    """y follows what is left of x0 given x1, x2, ..."""
    rng = np.random.default_rng(0)
    X, s = rng.normal(size=(n, p)), rng.normal(size=n)
    X[:, 0] = X[:, 1 : parts + 1].sum(axis=1) + 0.05 * s
    return pd.DataFrame(X).add_prefix("x").assign(y=s + noise * rng.normal(size=n))


@pytest.mark.parametrize(
    ("n", "p", "parts"), [(500, 60, 5), (500, 60, 25), (100, 200, 8), (400, 230, 5)]
)
def test_the_set_is_found(n, p, parts):
    fit = br.bma("y ~ .", suppressed(n, p, parts), draws=8000)
    assert fit.inclusion_probs[: parts + 1].min() > 0.99
    assert fit.inclusion_probs[parts + 1 :].median() < 0.1


def with_interaction():
    data = suppressed(500, 10, 4, noise=2.7)
    data["x0"] += data.x5 * data.x6
    return data


def with_duplicates():
    data = suppressed(500, 10, noise=3.0)
    return data.assign(twin=data.x1, total=data.x7 + data.x8, constant=1.0)


def with_two_sets():
    data, rng = suppressed(500, 12, 3, noise=3.5), np.random.default_rng(1)
    s = rng.normal(size=500)
    return data.assign(x6=data.x7 + data.x8 + data.x9 + 0.05 * s, y=data.y + s)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ .", suppressed(500, 14, noise=3.3), {}),
        ("y ~ .", suppressed(500, 14, noise=3.7), {"always": ["x1", "x9"]}),
        ("y ~ .", suppressed(500, 12, noise=4.0), {"prior": "hyper-g/n"}),
        ("y ~ . + x5:x6 + x7:x8", with_interaction(), {}),
        ("y ~ .", with_duplicates(), {}),
        ("y ~ .", with_two_sets(), {}),
    ],
    ids=["plain", "always", "hyper-g/n", "heredity", "duplicates", "two sets"],
)
def test_modes_get_the_weights_of_an_enumeration(formula, data, options):
    exact = br.bma(formula, data, **options)
    found = br.bma(formula, data, method="mcmc", draws=16_000, **options)
    assert 0.02 < exact.inclusion_probs["x0"] < 0.98
    assert (
        abs(found.inclusion_probs - exact.inclusion_probs) < 4 * found.inclusion_mcse + 1e-9
    ).all()
    assert abs(found.bayes_factor(exact).log) < 0.05


def test_chains_that_stay_in_their_modes_say_so(monkeypatch):
    monkeypatch.setattr(sampler, "_JUMP_RATE", 0.0)
    with pytest.warns(br.BayesRegWarning, match="chains disagree"):
        br.bma("y ~ .", suppressed(500, 14, noise=3.3), method="mcmc", draws=8000)
