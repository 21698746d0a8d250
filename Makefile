PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint demo-model gpu-check pins
.DELETE_ON_ERROR:

demo: .venv/installed
	$(BIN)/voxscreen demo $(if $(PORT),--port $(PORT))

# One process more than there are cores, since many tests wait for a server or a browser.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: BUNDLE ?= src/voxscreen/demo/bundle
gpu-check: AUDIO ?= src/voxscreen/demo/sample.opus
gpu-check: .venv/installed-dev
	$(BIN)/python -m benchmarks.agreement logits $(BUNDLE) $(AUDIO) --devices
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.scoring --whisper openai/whisper-large-v3 --random --seconds 240 --runs 5

demo-model: .venv/installed-dev
	$(BIN)/python -m scripts.make_demo

# Moves every pin to the version that is installed now.
pins: .venv/installed-dev
	$(BIN)/pip freeze --exclude-editable --exclude setuptools | sed 's/+.*//' > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxscreen needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed

# The passwords for docker compose. PostgreSQL keeps its first one, so an existing file is left alone.
.env:
	@umask 077 && $(PYTHON) -c 'import secrets; [print(f"{name}_PASSWORD={secrets.token_hex(24)}") for name in ("POSTGRES", "REDIS")]' > $@
