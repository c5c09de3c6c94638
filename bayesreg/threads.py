"""Keeps BLAS on one thread through loops of moderate factorisations.

NumPy and SciPy each bring a BLAS with a thread pool of its own. Where calls alternate between
them, the idle pool spins on the cores that the other needs, and work takes up to ten times longer.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

_lock, _limit = Lock(), ExitStack()
_users = 0  # the setting is the whole process's, so the last thread to leave restores it


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context, or a decorator, that restores the user's setting afterwards."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


def threads_for(rows: int, columns: int) -> AbstractContextManager[None]:
    """One thread, unless the matrix is too small to start any or wide enough to repay them."""
    moderate = rows * columns**2 > 100_000 and columns < 1500
    return one_blas_thread() if moderate else nullcontext()
