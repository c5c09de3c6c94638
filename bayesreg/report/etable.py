"""Tells the maketables package what a fit's numbers are, and which effects it absorbs.

maketables takes anything with `params`, `bse` and `pvalues` for a statsmodels fit, before it looks
for a plug-in. So our reader has to go ahead of that one in its list.
"""

import sys
from functools import cache
from typing import Any


def introduce(kind: type) -> None:
    """Have maketables read fits of this class as ours, if the user has imported it."""
    if hasattr(sys.modules.get("maketables.extractors"), "_EXTRACTOR_REGISTRY"):
        _register(kind)


@cache
def _register(kind: type) -> None:
    extractors = sys.modules["maketables.extractors"]
    extractors._EXTRACTOR_REGISTRY.insert(0, _Extractor(kind, extractors.StatsmodelsExtractor()))


def _words(fit: Any) -> tuple[str, str]:
    return ("median", "spread") if fit.posterior.medians else ("mean", "sd")


class _Extractor:
    """maketables' reader of statsmodels fits, with what differs in ours."""

    def __init__(self, kind: type, usual: Any) -> None:
        self.kind, self.usual = kind, usual

    def __getattr__(self, name: str) -> Any:
        return getattr(self.usual, name)

    def can_handle(self, fit: Any) -> bool:
        return isinstance(fit, self.kind)

    def coef_table(self, fit: Any) -> Any:
        """The usual columns, and two whose names `coef_fmt` can use and its note then repeats."""
        table = self.usual.coef_table(fit)
        centre, spread = _words(fit)
        return table.assign(
            **{f"Posterior {centre}": table["b"], f"Posterior {spread}": table["se"]}
        )

    def fixef_string(self, fit: Any) -> Any:
        absorbed = fit.model.design.absorbed
        return absorbed and absorbed.replace(" + ", "+")  # a space would be part of the name

    def default_stat_keys(self, fit: Any) -> list[str]:
        return ["N", "r2", "se_type"] if hasattr(fit, "rsquared") else ["N", "se_type"]

    def stat(self, fit: Any, key: str) -> Any:
        clusters = fit.model.design.clusters
        if key == "se_type":
            kind = "by: " + "+".join(name for name, _ in clusters) if clusters else fit.cov_type
            return f"posterior {_words(fit)[1]}" + ("" if kind == "nonrobust" else f", {kind}")
        if key == "n_clusters":
            return min((len(labels) for _, labels in clusters), default=None)
        if key == "r2_within":
            return getattr(fit, "rsquared_within", None) if fit.model.design.absorbed else None
        return self.usual.stat(fit, key)
