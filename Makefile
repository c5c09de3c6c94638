# Each target builds the environment it needs. Only Python 3.11+ and make must be there.

PYTHON ?= python3

# A Python 3.13 that really runs: pyenv's shim is on the PATH even when it does not.
PYTHON313 ?= $(shell for p in python3.13 "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.13*/bin/python; \
	do "$$p" -c 'import ensurepip, venv' 2>/dev/null && echo "$$p" && break; done)

INSTALL = -m pip install --quiet --disable-pip-version-check --editable
PYTEST = -m pytest --quiet --numprocesses 2 --dist worksteal
ONE_THREAD = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 MKL_NUM_THREADS=1
PROJECT = pyproject.toml setup.cfg

.PHONY: demo test test-quick lint test-3.13 bench calibrate docs notebooks

demo: .venv/installed
	.venv/bin/python examples/wages.py

test: lint
	$(ONE_THREAD) .venv/bin/python $(PYTEST)

# For daily work: no checkers, and none of the tests that are marked as slow.
test-quick: .venv/installed-dev
	$(ONE_THREAD) .venv/bin/python $(PYTEST) -m "not slow"

lint: .venv/installed-dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

ifeq ($(PYTHON313),)
test-3.13:
	@echo "No Python 3.13 here, so nothing was tested on it."
else
test-3.13: .venv-3.13/installed
	$(ONE_THREAD) .venv-3.13/bin/python $(PYTEST)
endif

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks

calibrate: .venv/installed
	$(ONE_THREAD) .venv/bin/python -m tools.calibrate

docs: .venv/installed-docs
	.venv/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Open site/index.html"

notebooks: .venv/installed-notebooks
	.venv/bin/jupyter notebook notebooks

.venv/installed: $(PROJECT) | .venv/bin/pip
	.venv/bin/python $(INSTALL) .
	@touch $@

.venv/installed-%: $(PROJECT) | .venv/bin/pip
	.venv/bin/python $(INSTALL) ".[$*]"
	@touch $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv-3.13/installed: $(PROJECT)
	"$(PYTHON313)" -m venv $(@D)
	$(@D)/bin/python $(INSTALL) ".[test,arviz]"
	@touch $@

# The peers bring many pinned packages, so they live apart, on the newer Python if there is one.
.venv-bench/installed: $(PROJECT)
	"$(or $(PYTHON313),$(PYTHON))" -m venv $(@D)
	$(@D)/bin/python $(INSTALL) ".[bench]"
	@touch $@
