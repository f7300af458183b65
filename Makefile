# Each target sets up what it needs in a virtual environment; only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-package
	$(BIN)/daskclust demo

# Numba's cache has no lock, so one process compiles the kernels before the test workers start.
test: $(VENV)/has-test
	$(BIN)/python tests/warm_kernels.py
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks run $(ARGS)
	$(BIN)/python -m benchmarks report

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
