PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-extended test-long lint

demo: .venv/.installed
	$(BIN)/rkhs-dask demo demo

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-extended: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m extended

test-long: .venv/.installed-dev
	$(BIN)/pytest -m long

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test,lint]'
	$(BIN)/python -m pip install --quiet --no-deps sktime  # for its data sets; it would hold scikit-learn back
	touch $@ .venv/.installed
