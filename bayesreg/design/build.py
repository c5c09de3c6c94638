"""The two ways to make a design: from a formula and data, or from arrays."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any

from bayesreg._util.checks import check_choice
from bayesreg._util.progress import Progress
from bayesreg.design.data import inputs, panel
from bayesreg.design.data.sources import Memory, Source
from bayesreg.design.data.table import GROUP, TIME, UNIT, WEIGHTS
from bayesreg.design.design import Arrays, Design
from bayesreg.design.formula.binding import Binder
from bayesreg.design.formula.environment import Environment
from bayesreg.design.formula.factors import Factor, Lag
from bayesreg.design.formula.terms import MAX_COLUMNS, Term, too_many_columns
from bayesreg.design.lags import Lags
from bayesreg.design.recipe import Recipe
from bayesreg.exceptions import FormulaError


@dataclass(frozen=True)
class ExtraColumns:
    """The columns that a model of the errors reads."""

    clusters: Any = None  # one or two, for a clustered covariance
    groups: str | None = None  # of random intercepts
    variance: str | None = None  # a right-hand side, whose columns become `Rows.Z`


@dataclass(frozen=True)
class RowOptions:
    """Which rows to use, and the columns that describe them beside the formula's.

    The first six are the arguments of `bayes_ols`. A column is given by its name or its values.
    """

    weights: Any = None
    subset: Any = None
    missing: str = "drop"
    absorb: Any = None
    time: Any = None
    unit: Any = None
    extra: ExtraColumns = ExtraColumns()

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise"))

    @property
    def group(self) -> Any:
        """The absorbed factor, or else the groups of random intercepts."""
        return self.extra.groups if self.absorb is None else self.absorb


def from_formula(
    formula: str, data: Any, options: RowOptions, env: Environment, progress: Progress = "auto"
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
    source, roles = _with_roles(inputs.open_source(data, options.subset), options)
    binder = Binder(source, env)
    response, terms = binder.model(formula)
    if options.absorb is not None and () not in terms:
        terms.insert(0, ())  # the absorbed effects span an intercept
    return _design(formula, binder, response, terms, options, roles, None, progress)


def from_arrays(endog: Any, exog: Any, options: RowOptions) -> Design:
    """Return the design of a response and a matrix or frame of regressors; no constant is added.

    Examples
    --------
    >>> from_arrays([1, 3, 8], [[1, 0.5], [1, 2], [1, 3]], RowOptions()).names
    ('const', 'x1')
    """
    name, y = inputs.endog_column(endog)
    columns = inputs.exog_columns(exog)
    if len(columns) > MAX_COLUMNS + 1:
        raise too_many_columns("exog")
    key = f"{name} (response)" if name in columns else name
    source, roles = _with_roles(Memory({key: y, **columns}, options.subset), options)
    constant = next((c for c, values in columns.items() if inputs.is_constant_one(values)), None)
    left_out = {constant if options.absorb is not None else None}
    left_out.update(name for name in (options.group, options.unit) if isinstance(name, str))
    binder = Binder(source, ChainMap())
    binder.factors = {c: Factor(c, (c,), numeric=True) for c in columns if c not in left_out}
    terms: list[Term] = [(column,) for column in binder.factors]
    arrays = Arrays(tuple(columns), inputs.is_labelled(exog), constant)
    response = Factor(name, (key,), numeric=True)
    return _design(None, binder, response, terms, options, roles, arrays, False)


def _with_roles(source: Source, options: RowOptions) -> tuple[Source, dict[str, str]]:
    argument = "The grouping factor" if options.absorb is None else "absorb"
    source = inputs.with_roles(source, options.weights, options.group, argument)
    return panel.with_panel(source, options.time, options.unit)


def _with_lags(
    calls: list[Lag], source: Source, roles: dict[str, str]
) -> tuple[Lags | None, Source, dict[str, str]]:
    """Compute the lags, which make an index of dates the time if none is declared."""
    if not calls:
        return None, source, roles
    source, roles = panel.with_default_time(source, roles)
    if TIME not in roles and UNIT in roles:
        raise panel.unit_without_time(calls[0].name)
    if TIME not in roles and source.head.index.nlevels > 1:
        raise FormulaError(
            f"{calls[0].name} is ambiguous on an index of several levels: in row order it would "
            f"run from one unit into the next. {panel.DECLARE} Each may name a level."
        )
    assert isinstance(source, Memory)
    return *Lags.take(calls, source, roles), roles


def _design(
    formula: str | None,
    binder: Binder,
    response: Factor,
    terms: list[Term],
    options: RowOptions,
    roles: dict[str, str],
    arrays: Arrays | None,
    progress: Progress,
) -> Design:
    variance = None
    if options.extra.variance is not None:
        variance = ((), *filter(None, binder.right_side(options.extra.variance)))
    names = dict.fromkeys(name for term in (*terms, *(variance or ())) for name in term)
    source, ways = inputs.with_clusters(binder.source, options.extra.clusters)
    lags, source, roles = _with_lags(list(binder.lags.values()), source, roles)
    roles = ways | roles
    if options.group is not None:
        label = source.aliases.get(GROUP, getattr(options.group, "name", None) or "group")
        roles = {GROUP: str(label), **roles}
    recipe = Recipe(
        response,
        tuple(binder.factors[name] for name in names),
        tuple(terms),
        variance,
        weighted=options.weights is not None,
        weights_column=source.aliases.get(WEIGHTS) or inputs.column_name(source, options.weights),
        roles=roles,
        absorbs=options.absorb is not None,
        missing=options.missing,
    )
    design = Design.read(formula, recipe, source, arrays, progress, lags)
    if not (design.names or recipe.absorbs):
        raise FormulaError('The model has no columns. For the mean alone, write "y ~ 1".')
    if variance is not None and not design.variance_names:
        raise FormulaError("The variance formula has no columns that vary. Name at least one.")
    return design
