"""The plain columns that a pass reads, and the roles that a column can play in a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices
from bayesreg.design.data.values import Values, factorize, is_plain

_SLICE_CELLS = 3 * 2**18
_SLICE_ROWS = 2**16


class Role(StrEnum):
    """What a column says about each row. A table holds it under this key, beside the variables."""

    #: The row's precision, relative to the others.
    WEIGHTS = "(weights)"
    #: How many identical observations it stands for.
    FREQUENCIES = "(frequencies)"
    #: Its level of a column whose fixed effects are absorbed, alone or crossed with others.
    ABSORBED = "(absorbed)"
    vars().update({f"ABSORBED_{j}": f"(absorbed {j})" for j in range(2, 17)})
    #: The group whose random intercept it shares.
    GROUP = "(group)"
    #: Its cluster, within which a sandwich covariance lets errors be correlated.
    CLUSTER = "(cluster)"
    SECOND_CLUSTER = "(second cluster)"
    #: When it was observed.
    TIME = "(time)"
    #: The firm, person or country that a panel follows through time.
    UNIT = "(unit)"


CLUSTERS = (Role.CLUSTER, Role.SECOND_CLUSTER)
ABSORBED = tuple(role for role in Role if role.name.startswith("ABSORBED"))
GROUPINGS = (*ABSORBED, Role.GROUP, *CLUSTERS)
PANEL = (Role.TIME, Role.UNIT)


@dataclass(frozen=True)
class Table:
    """Plain columns of equal length, of which only the rows in `selection` count."""

    columns: dict[str, Values]
    index: pd.Index
    selection: Indices | None = None
    start: int = 0  # the position of its first row in the whole input
    place: str = ""  # such as "chunk 3", for messages
    complete: set[str] = field(default_factory=set)  # columns known to be finite throughout
    _coded: dict[str, tuple[Indices, pd.Index]] = field(default_factory=dict)
    advance: Callable[[float], object] | None = None  # moves a progress bar by so many rows
    may_shuffle: bool = False  # a later pass may give the source's rows in another order

    def __len__(self) -> int:
        return len(self.index if self.selection is None else self.selection)

    def locate(self, rows: slice | Indices) -> slice | Indices:
        """Return where some of the selected rows are in the columns."""
        return rows if self.selection is None else self.selection[rows]

    def take(self, rows: slice | Indices) -> "Table":
        """Return some of the selected rows."""
        at = self.locate(rows)
        columns = {name: values[at] for name, values in self.columns.items()}
        start = self.start + (rows.start if isinstance(rows, slice) else 0)
        coded = {name: (codes[at], labels) for name, (codes, labels) in self._coded.items()}
        return Table(columns, self.index[at], None, start, self.place, self.complete, coded)

    def slices(self, computed: int | None) -> Iterator[slice]:
        """Cut the rows into runs short enough that a copy of one costs little memory.

        Longer runs are quicker, and will do where contiguous floats are only viewed and few columns
        are `computed` from them. None says that the rows will be copied.
        """
        step = min(_SLICE_ROWS, max(2048, _SLICE_CELLS // max(1, len(self.columns))))
        if computed is not None and self.selection is None:
            copies = computed + sum(not is_plain(values) for values in self.columns.values())
            if 4 * copies <= len(self.columns):
                step = min(_SLICE_ROWS * (2 if copies else 4), 4 * step)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def coded(self, name: str) -> tuple[Indices, pd.Index]:
        """Return a column's codes and labels. Slices taken afterwards share the labels."""
        if name not in self._coded:
            shown = "The grouping factor" if name in GROUPINGS else name
            values = self.columns[name]
            codes, labels = factorize(values, shown)
            if name == Role.TIME and isinstance(values, pd.Categorical) and values.ordered:
                labels = pd.CategoricalIndex(labels, dtype=values.dtype)
            self._coded[name] = codes, labels
        return self._coded[name]

    def crossed(self, names: Sequence[str]) -> tuple[Indices, pd.Index]:
        """`coded`, for the combinations of one or more columns that occur."""
        key = ":".join(names)
        if len(names) > 1 and key not in self._coded:
            codes, labels = zip(*map(self.coded, names), strict=True)
            complete = np.flatnonzero(np.min(codes, axis=0) >= 0)
            numbers = codes[0][complete]
            for own, levels in zip(codes[1:], labels[1:], strict=True):
                numbers = pd.factorize(numbers * len(levels) + own[complete])[0]
            combined, examples = (
                np.full(len(codes[0]), -1),
                np.empty(numbers.max(initial=-1) + 1, int),
            )
            combined[complete], examples[numbers] = numbers, complete
            self._coded[key] = combined, pd.MultiIndex(labels, [own[examples] for own in codes])
        return self.coded(key)
