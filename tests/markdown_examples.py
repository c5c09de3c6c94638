"""Find the Python examples in a Markdown page, each with the output shown under it."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
_FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *``` *$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    code: str  # padded with blank lines, so that tracebacks give the page's line numbers
    output: str | None


def examples(page):
    text = page.read_text(encoding="utf-8")
    blocks = list(_FENCE.finditer(text))
    for block, after in zip(blocks, [*blocks[1:], None], strict=False):
        if block[1] == "python":
            shown = after and after[1] == "text" and not text[block.end() : after.start()].strip()
            code = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
            indent = block[0].index("`")
            output = re.sub(rf"(?m)^ {{{indent}}}", "", after[2]) if shown else None
            yield Example(code, output)


def trimmed(output):
    return [line.rstrip() for line in output.rstrip().splitlines()]
