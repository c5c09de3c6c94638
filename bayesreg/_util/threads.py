"""Keeps BLAS on one thread through loops of moderate factorisations.

NumPy and SciPy each bring a BLAS with a thread pool of its own. Where calls alternate between
them, the idle pool spins on the cores that the other needs, and work takes up to ten times longer.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

# OpenBLAS has one setting for the whole process, and threadpoolctl lets only the thread that set a
# limit lift it. A second thread would also take the first one's limit for the user's setting.
_limiting = Lock()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context, or a decorator, that restores the user's setting afterwards.

    One caller at a time sets the limit and lifts it. Any other leaves the setting alone.
    """
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            # A pool already on one thread may be under a user's limit that ends before ours.
            threaded = [pool.filepath for pool in _pools().lib_controllers if pool.num_threads != 1]
            if threaded:
                stack.enter_context(_pools().select(filepath=threaded).limit(limits=1))
        yield


def threads_for(rows: int, columns: int) -> AbstractContextManager[None]:
    """One thread, unless the matrix is too small to start any or wide enough to repay them."""
    moderate = rows * columns**2 > 100_000 and columns < 1500
    return one_blas_thread() if moderate else nullcontext()
