"""The README and the manual run, and print what they say they print."""

import contextlib
import io

import matplotlib.pyplot as plt
import pytest
from markdown_examples import ROOT, examples, trimmed

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run(page):
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example.code, str(page), "exec"), namespace)
        plt.close("all")
        if example.output is not None:
            assert trimmed(printed.getvalue()) == trimmed(example.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")  # pandas fits frames to the terminal
    plt.switch_backend("Agg")
    run(page)


def test_stale_output_is_caught(tmp_path):
    page = tmp_path / "page.md"
    template = "```python\nx = 2\n```\nThen\n```python\nprint(x)\n```\n\n```text\n{} \n```\n"
    page.write_text(template.format(2))
    run(page)
    page.write_text(template.format(3))
    with pytest.raises(AssertionError):
        run(page)
