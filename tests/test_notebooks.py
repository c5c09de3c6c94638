"""The notebooks run, and what they store is what they print today."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


@contextmanager
def kernel(folder):
    """A function that runs notebooks in one new kernel, and clears its names before each."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder)}
    env.pop("MPLBACKEND", None)
    # With no folders to search, the only kernel is this interpreter's.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        nbformat.v4.new_notebook(), km=manager, timeout=300, coalesce_streams=True
    )

    def run(notebook):
        client.nb = notebook
        client.wait_for_reply(client.kc.execute("%reset -f"))
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
        return notebook

    with client.setup_kernel(cwd=str(folder), env=env, cleanup_kc=True):
        yield run


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    """Starting a kernel takes longer than most notebooks do, so they share one."""
    with kernel(tmp_path_factory.mktemp("notebooks")) as run:
        yield run


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def figures(cell):
    return sum("image/png" in output.get("data", {}) for output in cell.outputs)


def numbers(cell):
    texts = [
        output.get("text") or output.data["text/plain"]
        for output in cell.outputs
        if "image/png" not in output.get("data", {})
    ]
    return [float(number) for text in texts for number in NUMBER.findall(text)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, execute):
    stored, fresh = nbformat.read(path, 4), execute(nbformat.read(path, 4))
    assert sum(map(figures, code(stored))) > 0
    assert "## Exercises" in stored.cells[-1].source
    for old, new in zip(code(stored), code(fresh), strict=True):
        assert figures(old) == figures(new) == len(re.findall(r"\.plot\w*\(", old.source))
        for output in (*old.outputs, *new.outputs):
            assert "Warning" not in output.get("text", "")
        if "simulated" not in old.metadata.get("tags", []):
            assert numbers(new) == pytest.approx(numbers(old), rel=1e-3), old.source


def test_a_figure_shows_once_however_it_is_called(tmp_path):
    cells = [
        "import matplotlib.pyplot as plt, bayesreg as br\n"
        "fit = br.bayes_ols('price ~ lotsize', br.datasets.load('houses'))",
        "fit.plot()",
        "fit.plot();",
        "figure = fit.plot()",
        "figure",
        "fit.plot_coefficients(ax=plt.subplots()[1])",
        "fit.plot()\nfit.plot_coefficients()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with kernel(tmp_path) as run:  # in which matplotlib is first imported
        assert list(map(figures, run(notebook).cells)) == [0, 1, 1, 1, 1, 1, 2]
