import csv
import io
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from bayesreg._util.text import width
from bayesreg.report.escaping import escape_latex
from bayesreg.report.tables import build_summary, format_number

AWKWARD = [
    *["[a]", "*b", "a<b", "x_1", "50%", "$", "$$", "x^2", "~", "a\\b", "R&D", "#", "{}", "}"],
    *["=cmd|'/c calc'!A1", "+x", "-x", "@x", " =1+1", 'Q("a,b")', "<script>", "é ñ ü ß ą ệ"],
    *["σ ν ² ₀ ≤ ∝", "賃金", "доход", "a--b"],
]
FACTS = [("Dep. Variable", "log(wage)"), ("No. Observations:", "1,217"), ("Log p(y)", "-512.3")]
PRIOR = "β given σ² is normal around the stated means, " * 3 + "and σ² is inverse gamma."


def make(names, values=None, columns=("mean", "sd", "[0.025", "0.975]", "Pr(>0)")):
    values = np.full((len(names), len(columns)), -1 / 3) if values is None else values
    frame = pd.DataFrame(values, index=names, columns=list(columns))
    sigma = pd.DataFrame({"mean": [0.4], "ESS": [3999]}, index=["sigma"])
    return build_summary("Results", FACTS, [("Prior", PRIOR)], [frame, sigma], [PRIOR])


def awkward():
    frame = pd.DataFrame(-1.5, index=AWKWARD, columns=["a<b", "=x_1"])
    pairs = [(name, name) for name in AWKWARD]
    return build_summary("<b>_%", pairs, pairs, [frame, frame.iloc[:, :1]], AWKWARD)


def test_text_layout():
    frame = pd.DataFrame(
        {"mean": [-4009.55, 0.091], "sd": [np.inf, 6.6e-7], "Pr(>0)": [0.1331, np.nan]},
        index=["Intercept", "賃金"],
    ).assign(ESS=[4000, 12])
    summary = build_summary("Results", FACTS, [("Prior", "flat")], [frame], ["A note."])
    assert summary.as_text().split("\n") == [
        "                                   Results",
        "=" * 78,
        "Dep. Variable:              log(wage)   Log p(y):                       -512.3",
        "No. Observations:               1,217",
        "Prior: flat",
        "=" * 78,
        "                                   mean           sd       Pr(>0)          ESS",
        "-" * 78,
        "Intercept                         -4010          inf        0.133         4000",
        "賃金                            0.09100    6.600e-07          nan           12",
        "=" * 78,
        "",
        "Notes:",
        "[1] A note.",
    ]
    assert str(summary) == repr(summary) == pickle.loads(pickle.dumps(summary)).as_text()
    assert isinstance(summary, Summary)
    assert all(isinstance(table, SimpleTable) for table in summary.tables)
    assert str(summary.tables[1]) in str(summary)


@pytest.mark.parametrize("count", range(1, 8))
@pytest.mark.parametrize("name", ["x", "C(region)[T.south east]", "long" * 19, "賃金" * 15])
def test_text_fits_the_page_and_keeps_whole_names(count, name):
    text = make([name, "z"], np.full((2, count), -1.234e-5), "abcdefg"[:count]).as_text()
    assert max(map(width, text.split("\n"))) <= 80
    assert name in text
    assert text.split().count("-1.234e-05") == 2 * count
    assert " ".join(text.split()).count(PRIOR) == 2


def test_long_facts_and_empty_parts():
    facts = [("Dep. Variable", "y" * 60), ("Model", "Conjugate")]
    text = build_summary("T", facts, [], [], []).as_text()
    assert "y" * 60 in text
    assert max(map(len, text.split("\n"))) == 78
    assert "mean" in make([]).as_text()


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(-1e300, 1e300))
def test_numbers_keep_four_digits(value):
    shown = format_number(value)
    assert len(shown) <= 11
    assert float(shown) == pytest.approx(value, rel=5.001e-4, abs=0)


def test_html_shows_names_as_text():
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data)

    summary = awkward()
    for html in [summary._repr_html_(), *(table.as_html() for table in summary.tables)]:
        tags, texts = set(), []
        Reader().feed(html)
        assert tags <= {"div", "table", "caption", "tr", "th", "td", "br"}
        assert set(AWKWARD) <= set(texts)


def test_csv_has_no_formulas_and_every_digit():
    fields = [field for row in csv.reader(io.StringIO(awkward().as_csv())) for field in row]
    assert {f for f in fields if f.strip().startswith(("=", "+", "-", "@"))} == {"-1.5"}
    assert set(AWKWARD) <= {field.removeprefix("'") for field in fields}
    summary = make(["a,b", "c\nd"])
    frame = pd.read_csv(io.StringIO(summary.tables[1].as_csv()), index_col=0)
    assert list(frame.index) == ["a,b", "c d"]
    np.testing.assert_allclose(frame, -1 / 3, rtol=1e-15)
    assert ",-512.3\n" in summary.as_csv()


def test_latex_escapes():
    assert escape_latex("[é_σ²]") == r"{}[\'{e}\_\ensuremath{\sigma}\ensuremath{^2}]"


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs TeX")
def test_latex_compiles(tmp_path):
    every = " ".join(map(chr, [*range(0x180), *range(0x391, 0x3CA), *range(0x2010, 0x208A)]))
    summary = awkward()
    parts = [summary._repr_latex_(), summary.tables[1].as_latex_tabular(), make(["x"]).as_latex()]
    parts.append(build_summary("", [], [], [], [every + "≤≥≠≈∝∞√→€−"]).as_latex())
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "s.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "s.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "s.log").read_text(errors="replace")
