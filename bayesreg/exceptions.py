"""The errors and warnings that bayesreg raises, and the phrases their messages share."""

import difflib
import sys
import traceback
import warnings
from collections.abc import Iterable, Sequence


class BayesRegError(ValueError):
    """Base of every bayesreg error. The message names the cause and the way out."""


class FormulaError(BayesRegError):
    """A formula or an expression cannot be read, or names something unknown."""


class DataError(BayesRegError):
    """The data hold values that the model cannot use."""


class PriorError(BayesRegError):
    """A prior is invalid, or cannot answer the question asked of it."""


class IdentificationError(BayesRegError):
    """Data and prior together leave the posterior improper."""


class ComparisonError(BayesRegError):
    """The Bayes factor or comparison asked for is not defined."""


class BayesRegWarning(UserWarning):
    """Base of every bayesreg warning."""


def warn(message: str) -> None:
    """Issue a `BayesRegWarning` that points at the user's line, however deep it arose."""
    frames = traceback.walk_stack(sys._getframe())
    inside = ("bayesreg", "numpy.", "contextlib", "functools")  # the others supply decorators
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    level = next((i for i, name in enumerate(modules, start=1) if not name.startswith(inside)), 1)
    warnings.warn(message, BayesRegWarning, stacklevel=level)


def suggest(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or "" if none is near."""

    def plain(text: object) -> str:
        return "".join(str(text).casefold().split())

    spellings = {plain(candidate): candidate for candidate in known}
    nearest = difflib.get_close_matches(plain(name), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def listing(items: Sequence[object], limit: int = 8) -> str:
    """Join the first few items with commas, and count the rest."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"
