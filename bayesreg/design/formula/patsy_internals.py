"""Every use of a part of patsy that its manual does not document.

Coefficients must have the names, order and coding that statsmodels gives them, and patsy offers
those rules only through its own, slower, matrix builder. If a release of patsy moves them, this
is the one file to change.
"""

import tokenize
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import patsy
from patsy.contrasts import _name_levels, code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term
from patsy.tokens import pretty_untokenize
from patsy.util import SortAnythingKey, no_pickling

from bayesreg._util.arrays import Array

T = TypeVar("T")
Contrast: TypeAlias = object  # as C() takes it: Sum, Treatment(2), a matrix, or None by default


def namespaces(environment: patsy.EvalEnvironment) -> ChainMap[str, object]:
    """Return the names that one of patsy's environments holds."""
    return ChainMap(*environment._namespaces)


def spell(tokens: Iterable[tuple[str, str, int]]) -> str:
    """Join tokens with patsy's spacing, so that coefficients get statsmodels' names."""
    typed = ((tokenize.OP if kind == "operator" else tokenize.NAME, t) for kind, t, _ in tokens)
    return str(pretty_untokenize(typed))


def sorted_levels(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Sort labels as patsy does, even if their types differ."""
    labels = list(labels)
    plain = set(map(type, labels)) in ({int}, {float}, {str})  # patsy's key is slow
    return tuple(sorted(labels, key=None if plain else SortAnythingKey))  # type: ignore[type-var]


def full_rank_choices(
    term: Sequence[str], numeric: Collection[str], spanned: set[object]
) -> list[dict[str, bool]]:
    """Decide which categorical factors of a term keep a column for every level.

    There is one answer for each block of the term's columns. `spanned` is patsy's record of what
    earlier terms span, and is updated.
    """
    return list(pick_contrasts_for_term(SimpleNamespace(factors=term), numeric, spanned))


def contrast_matrix(
    contrast: Contrast, labels: Sequence[Hashable], full_rank: bool
) -> tuple[Array, list[str]]:
    """Return a contrast's matrix, of shape (columns, levels), and its columns' suffixes."""
    if contrast is None and not full_rank:  # patsy would build this matrix three times over
        return np.eye(len(labels) - 1, len(labels), 1), _name_levels("T.", labels[1:])
    coded = code_contrast_matrix(full_rank, labels, contrast, default=patsy.Treatment)
    return np.ascontiguousarray(coded.matrix.T, dtype=float), coded.column_suffixes


def reference_level(contrast: Contrast) -> object:
    """Return the level that Treatment or Sum was told to leave out, if any."""
    contrast = contrast() if isinstance(contrast, partial) else contrast  # see `picklable`
    return getattr(contrast, "reference", getattr(contrast, "omit", None))


def transform_class(function: object) -> type | None:
    """Return the class behind a stateful transform such as bs, or None for another function."""
    return getattr(function, "__patsy_stateful_transform__", None)


def spline_bounds(transform: object) -> Array | None:
    """Return the outer knots of a fitted bs(), or None for another transform."""
    is_spline = type(transform) is transform_class(patsy.bs)
    return vars(transform)["_all_knots"][[0, -1]] if is_spline else None


def spline_basis(transform: Any, x: Array, *args: object, **kwargs: object) -> Array:
    """Return a fitted bs() within its knots. patsy evaluates one column at a time."""
    from scipy.interpolate import BSpline  # slow to import

    knots, degree = transform._all_knots, transform._degree
    distinct = (np.diff(knots[degree : len(knots) - degree]) > 0).all()
    if np.ndim(x) != 1 or not distinct:
        return np.asarray(transform.transform(x, *args, **kwargs))
    width = transform.transform(knots[:1], *args, **kwargs).shape[1]  # with or without the first
    return np.asarray(BSpline(knots, np.eye(len(knots) - degree - 1)[:, -width:], degree)(x))


def picklable(value: object) -> object:
    """Replace an object that patsy forbids pickling, such as a contrast, by its factory."""
    if getattr(type(value), "__getstate__", None) is no_pickling:
        return partial(rebuild, type(value), vars(value))
    return value


def rebuild(kind: type[T], state: dict[str, object]) -> T:
    """Return an object of a class from its attributes."""
    instance = object.__new__(kind)
    vars(instance).update(state)
    return instance
