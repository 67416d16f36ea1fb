PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint docs fuzz quality bench grid

demo: .venv/has-core
	$(BIN)/python examples/breast_cancer.py

# Side by side, as a first run of mypy leaves every other core idle for half a minute.
test: .venv/has-test
	$(MAKE) --no-print-directory -j2 lint pytest

pytest: .venv/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, at build/site/index.html. A broken link or docstring fails the build.
docs: .venv/has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

# Three minutes for each parser. `ONLY=formula` picks one.
fuzz: .venv/has-test
	$(BIN)/python tests/fuzz.py 180 $(ONLY)

# Held-out scores on real tables, beside boosted trees'. `ONLY=main` picks a group or a table.
quality: .venv/has-bench
	$(BIN)/python benchmarks/quality.py $(ONLY)

# `make bench ONLY=logistic` runs the rows whose name has that word.
bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

grid: .venv/has-bench
	$(BIN)/python benchmarks/grid.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(CONSTRAINTS:%=--constraint %) --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
