"""Recognises the marks that a badly read file leaves on a frame, and words the errors."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from bayesreg.arrays import Mask
from bayesreg.design.tokens import canonical, quote
from bayesreg.design.values import Values
from bayesreg.exceptions import DataError, listing, suggest, warn

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)"
_NUMBER = re.compile(
    rf"""['"=(\s]*+[-+−–]?{_CURRENCY}?\s*+[-+−–]?[.,]?\d[\d.,'’_\s]*+(?:[eE][-+]?\d+)?
    (?:%|{_CURRENCY})?[-")*\s]*+""",
    re.VERBOSE,
)
_MARKER = re.compile(
    r"[-–—.?*\s]*|\.[a-z]|\#.*|n[./]?[ad]\.?|nan|null|none|missing|unknown|<na>", re.IGNORECASE
)
_DATES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
_SEPARATORS = {";": 'sep=";" (and decimal="," for decimal commas)', "\t": r'sep="\t"'}
_SEPARATORS |= {"|": 'sep="|"', ",": 'sep=","', " ": r'sep=r"\s+"'}


def name_rows(index: pd.Index, flagged: Mask) -> str:
    """Return "row 3" or "rows 3, 7 and 12 more", by label."""
    labels = index[flagged]
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    return f"{'row' if len(labels) == 1 else 'rows'} {listing(labels[:5].tolist())}{more}"


def samples(labels: Sequence[object]) -> str:
    """Show the first few labels."""
    return ", ".join(repr(label)[:40] for label in labels[:4])


def tally(values: Values) -> Counter[Any]:
    """Count the first values of a column that is not numeric, to describe it."""
    head = pd.Series(values[:5000].ravel()).dropna()
    return Counter(v if isinstance(v, (*_DATES, int, float)) else str(v) for v in head)


def refuse_disguised(name: str, counts: Mapping[Any, int], *, factor_allowed: bool = True) -> None:
    """Refuse labels that are dates, or mostly numbers, which dummies would misrepresent."""
    way_out = f", or write C({name}) for one dummy a value." if factor_allowed else "."
    if any(isinstance(label, _DATES) for label in counts):
        raise DataError(
            f"{name} holds dates or times. Use a numeric transform of it, such as "
            f"{name}.dt.year or I(({name} - pd.Timestamp('2000')).dt.days){way_out}"
        )
    stated = {k: n for k, n in counts.items() if not _MARKER.fullmatch(str(k).strip())}
    numbers = {k: n for k, n in stated.items() if _NUMBER.fullmatch(str(k))}
    if 2 * len(numbers) > len(stated) or 2 * sum(numbers.values()) > sum(stated.values()):
        odd = [label for label in counts if label not in numbers][:2]
        odd += sorted(numbers, key=lambda k: bool(re.fullmatch(r"-?\d*\.?\d*", str(k))))
        raise DataError(
            f"{name} is text, but mostly numbers: {samples(odd)}. Convert it with pd.to_numeric "
            f"or with read_csv's decimal=, thousands= and na_values={way_out}"
        )


def not_numbers(name: str, values: Values) -> DataError:
    """Return the error for a column that must be numeric and is not."""
    counts = tally(values)
    refuse_disguised(name, counts, factor_allowed=False)
    first = next(iter(counts), "yes")
    return DataError(
        f"{name} must be numeric, but holds {samples(list(counts))}. Use a numeric transform of "
        f"it, such as I({name} == {first!r}); C() makes dummies on the right-hand side only."
    )


def refuse_padding(name: str, levels: pd.Index) -> None:
    """Refuse text levels that stray spaces have split in two, or made out of an empty cell."""
    if levels.inferred_type != "string":
        return
    stripped = levels.str.strip()
    padded = stripped != levels
    if not padded.any():
        return
    stray = stripped.duplicated(keep=False) | (padded & stripped.str.fullmatch(_MARKER))
    if stray.any():
        shown = sorted(levels[stray], key=str.strip)
        raise DataError(
            f"{name} has levels that come from stray spaces: {samples(shown)}. Clean the column "
            "with .str.strip(), and set its blank cells to missing."
        )


def twins(labels: Iterable[object], plain: Callable[[str], str]) -> tuple[str, str] | None:
    """Return two text labels that `plain` makes equal, if there are any."""
    spellings: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and spellings.setdefault(plain(label), label) != label:
            return spellings[plain(label)], label
    return None


def refuse_two_encodings(name: str, labels: Sequence[object]) -> None:
    """Refuse levels that print alike, and differ only in how an accent is stored."""
    if pair := twins(labels, canonical):
        raise DataError(
            f"{name} has the levels {pair[0]!a} and {pair[1]!a}, which are one word in two "
            'encodings. Clean the column with .str.normalize("NFC").'
        )


def warn_of_case(name: str, labels: Sequence[object]) -> None:
    """Point out words such as west and West. In codes such as Aa or AaBb, case has a meaning."""
    words = [label for label in labels if isinstance(label, str) and len(label) > 3]
    ordinary = all(w in (w.lower(), w.upper(), w.title(), w.capitalize()) for w in words)
    if ordinary and (pair := twins(words, str.casefold)):
        warn(
            f"{name} has the levels {pair[0]!r} and {pair[1]!r}, which differ only in case. Spell "
            f"them alike if they are one, or write C({name}) if they are two."
        )


def absent_column(name: str, columns: Sequence[str], head: pd.DataFrame | None) -> str:
    """Say that the data have no such column, and the likeliest reason. `head` is the top rows."""
    return f"The data have no column {name!r}.{_reason(name, columns, head)}"


def _reason(name: str, columns: Sequence[str], head: pd.DataFrame | None) -> str:
    def fields(text: str, separator: str) -> list[str]:
        return [field.strip(' "') for field in text.split(separator)]

    for separator, option in _SEPARATORS.items():
        for column in columns if separator != " " or len(columns) == 1 else ():
            if name in fields(column, separator) and column.strip(' "') != name:
                return f" One column is named {column[:60]!r}: read the file with {option}."
    if head is not None:
        if name in head.index.names:
            return " It is in the index: call reset_index() on the frame."
        for label, *cells in head.itertuples(name=None):
            cells += label if isinstance(label, tuple) else [label]
            if any(name in map(str.strip, re.split("[;\t]", str(cell))) for cell in cells):
                return (
                    " That name is in a row of the data, so the file has lines above its "
                    "header: read it with skiprows=, and check sep=."
                )
    for column in columns:
        if name in column.split() and column.strip() != name:
            return f" Did you mean {column!r}? In a formula, write {quote(column)}."
    return suggest(name[:200], columns) or f" The columns are {listing(columns)}."
