PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/uv pip install --quiet --python $(VENV) --editable
# One process for each core, so one thread in each. An idle process takes tests from a busy one.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal
# uv compiles no bytecode, so Python must keep its own, or each new process takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs notebooks packaging install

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
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build/html

notebooks: $(VENV)/extra-notebooks
	$(BIN)/python -m rpsa_cvx.course.warm_up
	$(BIN)/jupyter lab notebooks

packaging: $(VENV)/extra-course
	$(BIN)/python tests/packaging/check.py

install: $(addprefix $(VENV)/extra-,test notebooks course docs dev)

$(VENV)/core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(INSTALL) .
	touch $@

$(VENV)/extra-%: $(VENV)/core
	$(INSTALL) ".[$*]"
	touch $@
