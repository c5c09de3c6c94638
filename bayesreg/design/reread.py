"""A further pass over rows that have been fitted, which checks that they are still the same."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from bayesreg._util.progress import Progress
from bayesreg.design.data.checksum import NO_ROWS, Checksum, table_checksum
from bayesreg.design.data.part import Part
from bayesreg.design.data.sources import merge_all
from bayesreg.design.data.table import Table
from bayesreg.design.rows import Reader, Rows
from bayesreg.exceptions import DataError

T = TypeVar("T")


def reread(
    reader: Reader,
    parts: Sequence[Part],
    function: Callable[[Rows, Table], T],
    merge: Callable[[T, T], T],
    keys: Sequence[str],
    progress: Progress,
    ordered: bool,
) -> T:
    """Merge `function` over all blocks, whose tables also have the columns `keys`.

    `ordered` says that the rows must come in the order of the first pass.
    """
    results, offset = [], 0
    for part in parts:
        job = _Reread(reader, function, merge, offset, None if part.source.streamed else part)
        wanted = tuple(dict.fromkeys([*reader.recipe.keys, *keys]))
        outcome = part.source.fold(wanted, job.visit, job.combine, progress, part.sizes)
        result, checksum = outcome or (None, NO_ROWS)
        part.verify(checksum, ordered)
        results.append(result)
        offset += sum(part.sizes)
    merged = merge_all(results, merge)
    if merged is None:
        raise DataError("The formula no longer keeps any row of the data. Fit again.")
    return merged


@dataclass(frozen=True)
class _Reread(Generic[T]):
    """One more pass, which fingerprints the rows as it goes. With Dask it runs on the workers."""

    reader: Reader
    function: Callable[[Rows, Table], T]
    merge: Callable[[T, T], T]
    offset: int
    whole: Part | None  # data in memory, which can be checked before they are used

    def visit(self, table: Table) -> tuple[T | None, Checksum]:
        checksum = table_checksum(table, self.reader.recipe.keys)
        if self.whole is not None:
            self.whole.verify(checksum)

        def results() -> Iterator[T]:
            for block, raw in self.reader.blocks(table, self.offset):
                yield self.function(block, raw)
                if table.advance:
                    table.advance(len(raw))

        return merge_all(results(), self.merge), checksum

    def combine(
        self, left: tuple[T | None, Checksum], right: tuple[T | None, Checksum]
    ) -> tuple[T | None, Checksum]:
        return merge_all([left[0], right[0]], self.merge), left[1].merge(right[1])
