"""Reads which factors to absorb: from `absorb=`, or from what follows "|" in a formula."""

import re
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from bayesreg.design.data.inputs import with_grouping
from bayesreg.design.data.sources import Source
from bayesreg.design.data.table import ABSORBED, Role
from bayesreg.design.formula.tokens import DEPTH_CHANGE, fault, split
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)

_NAME = r"(?:`[^`]*`|[^\s`+:^()*/|~\[\]][^`+:^()*/|~\[\]]*?)"
_COLUMN = re.compile(rf"\s*(?:C\(\s*({_NAME})\s*\)|({_NAME}))\s*([+:^]|$)")


@dataclass(frozen=True)
class Written:
    """Factors as a formula writes them. Each is the name of one column, or of several crossed."""

    factors: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        return " + ".join(map(":".join, self.factors))


def _read(text: str) -> Written | None:
    """Read "firm + state:year", where fixest's state^year means the same; None if it is not so."""
    factors: list[list[str]] = [[]]
    at = 0
    while match := _COLUMN.match(text, at):
        factors[-1].append((match[1] or match[2]).strip("`"))
        if not match[3]:
            return Written(tuple(map(tuple, factors)))
        factors += [[]] * (match[3] == "+")
        at = match.end()
    return None


def split_formula(formula: str, absorb: object) -> tuple[str, object]:
    """Return a formula without any "| firm + year", and the factors to absorb."""
    depth, after_response = 0, False
    for token in split(formula) if "|" in formula else ():
        depth += DEPTH_CHANGE.get(token.text, 0)
        after_response |= token.text == "~"
        if token.text != "|" or depth or not after_response:
            continue
        if (written := _read(formula[token.start + 1 :])) is None:
            raise fault(
                formula,
                token.start,
                'After "|" come the columns whose fixed effects to absorb, as in "y ~ x | firm + '
                'state:year". Compute any other factor as a column, and write I(a | b) for "or".',
            )
        if absorb is not None:
            raise fault(formula, token.start, 'Name the factors after "|" or in absorb=, not both.')
        return formula[: token.start], written
    return formula, absorb


def with_absorbed(source: S, absorb: object) -> S:
    """Give the source the factors to absorb, by their names or their values."""
    if absorb is None:
        return source
    roles: dict[object, Role] = {}
    factors: dict[frozenset[Role], tuple[Role, ...]] = {}
    for factor in _factors(absorb, source):
        keys = [column if isinstance(column, str) else id(column) for column in factor]
        for key, column in zip(keys, factor, strict=True):
            if key in roles:
                continue
            if len(roles) == len(ABSORBED):
                raise DataError(f"The absorbed factors may use at most {len(ABSORBED)} columns.")
            roles[key] = ABSORBED[len(roles)]
            source = with_grouping(source, roles[key], column, "absorb")
            if list(source.roles.values()).count(name := source.roles[roles[key]]) > 1:
                source = source.with_roles(source.roles | {roles[key]: f"{name} {len(roles)}"})
        own = tuple(dict.fromkeys(roles[key] for key in keys))
        factors.setdefault(frozenset(own), own)
    return source.with_absorbed(tuple(factors.values()))


def _factors(absorb: object, source: Source) -> list[tuple[object, ...]]:
    """Split `absorb` into factors, and each of those into its columns."""
    if isinstance(absorb, str) and not source.head.has(absorb):
        absorb = _read(absorb) or absorb
    if isinstance(absorb, Written):
        return list(absorb.factors)
    if isinstance(absorb, pd.DataFrame):
        return [(absorb.iloc[:, j],) for j in range(absorb.shape[1])]
    if getattr(absorb, "ndim", 1) == 2:
        return [(column,) for column in absorb.T]  # type: ignore[attr-defined]
    if isinstance(absorb, list | tuple) and 0 < len(absorb) <= len(ABSORBED):
        listed = all(isinstance(each, str) or hasattr(each, "__len__") for each in absorb)
        unknown = any(isinstance(each, str) and not source.head.has(each) for each in absorb)
        labels = unknown and not source.streamed and len(absorb) == len(source.head.index)
        if listed and not labels:
            return [factor for each in absorb for factor in _factors(each, source)]
    return [(absorb,)]
