"""Find coefficients and terms in text, however the user spaces, quotes or orders their names.

A column name such as `C(g)[T.b-c]:x` follows no grammar, since a level can be any text. So names
are not parsed: the longest run of tokens that spells a known name is that name.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

from bayesreg.exceptions import BayesRegError, FormulaError, listing, suggest
from bayesreg.hypotheses.tokens import Token, is_symbol, tokenize, unquote
from bayesreg.hypotheses.tree import Variable


class Term(Protocol):
    """A term of a formula, such as C(region), and the positions of its columns."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> tuple[int, ...]: ...


class _Index(NamedTuple):
    # A name's key is the sorted keys of its factors, so that z:x is x:z.
    variables: dict[tuple[str, ...], list[Variable]]
    # Every prefix of a factor's key, and whether it is a whole factor.
    prefixes: dict[str, bool]
    most_factors: int  # in one name


class Names:
    """The names that expressions about one fit may use.

    Parameters
    ----------
    coefficients : sequence of str
        Column names, in order.
    parameters : sequence of str
        The other parameters. A coefficient of the same name hides one.
    positive : collection of str
        Names of parameters that cannot be negative, whose powers are therefore monotone.
    terms : iterable of Term
        Each term's name stands for all its columns, unless a coefficient or parameter has it.

    Examples
    --------
    >>> names = Names(["Intercept", "I(x ** 2)", "np.log(x):z"])
    >>> names.position("I(x^2)"), names.position("z : log(x)"), names.position("x")
    (1, 2, None)
    """

    def __init__(
        self,
        coefficients: Sequence[str],
        parameters: Sequence[str] = (),
        positive: Collection[str] = (),
        terms: Iterable[Term] = (),
    ) -> None:
        self.coefficients = tuple(coefficients)
        self.parameters = tuple(parameters)
        self.positive = frozenset(positive)
        taken = {*self.coefficients, *self.parameters}
        self.terms = {term.name: term.columns for term in terms if term.name not in taken}

    def position(self, name: str) -> int | None:
        """The column that `name` spells, or None if it spells none or is ambiguous."""
        columns = self.columns(name)
        return columns[0] if len(columns) == 1 else None

    def columns(self, name: object) -> tuple[int, ...]:
        """The columns of the coefficient or term that `name` spells; none if it spells neither."""
        found = self._variable(name)
        return (found,) if isinstance(found, int) else self.terms.get(found or "", ())

    def _variable(self, name: object) -> Variable | None:
        if not isinstance(name, str):
            return None
        if name in self.exact:
            return self.exact[name]
        tokens = tokenize(name)
        candidates, stop = self.match(name, tokens, 0)
        return candidates[0] if len(candidates) == 1 and stop == len(tokens) - 1 else None

    def select(
        self, argument: str, given: object, error: type[BayesRegError] = FormulaError
    ) -> list[int]:
        """The columns of one or more coefficients and terms, in the order given, each once.

        Examples
        --------
        >>> import bayesreg as br
        >>> data = {"y": [1.0, 3.0, 2.0], "x": [1, 2, 4], "g": ["a", "b", "c"]}
        >>> design = br.FlatModel.from_formula("y ~ C(g) + x", data).design
        >>> Names(design.names, terms=design.terms).select("keep", ["x", "C( g )"])
        [3, 1, 2]
        """
        found: list[int] = []
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        for name in listed:
            if not (columns := self.columns(name)):
                raise error(
                    f"{argument} names {name!r}, which is not a coefficient or a term."
                    f"{self.hint(str(name), parameters=False)}"
                )
            found += columns
        return list(dict.fromkeys(found))

    def expand(self, texts: Iterable[str]) -> list[str]:
        """The same texts, with each term of several columns replaced by its coefficients."""
        found: list[str] = []
        for text in texts:
            columns = self.columns(text)
            found += [self.coefficients[j] for j in columns] if len(columns) > 1 else [text]
        return found

    def match(self, text: str, tokens: list[Token], first: int) -> tuple[list[Variable], int]:
        """What the longest name from token `first` may mean, and the token after that name."""
        found: list[Variable] = []
        stop = first
        pending: list[tuple[tuple[str, ...], int]] = [((), first)]
        while pending:
            before, at = pending.pop()
            for factor, after in self._factors(tokens, at):
                key = tuple(sorted((*before, factor)))
                if after > stop and key in self._index.variables:
                    found, stop = self._index.variables[key], after
                if is_symbol(tokens[after], ":") and len(key) < self._index.most_factors:
                    pending.append((key, after + 1))
        if len(found) == 1:
            return found, stop
        if tokens[first].kind == "quoted" and stop <= first + 1:
            # Quotes may hold a whole name, as in `x:z`.
            inner = unquote(text[tokens[first].start : tokens[first].stop])
            whole = self._variable(inner)
            if whole is not None:
                return [whole], first + 1
        return self._closest(found, text[tokens[first].start : tokens[stop - 1].stop]), stop

    def label(self, variable: Variable) -> str:
        return variable if isinstance(variable, str) else self.coefficients[variable]

    def hint(self, name: str, parameters: bool = True) -> str:
        """A sentence that leads from an unknown name to the known ones."""
        known = [label for label, v in self.exact.items() if parameters or v not in self.parameters]
        inside = [label for label in known if f"({name})" in label or label.startswith(f"{name}[")]
        if inside:
            return f" Did you mean {listing([repr(label) for label in inside], 4)}?"
        return suggest(name, known) or f" The names are {listing(known, 12)}."

    @cached_property
    def exact(self) -> dict[str, Variable]:
        """Each name as it is printed. A term of one column is that column."""
        table: dict[str, Variable] = {name: j for j, name in enumerate(self.coefficients)}
        quoted = {tokenize(name)[0].key for name in table if _is_quoted(name)}
        for name in self.parameters:
            if name not in quoted:  # Q("sigma") hides sigma too
                table.setdefault(name, name)
        for name, columns in self.terms.items():
            table[name] = columns[0] if len(columns) == 1 else name
        return table

    @cached_property
    def _index(self) -> _Index:
        variables: dict[tuple[str, ...], list[Variable]] = {}
        prefixes: dict[str, bool] = {}
        for name, variable in (*self.exact.items(), *self._first_lags()):
            factors = []
            split = [[name]] if name.isidentifier() else _split(tokenize(name))
            for keys in split:
                factors.append(" ".join(keys))
                for prefix in accumulate(factors[-1].split(" "), "{} {}".format):
                    prefixes.setdefault(prefix, False)
                prefixes[factors[-1]] = True
            variables.setdefault(tuple(sorted(factors)), []).append(variable)
        return _Index(variables, prefixes, max(map(len, variables), default=0))

    def _first_lags(self) -> Iterator[tuple[str, Variable]]:
        """lag(x) for lag(x, 1), and the reverse."""
        for name, variable in self.exact.items():
            if name.startswith(("lag(", "lead(", "diff(")) and name.endswith(")"):
                short = name.endswith(", 1)")
                other = f"{name[:-4]})" if short else f"{name[:-1]}, 1)"
                if other not in self.exact:
                    yield other, variable

    def _factors(self, tokens: list[Token], first: int) -> Iterator[tuple[str, int]]:
        """Each known factor that starts at token `first`, with the token after it."""
        prefixes = self._index.prefixes
        key, bracketed = tokens[first].key, False
        for at in range(first, len(tokens) - 1):
            if key not in prefixes:
                return
            if prefixes[key]:
                yield key, at + 1
            following = tokens[at + 1]
            bracketed = bracketed or is_symbol(following, "(", "[")
            # Quotes mark where a name ends: `a` - `b` is never a column called "a-b".
            if not bracketed and "quoted" in (tokens[at].kind, following.kind):
                return
            key = f"{key} {following.key}"

    def _closest(self, rivals: list[Variable], written: str) -> list[Variable]:
        """Among names with one key, those spelt most like `written`."""
        same = [rival for rival in rivals if self.label(rival) == written]
        squeezed = "".join(written.split())
        alike = [rival for rival in rivals if "".join(self.label(rival).split()) == squeezed]
        return same or alike or rivals


def _is_quoted(name: str) -> bool:
    return name.startswith(("Q(", "`")) and len(tokenize(name)) == 2


def _split(tokens: list[Token]) -> list[list[str]]:
    """The token keys of each factor of an interaction."""
    factors: list[list[str]] = [[]]
    calls = levels = 0
    for token in tokens[:-1]:
        if is_symbol(token, ":") and calls <= 0 and levels <= 0:
            factors.append([])
            calls = levels = 0
            continue
        factors[-1].append(token.key)
        levels += is_symbol(token, "[") - is_symbol(token, "]")
        if levels == 0:  # a level need not balance its parentheses: [T.(0, 5]]
            calls += is_symbol(token, "(") - is_symbol(token, ")")
    return factors if all(factors) else [[token.key for token in tokens[:-1]]]
