"""Where rows come from. Every source folds a function over its tables, in data order."""

import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import cloudpickle
import pandas as pd

from bayesreg._util.progress import Progress, progress_bar
from bayesreg.design.data.frame import Frame, is_frame
from bayesreg.design.data.table import GROUPINGS, PANEL, Role, Table
from bayesreg.design.data.values import Values
from bayesreg.exceptions import BayesRegError, DataError

T = TypeVar("T")

_FEW_CELLS = 20_000  # which take less time to read than a progress bar takes to set up
ONE_SHOT = (
    "but the data are an iterator, which can be read only once. Pass a function that returns a "
    "fresh iterator, such as lambda: pd.read_csv(path, chunksize=100_000)."
)


def merge_all(items: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Merge items in order, skipping None.

    Like-sized neighbours merge first, so a result that grows is not copied for every item.
    """
    stack: list[T] = []
    for count, item in enumerate((item for item in items if item is not None), start=1):
        stack.append(item)
        while count % 2 == 0:
            stack[-2:] = [merge(*stack[-2:])]
            count //= 2
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0] if stack else None


class Fold(NamedTuple, Generic[T]):
    """One pass over a source: `visit` each table of the columns `keys`, and `merge` the results."""

    keys: Sequence[str]
    visit: Callable[[Table], T | None]
    merge: Callable[[T, T], T]
    progress: Progress
    sizes: Sequence[int] = ()  # the tables' lengths on an earlier pass
    #: Where passes that follow each other keep a table in memory, so that text is coded only once.
    tables: dict[tuple[str, ...], Table] | None = None


class Source(ABC):
    """Data that can be read as a sequence of tables: a frame in memory, chunks or partitions."""

    streamed = True
    repeatable = True
    may_shuffle = False  # a later pass may give the rows in another order

    def __init__(self, head: Frame) -> None:
        self.head = head  # the first rows, or all of them
        self.aliases: dict[str, str] = {}  # the column of each role that was given by name
        self.roles: dict[Role, str] = {}  # what messages call each role that holds labels
        self.absorbed: tuple[tuple[Role, ...], ...] = ()  # the columns of each absorbed factor

    def with_column(self, key: str, column: object, argument: str) -> Self:
        """Return this source with `column`, the value of `argument`, readable as `key`."""
        if not isinstance(column, str):
            raise DataError(
                f"With data in chunks or Dask, {argument} must be the name of a column. "
                "Add the values to the data as a column."
            )
        if not self.head.has(column):
            raise DataError(f"{argument}: {self.head.absent(column)}")
        return self._replace(aliases={**self.aliases, key: column})

    def with_roles(self, roles: Mapping[Role, str]) -> Self:
        """Return this source with these as the roles that a fit reads."""
        ordered = {role: roles[role] for role in (*GROUPINGS, *PANEL) if role in roles}
        return self._replace(roles=ordered)

    def with_absorbed(self, factors: tuple[tuple[Role, ...], ...]) -> Self:
        """Return this source with these as the absorbed factors."""
        return self._replace(absorbed=factors)

    def _replace(self, **changes: object) -> Self:
        source = object.__new__(type(self))
        vars(source).update(vars(self), **changes)
        return source

    def only(self, keys: Iterable[str]) -> Self:
        """Return this source without the columns that `keys` do not read."""
        return self._replace(head=self.head.only(set(self.lookup(keys).values())))

    def lookup(self, keys: Iterable[str]) -> dict[str, str]:
        """Map each key to the name of its column in the data."""
        return {key: self.aliases.get(key, key) for key in keys}

    @abstractmethod
    def fold(self, job: Fold[T]) -> T | None:
        """Make one pass over the rows, in their order."""


class Memory(Source):
    """A frame in memory, or the rows of it that `subset` picks."""

    streamed = False

    def __init__(self, data: object, subset: object = None) -> None:
        super().__init__(Frame(data))
        self.selection = None if subset is None else self.head.select(subset)
        self.attached: dict[str, Values] = {}

    def with_column(self, key: str, column: object, argument: str) -> Self:
        if isinstance(column, int) and str(column) in self.head.columns:
            column = str(column)
        if isinstance(column, str):
            others = {k: v for k, v in self.attached.items() if k != key}
            return super().with_column(key, column, argument)._replace(attached=others)
        values = self.head.align(column, argument, self.selection).copy()
        single = values.ndim == 2 and values.shape[1] == 1
        return self.with_values(key, values[:, 0] if single else values)

    def with_values(self, key: str, values: Values) -> Self:
        """Return this source with a plain column, one value for each row, readable as `key`."""
        return self._replace(attached={**self.attached, key: values})

    def table(self, keys: Sequence[str]) -> Table:
        """Return the columns `keys`."""
        columns = {
            key: self.attached[key] if key in self.attached else self.head.column(name)
            for key, name in self.lookup(keys).items()
        }
        return Table(columns, self.head.index, self.selection)

    def fold(self, job: Fold[T]) -> T | None:
        tables, keys = {} if job.tables is None else job.tables, tuple(job.keys)
        if keys not in tables:
            tables[keys] = self.table(keys)
        table = tables[keys]
        small = job.progress == "auto" and len(table) * len(job.keys) < _FEW_CELLS
        with progress_bar(not small and job.progress, "Reading", len(table), " rows") as advance:
            return job.visit(replace(table, advance=advance))


class Chunks(Source):
    """Frames from a function that starts afresh on each call, a list, or a one-shot iterator."""

    def __init__(self, chunks: object) -> None:
        self.repeatable = callable(chunks) or not isinstance(chunks, Iterator)
        self.may_shuffle = self.repeatable and not isinstance(chunks, list | tuple)
        chunks = list(chunks) if isinstance(chunks, list) else chunks
        frames = _frames(chunks)
        first = next((frame for frame in frames if frame[1].columns), None)
        if first is None:
            raise DataError("The data yielded no chunks. An iterator may have been used up.")
        super().__init__(first[1].top())
        # The first pass goes on from here, so that the source is opened once for it.
        self._begun = [itertools.chain(iter([first]), frames)]
        self._chunks = chunks if self.repeatable else None

    def only(self, keys: Iterable[str]) -> Self:
        source = super().only(keys)
        if isinstance(self._chunks, list | tuple | deque | ValuesView):
            source._chunks = [f.only(source.head.columns) for _, f in _frames(self._chunks)]
        return source

    def __getstate__(self) -> dict[str, object]:
        try:
            cloudpickle.dumps(self._chunks)
        except Exception:  # it holds an open connection, say; predictions do not need it
            return {**vars(self), "_begun": [], "_chunks": None}
        return {**vars(self), "_begun": []}

    def fold(self, job: Fold[T]) -> T | None:
        if not (self._begun or self.repeatable):
            raise DataError(f"This needs another pass over the rows, {ONE_SHOT}")
        if not self._begun and self._chunks is None:
            raise DataError("This needs the rows, whose source could not be pickled. Fit again.")
        frames = self._begun.pop() if self._begun else _frames(self._chunks)
        names = self.lookup(job.keys)

        def results(advance: Callable[[float], object]) -> Iterator[T | None]:
            start = 0
            for place, frame in frames:
                yield visit_chunk(frame, names, job.visit, start, place, self.may_shuffle)
                start += len(frame.index)
                advance(len(frame.index))

        with progress_bar(job.progress, "Reading", sum(job.sizes) or None, " rows") as advance:
            return merge_all(results(advance), job.merge)


def _frames(chunks: Any) -> Iterator[tuple[str, Frame]]:
    """Yield each chunk with its name, and close a reader that was opened here."""
    number = 1
    try:
        opened = chunks() if callable(chunks) else chunks
        ours = callable(chunks) and not is_frame(opened) and hasattr(opened, "close")
        with closing(opened) if ours else nullcontext():
            for chunk in [opened] if is_frame(opened) else opened:
                yield f"chunk {number}", chunk if isinstance(chunk, Frame) else Frame(chunk)
                number += 1
    except Exception as error:
        kind = "" if isinstance(error, BayesRegError) else f"{type(error).__name__}: "
        raise DataError(f"Reading chunk {number} failed. {kind}{error}") from error


def visit_chunk(
    frame: Frame,
    names: Mapping[str, str],
    visit: Callable[[Table], T | None],
    start: int,
    place: str,
    may_shuffle: bool,
) -> T | None:
    """Visit one chunk of a stream, whose first row has position `start`."""
    index = frame.index
    if isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1:
        index = pd.RangeIndex(start, start + len(index))  # it restarts in every chunk
    try:
        if not (len(index) and frame.columns):  # an empty chunk need not have the columns
            index, names = index[:0], {}
        columns = {key: frame.column(name) for key, name in names.items()}
        return visit(Table(columns, index, None, start, place, may_shuffle=may_shuffle))
    except BayesRegError as error:
        raise type(error)(f"In {place}: {error}") from error.__cause__
