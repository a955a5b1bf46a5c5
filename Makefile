# Every target does its own set-up. They need Rust, a C compiler and Python 3.11 or later.

PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
# ActivitySim needs pandas 2 and openmatrix 0.3, so it has an environment of its own.
OLD := .venv-activitysim/$(BIN)
INSTALL := $(DEV)/uv pip install --quiet --python
SOURCES := $(shell find crates python -type f -not -name '*.pyc' -not -path '*/tests/*') \
	Cargo.toml Cargo.lock pyproject.toml

export PYO3_PYTHON := $(abspath $(DEV)/python)
# Leaves libpython unlinked when cargo, and not maturin, builds the bindings.
export PYO3_BUILD_EXTENSION_MODULE := 1

.PHONY: demo test test-slow lint bench bench-activitysim packages

demo: .venv/.package .venv/.demo
	mkdir -p build/demo
	$(DEV)/python examples/example_skims.py build/demo/skims.omx
	$(DEV)/amx convert build/demo/skims.omx build/demo/skims.fmx --overwrite
	$(DEV)/amx info build/demo/skims.fmx
	$(DEV)/python examples/demo.py build/demo/skims.fmx

test: .venv/.package .venv/.dev .venv-activitysim/.package
	cargo test --workspace --locked --release
	$(DEV)/python -m pytest -m "not slow"
	$(OLD)/python -m pytest -m "not slow" $(wildcard tests/test_activitysim*.py) \
		tests/test_gather.py tests/test_labels.py tests/test_xarray.py \
		tests/test_notebooks.py tests/test_omx_write.py

# Whole ActivitySim runs, and Spark, which needs Java. SLOW picks among them, as pytest's -k.
test-slow: .venv/.package .venv/.dev .venv/.slow .venv-activitysim/.package
	$(OLD)/python -m pytest -m slow -k "$(SLOW)" $(wildcard tests/test_activitysim*.py)
	$(OLD)/python -m pytest -m slow -k "not spark" tests/test_long_engines.py
	$(DEV)/python -m pytest -m slow -k spark tests/test_long_engines.py

lint: .venv/.package .venv/.dev
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(DEV)/ruff format --check
	$(DEV)/ruff check
	$(DEV)/mypy
	$(DEV)/python -m mypy.stubtest arrowmatrix._native --mypy-config-file pyproject.toml \
		--allowlist tests/stubtest-allowlist.txt

# ROWS names some rows, as in `make bench ROWS="G1 P2"`.
bench: .venv/.package .venv/.dev .venv/.bench
	$(DEV)/python benchmarks/race.py $(ROWS)

bench-activitysim: .venv-activitysim/.package
	$(OLD)/python benchmarks/race.py burst ready

# Installs the last commit in every way that a user can. `PACKAGES=--optimised` builds as they do.
packages:
	$(PYTHON) tests/packages.py $(PACKAGES)

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install --quiet uv "maturin>=1.9,<2"
	touch $@

.venv/.%: requirements/%.txt .venv/.tools
	$(INSTALL) $(DEV)/python -r $<
	touch $@

build/wheel/.built: $(SOURCES) .venv/.tools
	rm -rf build/wheel
	$(DEV)/maturin build --release --locked --out build/wheel
	touch $@

.venv/.package: build/wheel/.built
	$(INSTALL) $(DEV)/python --reinstall-package arrowmatrix build/wheel/*.whl
	touch $@

.venv-activitysim/.package: build/wheel/.built requirements/activitysim.txt
	$(PYTHON) -m venv --without-pip .venv-activitysim
	$(INSTALL) $(OLD)/python --reinstall-package arrowmatrix build/wheel/*.whl -r requirements/activitysim.txt
	touch $@
