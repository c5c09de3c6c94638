"""What every plot shares: the figure, its legend, and text that stays text.

Colours, fonts and sizes come from the user's matplotlib style. Series differ in dash or marker as
well as in colour, so that they can be told apart in greyscale. matplotlib loads on first use.
"""

import math
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesreg._util.text import printable
from bayesreg.exceptions import BayesRegError
from bayesreg.report.escaping import escape_latex

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = Any  # for annotations, without loading matplotlib

DASHES = ("-", "--", ":", "-.")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
MOST_SUBPLOTS = 16  # unless the user names more
_MOST_NAMED_SUBPLOTS = 100
_MOST_NAMED_ROWS = 300


def read_params(params: Any, most: float = _MOST_NAMED_SUBPLOTS) -> list[str]:
    """A plot's `params`, which is one name or several, as a list."""
    names = [params] if isinstance(params, str) or not np.iterable(params) else list(params)
    if not names or not all(isinstance(name, str) for name in names):
        raise BayesRegError(f"params must be a name or a list of names, not {params!r}.")
    if len(names) > most:
        raise BayesRegError(
            f"{len(names):,} subplots are too many for one figure. Name at most {most}, or use "
            "plot_coefficients(), which gives each a row."
        )
    return list(dict.fromkeys(names))


def percent(alpha: float) -> str:
    """The level of an interval that leaves out `alpha`, as in "95%"."""
    return f"{100 * (1 - alpha):g}%"


def pyplot() -> Any:
    """matplotlib's pyplot, or the command that installs it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Plots need matplotlib. Run pip install ".[plot]" in a clone of bayesreg, or '
            "pip install matplotlib."
        ) from error
    return plt


def ink() -> Any:
    """The style's colour for text, which stands out on a light or a dark background."""
    return pyplot().rcParams["text.color"]


