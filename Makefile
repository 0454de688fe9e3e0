PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
PYTEST := pytest --dist worksteal

# The tests start many Python processes. Without this, each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-lowest lint broker chaos bench

demo: .venv/.installed
	@$(BIN)/micropatch demo

# The Kafka tests often wait, so three processes suit even two cores. Each has its own broker.
test: .venv/.installed-dev
	$(BIN)/$(PYTEST) -n 3

test-fast: .venv/.installed-dev
	$(BIN)/$(PYTEST) -n auto --maxprocesses 4 -m 'not kafka and not install and not browser'

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/$(PYTEST) -n auto --maxprocesses 4 -m 'not kafka'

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

# Each lower bound becomes an exact pin, so that a bound which cannot be installed is an error.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	PYTHONPATH=tests $(PYTHON) -m support.requirements > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet --no-compile -r $(LOWEST)/lowest.txt -e '.[test]'
	@touch $@
