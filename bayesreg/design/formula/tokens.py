"""Cuts a formula into tokens.

Python's tokenizer, which patsy uses, is slow and rejects backticks and names like `Sepal.Length`.
"""

import re
from typing import NamedTuple

from bayesreg._util.text import with_carets
from bayesreg.exceptions import FormulaError

MAX_LENGTH = 200_000
MAX_NESTING = 50

_LETTER = r"[^\s!-/:-@\[-^`{-~]"  # anything but space and ASCII punctuation other than "_"
_TOKEN = re.compile(
    rf"""(?P<string>[rbuRBU]?(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'))
    |(?P<quoted>`[^`]*+`)
    |(?P<number>(?>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?!{_LETTER}))
    |(?P<name>{_LETTER}+(?:\.{_LETTER}*)*)
    |(?P<operator>\*\*|//|[<>=!]=|\S)""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
DEPTH_CHANGE = dict.fromkeys(_CLOSERS, 1) | dict.fromkeys(_CLOSERS.values(), -1)


class Token(NamedTuple):
    """A name, number, string or operator in a formula, and where it starts."""

    kind: str  # a group of _TOKEN, "lag" or "end"
    text: str
    start: int


def fault(formula: str, position: int, message: str) -> FormulaError:
    """Return an error that shows the formula with a caret under `position`."""
    return FormulaError(with_carets(message, formula, position, position + 1))


def split(formula: str) -> list[Token]:
    """Return the tokens of a formula whose quotes and brackets all close, then an end token."""
    if len(formula) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(formula):,} characters and the limit is {MAX_LENGTH:,}. "
            'Write "y ~ ." for every other column.'
        )
    tokens: list[Token] = []
    opened: list[Token] = []
    for match in _TOKEN.finditer(formula):
        token = Token(str(match.lastgroup), match.group(), match.start())
        tokens.append(token)
        if token.kind == "operator" and (problem := _track_brackets(token, opened)):
            raise fault(formula, token.start, problem)
    if opened:
        raise fault(formula, opened[-1].start, "This bracket is never closed.")
    return [*tokens, Token("end", "", len(formula))]


def _track_brackets(token: Token, opened: list[Token]) -> str | None:
    """Update the stack of open brackets, and say what is wrong with the operator, if anything."""
    if token.text in _CLOSERS:
        opened.append(token)
        if len(opened) > MAX_NESTING:
            return f"Brackets may be nested at most {MAX_NESTING} deep."
    elif token.text in _CLOSERS.values():
        if not opened or _CLOSERS[opened.pop().text] != token.text:
            return "This bracket closes nothing."
    elif token.text in "\"'`":
        return "This quote is never closed."
    elif token.text in "#$?\\;":
        return f"A formula cannot use {token.text}. Put a column with such a name in `backticks`."
    return None
