PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
# pip does this for all but editable packages. Where Python may not write it, each command would take 0.2 s longer.
BYTECODE := $(BIN)/python -m compileall -q -j 0 controller endpoint input lab native p4src switch topologies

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

system-packages:
	@sh tests/system-packages.sh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ttpfabric needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing ttpfabric into .venv"
	@$(PIP) --editable .
	@$(BYTECODE)
	@touch $@

.venv/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing ttpfabric and its test tools into .venv"
	@$(PIP) --editable '.[dev]'
	@$(BYTECODE)
	@touch $@ .venv/.installed
