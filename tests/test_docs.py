"""The README and the manual run, and print and draw what they say they do."""

import pytest

from tools.manual import PAGES, run, trimmed

pytestmark = pytest.mark.slow


def check(page):
    for example, printed, figure in run(page):
        if example.output is not None:
            assert trimmed(printed) == trimmed(example.output)
        if example.figure is not None:
            assert figure is not None
            assert example.figure.exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")  # pandas fits frames to the terminal
    check(page)


def test_stale_output_is_caught(tmp_path):
    page = tmp_path / "page.md"
    template = "```python\nx = 2\n```\nThen\n```python\nprint(x)\n```\n\n```text\n{} \n```\n"
    page.write_text(template.format(2))
    check(page)
    page.write_text(template.format(3))
    with pytest.raises(AssertionError):
        check(page)
