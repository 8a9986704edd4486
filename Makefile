PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
PYTEST := python -m pytest -n auto --maxprocesses 8

LOWEST := $(BIN)/uv pip install --quiet --python .venv/lowest
LOWEST_PYTHON ?= $(PYTHON)
LOWEST_TESTS := bench cli describe project/test_released.py \
	$(patsubst %,call/test_%.py,foreign numba rearrange routes subclasses view)

NEWEST := $(BIN)/uv pip install --quiet --python .venv/newest
NEWEST_PYTHON ?= $(PYTHON)

.PHONY: demo test test-all test-slow test-lowest test-newest test-corpus test-install
.PHONY: lint gallery wheels

demo: .venv/runtime
	$(BIN)/python -c "from codegen.bench import first_call as f, tables; \
		tables.print_table('First calls, on one thread, timed once.', \
		f.over_processes(f.whole_jobs, processes=1))"
	$(BIN)/python -m codegen explain --stock --perm 2,0,1 --shape 1080,1920,3 --dtype uint8
	$(BIN)/python -m codegen bench --perm 2,0,1 --shape 1080,1920,3 --dtype uint8

# QUICK_TESTS=tests/cli runs only those.
test: .venv/installed
	$(BIN)/$(PYTEST) $(QUICK_TESTS)

# Everything, with all examples and the whole corpus under every compiler. CI runs a covering set.
test-all: export ALL_EXAMPLES = 1
test-all: export WHOLE_CORPUS = 1
test-all: test-lowest test-newest test-install test-corpus test test-slow

test-slow: .venv/zig
	$(BIN)/$(PYTEST) -m slow

# The oldest versions that pyproject.toml allows, but for torch, whose old wheels bring CUDA.
test-lowest: .venv/uv
	$(BIN)/uv venv --quiet --clear --python $(LOWEST_PYTHON) .venv/lowest
	$(LOWEST) --resolution lowest-direct --editable ".[bfloat16,dask,einops,numba,plot,ziglang]"
	$(LOWEST) hypothesis pytest pytest-xdist
	.venv/lowest/bin/$(PYTEST) -W ignore::DeprecationWarning $(LOWEST_TESTS:%=tests/%)
	CC=".venv/lowest/bin/python -m ziglang cc" .venv/lowest/bin/python -m codegen bench \
		--perm 1,0 --shape 64,64 --dtype uint8 >/dev/null

# The quick tests with all their examples, less those that need a package which has no wheel for this
# Python yet. The generator's own are left out: the others run it, and test-slow checks it at length.
test-newest: .venv/uv
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv/newest
	$(NEWEST) --editable . hypothesis pytest pytest-xdist
	.venv/newest/bin/python -m tests.support.missing_wheels $(NEWEST)
	ALL_EXAMPLES=1 .venv/newest/bin/$(PYTEST) -rfEs -p tests.support.missing_wheels \
		--ignore tests/plan --ignore tests/emit

# A part that is skipped names the system packages that it needs.
test-corpus: .venv/zig
	$(BIN)/$(PYTEST) -rfEsx tests/corpus/test_*.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32

# pip, Wine and qemu mostly keep one core busy. A file's tests share a worker, and so its fixtures.
# zig builds each system's C library once for all the wheels and kernels that link with it.
test-install: export ZIG_GLOBAL_CACHE_DIR = $(CURDIR)/.venv/zig-cache
test-install: .venv/zig .venv/uv
	$(BIN)/$(PYTEST) --dist loadfile -rfEs -m install

# For every platform, into dist/. PLATFORMS=win_amd64 builds only that one.
wheels: .venv/zig
	$(BIN)/python -m codegen.build.wheels dist $(PLATFORMS)

gallery: .venv/installed
	$(BIN)/python generated/refresh.py

# The ziglang package is a C compiler, for machines that have none that works.
.venv/runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	$(BIN)/python -c "import codegen; codegen.transpose_kernel([0], int)([1])" \
		2>/dev/null || $(INSTALL) ".[ziglang]"
	touch $@

.venv/installed: .venv/runtime
	$(INSTALL) ".[dev]"
	touch $@

.venv/zig: .venv/installed
	$(INSTALL) ".[ziglang]"
	touch $@

.venv/uv: .venv/runtime
	$(BIN)/python -m pip install --quiet uv
	touch $@
