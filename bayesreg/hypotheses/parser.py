"""Read an expression by recursive descent: one method for each level of precedence.

From loosest to tightest: or, and, not, comparisons, + -, * /, signs, powers. Comparisons bind
tighter than & and |, so `a > 0 & b > 0` means what it seems to, as it would not in Python.
"""

from typing import TypeAlias

from bayesreg._util.text import CONTEXT, with_carets
from bayesreg.exceptions import FormulaError, listing, suggest
from bayesreg.hypotheses import tree
from bayesreg.hypotheses.meaning import OPERATORS, Comparison, Junction, Quantity, Statement
from bayesreg.hypotheses.names import Names
from bayesreg.hypotheses.tokens import is_symbol, tokenize
from bayesreg.hypotheses.tree import FUNCTIONS, Sum

MAX_LENGTH = 100_000  # characters
MAX_DEPTH = 32  # parentheses, calls and powers inside one another

_Claim: TypeAlias = Comparison | Junction
_Value: TypeAlias = Sum | _Claim


def parse_quantity(text: str, names: Names) -> Quantity:
    """Read a function of the parameters.

    Examples
    --------
    >>> parse_quantity("(a + b)/2 - 1", Names(["a", "b"])).linear
    Linear(weights=array([0.5, 0.5]), constant=-1.0)
    """
    value = _read(text, names)
    if not isinstance(value, Sum):
        raise FormulaError(
            f"{_brief(text)} is a statement, true or false, where a quantity is needed. "
            "Pass it to prob() for its probability."
        )
    if terms := _terms_in(value, names):
        columns = [repr(names.label(j)) for j in names.terms[terms[0]]]
        raise FormulaError(
            f"{terms[0]} is a term with {len(columns)} coefficients, where one quantity is needed. "
            f"Name one of them: {listing(columns, 4)}."
        )
    return Quantity(text, value, names)


def parse_statement(text: str, names: Names) -> Statement:
    """Read a claim about the parameters.

    Examples
    --------
    >>> statement = parse_statement("0 < a < b", Names(["a", "b"]))
    >>> [(c.difference.linear.weights.tolist(), c.operator) for c in statement.comparisons]
    [([-1.0, 0.0], '<'), ([1.0, -1.0], '<')]
    """
    value = _read(text, names)
    if isinstance(value, Sum):
        raise FormulaError(
            f"{_brief(text)} is a quantity where a statement is needed. Compare it with "
            f"something, as in {_brief(text + ' > 0')}, or pass it to marginal() for its "
            "distribution."
        )
    return Statement(text, value)


def parse_hypothesis(text: str, names: Names) -> Statement:
    """Read a claim in which, as in statsmodels, a quantity by itself is said to be zero."""
    value = _read(text, names, implied_zero=True)
    if isinstance(value, Sum):
        value = _compare(Quantity(text, value, names), "=")
    return Statement(text, value)


def _terms_in(value: Sum, names: Names) -> list[str]:
    return list(dict.fromkeys(v for v in value.walk() if isinstance(v, str) and v in names.terms))


def _compare(difference: Quantity, operator: str) -> _Claim:
    """`difference operator 0`. For a term it holds of every column, and != denies =."""
    names = difference.names
    if not (terms := _terms_in(difference.tree, names)):
        return Comparison(difference, operator)
    if len(terms) > 1:
        raise FormulaError(
            f"One comparison has the terms {listing(terms)}, whose coefficients could be paired in "
            f'many ways. Compare each by itself, as in "{terms[0]} = 0 & {terms[1]} = 0".'
        )
    each = (tree.substitute(difference.tree, terms[0], j) for j in names.terms[terms[0]])
    parts = [Comparison(Quantity(difference.text, value, names), operator) for value in each]
    return Junction(operator != "!=", parts)


def _read(text: object, names: Names, implied_zero: bool = False) -> _Value:
    if not isinstance(text, str):
        raise FormulaError(
            f'An expression is text, such as "x" or "x > 0", not {type(text).__name__}.'
        )
    if text in names.exact:
        return Sum({names.exact[text]: 1.0})
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"An expression may have {MAX_LENGTH:,} characters; this has {len(text):,}. "
            "Compute it from the draws of sample() instead."
        )
    return _Parser(text, names, implied_zero).whole()


def _brief(text: str) -> str:
    return repr(text if len(text) <= 2 * CONTEXT else f"{text[:CONTEXT]}...{text[-CONTEXT:]}")


