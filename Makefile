PYTHON ?= python3
BIN = .venv/bin
# Where the builds of torch without CUDA are. Empty takes pip's usual one.
CPU_WHEELS ?= https://download.pytorch.org/whl/cpu
# The test files that need no browser, no download and few whole runs.
QUICK = intake/test_images intake/test_layouts intake/test_folders train/test_equations \
	model/test_clustering model/test_estimator settings/test_settings project/test_edits \
	queries/test_score promises/test_released

.PHONY: run test test-quick test-readers check page-types

run: .venv/installed
	$(BIN)/python app.py

# Passive, or one process's idle threads spin on the core that the other needs.
test: .venv/installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest -n 2 --dist loadfile

test-quick: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile $(QUICK:%=tests/%.py)

test-readers: build/readers/installed
	build/readers/bin/python -m pytest -k real_reader tests/export/test_export_readers.py

# FiftyOne wants older packages than the page does, so it gets an environment on top of .venv.
build/readers/installed: .venv/installed-dev
	$(BIN)/python -m venv build/readers
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$(build/readers/bin/python -c 'import site; print(site.getsitepackages()[0])')/cdad.pth"
	build/readers/bin/python -m pip install --no-warn-conflicts fiftyone polars
	build/readers/bin/python -m pip install --no-deps ultralytics
	touch $@

check: .venv/installed-dev page-types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci .
	node_modules/.bin/tsc

# The scripts are checked against the server's calls as they are now.
page-types: .venv/installed-dev node_modules
	mkdir -p build
	$(BIN)/python -c "import json; from cdad.ui.calls.app import app; print(json.dumps(app.openapi()))" > build/calls.json
	node_modules/.bin/openapi-typescript build/calls.json --default-non-nullable=false -o build/calls.d.ts

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

# On Linux, pip's usual torch brings gigabytes of CUDA, which only an NVIDIA GPU can use.
.venv/torch-chosen: | $(BIN)/python
	@if [ -n "$(CPU_WHEELS)" ] && [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
		$(BIN)/python -m pip install --no-deps --retries 1 --index-url "$(CPU_WHEELS)" torch torchvision \
		|| echo "The CPU build of torch is out of reach, so the larger usual one follows."; \
	fi
	touch $@

.venv/installed: requirements.txt pyproject.toml | .venv/torch-chosen
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: requirements.txt pyproject.toml | .venv/torch-chosen
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/installed
