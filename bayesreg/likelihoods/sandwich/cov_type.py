"""The arguments `cov_type` and `cov_kwds`, which are statsmodels', and `cluster`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_choice, check_count
from bayesreg.exceptions import BayesRegError, DataError, listing

_KEYWORDS = {
    "nonrobust": (),
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), ()),
    "cluster": ("groups", "use_correction", "df_correction"),
    "HAC": ("maxlags", "kernel", "weights_func", "use_correction"),
}


class CovType(NamedTuple):
    """A kind of covariance by its canonical name, with its checked keywords."""

    kind: str
    keywords: dict[str, Any]

    @property
    def argument(self) -> str:
        """The argument that asked for it, for messages."""
        return "cluster=" if self.kind == "CR2" else f"cov_type={self.kind!r}"


def read_cov_type(cov_type: Any, cov_kwds: Any, cluster: Any = None) -> CovType:
    """Check the arguments against each other."""
    if cluster is not None:
        if str(cov_type).lower() != "nonrobust" or cov_kwds is not None:
            raise BayesRegError(
                "cluster= chooses its own covariance, CR2. Leave out cov_type and cov_kwds or, "
                "for statsmodels' estimator, leave out cluster= and give cov_kwds the groups."
            )
        return CovType("CR2", {"groups": cluster})
    if str(cov_type).lower() == "cr2":
        raise BayesRegError('For CR2, write cluster="firm" in place of cov_type.')
    kind = {name.lower(): name for name in _KEYWORDS}.get(str(cov_type).lower(), cov_type)
    if str(kind).lower() in ("robust", "hc", "white"):
        raise BayesRegError(f'Say which: cov_type="HC1" (Stata\'s robust) or "HC3", not {kind!r}.')
    check_choice("cov_type", kind, tuple(_KEYWORDS))
    if not isinstance(cov_kwds, Mapping | None):
        raise BayesRegError(
            f"cov_kwds must be a dict, such as {{'groups': 'firm'}}, not {cov_kwds!r:.60}."
        )
    keywords, known = dict(cov_kwds or {}), _KEYWORDS[kind]
    if unknown := [repr(key) for key in keywords if key not in known]:
        takes = f"only {listing(known)}" if known else "none; choose the cov_type that does"
        raise BayesRegError(
            f"cov_kwds has {listing(unknown)}, but cov_type={kind!r} takes {takes}."
        )
    if known and keywords.get(known[0]) is None:
        example = "{'groups': 'firm'}" if kind == "cluster" else "{'maxlags': 4}"
        raise BayesRegError(f"cov_type={kind!r} needs {known[0]}, as in cov_kwds={example}.")
    return CovType(kind, keywords)


def read_kernel(keywords: dict[str, Any], n: int) -> Array:
    """HAC's weight for each lag from 0 on, in a series of n periods."""
    lags = check_count("maxlags", keywords["maxlags"], 0)
    if lags >= n:
        raise DataError(f"maxlags = {lags:,} must be less than the {n:,} periods.")
    kernel = keywords.get("kernel") or keywords.get("weights_func") or "bartlett"
    if callable(kernel):
        weights = np.asarray(kernel(lags))
        if weights.dtype.kind not in "fiu" or weights.shape != (lags + 1,):
            raise BayesRegError(f"kernel({lags}) must return {lags + 1} weights, from lag 0 on.")
        return weights.astype(float)
    check_choice("kernel", kernel, ("bartlett", "uniform"))
    return np.ones(lags + 1) if kernel == "uniform" else 1 - np.arange(lags + 1) / (lags + 1)
