"""The design of a regression with instruments: one set of rows, and three kinds of column."""

from dataclasses import dataclass, field
from functools import cached_property

from bayesreg._util.progress import Progress
from bayesreg.design.build import RowOptions, from_formula
from bayesreg.design.design import Design
from bayesreg.design.formula.binding import Binder
from bayesreg.design.formula.environment import Environment
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.instruments import InstrumentedFormula, split_instruments
from bayesreg.design.formula.layout import Layout, term_name
from bayesreg.design.formula.terms import Term
from bayesreg.exceptions import FormulaError, IdentificationError, listing, warn


@dataclass(frozen=True, eq=False)
class InstrumentedDesign:
    """A design with all the columns, and the part that each of its terms plays."""

    whole: Design
    formula: str
    controls: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]

    def columns(self, terms: tuple[Term, ...]) -> list[int]:
        """The positions of some terms' columns in the whole design."""
        columns = self.whole.layout.columns
        return sorted(j for term in terms for j in columns.get(term, ()))

    def _select(self, terms: tuple[Term, ...], formula: str | None = None) -> Design:
        columns = self.whole.layout.columns
        return self.whole.select((term_name(t) for t in terms if t in columns), formula)

    @cached_property
    def structural(self) -> Design:
        """The response on the controls and the endogenous regressors."""
        return self._select(self.controls + self.endogenous, self.formula)

    @cached_property
    def reduced_form(self) -> Design:
        """The response on the controls and the instruments."""
        return self._select(self.controls + self.instruments)

    def first_stage(self, name: str) -> Design:
        """One endogenous column on the controls and the instruments."""
        return self.reduced_form.explaining(self.whole.layout.only(self.endogenous), name)


@dataclass
class _Reader:
    """Reads the three parts of a formula as one sum of terms, and remembers which is which."""

    parts: InstrumentedFormula
    terms: list[tuple[Term, ...]] = field(default_factory=list)

    def __call__(self, binder: Binder, formula: str) -> tuple[Factor, list[Term]]:
        endogenous = binder.reserve(self.parts.endogenous)
        instruments = binder.reserve(self.parts.instruments)
        response, controls = binder.model(formula)
        self.terms = [tuple(controls), tuple(endogenous), tuple(instruments)]
        _refuse_two_parts(endogenous, controls, "an endogenous regressor", "a control")
        _refuse_two_parts(endogenous, instruments, "an endogenous regressor", "an instrument")
        _refuse_two_parts(instruments, controls, "an instrument", "a control")
        _warn_of_functions(binder.factors, endogenous, [*controls, *instruments])
        return response, [*controls, *endogenous, *instruments]


def from_instrumented_formula(
    formula: str, data: object, options: RowOptions, env: Environment, progress: Progress
) -> InstrumentedDesign:
    """Read the data for a formula with instruments. A row that lacks any of its values goes."""
    if not isinstance(formula, str) or (parts := split_instruments(formula)) is None:
        raise FormulaError(
            'The formula names no instruments. Write "y ~ w + [x ~ z]" or "y ~ w | x ~ z", where '
            "x is endogenous, z is its instrument and w is a control."
        )
    reader = _Reader(parts)
    whole = from_formula(parts.controls, data, options, env, progress, reader)
    design = InstrumentedDesign(whole, formula, *reader.terms)
    _check_coding(design)
    return design


def _refuse_two_parts(terms: list[Term], others: list[Term], one: str, other: str) -> None:
    known = set(map(frozenset, others))
    if both := [term_name(term) for term in terms if frozenset(term) in known]:
        raise IdentificationError(
            f"{listing(both)} is both {one} and {other}. Keep it in one place: controls go outside "
            "the part with the instruments, and serve as their own instruments."
        )


def _warn_of_functions(
    factors: dict[str, Factor], endogenous: list[Term], others: list[Term]
) -> None:
    """Warn of a term such as I(x**2) or x:w that is taken as exogenous although x is not."""

    def variables(term: Term) -> set[str]:
        return {variable for name in term for variable in factors[name].variables}

    tainted = {name for term in endogenous if len(own := variables(term)) == 1 for name in own}
    if found := [term_name(term) for term in others if variables(term) & tainted]:
        warn(
            f"{listing(found)} is taken as exogenous, but is computed from an endogenous "
            "regressor. Put it among the endogenous regressors with an instrument of its own, as "
            'in "y ~ w + [x + x:w ~ z + z:w]".'
        )


def _check_coding(design: InstrumentedDesign) -> None:
    """Refuse where patsy left a column out of the equation because an instrument spans it."""
    whole = design.whole
    if all(isinstance(coding, int) for coding in whole.recipe.codings.values()):
        return
    kept = [term for term in whole.recipe.terms if term not in design.instruments]
    alone = Layout.of(kept, whole.recipe.codings).columns
    short = [
        term_name(term)
        for term, columns in alone.items()
        if term and len(columns) > len(whole.layout.columns.get(term, ()))
    ]
    if short:
        raise IdentificationError(
            f"An instrument is collinear with {listing(short)}, whose columns already span it. "
            "Drop that instrument."
        )
