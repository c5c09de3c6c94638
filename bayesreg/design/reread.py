"""A further pass over rows that have been fitted, which checks that they are still the same."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bayesreg._util.progress import Progress
from bayesreg.design.data.checksum import NO_ROWS, Checksum, table_checksum
from bayesreg.design.data.sources import Fold, Source, merge_all
from bayesreg.design.data.table import Table
from bayesreg.design.rows import Reader, Rows
from bayesreg.exceptions import DataError

T = TypeVar("T")
_Checked = tuple[T | None, Checksum]


@dataclass
class Part:
    """A source that has been read, and how to recognise its rows."""

    source: Source
    sizes: tuple[int, ...]
    checksum: Checksum
    # Results without labels line up with the rest only if no pass, earlier or later, is shuffled.
    _shuffled: bool = False
    _order_used: bool = False

    def verify(self, checksum: Checksum, ordered: bool = False) -> None:
        """Refuse a later pass that saw other rows or, if it is `ordered`, another order."""
        shuffled = not self.checksum.matches(checksum)
        may_shuffle = self.source.may_shuffle
        if shuffled and not (may_shuffle and self.checksum.matches(checksum, any_order=True)):
            raise self._changed(checksum)
        shuffled, ordered = shuffled or self._shuffled, ordered or self._order_used
        if shuffled and ordered:
            raise DataError(
                "The source yields its rows in a different order on each pass, and this depends "
                "on their order. Sort the rows by a column that has no ties, or call .persist() "
                "on a Dask frame whose order is the one you mean. Then fit again."
            )
        self._shuffled, self._order_used = shuffled, ordered

    def _changed(self, checksum: Checksum) -> DataError:
        if not self.source.streamed:
            return DataError(
                "The data have been edited since the fit, and this needs them. Fit again."
            )
        return DataError(
            f"The source yielded different rows on a later pass ({checksum.rows:,} rows, after "
            f"{self.checksum.rows:,} at first). It must start afresh and give the same rows each "
            "time: seed any sampling, or call .persist() on a Dask frame."
        )


def reread(
    reader: Reader,
    parts: Sequence[Part],
    function: Callable[[Rows, Table], T],
    merge: Callable[[T, T], T],
    keys: Sequence[str],
    progress: Progress,
    ordered: bool,
) -> T:
    """Pass over fitted rows again, as `Design.fold` describes."""
    wanted = tuple(dict.fromkeys([*reader.recipe.keys, *keys]))

    def visit(offset: int, in_memory: Part | None, table: Table) -> _Checked[T]:
        checksum = table_checksum(table, reader.recipe.keys)
        if in_memory is not None:  # these rows can be checked before they are used
            in_memory.verify(checksum)
        return merge_all(itertools.starmap(function, reader.blocks(table, offset)), merge), checksum

    def combine(a: _Checked[T], b: _Checked[T]) -> _Checked[T]:
        return merge_all([a[0], b[0]], merge), a[1].merge(b[1])

    results, offset = [], 0
    for part in parts:
        visit_part = partial(visit, offset, None if part.source.streamed else part)
        outcome = part.source.fold(Fold(wanted, visit_part, combine, progress, part.sizes))
        result, checksum = outcome or (None, NO_ROWS)
        part.verify(checksum, ordered)
        results.append(result)
        offset += sum(part.sizes)
    if (merged := merge_all(results, merge)) is None:
        raise DataError("The formula no longer keeps any row of the data. Fit again.")
    return merged
