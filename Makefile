PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

.PHONY: install demo test test-cluster test-lowest lint bench bench-gpu
.PHONY: install-newest test-newest bench-check bench-voices bench-turns
.PHONY: bench-controls fuzz-audio fuzz-corpora fuzz-turns simulation

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/depool-ray grid grids/demo.yaml

# A file's tests stay in one process, so that the fixtures they share are made once.
test: install
	$(PYTEST) --dist loadfile --no-loadscope-reorder -m 'not slow'

test-cluster: install .tools/bin/weed
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(PYTEST) --dist worksteal -m slow tests/cluster

# SeaweedFS is the real S3 server of the bucket test, which skips if this fails.
.tools/bin/weed:
	-micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge seaweedfs

# The demo, on the lowest version of each dependency that pyproject.toml allows.
LOWEST := build/lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/floors.py > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/floors.txt .
	$(LOWEST)/bin/depool-ray --help > /dev/null
	$(LOWEST)/bin/depool-ray demo --out $(LOWEST)/demo --store $(LOWEST)/store

# The tests, on the newest Python and dependencies that pyproject.toml allows. uv downloads that
# Python if it is missing; NEWEST_PYTHON may also be the path of an interpreter.
NEWEST_PYTHON ?= 3.14
NEWEST ?= build/newest
UV := build/uv/bin/uv

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv

install-newest: $(UV)
	$(UV) venv --quiet --allow-existing --python $(NEWEST_PYTHON) $(NEWEST)
	$(UV) pip install --python $(NEWEST)/bin/python --upgrade --exact --reinstall-package depool-ray '.[dev]'

test-newest: install-newest
	$(MAKE) test BIN=$(NEWEST)/bin --old-file install

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(BENCH) $(if $(MANIFEST),--manifest "$(MANIFEST)") \
		$(if $(AGAINST),--against "$(AGAINST)")

bench-gpu: install
	$(BIN)/python -m benchmarks card --device cuda $(BENCH)

bench-check: install
	$(BIN)/python -m benchmarks.checking

bench-voices: install
	$(BIN)/python -m benchmarks.same_voice $(MANIFEST)

bench-turns: install
	$(BIN)/python -m benchmarks.turns $(MANIFEST) $(if $(GENDER),--gender "$(GENDER)")

bench-controls: install
	$(BIN)/python -m benchmarks.controls $(MANIFEST) build/controls $(if $(GENDER),--gender "$(GENDER)")

fuzz-audio: install
	$(BIN)/python -m tests.audio.fuzz

fuzz-corpora: install
	$(BIN)/python -m tests.importers.fuzz

fuzz-turns: install
	$(BIN)/python -m tests.importers.turn_files.fuzz

simulation: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.analysis.simulation
