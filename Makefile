PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test test-quick lint install lock

run: install
	$(BIN)/osabench run --models osa,baseline

test: install
	$(BIN)/pytest -q

test-quick: install
	$(BIN)/pytest -q -m "not slow and not real_data"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[dev]"
	touch $@

# Pins the latest release of every dependency.
lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip freeze --exclude-editable > requirements.lock
