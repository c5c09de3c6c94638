"""The arguments of `margins`: which effects to average, at what values and over which rows."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, MovedTerms, Regressor, Regressors
from bayesreg.exceptions import BayesRegError, FormulaError, listing, suggest, warn


@dataclass(frozen=True)
class Request:
    """What to average."""

    regressors: tuple[Regressor, ...]
    at: dict[str, list[Any]]  # the values of each variable that is set
    held: MovedTerms  # the terms that those variables move
    by: tuple[str, ...]
    elasticity: bool

    @property
    def settings(self) -> list[dict[str, Any]]:
        """Every combination of the values in `at`."""
        combinations = itertools.product(*self.at.values())
        return [dict(zip(self.at, values, strict=True)) for values in combinations]

    @property
    def labels(self) -> list[str]:
        """The name of each effect."""
        return [label for regressor in self.regressors for label in regressor.labels]


def read_request(design: Design, variables: Any, at: Any, by: Any, elasticity: Any) -> Request:
    """Check the arguments of `margins` against a design."""
    if not isinstance(elasticity, bool | np.bool_):
        raise BayesRegError(f"elasticity must be True or False, not {elasticity!r}.")
    known = Regressors(design)
    held = {} if at is None else _values("at", at, known.names)
    chosen = _every(known) if variables is None else _chosen(known, variables)
    groups = () if by is None else _names("by", by)
    if both := [name for name in groups if name in held]:
        raise BayesRegError(f"{listing(both)} is in both at and by. Keep it in one of them.")
    return Request(tuple(chosen), held, known.terms(list(held)), groups, bool(elasticity))


def _every(known: Regressors) -> list[Regressor]:
    """Every variable that has an effect, with a warning for each that has none."""
    found, refusals = [], []
    for name in known.names:
        try:
            found.append(known.regressor(name))
        except FormulaError as error:
            refusals.append((name, error))
    found = [regressor for regressor in found if regressor.labels]
    if not found:
        raise refusals[0][1] if refusals else FormulaError("The model has no variable to change.")
    for name, reason in refusals:
        warn(f"margins leaves out {name}: {reason}")
    return found


def _chosen(known: Regressors, variables: Any) -> list[Regressor]:
    if not isinstance(variables, Mapping):
        names = _names("variables", variables)
        for name in names:
            check_variable("Each of variables", name, known.names)
        return [known.regressor(name) for name in names]
    contrasts = _values("variables", variables, known.names)
    if not contrasts or min(map(len, contrasts.values())) < 2:
        raise BayesRegError(
            "A dict of variables needs two or more values for each, with the base first, as in "
            f"{{'x': [1, 2]}}, not {variables!r}."
        )
    return [known.regressor(name, levels) for name, levels in contrasts.items()]


def _names(argument: str, given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise BayesRegError(f"{argument} must be a column's name or a list of them, not {given!r}.")
    return tuple(dict.fromkeys(names))


def _values(argument: str, given: Any, known: Sequence[str]) -> dict[str, list[Any]]:
    """The distinct values that a dict gives for each variable."""
    if not isinstance(given, Mapping | pd.Series):
        raise BayesRegError(f"{argument} must be a dict such as {{'x': [1, 2]}}, not {given!r}.")
    found = {}
    for name, values in given.items():
        check_variable(f"Each key of {argument}", name, known)
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        if not listed or any(np.ndim(value) or pd.isna(value) for value in listed):
            raise BayesRegError(
                f"{argument} must give {name} a value or a list of values, with none missing."
            )
        found[str(name)] = list(dict.fromkeys(listed))
    return found


def check_variable(argument: str, name: Any, variables: Sequence[str]) -> None:
    """Refuse a name that is not among the variables that a model reads."""
    if not isinstance(name, str) or name not in variables:
        known = f"It reads {listing(variables)}." if variables else "It reads none."
        raise FormulaError(
            f"{argument} must name a column of the data that the model reads, not {name!r}."
            f"{suggest(name, variables)} {known}"
        )
