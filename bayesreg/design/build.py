"""The two ways to make a design: from a formula and data, or from arrays."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bayesreg._util.checks import check_choice
from bayesreg._util.progress import Progress
from bayesreg.design import panel
from bayesreg.design.absorb import split_formula, with_absorbed
from bayesreg.design.data import inputs
from bayesreg.design.data.arrays import Arrays, endog_column, exog_columns
from bayesreg.design.data.frequencies import needs_order
from bayesreg.design.data.sources import Memory, Source
from bayesreg.design.data.table import ABSORBED, Role
from bayesreg.design.design import Design
from bayesreg.design.formula.binding import Binder
from bayesreg.design.formula.environment import Environment
from bayesreg.design.formula.factors import Factor
from bayesreg.design.formula.instruments import split_instruments
from bayesreg.design.formula.terms import MAX_COLUMNS, Term, too_many_columns
from bayesreg.design.lags import Lags
from bayesreg.design.outcome import Outcome
from bayesreg.design.recipe import Recipe
from bayesreg.exceptions import FormulaError, PriorError


@dataclass(frozen=True)
class ExtraColumns:
    """The columns that a model of the errors reads."""

    clusters: object = None  # one or two, for a clustered covariance
    groups: str | None = None  # of random intercepts
    variance: str | None = None  # a right-hand side, whose columns become `Rows.Z`


@dataclass(frozen=True)
class RowOptions:
    """Which rows to use, and the columns that describe them beside the formula's.

    Most are arguments of `bayes_ols`. A column is a name or values.
    """

    weights: object = None
    subset: object = None
    missing: str = "drop"
    absorb: object = None
    time: object = None
    unit: object = None
    extra: ExtraColumns = ExtraColumns()
    freq_weights: object = None
    errors: str | None = None  # names a model of the errors, which cannot absorb fixed effects
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise"))
        if self.absorb is not None and self.errors is not None:
            factor = self.absorb if str(self.absorb).isidentifier() else "g"
            raise PriorError(
                f"absorb needs normal errors, not {self.errors}. Put the factor in the formula as "
                f"C({factor}), and leave absorb out, or the part after |."
            )


def from_formula(
    formula: str,
    data: object,
    options: RowOptions,
    env: Environment,
    progress: Progress = "auto",
    parse: Callable[[Binder, str], tuple[Factor, list[Term]]] = Binder.model,
) -> Design:
    """Read the data as often as the formula needs, and return the design.

    `env` has the functions and constants that the formula may use; see `capture`.

    Examples
    --------
    >>> data = {"y": [1, 3, 8], "x": [1, 2, 3]}
    >>> from_formula("y ~ I(x^2)", data, RowOptions(), ChainMap()).rows().X[:, 1]
    array([1., 4., 9.])
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", not {type(formula).__name__}; '
            "the data come second. For arrays, use FlatModel(y, X).fit()."
        )
    if split_instruments(formula) is not None:
        raise FormulaError("This formula has instruments. Fit it with bayes_iv(formula, data).")
    regression, absorb = split_formula(formula, options.absorb)
    options = replace(options, absorb=absorb)
    binder = Binder(_with_roles(inputs.open_source(data, options.subset), options), env)
    response, terms = parse(binder, regression)
    response = replace(response, numeric=not options.outcome.labelled)
    if (options.absorb is not None or options.outcome.cut_points) and () not in terms:
        terms.insert(0, ())  # absorbed effects and cut points span an intercept
    return _design(formula, binder, response, terms, options, None, progress)


def from_arrays(endog: object, exog: object, options: RowOptions) -> Design:
    """Return the design of a response and a matrix or frame of regressors; no constant is added.

    Examples
    --------
    >>> from_arrays([1, 3, 8], [[1, 0.5], [1, 2], [1, 3]], RowOptions()).names
    ('const', 'x1')
    """
    name, y = endog_column(endog)
    columns = exog_columns(exog)
    if len(columns) > MAX_COLUMNS + 1:
        raise too_many_columns("exog")
    key = f"{name} (response)" if name in columns else name
    source = _with_roles(Memory({key: y, **columns}, options.subset), options)
    arrays = Arrays.of(exog, columns)
    labels = *map(source.aliases.get, ABSORBED), options.extra.groups, options.unit
    left_out = {label for label in labels if isinstance(label, str)}
    if options.absorb is not None and arrays.constant is not None:
        left_out.add(arrays.constant)
    binder = Binder(source, ChainMap())
    binder.factors = {c: Factor(c, (c,), numeric=True) for c in columns if c not in left_out}
    terms: list[Term] = [(column,) for column in binder.factors]
    response = Factor(name, (key,), numeric=True)
    return _design(None, binder, response, terms, options, arrays, False)


def _with_roles(source: Source, options: RowOptions) -> Source:
    source = inputs.with_weights(options.outcome.with_columns(source), options.weights)
    source = inputs.with_weights(source, options.freq_weights, Role.FREQUENCIES)
    source = with_absorbed(source, options.absorb)
    source = inputs.with_grouping(source, Role.GROUP, options.extra.groups, "The grouping factor")
    return panel.with_panel(source, options.time, options.unit)


def _design(
    formula: str | None,
    binder: Binder,
    response: Factor,
    terms: list[Term],
    options: RowOptions,
    arrays: Arrays | None,
    progress: Progress,
) -> Design:
    variance = None
    if options.extra.variance is not None:
        slopes = [term for term in binder.right_side(options.extra.variance) if term]
        variance = ((), *slopes)  # coded beside an intercept, whose part σ² plays
    names = dict.fromkeys(name for term in (*terms, *(variance or ())) for name in term)
    offsets = options.outcome.offsets(binder.source)
    factors = {name: binder.factors[name] for name in names} | {f.name: f for f in offsets.values()}
    source, lags = inputs.with_clusters(binder.source, options.extra.clusters), None
    if binder.lags and options.freq_weights is not None:
        raise needs_order(next(iter(binder.lags)))
    if binder.lags:
        lags, source = Lags.take(list(binder.lags.values()), source)
    weights_column = inputs.column_name(source, options.weights)
    recipe = Recipe(
        response,
        tuple(factors.values()),
        tuple(terms),
        variance,
        weighted=options.weights is not None,
        weights_column=source.aliases.get(Role.WEIGHTS, weights_column),
        roles=source.roles,
        absorbed=source.absorbed,
        missing=options.missing,
        offsets=offsets,
        implicit_intercept=options.outcome.cut_points,
        counted=options.freq_weights is not None,
    )
    design = Design.read(formula, recipe, source, arrays, progress, lags)
    if not (design.names or recipe.absorbs or recipe.implicit_intercept):
        raise FormulaError('The model has no columns. For the mean alone, write "y ~ 1".')
    if variance is not None and not design.variance_names:
        raise FormulaError("The variance formula has no columns that vary. Name at least one.")
    return design
