PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint drill model pins

demo: $(VENV)/app
	@$(BIN)/lakefeed demo

test: $(VENV)/dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ROUNDS ?= 200
drill: $(VENV)/dev
	$(BIN)/python -m tests.drill --rounds $(ROUNDS) $(ARGS)

HISTORIES ?= 200
model: $(VENV)/dev
	$(BIN)/python -m tests.model --histories $(HISTORIES) $(ARGS)

# Needs uv. Pins what pyproject.toml asks for, for every platform and Python.
COMPILE = uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(COMPILE) --output-file requirements.txt
	{ echo "-r requirements.txt"; \
	  $(COMPILE) --extra dev --extra lint --constraint requirements.txt | grep -vxFf requirements.txt; \
	} > requirements-dev.txt

$(VENV)/app: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt -e .
	@touch $@

$(VENV)/dev: $(VENV)/app requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@touch $@
