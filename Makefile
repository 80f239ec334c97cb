PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo faults quick test test-label-studio test-shipping lint

demo: .venv/installed
	$(BIN)/minanswers demo

test: .venv/installed
	$(BIN)/pytest

# Embedded servers only, and none of the long simulations.
quick: .venv/installed
	$(BIN)/pytest -m "not slow and not real and not label_studio and not shipping"

test-label-studio: .venv/installed build/label-studio/installed
	LABEL_STUDIO_PROGRAM=$(CURDIR)/build/label-studio/bin/label-studio $(BIN)/pytest -m label_studio tests/connectors

test-shipping: .venv/installed
	$(BIN)/pytest -m shipping tests/shipping

faults: .venv/installed
	$(BIN)/python -m tests.faults

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed build/peers/installed
	for name in service ceiling instances latency mapping library planner questions scaling commands; do $(BIN)/python -m benchmarks.$$name || exit; done

# Quix Streams needs rocksdict, which has no build for Python 3.15.
build/peers/installed: benchmarks/peers/requirements.txt
	python3.14 -m venv build/peers
	build/peers/bin/pip install --quiet --requirement $<
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Label Studio needs numpy 2.2, which has no wheel for a newer Python.
build/label-studio/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/build/label-studio --override-channels --channel conda-forge python=3.13 pip
	build/label-studio/bin/pip install --quiet label-studio==1.23.2
	touch $@
