"""Finds the `endogenous ~ instruments` part of a formula, in either of its two spellings.

y ~ w + [x ~ z]             linearmodels
y ~ w | firm | x ~ z        fixest
"""

from itertools import accumulate
from typing import NamedTuple

from bayesreg.design.formula.tokens import DEPTH_CHANGE, Token, fault, split


class InstrumentedFormula(NamedTuple):
    """An ordinary formula, of the response on the controls, and two sums of terms."""

    controls: str
    endogenous: str
    instruments: str


def split_instruments(formula: str) -> InstrumentedFormula | None:
    """Cut up a formula that has instruments; None if it has none.

    Examples
    --------
    >>> tuple(split_instruments("y ~ w | firm | x ~ z1 + z2"))
    ('y ~ w | firm', 'x', 'z1 + z2')
    >>> tuple(split_instruments("y ~ [x ~ z] + w"))
    ('y ~ w', 'x', 'z')
    """
    if formula.count("~") < 2:
        return None
    tokens = split(formula)
    depths = list(accumulate(DEPTH_CHANGE.get(token.text, 0) for token in tokens))
    # After an operator or an opening bracket, a "~" inside a call means "not".
    tildes = [
        i
        for i, token in enumerate(tokens)
        if token.text == "~" and (depths[i] == 0 or _ends_operand(tokens[i - 1]))
    ]
    if len(tildes) < 2:
        return None
    tilde, depth = tildes[1], depths[tildes[1]]
    if depth:
        first = max(i for i in range(tilde) if depths[i] < depth) + 1 if depths[0] < depth else 0
        last = depths.index(depth - 1, tilde)
    else:
        bars = [i for i in range(tilde) if tokens[i].text == "|" and not depths[i]]
        if not bars:
            return None
        first, last = bars[-1], len(tokens) - 1
    late = [i for i in range(tilde, last) if tokens[i].text == "|" and depths[i] == depth]
    before, after = tokens[first - 1].text, tokens[min(last + 1, len(tokens) - 1)].text
    placed = not depth or (
        depth == 1 and before in ("~", "+", "|") and after in ("+", "-", "|", "")
    )
    if len(tildes) > 2 or late or not placed or tilde in (first + 1, last - 1):
        raise fault(
            formula,
            tokens[tildes[-1]].start,
            'Write the instruments once, as a term of their own, "y ~ w + [x1 + x2 ~ z1 + z2]", '
            'or as the last part, "y ~ w | firm | x1 + x2 ~ z1 + z2".',
        )
    at = [tokens[i].start for i in (first, tilde, last)]
    left, right = formula[: at[0]].rstrip(), formula[at[2] + 1 :].strip()
    if depth and before != "~":
        left = left[:-1].rstrip()
    elif depth:
        right = right[1:].lstrip() if after == "+" else f"1 {right}"
    sides = formula[at[0] + 1 : at[1]].strip(), formula[at[1] + 1 : at[2]].strip()
    return InstrumentedFormula(f"{left} {right}".strip(), *sides)


def _ends_operand(token: Token) -> bool:
    return token.kind != "operator" or token.text in (")", "]", ".")
