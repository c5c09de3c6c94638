"""The progress bar for long work, and the clock for work whose length is not known."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread
from typing import Literal, TypeAlias

from bayesreg.exceptions import BayesRegError

Progress: TypeAlias = bool | Literal["auto"]

_PATIENCE = 2.0  # seconds before an "auto" bar appears
_WIDTH = 79  # of the line that the clock clears


def check_progress(progress: object) -> None:
    """Refuse anything but True, False and "auto"."""
    if not (isinstance(progress, bool) or progress == "auto"):
        raise BayesRegError(f'progress must be True, False or "auto", not {progress!r}.')


def _shown(progress: Progress) -> bool:
    """Whether to show anything, which "auto" does only where someone watches."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched if progress == "auto" else bool(progress)


class _Clock(Thread):
    """Writes the time that has passed, whenever no bar has been drawn for a while."""

    def __init__(self, label: str) -> None:
        super().__init__(daemon=True)
        self.label, self.done, self.last_bar = label, Event(), time.monotonic()

    def run(self) -> None:
        start, line = time.monotonic(), ""
        while not self.done.wait(_PATIENCE / 4):
            if time.monotonic() - self.last_bar >= _PATIENCE:
                line = f"{self.label}: {time.monotonic() - start:.0f} s"
                print(f"\r{line:{_WIDTH}}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{'':{_WIDTH}}\r", end="", file=sys.stderr, flush=True)


_running: ContextVar[_Clock | None] = ContextVar("clock", default=None)


@contextmanager
def elapsed_time(progress: Progress, label: str) -> Iterator[None]:
    """Show how long the work has run, once that is long. Work inside it shares the one clock."""
    if _running.get() is not None or not _shown(progress):
        yield
        return
    clock = _Clock(label)
    clock.start()
    token = _running.set(clock)
    try:
        yield
    finally:
        _running.reset(token)
        clock.done.set()
        clock.join()


@contextmanager
def progress_bar(
    progress: Progress, label: str, total: float | None = None, unit: str = "it"
) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar."""
    if not _shown(progress):
        yield lambda _: None
        return
    # The text bar, since the notebook widget warns wherever ipywidgets is absent. All bars share
    # one line, since a notebook cannot move the cursor up.
    from tqdm import tqdm

    delay = _PATIENCE if progress == "auto" else 0.0
    bar = tqdm(None, label, total, leave=False, unit=unit, unit_scale=True, delay=delay, position=0)
    with bar, elapsed_time(progress, label):
        clock = _running.get()

        def advance(amount: float) -> None:
            if bar.update(amount) and clock is not None:
                clock.last_bar = time.monotonic()

        yield advance
