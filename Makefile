PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
BIN := .venv/bin
# TensorFlow's CUDA libraries are several GB, so they are installed only beside an NVIDIA driver.
EXTRAS := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),[cuda])
ON_JAX := tests/layers tests/bcn/models tests/data/render
# Two test processes already fill two cores.
ONE_THREAD := TF_NUM_INTRAOP_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: install demo test lint test-light-install test-installs

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "bcn needs Python 3.11 to 3.13. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements.txt -e ".$(EXTRAS)"
	touch $@

demo: install
	$(BIN)/python train.py --variant III

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	KERAS_BACKEND=jax JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(ON_JAX)
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadfile

# These two install the newest releases that pyproject.toml allows, and not requirements.txt.
test-light-install: install
	$(BIN)/python -m benchmarks.install light

test-installs: install
	$(BIN)/python -m benchmarks.install light wheel git --python $(PYTHONS)
