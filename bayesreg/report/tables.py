"""Lay out a summary as statsmodels does, in text, HTML, LaTeX and CSV.

The objects are statsmodels' own kinds, so code written for them works. The rendering is ours,
since theirs leaves `<` unescaped, cuts long names and fails on tables of unequal width.
"""

import math
from collections.abc import Sequence
from html import escape
from itertools import zip_longest

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, table

from bayesreg._util.text import printable, width
from bayesreg.report.escaping import csv_field, escape_latex

_USUAL, _WIDEST = 78, 80  # columns of text; statsmodels uses the first
_GUTTER = "   "
_NO_MATH = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'  # or Jupyter typesets $...$


def format_number(value: float) -> str:
    """A number to four significant digits, or to the unit between 1,000 and ten million.

    Examples
    --------
    >>> [format_number(x) for x in (0.091, -17105.17, 3.92e-40, 0, float("inf"))]
    ['0.09100', '-17105', '3.920e-40', '0', 'inf']
    """
    if value == 0:
        return "0"
    scientific = f"{value:.3e}"
    if not math.isfinite(value):
        return scientific
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(0, 3 - exponent)}f}" if -4 <= exponent < 7 else scientific


def build_summary(
    title: str,
    facts: Sequence[tuple[str, str]],
    lines: Sequence[tuple[str, str]],
    tables: Sequence[pd.DataFrame],
    notes: Sequence[str],
) -> "Summary":
    """Assemble a summary.

    Parameters
    ----------
    title : str
    facts : sequence of (label, value)
        Short items for the header. The first half goes on the left.
    lines : sequence of (label, value)
        Longer items, each across the whole width under the facts.
    tables : sequence of DataFrame
        Numbers. Headings that start with "Pr(" hold probabilities.
    notes : sequence of str
        Numbered paragraphs at the foot.

    Examples
    --------
    >>> frame = pd.DataFrame({"mean": [0.091], "Pr(>0)": [0.9999]}, index=["educ"])
    >>> build_summary("Title", [("Rows", "935")], [], [frame], []).tables[1].data
    [['', 'mean', 'Pr(>0)'], ['educ', '0.09100', '1.000']]
    """
    items = [[printable(k).removesuffix(":") + ":", printable(v)] for k, v in (*facts, *lines)]
    half, count = (len(facts) + 1) // 2, len(facts)
    rows = [a + b for a, b in zip_longest(items[:half], items[half:count], fillvalue=["", ""])]
    rows += items[count:]
    result = Summary()
    result.tables = [_Header(rows, title=printable(title)), *map(_numbers, tables)]
    if notes:
        numbered = (f"[{n}] {printable(note)}" for n, note in enumerate(notes, start=1))
        result.add_extra_txt(["Notes:", *numbered])
    return result


class Summary(summary.Summary):  # type: ignore[misc]
    """A statsmodels `Summary`: the header and the tables are in `tables`."""

    def as_text(self) -> str:
        """The summary as it prints."""
        grids = [part for part in self.tables if isinstance(part, _Numbers)]
        span = max((grid.span() for grid in grids), default=_USUAL)
        lines: list[str] = []
        for part in self.tables:
            own = part.as_text(span=span) if isinstance(part, _Table) else part.as_text()
            block = own.split("\n")
            lines += block[1:] if lines and block[0] == lines[-1] else block  # share the rule
        notes = [line for note in self._notes() for line in _wrap(note, span)]
        return "\n".join([*lines, "", *notes] if notes else lines)

    def as_html(self) -> str:
        """The summary as a notebook shows it."""
        parts = [part.as_html() for part in self.tables]
        if self._notes():
            parts.append(_NO_MATH.format("<br/>".join(map(escape, self._notes()))))
        return "\n".join(parts)

    def as_latex(self) -> str:
        """The summary for a document that loads the booktabs package."""
        parts = [part.as_latex_tabular() for part in self.tables]
        parts += [rf"\noindent {escape_latex(note)}\par" for note in self._notes()]
        return "\n".join(parts) + "\n"

    def as_csv(self) -> str:
        """The summary for a spreadsheet, with every digit of the tables' numbers."""
        parts = [part.as_csv() for part in self.tables]
        return "\n".join([*parts, *map(csv_field, self._notes())]) + "\n"

    def __repr__(self) -> str:
        return self.as_text()

    def _notes(self) -> list[str]:
        return self.extra_txt.split("\n") if self.extra_txt else []


class _Number(str):
    """A number as shown, which remembers its other digits."""

    exact: str


