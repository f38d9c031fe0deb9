PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint mlserver benchmark

demo: .venv/.installed
	$(BIN)/foolmeter demo eeg --out demo

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# torchattacks pins an old requests, which it does not need here.
benchmark: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/pip install --quiet --no-deps torchattacks
	$(BIN)/python benchmarks/suite.py

# MLServer pins many packages, so it gets an environment of its own. Its test skips without it.
mlserver: .venv-mlserver/bin/mlserver

.venv-mlserver/bin/mlserver:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet mlserver

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
