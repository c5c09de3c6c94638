"""A factor's coefficients as an event study shows them: level by level, with the reference."""

import re

import pandas as pd

from bayesreg.design import Design
from bayesreg.hypotheses import Names
from bayesreg.report.plots.estimates import Levels


def full_name(design: Design, names: Names, name: str) -> str:
    """The term meant by "rel" or "C(rel)", where the formula has C(rel, Treatment(-1))."""
    if names.columns(name):
        return name
    variable = re.sub(r"^\s*C\((.*)\)\s*$", r"\1", name).strip()
    factors = {f.name for f in design.recipe.factors if f.variables == (variable,)}
    coded = {factor for factor in factors if not isinstance(design.recipe.codings[factor], int)}
    found = [term.name for term in design.terms if term.name in coded]
    return found[0] if len(found) == 1 else name


def levels_of(design: Design, columns: tuple[int, ...]) -> tuple[list[str], Levels] | None:
    """Each level's coefficient, or "" for the reference, if the columns are a factor's dummies."""
    term = next((t for t, own in design.layout.columns.items() if tuple(own) == columns), None)
    if term is None or (dummies := design.layout.dummies(term)) is None:
        return None
    factor, positions = dummies
    labels = pd.Series(getattr(design.recipe.codings[factor], "labels", ()), dtype=object)
    # Numbers go by size, even if they are text or the reference has been put first.
    numbers = pd.to_numeric(labels.map(str), errors="coerce")
    order = labels.index if numbers.isna().any() else numbers.sort_values().index
    rows = ["" if (j := positions[i]) is None else design.names[j] for i in order]
    shown = [_label(labels[i]) for i in order]
    variables = next(f.variables for f in design.recipe.factors if f.name == factor)
    references = [i for i, row in enumerate(rows) if not row]
    return rows, Levels(variables[0] if len(variables) == 1 else factor, shown, references)


def _label(level: object) -> str:
    return f"{level + 0.0:.12g}" if isinstance(level, float) else str(level)
