# Every target does its own set-up. It needs Python 3.11 to 3.13, make and a C++17 compiler.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

CXX_FILES = $(shell find ops tests -name '*.cc' -o -name '*.h')
BUILD_INPUTS := pyproject.toml CMakeLists.txt \
	$(shell find ops ps serving -name '*.cc' -o -name '*.h' -o -name '*.proto' -o -name CMakeLists.txt)

.PHONY: install demo test test-large check lint format bench wheel

install: .venv/.built

demo: install
	$(BIN)/monolith demo

test: install
	$(BIN)/pytest --numprocesses 2 $(ARGS)

test-large: install
	$(BIN)/pytest -m large

# For daily work: the linters, and the tests that are not marked slow.
check: lint
	$(BIN)/pytest --numprocesses 2 -m 'not slow and not large' $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/.locked
	$(BIN)/ruff check --fix --select I
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CXX_FILES)

# `make bench ARGS=table` runs one workload.
bench: install build/peers/tfra/.locked build/peers/fbgemm/.locked
	$(BIN)/python -m benchmarks $(ARGS)

wheel: .venv/.locked
	$(BIN)/pip wheel --no-build-isolation --no-deps -Cbuild-dir=build/ops --wheel-dir dist .

.venv/.locked: requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r $<
	touch $@

.venv/.built: .venv/.locked $(BUILD_INPUTS)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps \
		-Cbuild-dir=build/ops --editable .
	touch $@

# A peer needs versions that conflict with ours, so each has its own environment.
build/peers/%/.locked: benchmarks/peers/%.lock
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
