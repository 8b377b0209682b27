PYTHON ?= python3
BIN = .venv/bin

.PHONY: serve demo test lint bench setup requirements

serve: .venv/.runtime
	$(BIN)/ctxweb serve $(ARGS)

demo: .venv/.runtime
	$(BIN)/ctxweb demo $(ARGS)

test: setup
	$(BIN)/pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/.development

# pyproject.toml declares the dependencies, and requirements.txt pins them.
.venv/.runtime: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@
