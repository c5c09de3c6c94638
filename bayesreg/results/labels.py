"""Names for fits, in Bayes factors, comparison tables and legends."""

from collections.abc import Sequence
from functools import lru_cache

import pandas as pd

from bayesreg.results.model import Fit

_LONGEST_PRIOR = 60  # characters in a legend; a longer prior goes by its class


@lru_cache(maxsize=16)
def index_of(names: tuple[str, ...]) -> pd.Index:
    """The coefficients' names as an index, which pandas is slow to build. Copy it before use."""
    return pd.Index(names)


def _formula(fit: Fit) -> str:
    design = fit.model.design
    return design.formula or f"{design.response} ~ {' + '.join(design.names)}"


def label(fit: Fit) -> str:
    """A fit's formula and any restriction."""
    name, text = fit.label_prefix + _formula(fit), fit.problem.restriction.text
    return f"{name} with {text}" if text else name


def _differences(fits: Sequence[Fit]) -> dict[str, list[str]]:
    """Each respect in which the fits differ, with every fit's value in words."""
    respects = {
        "formula": [_formula(fit) for fit in fits],
        "prior": [repr(fit.model.specification) for fit in fits],
        "likelihood": [fit.problem.likelihood.description for fit in fits],
        "absorbed": [f"{fit.model.design.absorbed or 'no'} effects" for fit in fits],
        "restriction": [fit.problem.restriction.text or "unrestricted" for fit in fits],
    }
    return {respect: values for respect, values in respects.items() if len(set(values)) > 1}


def full_labels(fits: Sequence[Fit]) -> list[str]:
    """Each fit's `label`, and whatever else it takes to tell them apart."""
    names, differences = [label(fit) for fit in fits], _differences(fits)
    numbers = [f"fit {i + 1}" for i in range(len(fits))]
    for details in (differences.get("likelihood"), differences.get("prior"), numbers):
        if details and len(set(names)) < len(names):
            names = [f"{name}, {detail}" for name, detail in zip(names, details, strict=True)]
    return names


def row_labels(fits: Sequence[Fit]) -> list[str]:
    """Labels for a table, in which restrictions of one formula go by the restriction alone."""
    differences = _differences(fits)
    linear = all(fit.problem.has_variance for fit in fits)  # else a link tells them apart
    texts = differences.get("restriction", [] if linear else differences.get("likelihood", []))
    distinct = "formula" not in differences and len(set(texts)) == len(fits)
    return texts if distinct else full_labels(fits)


def legend_labels(fits: Sequence[Fit]) -> list[str]:
    """Labels for a legend, which say only what sets each fit apart."""
    differences = _differences(fits)
    for i, prior in enumerate(differences.get("prior", [])):
        if len(prior) > _LONGEST_PRIOR:
            differences["prior"][i] = type(fits[i].model.specification).__name__
    names = ["; ".join(parts) for parts in zip(*differences.values(), strict=True)]
    return names or ["posterior"] * len(fits)
