PYTHON ?= python3
BIN := .venv/bin
# For `make gpu-checks`: cuda or rocm.
GPU ?= cuda

export TOPHUB_LOCATION := NONE

.PHONY: install demo test test-all lint gpu-checks benchmark

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[worker]'
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements-dev.txt
	touch $@

demo: .venv/installed
	$(BIN)/tunehub tune examples/build-output.txt -o tuned.log

# The tests of a file share their servers, and much of a test is waiting.
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder
test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(PYTEST_OPTIONS)

test-all: .venv/installed-dev
	$(PYTEST) $(PYTEST_OPTIONS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A host with no network has TuneHub installed already, and cannot make .venv.
INSTALLED := $(if $(wildcard .venv),,$(wildcard $(addsuffix python,$(dir $(shell command -v tunehub)))))
gpu-checks: $(if $(INSTALLED),,.venv/installed-checks)
	$(or $(INSTALLED),$(BIN)/python) -m benchmarks.gpu --target $(GPU) $(GPU_OPTIONS)

.venv/installed-checks: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements-dev.txt psutil
	touch $@

benchmark: .venv/installed-dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.tuning $(BENCHMARK_OPTIONS)
