PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-install gallery

demo: .venv/installed
	$(BIN)/python -m codegen explain --perm 2,0,1 --shape 1080,1920,3 --dtype uint8
	$(BIN)/python -m codegen bench --perm 2,0,1 --shape 1080,1920,3 --dtype uint8

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-install: .venv/installed
	$(BIN)/python -m pytest -m install

gallery: .venv/installed
	$(BIN)/python generated/refresh.py

# The ziglang package is a C compiler, for machines that have none.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -c "from codegen.build.compiler import find_compiler; find_compiler()" \
		2>/dev/null || $(BIN)/python -m pip install --quiet --editable ".[ziglang]"
	touch $@
