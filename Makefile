PYTHON ?= python3
BIN := .venv/bin
# The real MXNet 1.9.1, for the benchmarks. It needs Python 3.11 or older.
REFERENCE ?= build/reference/bin/python
# PyTorch, ONNX Runtime and JAX, and the folder that keeps what they compile.
PEERS ?= build/peers/bin/python
PEER_CACHE ?= build/peer-cache
# The extra for the GPU: cuda12 or cuda13.
CUDA ?= cuda13

# Test processes already fill the cores, so each gets one thread. The tests of threading set their own.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto

.PHONY: run test test-routes test-cuda test-gpu test-install test-faults coverage test-downstream downstream-fixtures lint bench bench-more

run: .venv/examples.installed
	$(BIN)/python examples/train_digits.py

test: .venv/dev.installed
	$(PYTEST)

# The suite again: everything compiled, and everything interpreted. These choose their routes, or test no arithmetic.
ROUTELESS := operators/test_records.py compiler test_example.py gluon/test_lenet.py gluon/test_memory.py test_command_line.py distributed onnx docs
test-routes: .venv/dev.installed
	GLUEBALL_COMPILE=always $(PYTEST) $(ROUTELESS:%=--ignore tests/%)
	GLUEBALL_COMPILE=never $(PYTEST) $(ROUTELESS:%=--ignore tests/%)

# The CUDA back end: on a GPU if there is one, and else compiled by NVRTC and run on the host, which needs g++.
test-cuda: .venv/dev.installed .venv/$(CUDA).installed
	$(PYTEST) tests/cuda

# On a GPU: those tests, the checker of real models that MODELS names (if any), and the benchmark beside PyTorch.
test-gpu: .venv/dev.installed .venv/$(CUDA).installed
	$(BIN)/python -m pip install --quiet torch
	PATH="$(abspath $(BIN)):$$PATH" benchmarks/check_gpu $(MODELS)

# The wheel, a git URL and the stand-in for old pins, installed outside the checkout with Python 3.11 and 3.13.
test-install: .venv/dev.installed
	$(PYTEST) tests/install

# The suite must fail for each of several faults that are planted in a copy of the source.
test-faults: .venv/dev.installed
	$(PYTEST) tests/faults

# The lines that `make test` reaches. It fails under 90%.
coverage: .venv/dev.installed
	$(BIN)/coverage erase
	$(subst -m pytest,-m coverage run -m pytest,$(PYTEST))
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# GluonCV, GluonNLP, GluonTS and d2l, unmodified, against the real MXNet's numbers.
test-downstream: build/downstream/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(<D)/bin/python -m pytest -q -n auto tests/downstream

# Records those numbers again; ONLY="cv_pose d2l_book.lenet" picks files or scenarios. It needs Python 3.11 or older.
downstream-fixtures: build/downstream-reference/installed
	PYTHONPATH=tests $(<D)/bin/python -m downstream.record $(ONLY)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PARTS="usual cold" runs only those; `benchmarks/run.py --help` lists them.
bench: .venv/examples.installed $(REFERENCE) $(PEERS)
	$(BIN)/python benchmarks/run.py --reference $(REFERENCE) --peers $(PEERS) --cache $(PEER_CACHE) $(PARTS)
	$(BIN)/python benchmarks/report.py

bench-more: .venv/examples.installed $(REFERENCE)
	$(BIN)/python benchmarks/compile_time.py
	$(BIN)/python benchmarks/footprint.py --reference $(REFERENCE)
	$(BIN)/python benchmarks/operators.py --reference $(REFERENCE)
	$(BIN)/python benchmarks/scaling.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

build/reference/bin/python:
	$(PYTHON) -m venv build/reference
	$@ -m pip install --quiet mxnet==1.9.1 numpy==1.23.5 pillow "scipy<1.12" || (rm -r build/reference && false)

build/downstream/installed: pyproject.toml $(wildcard tests/downstream/*.txt)
	$(PYTHON) -m venv build/downstream
	$(@D)/bin/pip install --quiet --no-compile --editable . pytest pytest-xdist pytest-timeout -r tests/downstream/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile --no-deps -r tests/downstream/libraries.txt
	touch $@

build/downstream-reference/installed: $(wildcard tests/downstream/*.txt)
	$(PYTHON) -m venv build/downstream-reference
	$(@D)/bin/pip install --quiet --no-compile mxnet==1.9.1 numpy==1.23.5 "scipy<1.12" "pandas<2.1" "matplotlib<3.9" \
		"opencv-python-headless<4.11" -r tests/downstream/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile --no-deps -r tests/downstream/libraries.txt
	touch $@

build/peers/bin/python:
	$(PYTHON) -m venv build/peers
	$@ -m pip install --quiet torch==2.13.0 numpy onnx onnxruntime jax || (rm -r build/peers && false)
