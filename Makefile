PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test test-all test-corpus test-install lint gallery

demo: .venv/runtime
	$(BIN)/python -m codegen explain --perm 2,0,1 --shape 1080,1920,3 --dtype uint8
	$(BIN)/python -m codegen bench --perm 2,0,1 --shape 1080,1920,3 --dtype uint8

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8

test-all: test test-install test-corpus

# A part that is skipped names the system packages that it needs.
test-corpus: .venv/zig
	$(BIN)/python -m pytest -rfEs tests/corpus/test_*.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-install: .venv/installed
	$(BIN)/python -m pytest -m install

gallery: .venv/installed
	$(BIN)/python generated/refresh.py

# The ziglang package is a C compiler, for machines that have none.
.venv/runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	$(BIN)/python -c "from codegen.build.compiler import find_compiler; find_compiler()" \
		2>/dev/null || $(INSTALL) ".[ziglang]"
	touch $@

.venv/installed: .venv/runtime
	$(INSTALL) ".[dev]"
	touch $@

.venv/zig: .venv/installed
	$(INSTALL) ".[ziglang]"
	touch $@
