# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test docs lint

run: .venv/.installed
	$(BIN)/phy-fl run $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

docs: .venv/.installed-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/sphinx-build -W docs docs/_build/html

lint: .venv/.installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("phy-fl needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
