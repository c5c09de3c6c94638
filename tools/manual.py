"""The Python examples in the README and the manual, with the output and figure under each.

`python -m tools.manual` runs them and rewrites those outputs and figures; name pages to do fewer.
"""

import contextlib
import io
import os
import re
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*/*.md")])]
_EXAMPLE = re.compile(
    r"^(?P<indent> *)```python\n(?P<code>.*?)^ *``` *\n"
    r"(?:\s*?^ *```text\n(?P<output>.*?)^ *``` *\n)?"
    r"(?:\s*?^ *!\[[^]]*\]\((?P<figure>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


class Example(NamedTuple):
    code: str  # padded with blank lines, so that tracebacks give the page's line numbers
    output: str | None
    figure: Path | None


def examples(page):
    text = page.read_text(encoding="utf-8")
    for found in _EXAMPLE.finditer(text):
        code = "\n" * text.count("\n", 0, found.start("code")) + textwrap.dedent(found["code"])
        output = found["output"] and re.sub(f"(?m)^{found['indent']}", "", found["output"])
        yield Example(code, output, found["figure"] and page.parent / found["figure"])


def trimmed(output):
    return [line.rstrip() for line in output.rstrip().splitlines()]


def run(page):
    """Yield each example with what it prints, and the last figure that it draws."""
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            exec(compile(example.code, str(page), "exec"), namespace)
        yield example, printed.getvalue(), plt.gcf() if plt.get_fignums() else None
        plt.close("all")


def refresh(page):
    outputs = []
    for example, printed, figure in run(page):
        outputs.append("".join(f"{line}\n" for line in trimmed(printed)))
        if example.figure:
            example.figure.parent.mkdir(exist_ok=True)
            figure.savefig(example.figure, dpi=90, metadata={"Software": None})
    text = page.read_text(encoding="utf-8")
    for found, output in reversed(list(zip(_EXAMPLE.finditer(text), outputs, strict=True))):
        if found["output"] is not None:
            start, end = found.span("output")
            text = text[:start] + textwrap.indent(output, found["indent"]) + text[end:]
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    os.environ["COLUMNS"] = "80"  # pandas fits frames to the terminal
    pages = [Path(name).resolve() for name in sys.argv[1:]] or PAGES
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in pages:
            refresh(page)
