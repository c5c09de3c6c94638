"""The two ways to make a design: from a formula and data, or from arrays."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from bayesreg.design import inputs
from bayesreg.design.design import Arrays, Design
from bayesreg.design.factors import Binder, Factor
from bayesreg.design.passes import read
from bayesreg.design.recipe import Recipe
from bayesreg.design.sources import Memory, Source
from bayesreg.design.table import GROUP
from bayesreg.design.terms import MAX_COLUMNS, Term, too_many_columns
from bayesreg.exceptions import DataError, FormulaError, check_choice
from bayesreg.progress import Progress, check_progress


def from_formula(
    formula: str,
    data: Any,
    *,
    env: Mapping[str, Any],
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    absorb: Any = None,
    cluster: Any = None,
    variance: str | None = None,
    progress: Progress = "auto",
) -> Design:
    """Read the data as often as the formula needs, and return the design.

    Parameters
    ----------
    formula : str
        Such as ``"log(wage) ~ educ + C(region)"``.
    data : frame, dict, Dask frame, or function that returns an iterator of frames
    env : mapping
        Functions and constants that the formula may use; see `capture`.
    weights, absorb, cluster : column name or values, optional
        Precision weights; a factor whose effects are removed; a factor that only labels rows.
    subset : boolean mask or index labels, optional
    missing : {"drop", "raise"}
    variance : str, optional
        A right-hand side whose columns become `Rows.Z`.
    progress : bool or "auto"

    Examples
    --------
    >>> from_formula("y ~ I(x^2)", {"y": [1, 3, 8], "x": [1, 2, 3]}, env={}).rows().X[:, 1]
    array([1., 4., 9.])
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", not {type(formula).__name__}; '
            "the data come second. For arrays, use FlatModel(y, X).fit()."
        )
    check_progress(progress)
    source = _with_roles(inputs.open_source(data, subset), weights, absorb, cluster)
    binder = Binder(source, env if isinstance(env, ChainMap) else ChainMap(dict(env)))
    response, terms = binder.model(formula)
    if absorb is not None and () not in terms:
        terms.insert(0, ())  # the absorbed effects span an intercept
    recipe = _recipe(binder, response, terms, weights, missing, absorb, cluster, variance)
    return _design(formula, recipe, binder.source, None, progress)


def from_arrays(
    endog: Any,
    exog: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    absorb: Any = None,
    cluster: Any = None,
    variance: str | None = None,
) -> Design:
    """Return the design of a response and a matrix or frame of regressors; no constant is added.

    The other arguments are those of `from_formula`.

    Examples
    --------
    >>> from_arrays([1, 3, 8], [[1, 0.5], [1, 2], [1, 3]]).names
    ('const', 'x1')
    """
    name, y = inputs.endog_column(endog)
    columns = inputs.exog_columns(exog)
    if len(columns) > MAX_COLUMNS + 1:
        raise too_many_columns("exog")
    key = f"{name} (response)" if name in columns else name
    source = _with_roles(Memory({key: y, **columns}, subset), weights, absorb, cluster)
    constant = next((c for c, values in columns.items() if inputs.is_constant_one(values)), None)
    left_out = {constant if absorb is not None else None}
    left_out.update(group for group in (absorb, cluster) if isinstance(group, str))
    binder = Binder(source, ChainMap())
    binder.factors = {c: Factor(c, (c,), numeric=True) for c in columns if c not in left_out}
    terms: list[Term] = [(column,) for column in binder.factors]
    response = Factor(name, (key,), numeric=True)
    recipe = _recipe(binder, response, terms, weights, missing, absorb, cluster, variance)
    arrays = Arrays(tuple(columns), inputs.is_labelled(exog), constant)
    return _design(None, recipe, source, arrays, False)


def _with_roles(source: Source, weights: Any, absorb: Any, cluster: Any) -> Source:
    if absorb is None:
        return inputs.with_roles(source, weights, cluster, "The grouping factor")
    if cluster is not None:
        raise DataError("A model cannot have both absorbed effects and random intercepts.")
    return inputs.with_roles(source, weights, absorb, "absorb")


def _recipe(
    binder: Binder,
    response: Factor,
    terms: list[Term],
    weights: Any,
    missing: str,
    absorb: Any,
    cluster: Any,
    variance: str | None,
) -> Recipe:
    check_choice("missing", missing, ("drop", "raise"))
    variance_terms = None if variance is None else ((), *filter(None, binder.right_side(variance)))
    names = dict.fromkeys(name for term in (*terms, *(variance_terms or ())) for name in term)
    group = cluster if absorb is None else absorb
    label = binder.source.aliases.get(GROUP, getattr(group, "name", None) or "group")
    return Recipe(
        response,
        tuple(binder.factors[name] for name in names),
        tuple(terms),
        variance_terms,
        weighted=weights is not None,
        group=None if group is None else str(label),
        absorbs=absorb is not None,
        missing=missing,
    )


def _design(
    formula: str | None, recipe: Recipe, source: Source, arrays: Arrays | None, progress: Progress
) -> Design:
    reading = read(recipe, source, progress)
    if not (reading.layout.names or recipe.absorbs):
        raise FormulaError('The model has no columns. For the mean alone, write "y ~ 1".')
    design = Design(
        formula,
        reading.recipe,
        reading.layout,
        reading.totals,
        (reading.part,),
        reading.crossing,
        arrays,
        progress,
    )
    if recipe.variance is not None and not design.variance_names:
        raise FormulaError("The variance formula has no columns that vary. Name at least one.")
    return design
