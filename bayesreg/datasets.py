"""Small real data sets, so that every example and lesson runs offline."""

from pathlib import Path

import pandas as pd

from bayesreg._util.checks import check_choice

__all__ = ["describe", "load", "names"]

# A wheel carries data/ inside the package; a checkout has it one level up.
_PACKAGE = Path(__file__).resolve().parent
_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"
_INDEX = {"growth": "country"}  # labels stay out of the columns, so that `y ~ .` works


class _Text(str):
    """Text that a prompt or notebook shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def names() -> list[str]:
    """List the bundled data sets.

    Examples
    --------
    >>> names()[:3]
    ['attitude', 'card', 'castle']
    """
    return sorted(path.stem for path in _FOLDER.glob("*.csv"))


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set into a new frame.

    Parameters
    ----------
    name : str
        One of `names()`.

    Examples
    --------
    >>> load("wages")[["wage", "educ", "iq"]].head(2)
           wage  educ   iq
    0  4.436538    12   93
    1  3.729231    18  119
    """
    return pd.read_csv(_path(name, "csv"), index_col=_INDEX.get(name))


def describe(name: str) -> str:
    """Give a data set's source, its licence and the meaning of each column.

    Parameters
    ----------
    name : str
        One of `names()`.

    Examples
    --------
    >>> describe("houses").splitlines()[0]
    'houses: 546 houses sold in Windsor, Canada, from July to September 1987'
    """
    return _Text(_path(name, "txt").read_text(encoding="utf-8").rstrip())


def _path(name: str, extension: str) -> Path:
    check_choice("name", name, names())
    return _FOLDER / f"{name}.{extension}"
