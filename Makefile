PYTHON ?= python3
MODEL ?= simple_hgn
DATASET ?= demo

BIN := .venv/bin
CORE := .venv/core
READY := .venv/ready
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile
PINNED := $(PIP_INSTALL) --constraint constraints.txt
EXTRAS := dev,docs,mlflow,pyg,ray,server,tensorboard,text,wandb
HAS_PINNED_WHEEL := $(PINNED) --dry-run --no-deps --only-binary :all:

define CREATE_VENV
@$(PYTHON) -c 'import sys; sys.exit("hgb needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
$(PYTHON) -m venv .venv
@echo "Installing into .venv. This takes a few minutes, once."
endef

.PHONY: run test lint docs board install

run: $(CORE)
	$(BIN)/hgb run --model "$(MODEL)" --dataset "$(DATASET)" $(ARGS)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict
	@echo "Open build/docs/index.html"

board: $(READY)
	$(BIN)/hgb leaderboard summary > .venv/stored.jsonl
	mv .venv/stored.jsonl hgb/leaderboard/stored.jsonl
	$(BIN)/python benchmarks/board_pages.py

install: $(READY)

$(CORE): setup.cfg constraints.txt
	$(CREATE_VENV)
	@if $(HAS_PINNED_WHEEL) torch 2>/dev/null; \
	then $(PINNED) --editable .; \
	else echo "pip finds no wheel of the pinned torch for this Python and platform, so it chooses another."; \
	$(PIP_INSTALL) --editable .; fi
	@touch $@

$(READY): setup.cfg constraints.txt
	$(CREATE_VENV)
	@if $(HAS_PINNED_WHEEL) dgl 2>/dev/null; \
	then $(PINNED) --editable '.[$(EXTRAS),dgl]'; \
	else echo "DGL has no wheel for this Python and platform, so the optional dgl back end is left out."; \
	$(PINNED) --editable '.[$(EXTRAS)]'; fi
	@touch $(CORE) $@
