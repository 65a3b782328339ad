PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# Sooner than pip would, and for our editable packages too. Where Python may not write it, commands would start slowly.
BYTECODE := $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib \
	controller endpoint input lab native p4src switch topologies || true
ENGINE := PYTHONPATH=endpoint:input:lab:native:switch \
	$(BIN)/python -c 'from ttp_lab.sim.core import engine; engine.thread_function()'

.PHONY: demo test lint torch system-packages

demo: .venv/.installed
	@$(BIN)/ttpfabric demo

test: lint system-packages
	$(BIN)/pytest

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With it, `make test` also tests the PyTorch back end. Some package indexes give a CUDA build of several GB.
torch: .venv/.dev-installed
	$(PIP) --editable '.[torch]'
	@$(BYTECODE)

system-packages:
	@sh tests/system-packages.sh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ttpfabric needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# The simulator's engine needs only Numba, so it compiles while the rest is installed.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing ttpfabric into .venv"
	@$(PIP) numba platformdirs
	@$(ENGINE) & $(PIP) --editable . && { $(BYTECODE); }; status=$$?; wait; exit $$status
	@touch $@

.venv/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing ttpfabric and its test tools into .venv"
	@$(PIP) --editable '.[dev]'
	@$(BYTECODE)
	@touch $@ .venv/.installed
