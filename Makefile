PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# Python compiles a module when it is first imported, and most modules never are.
INSTALL := $(BIN)/python -m pip install --no-compile --editable

.PHONY: run install test test-slow lint docs bench gpu

run: $(VENV)/.runs
	$(BIN)/osr-bench run --method aosr,softmax --dataset digits

install: $(VENV)/.installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# `make run` installs only what a run needs. The other targets add the developers' tools.
$(VENV)/.runs: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.runs

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m tools.generate

bench: install
	$(BIN)/python -m benchmarks

gpu: install
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python -m benchmarks --device cuda
