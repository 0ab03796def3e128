PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reference fuzz lock

demo: .venv/installed
	@$(BIN)/python examples/support/demo.py

test: .venv/installed
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python tools/reference.py > docs/reference.md

fuzz: .venv/installed
	$(BIN)/python -m pip install --quiet atheris
	for target in transcript import config; do $(BIN)/python tools/fuzz.py $$target -max_total_time=300 || exit; done

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock --editable .
	touch $@
