PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long test-clients lint reference fuzz lock

demo: .venv/installed
	@$(BIN)/python examples/support/demo.py

# The tests start thousands of processes, which would each compile the source where Python may not write bytecode.
test: .venv/installed
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto

# The other tests again on PostgreSQL, four real clients, and short runs of some benchmarks.
test-long: .venv/installed
	$(BIN)/pytest -n auto -m 'long and not slow'

# All seven real clients, with capsulekit installed from its wheel. Needs micromamba, and `.ci/run` once before.
test-clients: .venv/installed .tools/plugin_clients/node_modules
	$(BIN)/python -m pip install --quiet pipx
	rm -rf dist && $(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	PIPX_HOME=.tools/pipx PIPX_BIN_DIR=.tools/pipx/bin PIPX_MAN_DIR=.tools/pipx/man $(BIN)/pipx install --force dist/*.whl
	$(BIN)/pytest -n auto -m slow tests/clients

.tools/plugin_clients/node_modules: tests/clients/plugin_clients/package.json
	micromamba create -qy -p $(CURDIR)/.tools/node -c conda-forge nodejs=24
	mkdir -p $(@D) && cp $< $(@D)
	PATH=$(CURDIR)/.tools/node/bin:$$PATH npm install --prefix $(@D) --no-audit --no-fund --loglevel error
	touch $@

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python tools/reference.py > docs/reference.md

fuzz: .venv/installed
	$(BIN)/python -m pip install --quiet atheris
	for target in format transcript database reply import config \
			cue messages instructions auto-memory copilot payload settings; do \
		$(BIN)/python tools/fuzz.py $$target -max_total_time=300 || exit; done

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock --editable .
	touch $@
