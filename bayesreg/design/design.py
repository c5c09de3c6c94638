"""The design: a model's columns, their sufficient statistic, and the way back to the rows."""

import itertools
import operator
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar, cast

import cloudpickle
import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.progress import Progress
from bayesreg.design import panel, prediction
from bayesreg.design.absorb import with_absorbed
from bayesreg.design.crossed import Crossed
from bayesreg.design.data import inputs, precision
from bayesreg.design.data.arrays import Arrays
from bayesreg.design.data.checksum import table_checksum
from bayesreg.design.data.diagnosis import refuse_padding
from bayesreg.design.data.frequencies import check_expansion, needs_order
from bayesreg.design.data.periods import Calendar, calendar_of
from bayesreg.design.data.sources import Memory, Source, merge_all
from bayesreg.design.data.table import CLUSTERS, PANEL, Role, Table
from bayesreg.design.data.values import Values
from bayesreg.design.formula.layout import Layout, TermColumns, term_name
from bayesreg.design.formula.levels import Levels, sorting
from bayesreg.design.formula.locality import refuse_nonlocal
from bayesreg.design.formula.terms import Term
from bayesreg.design.lags import Lags
from bayesreg.design.moments import Demeaned, Pooled, Within
from bayesreg.design.passes import Totals, read
from bayesreg.design.recipe import Explained, Recipe, variables_of
from bayesreg.design.reread import Part, reread
from bayesreg.design.row_order import check_row_order
from bayesreg.design.rows import Reader, Rows, expanded, stack
from bayesreg.exceptions import DataError, FormulaError, IdentificationError, listing, suggest
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import triangle

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The columns of a regression on some rows. Build one with `from_formula` or `from_arrays`.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = {"y": [1.0, 3.0, 2.0, None], "x": [1, 2, 3, 4], "g": ["a", "b", "a", "c"]}
    >>> design = br.FlatModel.from_formula("y ~ log(x) + g", data).design
    >>> design.names, design.statistic.n, design.n_dropped
    (('Intercept', 'g[T.b]', 'log(x)'), 3, 1)
    """

    formula: str | None
    recipe: Recipe
    layout: Layout
    totals: Totals
    parts: tuple[Part, ...]  # the sources: one, and one more for each `extend`
    nonlocals: frozenset[str]  # factors that read other rows
    arrays: Arrays | None
    progress: Progress
    lags: Lags | None
    rounding: dict[str, float] | None = None  # of variables stored in less than double precision

    def __post_init__(self) -> None:
        if not np.isfinite(self.statistic.R).all() or not np.isfinite(self.totals.weight_sum):
            raise DataError("The data are so large that their sums overflow. Rescale them.")
        for key, labels in self.reader.labels.items():
            refuse_padding(self.roles[key], labels)
        if not isinstance(self.totals.moments, Demeaned):
            return
        for factor, levels in zip(self.recipe.absorbed, self.reader.absorbed, strict=True):
            for role, labels in zip(factor, getattr(levels, "levels", [levels]), strict=True):
                refuse_padding(self.roles[role], labels)
        absorbed = set(self.totals.moments.constant_columns.tolist())
        plain = [term.name for term in self.plain_terms if term.columns[0] in absorbed]
        if plain and len(self.recipe.effect_roles) > 1:
            raise IdentificationError(
                f"{listing(plain)} does not vary once the effects of {self.absorbed} are absorbed, "
                "so nothing is left to estimate it from. Drop it, interact it with a column that "
                "varies, or absorb fewer factors."
            )
        if plain:
            verb = "does" if len(plain) == 1 else "do"
            raise IdentificationError(
                f"{listing(plain)} {verb} not vary within the levels of {self.absorbed}, so the "
                "absorbed effects leave nothing to estimate it from. Drop it, interact it with a "
                "column that varies or, in bayes_ols with no cov_type and one frame in memory that "
                f"has the groups as a column, use errors=RandomIntercept({self.absorbed!r}) in "
                "place of absorb."
            )

    @classmethod
    def read(
        cls,
        formula: str | None,
        recipe: Recipe,
        source: Source,
        arrays: Arrays | None,
        progress: Progress,
        lags: Lags | None,
    ) -> "Design":
        """The design that a recipe gives on a source."""
        recipe, layout, part, found = read(recipe, source, progress)
        totals, nonlocals = found.totals, found.nonlocals
        if nonlocals or lags is not None:
            check_row_order(recipe, source, nonlocals, lags)
        design = cls(formula, recipe, layout, totals, (part,), nonlocals, arrays, progress, lags)
        if rounding := precision.rounding_that_matters(design.statistic, found.samples):
            return replace(design, rounding=rounding)
        return design

    def with_clusters(self, groups: object) -> "Design":
        """The same model with these clusters. It is read afresh, since a label may be missing."""
        return self._read_again(inputs.with_clusters(self.parts[0].source, groups))

    def with_time(self) -> "Design":
        """The same model for errors that follow time, with `Rows.periods` if there is a time.

        An index of dates is the default time. Without any, the rows are one series in order.
        """
        if self.counted:
            raise needs_order("AR errors or HAC")
        source = panel.with_default_time(self.parts[0].source)
        if Role.TIME not in source.roles:
            if Role.UNIT in source.roles:
                raise panel.unit_without_time("serial correlation")
            if source.head.index.nlevels > 1:
                raise DataError(
                    "The index has several levels, so the rows may be a panel or one series, and "
                    f"serial correlation is ambiguous. {panel.DECLARE}"
                )
            return self
        design = self if Role.TIME in self.roles else self._read_again(source)
        design._refuse_repeats()
        return design

    def _refuse_repeats(self) -> None:
        """Refuse two rows with the same unit and period."""
        labels, periods = self.totals.labels, np.asarray(self.reader.periods)
        distinct, first = np.unique(periods, return_index=True)

        def cells(rows: Rows) -> list[Indices]:
            times = np.searchsorted(distinct, np.asarray(rows.periods))
            return [times if rows.units is None else rows.units * len(distinct) + times]

        ordered = np.sort(np.concatenate(self.fold_rows(cells, list.__add__, ordered=False)))
        if len(repeats := ordered[1:][np.diff(ordered) == 0]):
            code, period = divmod(int(repeats[0]), len(distinct))
            unit = labels[Role.UNIT][code] if Role.UNIT in labels else None
            raise panel.repeated_period(self.roles, labels[Role.TIME][first[period]], unit)

    def _read_again(self, source: Source) -> "Design":
        if len(self.parts) > 1:
            raise DataError("cov_type needs one source. Join the old and new rows, and fit again.")
        (part,), recipe = self.parts, self.recipe
        if isinstance(part.source, Memory):
            part.verify(table_checksum(part.source.table(recipe.keys), recipe.keys))
        recipe = replace(recipe, roles=source.roles, transforms={}, codings={})
        return self.read(self.formula, recipe, source, self.arrays, self.progress, self.lags)

    def __repr__(self) -> str:
        return f"<Design of {self.response}: {self.totals.n:,} rows, {len(self.names):,} columns>"

    def __reduce__(self) -> tuple[object, ...]:
        operands = (call.operand for call in self.lags.calls) if self.lags else ()
        used = (*self.recipe.keys, *variables_of(operands))
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        state["parts"] = tuple(replace(part, source=part.source.only(used)) for part in self.parts)
        # cloudpickle, since a formula or a source may use lambdas and local functions.
        return _load, (cloudpickle.dumps(state),)

    @property
    def response(self) -> str:
        """The name of the response."""
        return (self.recipe.explained or self.recipe.all_factors[0]).name

    @property
    def response_levels(self) -> Levels | None:
        """The levels of a response of labels, whose positions among them are its y."""
        response = self.recipe.all_factors[0]
        coding = None if response.numeric else self.recipe.codings[response.name]
        return coding if isinstance(coding, Levels) else None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of X's columns."""
        return self.layout.names

    @property
    def constant_name(self) -> str | None:
        """The name of the column of ones, if it was given among arrays."""
        return None if self.arrays is None else self.arrays.constant

    @property
    def _constant_term(self) -> Term:
        return () if self.constant_name is None else (self.constant_name,)

    @property
    def intercept(self) -> int | None:
        """The position of the column of ones."""
        columns = self.layout.columns.get(self._constant_term)
        return columns[0] if columns else None

    @cached_property
    def terms(self) -> tuple[TermColumns, ...]:
        """The blocks of X's columns, in order: each term's name with its columns' positions."""
        constant = self._constant_term
        return tuple(
            TermColumns(term_name(term), tuple(at), frozenset(() if term == constant else term))
            for term, at in self.layout.columns.items()
        )

    @cached_property
    def plain_terms(self) -> tuple[TermColumns, ...]:
        """The terms that are one numeric column, and take part in no interaction."""
        interacted = {name for term in self.terms if len(term.factors) > 1 for name in term.factors}
        plain = {name for name, coding in self.recipe.codings.items() if coding == 1} - interacted
        return tuple(term for term in self.terms if term.factors and term.factors <= plain)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns of the data that X and the variance formula's columns are computed from."""
        used = set(self.reader.factors)
        return variables_of(factor for factor in self.recipe.factors if factor.name in used)

    @property
    def categorical_variables(self) -> tuple[str, ...]:
        """The variables that some categorical factor reads."""
        coded = {f for f in self.reader.factors if not isinstance(self.recipe.codings[f], int)}
        return variables_of(f for f in self.recipe.factors if f.name in coded)

    @property
    def variance_names(self) -> tuple[str, ...]:
        """The names of the variance formula's columns."""
        return () if self.reader.variance is None else self.reader.variance.names

    @property
    def roles(self) -> dict[Role, str]:
        """The name of the column of labels in each role that the model has."""
        return self.recipe.roles

    @property
    def absorbed(self) -> str | None:
        """The names of the absorbed factors, such as "firm + year"."""
        return " + ".join(map(self.recipe.name_of, self.recipe.absorbed)) or None

    @cached_property
    def absorbed_levels(self) -> dict[str, pd.Index]:
        """The levels of each absorbed factor, in the order in which `Rows.absorbed` counts them."""
        moments, factors = self.totals.moments, self.recipe.absorbed
        levels = moments.labels if isinstance(moments, Crossed) else ()
        if isinstance(moments, Within):
            levels = (moments.levels[self._level_order],)
        return {
            self.recipe.name_of(factor): own.set_names([self.roles[role] for role in factor])
            for factor, own in zip(factors, levels, strict=True)
        }

    @cached_property
    def _level_order(self) -> Indices:
        assert isinstance(self.totals.moments, Within)
        return sorting(self.totals.moments.levels)

    @property
    def effect_columns(self) -> list[str]:
        """The columns whose levels have effects, absorbed or random, which predictions read."""
        return [self.roles[role] for role in self.recipe.effect_roles]

    @property
    def absorbed_columns(self) -> tuple[str, ...]:
        """The columns of the data whose levels have absorbed effects."""
        return tuple(self.effect_columns) if self.recipe.absorbs else ()

    @property
    def grouping(self) -> str | None:
        """The name of the groups of random intercepts."""
        return self.roles.get(Role.GROUP)

    @cached_property
    def levels(self) -> pd.Index | None:
        """The groups of random intercepts, sorted."""
        levels = self.totals.labels.get(Role.GROUP)
        return None if levels is None else levels[sorting(levels)].set_names([self.grouping])

    @property
    def clusters(self) -> list[tuple[str, pd.Index]]:
        """The name and the labels of each way of clustering."""
        return [(self.roles[way], self.totals.labels[way]) for way in CLUSTERS if way in self.roles]

    @property
    def units(self) -> int:
        """The number of units, or 0 without `unit=`."""
        return len(self.totals.labels.get(Role.UNIT, ()))

    @cached_property
    def calendar(self) -> Calendar | None:
        """The calendar that numbers the periods, if there is a time."""
        times = self.totals.labels.get(Role.TIME)
        return None if times is None else calendar_of(times, self.roles[Role.TIME])

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.recipe.weighted

    @property
    def counted(self) -> bool:
        """Whether the rows have frequency weights."""
        return self.recipe.counted

    @property
    def streamed(self) -> bool:
        """Whether some rows come in chunks or from Dask."""
        return any(part.source.streamed for part in self.parts)

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self.totals.n_dropped

    @cached_property
    @np.errstate(all="ignore")
    def statistic(self) -> Statistic:
        """The triangular factor of [X y] and the sums beside it."""
        totals, moments = self.totals, self.totals.moments
        assert isinstance(moments, Pooled | Within | Crossed)
        if isinstance(moments, Within):
            R, groups = moments.varying_part(), moments.groups(self._level_order)
        elif isinstance(moments, Crossed):
            R, groups = moments.varying_part(), moments.absorbed()
        else:
            R, groups = moments.factor(self.layout.has_intercept), None
        statistic = Statistic(R, totals.n, totals.weight_sum, totals.log_weight_sum, groups)
        if not self.rounding:
            return statistic
        sources = self._numeric_variables()
        ratios = precision.coarseness(R, statistic.column_norms, sources, self.rounding)
        return replace(statistic, coarseness=ratios)

    def _numeric_variables(self) -> list[frozenset[str]]:
        """The numeric variables that each column is computed from."""
        codings = self.recipe.codings
        numeric = {f.name: f for f in self.recipe.factors if isinstance(codings[f.name], int)}
        return [
            frozenset(variables_of(numeric[name] for name in term.factors if name in numeric))
            for term in self.terms
            for _ in term.columns
        ]

    def with_ones(self) -> Statistic:
        """The statistic of [1 X y], for a design with no intercept and nothing absorbed."""
        assert isinstance(self.totals.moments, Pooled)
        return replace(self.statistic, R=self.totals.moments.factor(True), coarseness=None)

    def ones_on_columns(self) -> Array:
        """The triangular factor of [X 1], for a design with no intercept and nothing absorbed."""
        return triangle(np.roll(self.with_ones().R[:, :-1], -1, axis=1))

    @cached_property
    def reader(self) -> Reader:
        """The reader, which turns the sources' tables into rows."""
        terms, codings = self.recipe.variance, self.recipe.codings
        variance = None if terms is None else Layout.of(terms, codings).without_intercept()
        levels = {} if self.levels is None else {Role.GROUP: self.levels}
        labels = self.totals.labels | levels
        periods = None if self.calendar is None else self.calendar.number(labels[Role.TIME])
        absorbed = tuple(self.absorbed_levels.values())
        return Reader(self.recipe, self.layout, variance, labels, periods, absorbed)

    def fold(
        self,
        function: Callable[[Rows, Table], T],
        merge: Callable[[T, T], T],
        keys: Sequence[str] = (),
        *,
        ordered: bool = True,
        expand: bool = True,
    ) -> T:
        """Apply `function` to blocks of the kept rows with their raw columns, and merge in order.

        The raw columns include `keys`. Unless the result is `ordered`, a stream may shuffle.
        A row with a frequency weight comes that many times. A function that reads
        `Rows.frequencies` passes `expand=False`, and gets it once.
        """

        def on_copies(rows: Rows, raw: Table) -> T:
            return cast(T, merge_all(itertools.starmap(function, expanded(rows, raw)), merge))

        visit = on_copies if expand and self.counted else function
        return reread(self.reader, self.parts, visit, merge, keys, self.progress, ordered)

    def fold_rows(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        *,
        ordered: bool = True,
        expand: bool = True,
    ) -> T:
        """`fold`, for a function of the rows alone."""
        return self.fold(lambda rows, _: function(rows), merge, ordered=ordered, expand=expand)

    def rows(self, *, ordered: bool = True, expand: bool = True) -> Rows:
        """Return all kept rows, as `fold` gives them."""
        if expand and self.counted:
            check_expansion(self.totals.n, len(self.names) + 3)
        return stack(self.fold_rows(lambda b: [b], operator.add, ordered=ordered, expand=expand))

    def new_rows(self, exog: object, *, weights: object = None) -> Rows:
        """Return rows to predict, on the index of `exog`; NaN where an input is missing.

        Without `weights`, a weighted fit's column is looked up, or else they have its mean weight.
        """
        return self.rows_of(self.new_source(exog), weights)

    def new_source(self, exog: object) -> Memory:
        """Return new data as a source like the fit's, with its times, units and lags."""
        refuse_nonlocal(self.nonlocals.intersection(self.reader.factors), "on new data")
        positional = None
        if self.arrays is not None:
            exog, positional = self.arrays.to_predict(exog, self.names)
        source = prediction.new_source(exog, self.variables, positional)
        source = panel.like_fitted(source, self.parts[0].source, self.calendar)
        return source if self.lags is None else self.lags.for_prediction(source, self.variables)

    def rows_of(
        self, source: Memory, weights: object = None, simulated: Indices | None = None
    ) -> Rows:
        """`new_rows`, for what `new_source` returns."""
        given, columns = self.parts[0].source.aliases, source.head.columns
        roles = (r for r in self.recipe.effect_roles if r in given or self.roles[r] in columns)
        named = {role: self.roles[role] for role in roles}
        rows = prediction.new_rows(self.reader, source, weights, named, simulated)
        if self.statistic.absorbed is not None:
            rows = prediction.without_unidentified(rows, self.statistic.absorbed.dummies)
        if weights is not None or not self.weighted:
            return rows
        usual = np.full(len(rows.X), self.statistic.mean_weight)
        return replace(rows, weights=prediction.own_weights(source, self.recipe, usual))

    def rows_with(self, changes: Mapping[str, object], variables: Mapping[str, Values]) -> Rows:
        """Return rows of the design with some variables set to one value in every row.

        `variables` are the rows' own columns, as `subsample` gives them. Every term that reads a
        changed variable is computed afresh, with the levels and transforms of the fit.

        Examples
        --------
        >>> import bayesreg as br
        >>> data = {"y": [1.0, 3.0, 2.0], "x": [1, 2, 3], "z": [4, 0, 1]}
        >>> design = br.FlatModel.from_formula("y ~ x:z", data).design
        >>> design.rows_with({"z": 10}, data).X[:, 1]
        array([10., 20., 30.])
        """
        n = len(next(iter(variables.values())))
        changed = {name: [value] * n for name, value in changes.items()}
        return self.new_rows({**variables, **changed})

    def extend(
        self,
        new_data: object,
        *,
        weights: object = None,
        absorb: object = None,
        freq_weights: object = None,
    ) -> "Design":
        """Return the design of the old and new rows together, without reading the old ones."""
        refuse_nonlocal(self.nonlocals, "on new rows alone")
        if self.arrays is not None:
            new_data = self.arrays.to_update(new_data, self.recipe.all_factors[0].variables[0])
        source = inputs.open_source(new_data)
        weights = self._as_before(Role.WEIGHTS, weights, "weights")
        source = inputs.with_weights(source, weights)
        freq_weights = self._as_before(Role.FREQUENCIES, freq_weights, "freq_weights")
        source = inputs.with_weights(source, freq_weights, Role.FREQUENCIES)
        source = self._with_same_effects(source, absorb)
        source, lags = panel.like_fitted(source, self.parts[0].source, self.calendar), self.lags
        for role, name in self.roles.items():
            if role in CLUSTERS:
                source = source.with_column(role, self._as_before(role, None, "groups"), "groups")
            elif role in PANEL and role not in source.aliases:
                raise panel.absent_role(role, name, "as the old rows have")
        if lags is not None:
            if not isinstance(source, Memory):
                raise DataError("Lags cannot be taken chunk by chunk. Pass one frame in memory.")
            lags, source = lags.extend(source)
        *_, part, found = read(self.recipe, source, self.progress, self.layout)
        with np.errstate(all="ignore"):
            totals = self.totals.merge(found.totals)
        return replace(self, totals=totals, parts=(*self.parts, part), lags=lags)

    def _with_same_effects(self, source: Source, absorb: object) -> Source:
        """Give new rows their absorbed levels or groups."""
        if absorb is not None and self.recipe.absorbs:
            source = with_absorbed(source, absorb)
            names = [source.roles.get(role) for role in self.recipe.effect_roles]
            reordered = names != self.effect_columns and set(names) == set(self.effect_columns)
            if source.absorbed != self.recipe.absorbed or reordered:
                raise DataError(
                    f"The first fit absorbed {self.absorbed}, and so must the new rows."
                )
            return source
        for role in self.recipe.effect_roles or [Role.ABSORBED]:
            column = self._as_before(role, absorb, "absorb")
            source = inputs.with_grouping(source, role, column, "absorb")
        return source

    def _as_before(self, role: Role, given: object, argument: str) -> object:
        """Return the new rows' weights or groups: as given, or by the name used before."""
        needed = role in self.recipe.keys
        if given is not None and not needed:
            raise DataError(f"The first fit had no {argument}, so new rows cannot have them.")
        column = self.parts[0].source.aliases.get(role) if given is None else given
        if needed and column is None:
            raise DataError(
                f"The first fit was given {argument} as values, so pass {argument}= for the new "
                "rows too, or fit with the name of a column."
            )
        return column

    def select(self, term_names: Iterable[str], formula: str | None = None) -> "Design":
        """Return the same rows with only the intercept and these terms, each coded as here."""
        by_name = {term_name(term): term for term in self.layout.columns}
        chosen = {self._constant_term}
        for name in term_names:
            if name not in by_name:
                raise FormulaError(f"The model has no term {name!r}.{suggest(name, by_name)}")
            chosen.add(by_name[name])
        layout, ones = self.layout.only(chosen), int(self.layout.has_intercept)
        kept = [j - ones for term in layout.columns if term for j in self.layout.columns[term]]
        assert isinstance(self.totals.moments, Pooled | Within | Crossed)
        totals = replace(self.totals, moments=self.totals.moments.select(kept))
        if formula is None and self.formula is not None:
            formula = self._formula_of(layout)
        return replace(self, formula=formula, layout=layout, totals=totals)

    def explaining(self, layout: Layout, name: str) -> "Design":
        """Return the same rows and columns, with a column of another layout as the response."""
        terms = tuple(term for term in self.recipe.terms if not term or term in self.layout.columns)
        explained = Explained(name, layout, self.recipe.codings)
        recipe = replace(self.recipe, terms=terms, explained=explained)
        formula = f"{name} ~ {self._formula_of(self.layout).rpartition(' ~ ')[2]}"
        return replace(self, formula=formula, recipe=recipe)._read_again(self.parts[0].source)

    def _formula_of(self, layout: Layout) -> str:
        texts = {factor.name: factor.text for factor in self.recipe.factors}
        terms = [":".join(texts[name] for name in term) for term in layout.columns if term]
        if () not in self.recipe.terms:
            terms.insert(0, "0")
        return f"{self.recipe.all_factors[0].text} ~ {' + '.join(terms) or '1'}"


def _load(state: bytes) -> Design:
    return Design(**pickle.loads(state))
