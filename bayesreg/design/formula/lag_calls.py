"""Finds the calls of lag, lead and diff among a factor's tokens.

They are read before the rest of the code, since lag(x, [1, 2]) stands for two factors, and since
lags are computed on all rows, before any is dropped.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bayesreg.design.formula.tokens import DEPTH_CHANGE, Token

OPERATORS = ("lag", "lead", "diff")


@dataclass(frozen=True)
class LagCall:
    """A call of lag, lead or diff, and the tokens on either side of it."""

    before: list[Token]
    operator: Token
    arguments: list[list[Token]]
    after: list[Token]

    @property
    def periods(self) -> list[Token]:
        """The tokens of k in lag(x, k), if it is given."""
        tokens = self.arguments[1] if len(self.arguments) > 1 else []
        return tokens[2:] if [token.text for token in tokens[:2]] == ["k", "="] else tokens

    @property
    def well_formed(self) -> bool:
        """Whether it has the form lag(x), lag(x, k) or lag(x, k=k)."""
        parts = [self.arguments[0], self.periods][: len(self.arguments)]
        named = any(part[1:2] and part[1].text == "=" for part in parts)
        return len(self.arguments) <= 2 and all(parts) and not named

    def with_periods(self, k: int) -> list[Token]:
        """Return all the factor's tokens, with this k in the call."""
        number = Token("number", str(k), self.operator.start)
        return [*self.before, *call(self.operator, [self.arguments[0], [number]]), *self.after]


def lag_calls(tokens: Sequence[Token], is_ours: Callable[[str], bool]) -> Iterator[LagCall]:
    """Yield each call, the outer before the inner."""
    for at, token in enumerate(tokens[:-1]):
        method = at > 0 and tokens[at - 1].text == "."
        called = token.text in OPERATORS and tokens[at + 1].text == "("
        if called and not method and is_ours(token.text):
            found, end = arguments(tokens, at + 1)
            yield LagCall(list(tokens[:at]), token, found, list(tokens[end:]))


def arguments(tokens: Sequence[Token], opening: int) -> tuple[list[list[Token]], int]:
    """Split what a bracket holds at its commas. Also return the position after it closes."""
    found: list[list[Token]] = [[]]
    depth, at = 0, opening + 1
    while depth or tokens[at].text != ")":
        text = tokens[at].text
        depth += DEPTH_CHANGE.get(text, 0)
        if text == "," and not depth:
            found.append([])
        else:
            found[-1].append(tokens[at])
        at += 1
    return found, at + 1


def call(function: Token, parts: Sequence[Sequence[Token]]) -> list[Token]:
    """Return the tokens of a call with these arguments."""
    opening, comma, closing = (Token("operator", text, function.start) for text in "(,)")
    separated = [token for part in parts for token in (comma, *part)]
    return [function, opening, *separated[1:], closing]


def enclosing(before: Sequence[Token]) -> list[str]:
    """Return the functions whose brackets are still open after these tokens."""
    opened = []
    for at, token in enumerate(before):
        if token.text == "(":
            opened.append(before[at - 1].text if at and before[at - 1].kind == "name" else "")
        elif token.text == ")":
            opened.pop()
    return [name for name in opened if name]
