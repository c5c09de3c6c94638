"""Installed from a wheel or a git URL, away from the checkout, the README's example runs."""

import os
import shutil
import subprocess
import sys

import pytest
from markdown_examples import ROOT, examples, trimmed

OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def run(*command, cwd, **environment):
    environment = os.environ | {"PYTHONUTF8": "1", "COLUMNS": "80"} | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, cwd):
    run(sys.executable, "-m", "pip", *arguments, *OFFLINE, cwd=cwd)


def files(folder):
    found = (path for path in folder.rglob("*") if path.suffix in (".py", ".typed", ".csv", ".txt"))
    return {path.relative_to(folder).as_posix() for path in found}


def from_wheel(source):
    pip("wheel", ".", "--wheel-dir", "dist", cwd=source)
    return str(next((source / "dist").glob("*.whl")))


def from_git(source):
    if shutil.which("git") is None:
        pytest.skip("needs git")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("publish", [from_wheel, from_git])
def test_installed_package(publish, tmp_path):
    # Build from a copy, so that nothing is left in the checkout or picked up from it.
    source, target = tmp_path / "source", tmp_path / "target"
    for folder in ["bayesreg", "data"]:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ["pyproject.toml", "setup.cfg", "README.md", "LICENSE"]:
        shutil.copy(ROOT / name, source)
    pip("install", publish(source), "--target", str(target), "--no-compile", cwd=tmp_path)

    expected = files(source / "bayesreg") | {f"data/{name}" for name in files(source / "data")}
    assert files(target / "bayesreg") == expected, "see `packages` in setup.cfg"

    example = next(examples(ROOT / "README.md"))
    code = f"import bayesreg; print(bayesreg.__file__)\n{example.code}"
    place, *printed = trimmed(run(sys.executable, "-c", code, cwd=tmp_path, PYTHONPATH=str(target)))
    assert place == str(target / "bayesreg" / "__init__.py")
    if example.output is not None:
        assert printed == trimmed(example.output)
