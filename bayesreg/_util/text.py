"""Measure text as a terminal shows it, so that carets and table columns line up in any script."""

import unicodedata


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