class _Table(table.SimpleTable):  # type: ignore[misc]
    """What the two kinds of table share. statsmodels' format options are accepted and unused."""

    def cells(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in self.data]

    def as_csv(self, **options: object) -> str:
        rows = [[self.title], *self.data] if self.title else self.data
        return "\n".join(
            ",".join(c.exact if isinstance(c, _Number) else csv_field(str(c)) for c in row)
            for row in rows
        )

    def as_html(self, **options: object) -> str:
        caption = [f"<caption>{escape(self.title)}</caption>"] if self.title else []
        rows = [f"<tr>{row}</tr>" for row in self.html_rows()]
        whole = "\n".join(['<table class="simpletable">', *caption, *rows, "</table>"])
        return _NO_MATH.format(whole)

    def as_latex_tabular(self, center: bool = True, **options: object) -> str:
        columns, rows = self.latex_rows()
        lines = [rf"\begin{{tabular}}{{{columns}}}", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"] if center else lines)

    def __repr__(self) -> str:
        return str(self)


class _Header(_Table):
    """Rows of two short facts (four cells), then rows of one long one (two cells)."""

    def as_text(self, span: int = _USUAL, **options: object) -> str:
        rows = self.cells()
        indent = max((width(row[0]) for row in rows if len(row) == 2), default=0) + 1
        lines = [" " * ((span - width(self.title)) // 2) + self.title, "=" * span]
        for row in rows:
            if len(row) == 2:
                lines += _hang(row[0], row[1], indent, span)
                continue
            left = _justify(row[0], row[1], (span - len(_GUTTER)) // 2)
            both = left + _GUTTER + _justify(row[2], row[3], span - width(left + _GUTTER))
            if width(both.rstrip()) <= span:
                lines.append(both.rstrip())
            else:
                for label, value in (row[:2], row[2:]):
                    lines += _hang(label, value, width(label) + 1, span) if label else []
        return "\n".join([*lines, "=" * span] if rows else lines)

    def html_rows(self) -> list[str]:
        short = "<th>{}</th><td>{}</td>" * 2
        long = '<th>{}</th><td colspan="3" style="text-align: left">{}</td>'
        return [(long if len(r) == 2 else short).format(*map(escape, r)) for r in self.cells()]

    def latex_rows(self) -> tuple[str, list[str]]:
        rows = [rf"\multicolumn{{4}}{{c}}{{{escape_latex(self.title)}}} \\", r"\toprule"]
        for row in self.cells():
            cells = [escape_latex(cell) for cell in row]
            cells[::2] = [rf"\textbf{{{label}}}" for label in cells[::2]]
            if len(cells) == 2:
                cells[1] = rf"\multicolumn{{3}}{{p{{0.65\linewidth}}}}{{{cells[1]}}}"
            rows.append(" & ".join(cells) + r" \\")
        return "lrlr", rows


class _Numbers(_Table):
    """A row of headings, then a name and its numbers in each row."""

    def widths(self) -> list[int]:
        """What each column needs, with a space before each number."""
        names, *columns = (max(map(width, column)) for column in zip(*self.cells(), strict=True))
        return [names, *(needed + 1 for needed in columns)]

    def span(self) -> int:
        names, *columns = self.widths()
        return max(_USUAL, min(_WIDEST, names + sum(columns)), sum(columns))

    def as_text(self, span: int | None = None, **options: object) -> str:
        span = span or self.span()
        names, *columns = self.widths()
        # Columns are equal where there is room, and share what is left where there is not.
        equal = min(max([13, *columns]), (span - names) // max(1, len(columns)))
        if equal >= max(columns, default=0):
            columns = [equal] * len(columns)
        else:
            spare = max(0, span - names - sum(columns)) // len(columns)
            columns = [needed + spare for needed in columns]
        room = span - sum(columns)
        blocks = []
        for name, *cells in self.cells():
            numbers = "".join(" " * (n - width(c)) + c for c, n in zip(cells, columns, strict=True))
            # A name too long for the page gets a line of its own.
            stub = f"{name}\n{' ' * room}" if width(name) > room else name
            blocks.append(stub + " " * (room - width(name)) + numbers)
        return "\n".join(["=" * span, blocks[0], "-" * span, *blocks[1:], "=" * span])

    def html_rows(self) -> list[str]:
        headings, *rows = ([escape(cell) for cell in row] for row in self.cells())
        body = [f"<th>{row[0]}</th>" + "".join(f"<td>{c}</td>" for c in row[1:]) for row in rows]
        return ["".join(f"<th>{heading}</th>" for heading in headings), *body]

    def latex_rows(self) -> tuple[str, list[str]]:
        headings, *rows = ([escape_latex(cell) for cell in row] for row in self.cells())
        top = " & ".join(rf"\textbf{{{heading}}}" for heading in headings) + r" \\"
        body = [" & ".join(row) + r" \\" for row in rows]
        return "l" + "r" * (len(headings) - 1), [r"\toprule", top, r"\midrule", *body]


def _numbers(frame: pd.DataFrame) -> _Numbers:
    headings = [printable(str(heading)) for heading in frame.columns]
    styles = [
        ".0f" if dtype.kind in "iu" else ".3f" if heading.startswith(("Pr(", "R-hat")) else ""
        for heading, dtype in zip(headings, frame.dtypes, strict=True)
    ]
    values = frame.to_numpy(float, na_value=np.nan).tolist()
    rows = [
        [printable(str(name)), *map(_number, row, styles)]
        for name, row in zip(frame.index, values, strict=True)
    ]
    result = _Numbers(rows)
    result.insert(0, [printable(str(frame.index.name or "")), *headings], datatype="header")
    return result


def _number(value: float, style: str) -> _Number:
    shown = _Number(format(value, style) if style else format_number(value))
    shown.exact = repr(value).removesuffix(".0")
    return shown


def _justify(label: str, value: str, span: int) -> str:
    return label + " " * max(1, span - width(label) - width(value)) + value


def _hang(label: str, value: str, indent: int, span: int) -> list[str]:
    first, *rest = _wrap(value, span - indent)
    return [label + " " * (indent - width(label)) + first, *(" " * indent + line for line in rest)]


def _wrap(text: str, span: int) -> list[str]:
    """Break at spaces only. textwrap would miscount wide characters."""
    first, *words = text.split(" ")
    lines = [first]
    for word in words:
        if width(lines[-1]) + 1 + width(word) <= span:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines
