PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/lamella train digits --engine native --epochs 30 --out digits.lamella --report digits.html
	@echo "Next, watch a network learn in your browser: $(BIN)/lamella play"

test: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(PYTEST)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	@echo "Installing Lamella and what it needs into .venv. This takes a minute or two."
	$(BIN)/pip install --editable .
	touch $@

# The tests import a small part of what they install, so Python compiles each module when it is first needed.
.venv/installed-for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[test,lint]' torch==2.13.0
	touch $@ .venv/installed
