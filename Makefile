# `make demo` and `make test` set up .venv themselves. They need Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
DEMO := examples/paged_gather.py
# An editable install has no bytecode, and under PYTHONDONTWRITEBYTECODE it would never get any.
PRECOMPILE := $(BIN)/python -m compileall -q nki_compiler dialects passes backends

.PHONY: demo test bench docs

demo: .venv/run.stamp
	$(BIN)/nkic compile $(DEMO)
	$(BIN)/nkic run $(DEMO) --expect $(DEMO):reference
	$(BIN)/nkic profile $(DEMO)

test: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(CURDIR)/$(BIN):$$PATH" lit -v tests/filecheck
	$(BIN)/pytest -n auto

bench: .venv/run.stamp
	$(BIN)/python tools/benchmark.py

docs: .venv/run.stamp
	$(BIN)/python tools/generate_docs.py

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nkic needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(PRECOMPILE)
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(PRECOMPILE)
	touch $@ .venv/run.stamp
