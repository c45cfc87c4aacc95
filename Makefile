PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# One process for each core, and each file in one process, so that its fixtures are built once.
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile

.PHONY: demo test quick lint docs notebooks

demo: $(VENV)/core
	$(BIN)/rpsa-cvx demo

test: $(VENV)/extra-test $(VENV)/extra-notebooks $(VENV)/extra-course
	$(PYTEST)

quick: $(VENV)/extra-test
	$(PYTEST) -m "not slow"

lint: $(VENV)/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/extra-docs
	$(BIN)/sphinx-build --fail-on-warning --keep-going docs docs/_build/html

notebooks: $(VENV)/extra-notebooks
	$(BIN)/python -m rpsa_cvx.course.warm_up
	$(BIN)/jupyter lab rpsa_cvx/course/lessons

$(VENV)/core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/extra-%: $(VENV)/core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
