PYTHON ?= python3
BIN = .venv/bin
# One process a core. `make test WORKERS=0` runs in this one, as a debugger needs.
WORKERS ?= auto

.PHONY: serve demo test test-unit test-agents lint bench setup requirements messages

serve: .venv/.runtime
	$(BIN)/ctxweb serve $(ARGS)

demo: .venv/.runtime
	$(BIN)/ctxweb demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal $(ARGS)

test-unit: setup
	$(BIN)/pytest tests/unit $(ARGS)

test-agents: setup
	bash tests/system/real_agents/run.sh $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# All of them run, even after one has missed a limit.
bench: setup
	$(BIN)/python -m bench.gateway $(ARGS); missed=$$?; \
	for name in heavy checkpoint large_inputs pages search secrets replay; do \
		$(BIN)/python -m bench.$$name || missed=1; \
	done; exit $$missed

setup: .venv/.development

# After a change to a string that the pages show, or to its translation.
messages: setup
	$(BIN)/python -m tools.messages

# pyproject.toml declares the dependencies, and requirements.txt pins them. This needs uv.
requirements:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt $(ARGS)

.venv/.runtime: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@
