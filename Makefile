PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint broker chaos bench

demo: .venv/.installed
	@$(BIN)/micropatch demo

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker: .venv/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m support.broker

chaos: .venv/.installed-dev
	$(BIN)/python benchmarks/chaos.py

bench: .venv/.installed-dev
	$(BIN)/python benchmarks/kafka.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed
