PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV := .venv
READY := $(VENV)/.installed
# DVC starts `python` by name, so the environment goes first on the path, as when it is activated.
IN_VENV := PATH="$(CURDIR)/$(VENV)/bin:$$PATH"
PORT ?= 4200

.PHONY: repro serve test acceptance lint bench figures setup setup-deep

repro: $(READY)  ## Bring every stage up to date
	$(IN_VENV) dvc repro

serve: $(READY)  ## Start the Prefect UI and serve the pipelines
	$(IN_VENV) python -m flows.serve --port $(PORT)

test: $(READY)  ## The quick tests
	$(IN_VENV) pytest -q -n 2 --dist loadfile

acceptance: $(READY)  ## Browser, stream, crash and install tests; real-data tests too, if FLAMELAB_DATA is set
	$(IN_VENV) pytest -q -n 2 --dist loadfile -m acceptance --durations 10

lint: $(READY)
	$(IN_VENV) ruff check . && $(IN_VENV) ruff format --check .
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

bench: $(READY)  ## Time and memory, beside baselines; ONLY=name runs one
	$(IN_VENV) python -m benchmarks $(ONLY)

figures: $(READY)  ## Every accuracy figure in the docs, from the directory in FLAMELAB_DATA
	$(IN_VENV) python -m benchmarks.accuracy $(ONLY)

setup: $(READY)  ## Only make .venv

setup-deep: $(READY)  ## Add the deep extra to .venv; PyTorch takes several GB
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --constraint constraints.txt --editable '.[deep,dev]'

$(READY): pyproject.toml constraints.txt .python-version
	test -x $(VENV)/bin/python$(PYTHON_VERSION) || $(PYTHON) -m venv --clear $(VENV)
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --compile-bytecode \
		--constraint constraints.txt --editable '.[dev]'
	touch $@
