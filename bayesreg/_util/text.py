"""Measure text as a terminal shows it, so that carets and table columns line up in any script."""

import unicodedata

CONTEXT = 36  # characters quoted on each side of a mistake


def canonical(name: str) -> str:
    """Give an accent one encoding, however the keyboard or the file composed it."""
    return unicodedata.normalize("NFC", name)


def quote(column: str) -> str:
    """Write a column's name as a formula must."""
    if column.isidentifier():
        return column
    return f"Q({column!r})" if "`" in column else f"`{column}`"


def printable(text: str) -> str:
    """The text on one line, with a space for each tab, line break or control character."""
    if text.isprintable():
        return text
    # Joiners (Cf) are spelling in Persian and Indic scripts.
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Cf" else " " for c in text)


def width(text: str) -> int:
    """The columns that printable text takes.

    Examples
    --------
    >>> width("wage"), width("賃金")
    (4, 4)
    """
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def with_carets(message: str, text: str, start: int, stop: int) -> str:
    """A message, then an excerpt of `text` with carets under `text[start:stop]`.

    Examples
    --------
    >>> print(with_carets("There is no such column.", "wage ~ edc + age", 7, 10))
    There is no such column.
        wage ~ edc + age
               ^^^
    """
    stop = min(stop, start + CONTEXT)
    before = ("..." if start > CONTEXT else "") + text[max(0, start - CONTEXT) : start]
    after = text[stop : stop + CONTEXT] + ("..." if text[stop + CONTEXT :] else "")
    line = printable(before + text[start:stop] + after)
    carets = "^" * max(1, width(printable(text[start:stop])))
    return f"{message}\n    {line}\n    {' ' * width(printable(before))}{carets}"
