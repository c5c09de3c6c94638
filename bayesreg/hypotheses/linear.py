"""Linear hypotheses Rβ = q, in our language or in any of the forms that statsmodels takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import FormulaError, listing
from bayesreg.hypotheses.names import Names
from bayesreg.hypotheses.parser import parse_hypothesis


class Hypothesis(NamedTuple):
    """The claim Rβ = q, as it was written."""

    text: str
    R: Array  # (r, k)
    q: Array  # (r,)


def read_hypothesis(given: Any, names: Names) -> Hypothesis:
    """Read text, a list of texts, a dict of values by name, a matrix R, or a pair (R, q).

    Examples
    --------
    >>> read_hypothesis("a = 1, b - c", Names(["a", "b", "c"]))[1:]
    (array([[ 1.,  0.,  0.],
           [ 0.,  1., -1.]]), array([1., 0.]))
    """
    if isinstance(given, str):
        return _from_texts([given], names)
    if isinstance(given, Mapping):
        columns = [(j, q) for name, q in given.items() for j in names.select("The dict", [name])]
        R = np.eye(len(names.coefficients))[[j for j, _ in columns]]
        return _from_numbers(R, [q for _, q in columns], names)
    if hasattr(given, "coefs"):  # patsy's LinearConstraint
        return _from_numbers(given.coefs, given.constants, names)
    parts = list(given) if np.iterable(given) and not hasattr(given, "columns") else []
    if parts and all(isinstance(part, str) for part in parts):
        return _from_texts([str(part) for part in parts], names)
    if isinstance(given, tuple) and len(given) == 2:
        return _from_numbers(given[0], given[1], names)
    return _from_numbers(given, 0, names)


def _from_texts(texts: list[str], names: Names) -> Hypothesis:
    R, q = [], []
    for text in texts:
        statement = parse_hypothesis(text, names)
        for comparison in statement.comparisons:
            linear = comparison.difference.linear
            if linear is None or comparison.operator != "=" or not statement.conjunction:
                raise FormulaError(
                    f"{text!r} cannot be tested in this way. A test takes equalities that are "
                    'linear in the coefficients, such as "a = 0, b + c = 1". Use prob() for an '
                    "inequality, and marginal() for the interval of any other quantity."
                )
            R.append(linear.weights)
            q.append(0.0 - linear.constant)
    return Hypothesis(", ".join(texts), np.array(R), np.array(q))


def _from_numbers(matrix: Any, values: Any, names: Names) -> Hypothesis:
    k = len(names.coefficients)
    try:
        R = np.atleast_2d(np.array(_in_order(matrix, names), dtype=float))
        q = np.broadcast_to(np.ravel(np.array(values, dtype=float)), len(R))
    except (TypeError, ValueError):
        R = q = np.zeros(0)
    if R.shape[1:] != (k,) or not len(R) or not (np.isfinite(R).all() and np.isfinite(q).all()):
        raise FormulaError(
            'A hypothesis is text such as "a = 0, b = c", a matrix R, or a pair (R, q) for '
            f"R b = q. Give R a column of finite numbers for each of the {k} coefficients "
            f"({listing(names.coefficients)}), and q a number for each row."
        )
    rows = [f"{spell(row, names)} = {value:g}" for row, value in zip(R, q, strict=True)]
    return Hypothesis(listing(rows, 4), R, q)


def _in_order(matrix: Any, names: Names) -> Any:
    """A frame or Series that is labelled by the coefficients, with those in the fit's order."""
    labels = list(matrix.keys()) if hasattr(matrix, "iloc") else []
    return matrix[list(names.coefficients)] if set(labels) == set(names.coefficients) else matrix


def spell(weights: Array, names: Names) -> str:
    """A linear combination in words, such as "a - 2*b"."""
    text = ""
    for j in np.flatnonzero(weights):
        factor = "" if abs(weights[j]) == 1 else f"{abs(weights[j]):g}*"
        text += f" {'-' if weights[j] < 0 else '+'} {factor}{names.coefficients[j]}"
    return f"-{text[3:]}" if text.startswith(" -") else text[3:] or "0"
