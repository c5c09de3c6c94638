"""The progress bar for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

from bayesreg.exceptions import BayesRegError

Progress: TypeAlias = bool | Literal["auto"]

_PATIENCE = 2.0  # seconds before an "auto" bar appears


def check_progress(progress: object) -> None:
    """Refuse anything but True, False and "auto"."""
    if not (isinstance(progress, bool) or progress == "auto"):
        raise BayesRegError(f'progress must be True, False or "auto", not {progress!r}.')


@contextmanager
def progress_bar(
    progress: Progress, label: str, total: float | None = None, unit: str = "it"
) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar; "auto" shows it only where someone watches."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if progress is False or (progress == "auto" and not watched):
        yield lambda _: None
        return
    # The text bar, since the notebook widget warns wherever ipywidgets is absent.
    from tqdm import tqdm

    delay = _PATIENCE if progress == "auto" else 0.0
    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, delay=delay, leave=False) as bar:
        yield bar.update
