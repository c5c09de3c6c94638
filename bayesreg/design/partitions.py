"""A Dask frame as a source: partitions are visited and merged where they are, in a tree."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from bayesreg.design.sources import Source, merge_all, visit_chunk
from bayesreg.design.table import Frame, Table
from bayesreg.exceptions import DataError
from bayesreg.progress import Progress, progress_bar

T = TypeVar("T")

_FAN_IN = 4


@dataclass(frozen=True)
class _Job(Generic[T]):
    """What a worker is sent."""

    names: dict[str, str]
    visit: Callable[[Table], T | None]
    merge: Callable[[T, T], T]

    def leaf(self, partition: Any, number: int, start: int) -> T | None:
        return visit_chunk(Frame(partition), self.names, self.visit, start, f"partition {number}")

    def branch(self, *results: T | None) -> T | None:
        return merge_all(results, self.merge)


class Partitions(Source):
    """A Dask frame, computed by whichever scheduler or cluster is current."""

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns"):
            raise DataError(f"Expected a Dask DataFrame, not a Dask {type(frame).__name__}.")
        super().__init__(Frame({name: [] for name in frame.columns}))
        self._frame = frame.copy()

    def fold(
        self,
        keys: Sequence[str],
        visit: Callable[[Table], T | None],
        merge: Callable[[T, T], T],
        progress: Progress,
        sizes: Sequence[int] = (),
    ) -> T | None:
        from dask.delayed import delayed

        job = _Job(self.lookup(keys), visit, merge)
        used = set(job.names.values())
        # Selecting columns lets Dask leave the others unread.
        partitions = self._frame[[c for c in self._frame.columns if str(c) in used]].to_delayed()
        starts = itertools.chain(itertools.accumulate(sizes, initial=0), itertools.repeat(0))
        leaf, branch = (delayed(partial(task), pure=False) for task in (job.leaf, job.branch))
        level = leaves = [leaf(part, i, next(starts)) for i, part in enumerate(partitions)]
        while len(level) > 1:
            level = [branch(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        with progress_bar(progress, "Reading", len(leaves), " partitions") as advance:
            result: T | None = _compute(level[0], leaves, advance)
        return result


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
        return root.compute(callbacks=[*watcher.active, hooks._callback], optimize_graph=False)

    from distributed import as_completed

    # Waiting on the leaves themselves would keep all their results in the workers' memory.
    signals = [delayed(_done, pure=False)(leaf) for leaf in leaves]
    answer, *futures = client.compute([root, *signals], optimize_graph=False)
    try:
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            if future.status == "error":
                future.result()
            advance(1)
        return answer.result()
    finally:
        client.cancel([answer, *futures])


def _done(_: object) -> None:
    return None
