"""The sentences written in the package's source, wherever its files are."""

import ast
from functools import cache
from pathlib import Path

import bayesreg

HOLE = "\0"  # stands for a value that an f-string puts in


def _texts(node):
    match node:
        case ast.Expr(value=ast.Constant()):  # a docstring
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else HOLE for p in parts)
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from _texts(part.value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _texts(child)


@cache
def _modules():
    files = Path(bayesreg.__file__).parent.rglob("*.py")
    return [ast.parse(file.read_text(encoding="utf-8")) for file in files]


def literals():
    """Every string but the docstrings, since helpers and tables build messages too."""
    return {text for module in _modules() for text in _texts(module)}


def raised_literals():
    """The strings inside `raise` and `warn(...)`."""
    return {
        text
        for module in _modules()
        for node in ast.walk(module)
        if isinstance(node, ast.Raise)
        or (isinstance(node, ast.Call) and getattr(node.func, "id", "") == "warn")
        for text in _texts(node)
    }
