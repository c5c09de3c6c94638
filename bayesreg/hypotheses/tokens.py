"""Cut text into tokens, giving one key to all the spellings of the same thing.

Coefficient names and expressions go through the same cut, so a name is found by comparing keys.
"""

import re
from typing import NamedTuple

_LETTER = r"""[^\s\-+*/^()\[\]<>=!&|~,:'"`−≤≥≠]"""
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]*`|Q\s*\(\s*(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')\s*\))
    |(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_LETTER}))
    |(?P<word>{_LETTER}+)
    |(?P<symbol>\*\*|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "==": "=", "&&": "&", "||": "|", "!": "~", '"': "'"}
_SYNONYMS |= {"−": "-", "≤": "<=", "≥": ">=", "≠": "!="}  # as pasted from a paper
_CALL = re.compile(r"\s*\(")
_ESCAPE = re.compile(r"""\\(['"\\])""")


class Token(NamedTuple):
    """The piece text[start:stop] of an expression, with a `key` that its synonyms share."""

    kind: str  # "quoted", "number", "word", "symbol" or "end"
    key: str
    start: int
    stop: int


def tokenize(text: str) -> list[Token]:
    """The tokens of any text whatever, closed by one of kind "end"."""
    tokens = []
    for found in _TOKEN.finditer(text):
        kind, key, (start, stop) = str(found.lastgroup), found.group(), found.span()
        if kind == "symbol":
            key = _SYNONYMS.get(key, key)
        elif kind == "quoted":
            key = " ".join(token.key for token in tokenize(unquote(key))[:-1])
        elif kind == "word" and _CALL.match(text, stop):
            key = "C" if key == "factor" else key.removeprefix("np.").removeprefix("numpy.")
        tokens.append(Token(kind, key, start, stop))
    tokens.append(Token("end", "", len(text), len(text)))
    return tokens


def unquote(quoted: str) -> str:
    """The name inside backticks or Q("...")."""
    if quoted[0] == "`":
        return quoted[1:-1]
    return _ESCAPE.sub(r"\1", quoted[quoted.index("(") + 1 : -1].strip()[1:-1])


def is_symbol(token: Token, *keys: str) -> bool:
    return token.kind == "symbol" and token.key in keys
