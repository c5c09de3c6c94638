"""The sdist is whole, and what is installed from it or from git is licensed and runs."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import Distribution

import pytest

import bayesreg as br
from tools.manual import ROOT, examples, trimmed

pytestmark = pytest.mark.slow

OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
FOLDERS = ".ci bayesreg benchmarks data docs examples licenses notebooks tests tools"
FILES = "CHANGELOG.md LICENSE MANIFEST.in Makefile README.md pyproject.toml setup.cfg"
EACH_KIND = """
mroz = br.datasets.load("mroz")
fits = [
    br.bayes_ols("hours ~ educ | city + kidslt6", mroz, cluster="age"),
    br.bayes_ols("hours ~ educ", mroz, "lasso", errors="t"),
    br.bma("hours ~ educ + age", mroz),
    br.bayes_iv("hours ~ [educ ~ motheduc]", mroz),
    *(fit("inlf ~ educ", mroz) for fit in (br.bayes_logit, br.bayes_probit)),
    *(fit("kidsge6 ~ educ", mroz) for fit in (br.bayes_poisson, br.bayes_negbin)),
    br.bayes_tobit("hours ~ educ", mroz),
    br.bayes_ordered("kidslt6 ~ educ", mroz),
]
assert all("educ" in str(fit.summary()) and fit.bse["educ"] > 0 for fit in fits)
"""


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


def everything(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def from_sdist(source):
    """Check the sdist, and give the wheel that is built from it."""
    expected = everything(source)
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    run(sys.executable, "-c", build, cwd=source)
    with tarfile.open(source / "dist" / f"bayesreg-{br.__version__}.tar.gz") as archive:
        assert expected <= {name.partition("/")[2] for name in archive.getnames()}
    pip("wheel", archive.name, "--wheel-dir", "dist", cwd=source)
    return str(next((source / "dist").glob("*.whl")))


def from_git(source):
    if shutil.which("git") is None:
        pytest.skip("needs git")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


def assert_licensed(target):
    installed = Distribution.at(target / f"bayesreg-{br.__version__}.dist-info")
    declared = installed.metadata["License-Expression"].split(" AND ")
    assert declared == ["BSD-3-Clause", "GPL-3.0-only", "MIT"]
    for name in br.datasets.names():
        description = (target / "bayesreg" / "data" / f"{name}.txt").read_text(encoding="utf-8")
        if "Public domain" not in description:
            (text,) = re.findall(r"licenses/\S+\.txt", description)
            assert text.removeprefix("licenses/")[:3] in {spdx[:3] for spdx in declared}
            assert "Copyright" in installed.read_text(f"licenses/{text}")


@pytest.mark.parametrize("publish", [from_sdist, from_git])
def test_installed_package(publish, tmp_path):
    # Build from a copy, so that nothing is left in the checkout or picked up from it.
    source, target = tmp_path / "source", tmp_path / "target"
    for folder in FOLDERS.split():
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc", ".*")
        )
    for name in FILES.split():
        shutil.copy(ROOT / name, source)
    pip("install", publish(source), "--target", str(target), "--no-compile", cwd=tmp_path)

    expected = files(source / "bayesreg") | {f"data/{name}" for name in files(source / "data")}
    assert files(target / "bayesreg") == expected, "see `packages` in setup.cfg"
    assert_licensed(target)

    example = next(examples(ROOT / "README.md"))
    code = f"import bayesreg; print(bayesreg.__file__)\n{example.code}"
    code += EACH_KIND * (publish is from_sdist)
    place, *printed = trimmed(run(sys.executable, "-c", code, cwd=tmp_path, PYTHONPATH=str(target)))
    assert place == str(target / "bayesreg" / "__init__.py")
    if example.output is not None:
        assert printed == trimmed(example.output)
