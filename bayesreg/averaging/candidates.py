"""The candidate terms: their hierarchy, and the columns that each adds to a model."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bayesreg.design import Design, Layout, TermColumns
from bayesreg.exceptions import FormulaError, IdentificationError
from bayesreg.inference.identification import Collinearity, Estimability, independent_columns


def lower_order(term: TermColumns, terms: Sequence[TermColumns]) -> list[int]:
    """The positions of the terms that an interaction needs beside it."""
    if len(term.factors) == 1:
        return []
    return [position for position, other in enumerate(terms) if other.factors < term.factors]


def refuse_borrowed_margins(design: Design, terms: Sequence[TermColumns]) -> None:
    """Refuse x:f + x:h, where x:h lacks a column only because x:f, which may be out, spans x."""
    written = {frozenset(term): term for term in design.recipe.terms}
    codings = design.recipe.codings
    for term in terms:
        if len(term.factors) == 1 or all(isinstance(codings[f], int) for f in term.factors):
            continue
        within = [own for factors, own in written.items() if factors <= term.factors]
        alone = Layout.of(within, codings).columns[written[term.factors]]
        if len(alone) > len(term.columns):
            shared = (term.factors & other.factors for other in terms)
            margins = {":".join(sorted(s)) for s in shared if s and s not in written}
            raise FormulaError(
                f"{term.name} is coded without a margin that another interaction supplies, and a "
                f"model may lack that one. Add + {' + '.join(sorted(margins))} to the formula."
            )


def without_redundant_columns(
    design: Design, terms: Sequence[TermColumns], forced: Collection[str]
) -> tuple[tuple[TermColumns, ...], Estimability]:
    """Drop each column that is collinear with others in every model that has its term.

    Otherwise an empty cell, or a main effect that is absorbed, would bar the term and all its
    interactions from every model. Also return what the averaged coefficients then cannot answer.
    """
    statistic, positions = design.statistic, np.arange(len(design.names))
    plain = set(design.plain_terms)
    if plain.issuperset(terms) or statistic.ols.row_space is None:
        return tuple(terms), Estimability()
    named = [term for term in terms if term.name in forced]
    always = {t for t in terms if any(t.factors <= term.factors for term in named)}
    ranking = sorted(terms, key=lambda t: (t not in always, t not in plain, len(t.factors)))
    kept: dict[TermColumns, list[int]] = {}
    found = []
    for term in ranking:
        before = [j for t in kept if t in always or t.factors < term.factors for j in kept[t]]
        required = np.isin(positions, before) | (positions == design.intercept)
        chosen = required | np.isin(positions, term.columns)
        kept[term] = list(term.columns)
        if term in plain:
            continue
        fit = statistic.ols_on(chosen)
        if fit.row_space is not None and fit.rank < statistic.free_rows:
            independent = positions[chosen][independent_columns(fit, required[chosen])]
            kept[term] = np.intersect1d(independent, term.columns).tolist()
            found.append(Collinearity(np.eye(len(positions))[:, chosen], fit))
    if not any(kept.values()):
        raise IdentificationError("No candidate term varies in the rows used. Name one that does.")
    remaining = (replace(term, columns=tuple(kept[term])) for term in terms if kept[term])
    return tuple(remaining), Estimability(tuple(found))