class _Parser:
    def __init__(self, text: str, names: Names, implied_zero: bool) -> None:
        self.implied_zero = implied_zero
        self.text, self.names, self.tokens = text, names, tokenize(text)
        self.at = 0  # the next token
        self.depth = 0
        self.last_match: tuple[int, list[tree.Variable], int] = (-1, [], 0)

    def whole(self) -> _Value:
        value = self.junction(needs_all=False)
        if self.tokens[self.at].kind != "end":
            raise self.unexpected("an operator")
        return value

    def junction(self, needs_all: bool) -> _Value:
        joiners = ("&", "and", ",") if needs_all else ("|", "or")
        parts: list[_Claim] = []
        while True:
            first = self.at
            value = self.negation() if needs_all else self.junction(needs_all=True)
            more = self.take(*joiners)
            if not more and not parts:
                return value
            parts.append(self.as_claim(value, first))
            if not more:
                return Junction(needs_all, parts)

    def negation(self) -> _Value:
        count = 0
        while self.take_prefix("~", "not"):
            count += 1
        first, value = self.at, self.comparison()
        if count:
            value = self.as_claim(value, first)
            return value.negated() if count % 2 else value
        return value

    def comparison(self) -> _Value:
        first, left = self.at, self.sum()
        links = []
        while operator := self.take(*OPERATORS):
            left_text = self.source(first, self.at - 1)
            second, right = self.at, self.sum()
            sides = [(1.0, self.as_sum(left, first)), (-1.0, self.as_sum(right, second))]
            right_text = self.source(second, self.at)
            if self.at > second + 1:
                right_text = f"({right_text})"
            text = left_text if right_text == "0" else f"{left_text} - {right_text}"
            difference = Quantity(text, self.finite(tree.add(sides), first), self.names)
            links.append(_compare(difference, operator))
            first, left = second, right
        if not links:
            return left
        return links[0] if len(links) == 1 else Junction(True, links)

    def sum(self) -> _Value:
        first, value = self.at, self.product()
        if not is_symbol(self.tokens[self.at], "+", "-"):
            return value
        parts = [(1.0, self.as_sum(value, first))]
        while operator := self.take("+", "-"):
            start, value = self.at, self.product()
            parts.append((1.0 if operator == "+" else -1.0, self.as_sum(value, start)))
        return self.finite(tree.add(parts), first)

    def product(self) -> _Value:
        first, value = self.at, self.power()
        if not is_symbol(self.tokens[self.at], "*", "/"):
            return value
        factors = [self.as_sum(value, first)]
        divisor = 1.0  # kept apart, since 3 * (1/10) is not the 0.3 that 3/10 is
        while operator := self.take("*", "/"):
            start = self.at
            factor = self.as_sum(self.power(), start)
            if operator == "*":
                factors.append(factor)
            elif factor.terms:
                factors.append(tree.power(factor, Sum({}, -1.0)))
            elif (divisor := divisor * factor.constant) == 0:
                raise self.fault("This divides by zero.", start, self.at)
        top = tree.multiply(factors)
        terms = {term: weight / divisor for term, weight in top.terms.items()}
        return self.finite(tree.add([(1.0, Sum(terms, top.constant / divisor))]), first)

    def power(self) -> _Value:
        """Signs, then an atom with its exponent: -a^2 is -(a^2), and a^b^c is a^(b^c)."""
        if self.depth > MAX_DEPTH:
            message = f"An expression may be nested {MAX_DEPTH} deep; write this one flatter."
            raise self.fault(message, self.at, self.at + 1)
        self.depth += 1
        signs = []
        while sign := self.take_prefix("+", "-"):
            signs.append(sign)
        first, value = self.at, self.atom()
        if self.take("^"):
            base, start = self.as_sum(value, first), self.at
            value = self.finite(tree.power(base, self.as_sum(self.power(), start)), first)
        if signs:
            factor = -1.0 if signs.count("-") % 2 else 1.0
            value = tree.add([(factor, self.as_sum(value, first))])
        self.depth -= 1
        return value

    def atom(self) -> _Value:
        first, token = self.at, self.tokens[self.at]
        found, stop = self.name()
        called = token.kind == "word" and is_symbol(self.tokens[first + 1], "(")
        # 2020 is a number and exp(x) a call, even beside columns named 2020 and exp.
        if stop <= first + 1:
            if token.kind == "number":
                self.at += 1
                return self.finite(Sum({}, float(token.key)), first)
            if called and token.key in FUNCTIONS:
                return self.call(token.key)
        if found and not is_symbol(self.tokens[stop], "(", "[", ":"):
            if len(found) > 1:
                rivals = listing([repr(self.names.label(rival)) for rival in found])
                raise self.fault(f"This could be any of {rivals}; spell it exactly.", first, stop)
            self.at = stop
            return Sum({found[0]: 1.0})
        if self.take("("):
            value = self.junction(needs_all=False)
            self.close(first)
            return value
        if token.kind in ("word", "quoted"):
            raise self.unknown(first, called)
        raise self.unexpected("a number or a name")

    def call(self, function: str) -> Sum:
        first = self.at
        self.at += 2
        arguments: list[Sum] = []
        while not arguments or self.take(","):
            start = self.at
            arguments.append(self.as_sum(self.comparison(), start))
        self.close(first + 1)
        several = function in ("min", "max")
        if several != (len(arguments) > 1):
            count = "two or more arguments" if several else "one argument"
            raise self.fault(f"{function} takes {count}.", first, self.at)
        return self.finite(tree.call(function, arguments), first)

    # Reading tokens

    def name(self) -> tuple[list[tree.Variable], int]:
        """The longest name at the next token, and the token after it."""
        if self.last_match[0] != self.at:
            self.last_match = (self.at, *self.names.match(self.text, self.tokens, self.at))
        return self.last_match[1:]

    def take(self, *keys: str) -> str | None:
        token = self.tokens[self.at]
        if token.key not in keys or token.kind == "quoted":
            return None
        self.at += 1
        return token.key

    def take_prefix(self, *keys: str) -> str | None:
        """Take an operator, unless it begins a name such as "not married"."""
        return self.take(*keys) if self.tokens[self.at].key in keys and not self.name()[0] else None

    def close(self, opening: int) -> None:
        if self.tokens[self.at].kind == "end":
            raise self.fault("This parenthesis is never closed.", opening, opening + 1)
        if not self.take(")"):
            raise self.unexpected("an operator or ')'")

    def source(self, first: int, stop: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[stop - 1].stop]

    # Checks and errors

    def as_sum(self, value: _Value, first: int) -> Sum:
        if isinstance(value, Sum):
            return value
        message = "A comparison cannot be used as a number; join comparisons with & or |."
        raise self.fault(message, first, first + 1)

    def as_claim(self, value: _Value, first: int) -> _Claim:
        if not isinstance(value, Sum):
            return value
        if self.implied_zero and value.terms:  # the 000 of 1,000 is not a hypothesis
            return _compare(Quantity(self.source(first, first + 1), value, self.names), "=")
        message = (
            "Expected a comparison, such as 'x > 0': &, |, ~ and commas work on comparisons. "
            "Write numbers without commas."
        )
        raise self.fault(message, first, first + 1)

    def finite(self, value: Sum, first: int) -> Sum:
        if not value.is_finite():
            raise self.fault("This is undefined, or too large for a float.", first, self.at)
        return value

    def unknown(self, first: int, called: bool) -> FormulaError:
        """Underline all that looks like one name: words, their brackets, and colons."""
        stop, depth = first + 1, 0
        while (token := self.tokens[stop]).kind != "end":
            wordy = token.kind in ("word", "quoted") and token.key not in ("and", "or")
            if not (depth or wordy or is_symbol(token, "(", "[", ":")):
                break
            depth += is_symbol(token, "(", "[") - is_symbol(token, ")", "]")
            stop += 1
        name = self.source(first, stop)
        hint = self.names.hint(name[:200])
        if called:
            hint += suggest(self.tokens[first].key[:200], FUNCTIONS).replace("Did you", "Or do you")
            hint += f" The functions are {', '.join(FUNCTIONS)}."
        return self.fault(f"Unknown name {_brief(name)}.{hint}", first, stop)

    def unexpected(self, wanted: str) -> FormulaError:
        at, token = self.at, self.tokens[self.at]
        found = "the end" if token.kind == "end" else _brief(self.source(at, at + 1))
        message = f"Expected {wanted}, but found {found}."
        if at and token.kind == self.tokens[at - 1].kind == "word":  # half of a name with spaces?
            message += suggest(self.source(at - 1, at + 1)[:200], self.names.exact)
        return self.fault(message, at, at + 1)

    def fault(self, message: str, first: int, stop: int) -> FormulaError:
        """The error, with carets under tokens `first` to `stop`."""
        start, end = self.tokens[first].start, self.tokens[stop - 1].stop
        return FormulaError(with_carets(message, self.text, start, end))
