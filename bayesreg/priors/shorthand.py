"""The short ways to name a prior: a word, or a dict of (mean, sd) by coefficient."""

from collections.abc import Mapping

import numpy as np

from bayesreg.exceptions import PriorError, suggest
from bayesreg.priors.bound import Prior
from bayesreg.priors.default import GPrior, Horseshoe, HyperG, HyperGN, Lasso, Ridge, ZellnerSiow
from bayesreg.priors.errors import ErrorModel
from bayesreg.priors.stated import Flat, Normal

_BY_WORD: dict[str, Prior] = {
    "flat": Flat(),
    "g": GPrior(),
    "benchmark": GPrior("benchmark"),
    "hyper-g": HyperG(),
    "hyper-g/n": HyperGN(),
    "zellner-siow": ZellnerSiow(),
    "ridge": Ridge(),
    "lasso": Lasso(),
    "horseshoe": Horseshoe(),
}


def read_prior(given: object) -> Prior:
    """Return the prior that a `prior=` argument stands for."""
    given = getattr(given, "specification", given)  # another fit's `.prior`
    if isinstance(given, Prior):
        return given
    if isinstance(given, Mapping):
        return _from_pairs(given)
    if isinstance(given, str) and given in _BY_WORD:
        return _BY_WORD[given]
    raise PriorError(
        f"prior={given!r:.60} is not a prior.{_hint(given)} Give one of "
        f"{', '.join(map(repr, _BY_WORD))}, a dict such as {{'x': (mean, sd)}}, or an object "
        "such as Conjugate(mean, V=..., nu=..., s2=...) or Normal(mean, sd=...)."
    )


def _hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, Prior):
        return f" Call it: {given.__name__}()."
    if isinstance(given, ErrorModel):
        return f" It is a model of the errors: pass errors={given!r}."
    if hasattr(given, "as_prior"):
        return " To use a posterior as a prior, call its as_prior()."
    return suggest(given, _BY_WORD) if isinstance(given, str) else ""


def _from_pairs(pairs: Mapping[str, object]) -> Normal:
    means, sds = {}, {}
    for name, pair in pairs.items():
        pair = pair.tolist() if isinstance(pair, np.ndarray) else pair
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PriorError(
                f"The prior for {name!r} must be a pair (mean, sd), such as (0.08, 0.02), "
                f"not {pair!r}."
            )
        means[name], sds[name] = pair
    return Normal(means, sd=sds)
