# Needs Python 3.14 or later, Rust 1.100 or later, and make. Everything is built into .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
RUST := Cargo.toml Cargo.lock $(shell find rust -type f)
PLUGINS := $(wildcard plugins/*/pyproject.toml)

.PHONY: build demo test lint bench

build: .venv/built

demo: .venv/built
	$(BIN)/mammotex demo --out out/demo

# Tests on real mammograms run too if MAMMOTEX_DATA names their directory.
test: .venv/built .venv/plugins .venv/group-test
	cargo test --locked --package mammotex-core
	$(BIN)/python -m pytest

lint: .venv/built .venv/plugins .venv/group-test .venv/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest mammotex._core
	$(BIN)/lint-imports
	cargo fmt --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --all-targets -- -D warnings

# Rewrites docs/performance.md. Needs MAMMOTEX_DATA, and R with spatstat.explore.
bench: .venv/built .venv/plugins .venv/group-bench
	$(PIP) setuptools wheel
	$(PIP) --no-build-isolation pyradiomics==3.0.1  # it has no wheel, and its build needs NumPy
	$(BIN)/python -m compileall -q python
	$(BIN)/python -m benchmarks.speed

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=26.2"
	touch $@

.venv/built: pyproject.toml $(RUST) | .venv/created
	$(PIP) --editable .
	$(BIN)/python -m compileall -q python
	touch $@

.venv/plugins: $(PLUGINS) | .venv/built
	$(PIP) --no-deps $(addprefix --editable=,$(dir $(PLUGINS)))
	touch $@

.venv/group-%: pyproject.toml | .venv/created
	$(PIP) --group $*
	touch $@
