# Each target creates the virtual environment if it is missing.
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
KERNELS ?= 1..64
STUDIES ?= 2000
BIN := $(VENV)/bin

.PHONY: sweep test quick stress lint typecheck package docs walkthrough bench bench-speed bench-tuning bench-low-rank bench-scale bench-nystrom bench-many-rows bench-commands bench-hierarchical bench-reading bench-lab-files bench-views bench-survival bench-many-targets coverage

sweep: $(VENV)/.run
	$(BIN)/mklrun sweep --kernels $(KERNELS) $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

quick: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist worksteal -m 'not slow' $(ARGS)

# The random studies and the damaged folders of `make test`, with many more draws.
stress: $(VENV)/.dev
	STRESS=$(STUDIES) $(BIN)/pytest -q -n auto --dist worksteal tests/stress tests/runner/test_damage.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

typecheck: $(VENV)/.dev
	$(BIN)/mypy

# Build the committed tree as pip would for a user, and run the sweep from it in an empty folder.
package: $(VENV)/.run
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/pip install -q --no-deps --target "$$scratch/site" "git+file://$(CURDIR)" && cd "$$scratch" && \
	PYTHONPATH=site $(abspath $(BIN))/python -m mklrun sweep --kernels 1..2 --quiet && test -s results/kernel-sum/report.html

docs: $(VENV)/.dev
	$(BIN)/python docs/pages.py
	$(BIN)/zensical build --clean --strict

# The README and the tutorials, word for word, against a wheel in an environment of its own.
walkthrough: $(VENV)/.dev
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(PYTHON) -m venv "$$scratch" && "$$scratch/bin/pip" install -q "git+file://$(CURDIR)" && \
	INSTALLED="$$scratch/bin" $(BIN)/pytest -q -n auto tests/report/test_docs.py -k followed

publish-%: $(VENV)/.run
	$(BIN)/python -m benchmarks.publish $*

# `make study-NAME` runs configs/NAME.yaml, as a sweep if it has a `sweep` key.
study-%: configs/%.yaml $(VENV)/.run
	$(BIN)/mklrun $(if $(shell grep '^sweep:' $<),sweep,fit) $< $(ARGS)

study-kernel-kmeans: $(VENV)/.run
	$(BIN)/mklrun cluster configs/kernel-kmeans.yaml $(ARGS)

study-kmeans-queries: $(VENV)/.run
	$(BIN)/mklrun cluster configs/kmeans-queries.yaml $(ARGS)

study-kernel-queries: $(VENV)/.run
	$(BIN)/python -m benchmarks.queries

bench: bench-speed bench-tuning bench-low-rank bench-scale bench-nystrom bench-many-rows bench-commands bench-hierarchical bench-reading bench-lab-files bench-survival bench-many-targets

bench-speed: $(PEERS)/.peers
	$(PEERS)/bin/python -m benchmarks.speed $(ONLY)

bench-low-rank: $(PEERS)/.peers
	$(PEERS)/bin/python -m benchmarks.low_rank $(ONLY)

bench-survival: $(PEERS)/.peers
	$(PEERS)/bin/python -m benchmarks.survival $(ONLY)

bench-many-targets: $(PEERS)/.peers
	$(PEERS)/bin/python -m benchmarks.many_targets $(ONLY)

bench-tuning: $(VENV)/.run
	$(BIN)/python -m benchmarks.tuning $(ONLY)

bench-scale: $(VENV)/.run
	$(BIN)/python -m benchmarks.scale $(ONLY)

bench-nystrom: $(VENV)/.run
	$(BIN)/python -m benchmarks.nystrom $(ONLY)

bench-many-rows: $(VENV)/.run
	$(BIN)/python -m benchmarks.many_rows $(ONLY)

bench-commands: $(VENV)/.run
	$(BIN)/python -m benchmarks.commands $(ONLY)

bench-hierarchical: $(VENV)/.run
	$(BIN)/python benchmarks/hierarchical.py 4096

bench-reading: $(VENV)/.run
	$(BIN)/python -m benchmarks.reading

bench-lab-files: $(VENV)/.run
	$(BIN)/python -m benchmarks.lab_files $(ONLY)

bench-views: $(VENV)/.run
	$(BIN)/python -m benchmarks.views $(ONLY)

coverage: $(VENV)/.run
	$(BIN)/python -m benchmarks.coverage

$(VENV)/.run: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q $(PIP_FLAGS) -e '.[dev]'
	touch $(VENV)/.run $@

$(PEERS)/.peers: pyproject.toml
	test -x $(PEERS)/bin/pip || $(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -e . torch==2.13.0 MKLpy himalaya celer scikit-survival packaging
	touch $@