def plain(text: object, width: int = 40, lines: int = 1) -> str:
    r"""Text that matplotlib prints as it is, on at most `lines` lines of `width` characters.

    What does not fit is cut from the middle, since levels of one factor differ at the end.

    Examples
    --------
    >>> print(plain("from $1 to $2"), plain("C(region)[T.south]", 15))
    from \$1 to \$2 C(regio….south]
    """
    whole, settings = printable(str(text)), pyplot().rcParams
    parts = textwrap.wrap(whole, width) if len(whole) > width and lines > 1 else [whole]
    *parts, last = [*parts[: lines - 1], " ".join(parts[lines - 1 :])]
    if len(last) > width:
        last = f"{last[: width // 2]}…{last[-((width - 1) // 2) :]}"
    parts += [last] if last else []
    if settings["text.usetex"]:
        return "\n".join(map(escape_latex, parts))
    return "\n".join(parts).replace("$", r"\$" if settings["text.parse_math"] else "$")


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows at heights 0, 1, ..., from the top down; every few, if they cannot all fit."""
    points = ax.get_position().height * ax.figure.bbox.height * 72 / ax.figure.dpi
    step = math.ceil(len(names) / max(points // (1.05 * _tick_size()), 1))
    ax.set_yticks(range(0, len(names), step), [plain(name) for name in names[::step]])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", which="minor", left=False, right=False)


def label_columns(ax: Axes, names: Sequence[str]) -> None:
    """Name the columns at 0, 1, ...; slanted if they are long, and every few if they are many."""
    points = ax.get_position().width * ax.figure.bbox.width * 72 / ax.figure.dpi
    room, longest = points / len(names) / _tick_size(), max(map(len, names))  # in ems
    slanted = longest > 4 and room < 0.7 * longest
    step = math.ceil((1.6 if slanted else 0.6 * longest + 0.3) / room)
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    shown = [plain(name, 24) for name in names[::step]]
    ax.set_xticks(range(0, len(names), step), shown, **(style if slanted else {}))
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.tick_params(axis="x", which="minor", bottom=False, top=False)


def few_ticks(ax: Axes) -> None:
    """Keep the numbers under a narrow subplot from running into each other."""
    ax.locator_params(axis="x", nbins=4 if ax.bbox.width / ax.figure.dpi < 4 else 6)
    ax.xaxis.set_major_formatter(tick)  # a shared exponent would collide with the label


def tick(value: float, _: float) -> str:
    """A number on an axis."""
    return plain(short(value, 12))


def short(value: float, digits: int = 4) -> str:
    """A number in few characters.

    Examples
    --------
    >>> [short(x) for x in (0.091, -17105.17, 2.5e8, 3e-7)]
    ['0.091', '−17105', '2.5e8', '3e−7']
    """
    if 1e3 <= abs(value) < 1e6:
        digits = max(digits, len(f"{abs(value):.0f}"))
    if value == 0 or 1e-4 <= abs(value) < 1e6 or not math.isfinite(value):
        return f"{value + 0.0:.{digits}g}".replace("-", "−")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}".replace("-", "−")


def _tick_size() -> float:
    from matplotlib.font_manager import FontProperties

    return FontProperties(size=pyplot().rcParams["ytick.labelsize"]).get_size_in_points()


class Canvas:
    """The subplots of one plot, on a new figure or on the caller's axes.

    Examples
    --------
    >>> canvas = Canvas.single(None, rows=2)
    >>> canvas.key("share", canvas.ax.barh([0, 1], [0.9, 0.2]))
    >>> label_rows(canvas.ax, ["educ", "iq"])
    >>> pyplot().close(canvas.finish())
    """

    def __init__(self, axes: Sequence[Axes], *, own: bool) -> None:
        self.axes, self.ax, self._own = list(axes), axes[0], own
        self.figure: Figure = self.ax.get_figure(root=True)  # type: ignore[assignment]
        self._keys: dict[str, Any] = {}

    @classmethod
    def single(cls, ax: Axes | None, *, rows: float | None = None) -> Self:
        """One subplot; with `rows`, as tall as that many lines of `label_rows` need."""
        plt = pyplot()
        if ax is not None:
            return cls._borrow(ax, 1)
        width, height = plt.rcParams["figure.figsize"]
        if rows is not None:
            height = 1.0 + min(rows, _MOST_NAMED_ROWS) * 1.5 * _tick_size() / 72
        return cls([plt.subplots(figsize=(width, height), layout="constrained")[1]], own=True)

    @classmethod
    def stack(cls, rows: Sequence[float], *, across: bool) -> Self:
        """Subplots with room for so many rows each, one above the other; or columns, `across`."""
        canvas = cls.single(None, rows=None if across else sum(rows) + 3 * len(rows) - 2)
        if len(rows) == 1:
            return canvas
        canvas.ax.remove()
        if across:
            return cls(canvas.figure.subplots(1, len(rows), width_ratios=rows), own=True)
        return cls(canvas.figure.subplots(len(rows), height_ratios=rows), own=True)

    @classmethod
    def grid(cls, ax: Any, count: int) -> Self:
        """`count` subplots, filled row by row. `ax` is None, or that many axes."""
        plt = pyplot()
        if ax is not None:
            return cls._borrow(ax, count)
        if count == 1:
            return cls.single(None)
        columns = min(math.ceil(math.sqrt(count)), 3 if count <= 15 else 4)
        rows, unit = math.ceil(count / columns), _tick_size() / 10
        width = max(plt.rcParams["figure.figsize"][0], 2.9 * unit * columns)
        figure = plt.figure(figsize=(width, (0.2 + 2 * rows) * unit), layout="constrained")
        cells = figure.add_gridspec(rows, columns, wspace=0.06, hspace=0.06)
        return cls([figure.add_subplot(cells[i]) for i in range(count)], own=True)

    @classmethod
    def _borrow(cls, ax: Any, count: int) -> Self:
        axes = list(ax) if isinstance(ax, list | tuple) else list(getattr(ax, "flat", [ax]))
        if not all(isinstance(one, pyplot().Axes) for one in axes):
            raise BayesRegError(
                f"ax must be matplotlib axes, as from fig, ax = plt.subplots(), not a "
                f"{type(ax).__name__}."
            )
        if len(axes) != count:
            raise BayesRegError(
                f"This plot has {count} panel(s), but ax has {len(axes)}. Pass as many axes as "
                "panels, name the parameters to draw, or leave ax out."
            )
        return cls(axes, own=False)

    def key(self, label: str, handle: Any) -> None:
        """Add a line to the legend, unless it is there."""
        self._keys.setdefault(label, handle)

    def finish(self, note: str = "") -> Figure:
        """Draw the legend, with `note` as its heading, and return the figure."""
        letters = int(self.figure.get_figwidth() * 110 / _tick_size())  # across the figure
        labels = [plain(label, min(letters - 10, 70), 3) for label in self._keys]
        handles, title = list(self._keys.values()), plain(note, letters, 3) or None
        if self._own and (labels or note):
            widest = max((len(line) for label in labels for line in label.split("\n")), default=0)
            columns = max(letters // (widest + 6), 1)
            place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns}
            legend = self.figure.legend(handles, labels, title=title, frameon=False, **place)
            inches = legend.get_window_extent().height / self.figure.dpi
            self.figure.set_figheight(self.figure.get_figheight() + inches)
        elif labels or note:
            title = plain(note, 30, 5) or None  # it lies over the plot
            self.ax.legend(handles, labels, title=title, fontsize="small", title_fontsize="small")
        self.figure._repr_mimebundle_ = partial(_show_once, self.figure)  # type: ignore[attr-defined]
        return self.figure


def _show_once(figure: Figure, **_: object) -> dict[str, Any]:
    """A notebook draws a cell's value, then every open figure. So close one that is the value."""
    if "inline" in pyplot().get_backend():
        pyplot().close(figure)
    return {}
