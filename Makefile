PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs notebooks

demo: .venv/core
	$(BIN)/rpsa-cvx demo

test: .venv/extra-test .venv/extra-notebooks
	$(BIN)/pytest

lint: .venv/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/extra-docs
	$(BIN)/sphinx-build --fail-on-warning --keep-going docs docs/_build/html

notebooks: .venv/extra-notebooks
	$(BIN)/python notebooks/warm_up.py
	$(BIN)/jupyter lab notebooks

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/extra-%: .venv/core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
