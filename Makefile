PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := $(or $(CLAWSPAN_TEST_PEERS),$(CURDIR)/.peers)

.PHONY: demo test interop lint protos peers bench soak endurance

demo: $(INSTALLED)
	$(BIN)/clawspan demo

# Everything that needs no outside program but Redis.
test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --ignore tests/interop --ignore tests/faults

# The real Gateway, MCP clients and servers, browser and API server, and the fault runs.
interop: $(INSTALLED) peers
	CLAWSPAN_TEST_PEERS=$(PEERS) $(BIN)/pytest -q --timeout 400 tests/interop tests/faults

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

protos: $(INSTALLED)
	protos/generate.sh

peers:
	tests/peers/install.sh $(PEERS)

# `make bench ONLY="bridge hub"` runs a part.
bench: $(INSTALLED) peers
	CLAWSPAN_TEST_PEERS=$(PEERS) $(BIN)/python -m tests.bench $(ONLY)

soak: $(INSTALLED) peers
	CLAWSPAN_TEST_PEERS=$(PEERS) $(BIN)/python -m tests.faults.soak

# An hour under load, watching memory and descriptors.
endurance: $(INSTALLED)
	$(BIN)/python -m tests.faults.endurance

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
