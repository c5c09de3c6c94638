"""Recognises the marks that a badly read file leaves on a frame, and words the errors."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd

from bayesreg._util.arrays import Mask
from bayesreg._util.text import canonical, quote
from bayesreg.design.data.values import Values, is_mixed
from bayesreg.exceptions import DataError, listing, suggest, warn

HANDFUL = 10  # up to so many doses, months or times of day are ordinary labels
_ID_SHARE = 0.8  # with more levels a row than this, a column is an identifier

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|Rs\.?|kr\.?)"
_NUMBER = re.compile(
    rf"""['"=(\s]*+[-+−–]?{_CURRENCY}?\s*+[-+−–]?[.,]?\d[\d.,'’_\s]*+(?:[eE][-+]?\d+)?
    (?:%|{_CURRENCY})?[-")*\s]*+""",
    re.VERBOSE,
)
_MARKER = re.compile(
    r"[-–—.?*\s]*|\.[a-z]|\#.*|n[./]?[ad]\.?|nan|null|none|missing|unknown|<na>", re.IGNORECASE
)
_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
# A number and then a unit: 70 kg, $1.2M, 5'11", 1h 30m. Ranks and ranges are labels: 1st, 18-24.
_MEASUREMENT = re.compile(
    rf"""(?!.*\d\D*(?:[-–]|\bto|\bthrough)\s*\D?\d)
    [-+−<>≤≥~\s]*+ {_CURRENCY}? \s*+ \.?\d[\d.,]*+
    (?!(?:st|nd|rd|th)\b) \s*+ (?:[^\W\d]|[°'′%/]) .* (?<![A-Z]\d)""",
    re.VERBOSE,
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DAY = re.compile(  # 2020-01-31, 1/31/20, 31jan2020, Jan 31, 2020; any time may follow
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: {_YEAR}[-/.年](?:\d\d?|{_MONTH})[-/.月]\d\d?日? | \d\d?([-/.])\d\d?\1(?:{_YEAR}|\d\d)
    | (?:\d\d?(?:st|nd|rd|th|\.)?[-/\ ]?{_MONTH} | {_MONTH}[-/\ ]\d\d?(?:st|nd|rd|th)?\b)
      ,?[-/\ ]?(?:{_YEAR}|\d\d)
    ) (?:[T:,\ ]+\d\d?:\d\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_PERIOD = re.compile(  # 2020-01, 2020q1, Q1 2020, Jan-20, 31 Jan, 17:30
    rf"""{_YEAR}(?:[-/](?:0?\d|1[0-2]) | [-/:\ ]?(?:[hqmw]\d\d?|{_MONTH}))
    | (?:q\d|\d\d?)[-/\ ]{_YEAR} | {_MONTH}[-/\ ]?\d{{1,4}} | \d\d?[-\ ]{_MONTH}
    | (?:\d+\ days?,?\ )?\d+:\d\d[\d:.]*\ ?(?:[ap]m)?""",
    re.VERBOSE | re.IGNORECASE,
)
_DATES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
_INVISIBLE = "[\u200b\ufeff]"  # a space of no width, and a byte order mark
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


def tally(values: Values) -> Counter[object]:
    """Count the first values of a column that is not numeric, to describe it."""
    head = pd.Series(values[:5000].ravel()).dropna()
    return Counter(v if isinstance(v, (*_DATES, int, float)) else str(v) for v in head)


def refuse_disguised(
    name: str, counts: Mapping[object, int], *, factor_allowed: bool = True
) -> None:
    """Refuse labels that are dates, or mostly numbers, which dummies would misrepresent."""
    way_out = f", or write C({name}) for one dummy a value." if factor_allowed else "."
    if (time := next((label for label in counts if isinstance(label, _DATES)), None)) is not None:
        raise DataError(
            f"{name} holds dates or times. Use a numeric transform of it, such as "
            f"{_numeric_transform(name, time)}{way_out}"
        )
    stated = _stated(counts)
    periods = _mostly(stated, _PERIOD)
    if dates := _mostly(stated, _DAY) or (periods if len(periods) > HANDFUL else []):
        raise DataError(
            f"{name} is text, but mostly numbers that spell dates or times: {samples(dates)}. "
            "Convert it with pd.to_datetime, stating its format=, and use a numeric transform "
            f"such as {name}.dt.year or {name}.dt.hour{way_out}"
        )
    if numbers := _mostly(stated, _NUMBER) or _measurements(stated):
        odd = sorted(set(map(str, counts)).difference(numbers))[:2]
        odd += sorted(numbers, key=lambda text: bool(re.fullmatch(r"-?\d*\.?\d*", text)))
        raise DataError(
            f"{name} is text, but mostly numbers: {samples(odd)}. Remove any unit with "
            ".str.replace and convert it with pd.to_numeric, or read the file with read_csv's "
            f"decimal=, thousands= and na_values={way_out}"
        )


def _numeric_transform(name: str, time: object) -> str:
    if isinstance(time, datetime.timedelta):
        return f"I({name} / pd.Timedelta(days=1))"
    if isinstance(time, datetime.time):
        return f"pd.to_timedelta({name}.astype(str)).dt.total_seconds()"
    if isinstance(time, pd.Period):
        return f"{name}.dt.year"
    zone = "" if getattr(time, "tzinfo", None) is None else ", tz='UTC'"
    name = name if isinstance(time, datetime.datetime) else f"pd.to_datetime({name})"
    return f"{name}.dt.year or I(({name} - pd.Timestamp('2000'{zone})).dt.days)"


def _stated(counts: Mapping[object, int]) -> dict[str, int]:
    """Return the labels as text, without those that mark a missing value."""
    return {str(k): n for k, n in counts.items() if not _MARKER.fullmatch(str(k).strip())}


def _mostly(counts: Mapping[str, int], pattern: re.Pattern[str]) -> list[str]:
    """Return the labels that match, if they are most of the labels or fill most of the rows."""
    found = [label for label in counts if pattern.fullmatch(label.strip())]
    rows = sum(counts[label] for label in found)
    return found if 2 * len(found) > len(counts) or 2 * rows > sum(counts.values()) else []


def _measurements(counts: Mapping[str, int]) -> list[str]:
    """Return the labels, if they are many numbers in a unit or two. Addresses have many more."""
    found = _mostly(counts, _MEASUREMENT)
    units = Counter(_DIGITS.sub("", label).strip().casefold() for label in found)
    usual = sum(count for _, count in units.most_common(2))
    return found if usual > max(HANDFUL, len(found) / 2) else []


def refuse_partly_labelled(
    name: str, counts: Mapping[object, int], categories: pd.Index, *, factor_allowed: bool = True
) -> None:
    """Refuse a Categorical of numbers with a few words among them, as Stata's labels give."""
    numbers = _mostly(_stated(counts), _NUMBER)
    words = [c for c in categories if isinstance(c, str) and not _NUMBER.fullmatch(c)]
    # Categories that are all text, such as "0", "1", "2+", were chosen if they are few.
    if numbers and words and (is_mixed(categories) or len(numbers) > HANDFUL):
        way_out = f", or write C({name}) for one dummy a value." if factor_allowed else "."
        raise DataError(
            f"{name} is text, but mostly numbers: {samples([*words[:2], *numbers])}. Read a Stata "
            "file with convert_categoricals=False and recode any codes for missing values, or "
            f'make the words missing with pd.to_numeric({name}, errors="coerce"){way_out}'
        )


def refuse_identifier(name: str, labels: pd.Index, rows: int) -> None:
    """Refuse nearly one level a row. The unit of a two-period panel has one for every two."""
    if len(labels) > max(5, _ID_SHARE * rows):
        raise DataError(
            f"{name} has {len(labels):,} levels in {rows:,} rows, such as "
            f"{samples(labels[:3].tolist())}, so it is a name or an ID, whose dummies would fit "
            f'any response. Leave it out; after ".", write - {name}. If the dummies are meant, '
            f"write C({name}) and give them a proper prior in bayes_ols, with no cov_type."
        )


def not_numbers(name: str, values: Values) -> DataError:
    """Return the error for a column that must be numeric and is not."""
    counts = tally(values)
    if isinstance(values, pd.Categorical):
        refuse_partly_labelled(name, counts, values.categories, factor_allowed=False)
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
    if (padded := stripped != levels).any():
        stray = stripped.duplicated(keep=False) | (padded & stripped.str.fullmatch(_MARKER))
        if stray.any():
            shown = sorted(levels[stray], key=str.strip)
            raise DataError(
                f"{name} has levels that come from stray spaces: {samples(shown)}. Clean the "
                "column with .str.strip(), and set its blank cells to missing."
            )
    text = "|".join(levels.to_numpy())
    if ("  " in text or not text.isprintable()) and (pair := twins(levels, _evenly_spaced)):
        raise DataError(
            f"{name} has levels that come from stray spaces: {pair[0]!a}, {pair[1]!a}. Clean the "
            f'column with .str.replace({_INVISIBLE!a}, "", regex=True).str.split().str.join(" ").'
        )


def _evenly_spaced(label: str) -> str:
    return " ".join(re.sub(_INVISIBLE, "", label).split())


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
