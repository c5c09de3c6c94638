"""A Dask frame as a source: partitions are visited and merged where they are, in a tree."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar, cast

import pandas as pd

from bayesreg._util.progress import progress_bar
from bayesreg._util.threads import one_blas_thread
from bayesreg.design.data.frame import Frame
from bayesreg.design.data.sources import Fold, Source, merge_all, visit_chunk
from bayesreg.exceptions import DataError

T = TypeVar("T")

_FAN_IN = 4  # results that one task merges
_FIRST_LABELS = 256  # of each partition, to see whether its index starts afresh


class Partitions(Source):
    """A Dask frame, computed by whichever scheduler or cluster is current."""

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns"):
            raise DataError(f"Expected a Dask DataFrame, not a Dask {type(frame).__name__}.")
        super().__init__(Frame(frame._meta))
        self._frame = frame.copy()
        self.may_shuffle = not all(map(_keeps_order, frame.expr.walk()))
        self._restarts = False  # a filter hides that each partition's index began at 0

    def fold(self, job: Fold[T]) -> T | None:
        from dask.delayed import delayed

        # The workers are sent `leaf` and `branch`, which therefore must not refer to `self`.
        names, renumber, shuffles = self.lookup(job.keys), self._restarts, self.may_shuffle

        def leaf(partition: pd.DataFrame, number: int, start: int) -> tuple[T | None, list[int]]:
            frame = Frame(partition.reset_index(drop=True) if renumber else partition)
            result = visit_chunk(frame, names, job.visit, start, f"partition {number}", shuffles)
            return result, _row_numbers(partition.index)

        def branch(*outcomes: tuple[T | None, list[int]]) -> tuple[T | None, list[int]]:
            results, labels = zip(*outcomes, strict=True)
            return merge_all(results, job.merge), list(itertools.chain(*labels))

        # Selecting columns lets Dask leave the others unread.
        used = set(names.values())
        partitions = _delayed(self._frame[[c for c in self._frame.columns if str(c) in used]])
        starts = itertools.chain(itertools.accumulate(job.sizes, initial=0), itertools.repeat(0))
        visit, merge = delayed(leaf, pure=False), delayed(branch, pure=False)
        level = leaves = [visit(part, i, next(starts)) for i, part in enumerate(partitions)]
        while len(level) > 1:
            level = [merge(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        with progress_bar(job.progress, "Reading", len(leaves), " partitions") as advance:
            result, labels = _compute(level[0], leaves, advance)
        self._restarts |= len(set(labels)) < len(labels)
        return cast("T | None", result)


def _row_numbers(index: pd.Index) -> list[int]:
    """A partition's first labels, if they may be row numbers."""
    counts = index.name is None and index.dtype.kind == "i" and index.is_monotonic_increasing
    return index[:_FIRST_LABELS].tolist() if counts and index.is_unique else []


def _keeps_order(step: object) -> bool:
    """Tell whether a step of Dask's plan is known to give its rows in one order."""
    kinds = {kind.__name__ for kind in type(step).__mro__}
    return not kinds.isdisjoint({"FromPandas", "ReadParquet", "Elemwise", "Filter"})


def _delayed(frame: Any) -> list[Any]:
    """The partitions that the user sees.

    These are the steps of Dask's optimiser but for the one that joins Parquet partitions, which
    would renumber them and put several indexes that start at 0 into one.
    """
    plan = frame.expr.simplify().lower_completely().simplify().fuse()
    return list(type(frame)(plan).to_delayed(optimize_graph=False))


def _compute(root: Any, leaves: Sequence[Any], advance: Callable[[float], object]) -> Any:
    """Compute the root of the tree, and advance the bar as each leaf is done."""
    from dask.base import get_scheduler
    from dask.callbacks import Callback
    from dask.delayed import delayed

    scheduler = get_scheduler(collections=[root])  # type: ignore[no-untyped-call]
    client: Any = getattr(scheduler, "__self__", None)
    if not hasattr(client, "compute"):
        keys = {leaf.key for leaf in leaves}
        watcher: Any = Callback
        hooks = watcher(posttask=lambda key, *_: advance(key in keys))
        # Partitions already run side by side, and a limit set here lasts for all of them.
        with one_blas_thread() if len(leaves) > 1 else nullcontext():
            return root.compute(callbacks=[*watcher.active, hooks._callback], optimize_graph=False)

    from distributed import as_completed

    # Waiting on the leaves themselves would keep all their results in the workers' memory.
    signals = [delayed(lambda _: None, pure=False)(leaf) for leaf in leaves]
    answer, *futures = client.compute([root, *signals], optimize_graph=False)
    try:
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            if future.status == "error":
                future.result()
            advance(1)
        return answer.result()
    finally:
        client.cancel([answer, *futures])
