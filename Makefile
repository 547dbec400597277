PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install

.PHONY: install install-gpu demo test lint schemas

install: .venv/.installed

.venv/.installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --editable ".[dev]"
	touch $@

# The two FAISS builds write the same files, so one must go before the other comes.
install-gpu: install
	$(BIN)/pip uninstall --quiet --yes faiss-cpu
	$(BIN)/pip install --quiet faiss-gpu

demo: install
	$(BIN)/rsic demo

test: install
	$(BIN)/pytest --numprocesses=2 --durations=20

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m rsic_batch.api.schemas schemas
