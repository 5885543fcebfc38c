PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test lint shaders drivers tools

bench: drivers .venv/installed
	$(BIN)/python -m vkcompute.bench $(ARGS)

test: tools .venv/installed-dev
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python build_shaders.py --check

shaders: tools .venv/installed
	$(BIN)/python build_shaders.py

drivers tools:
	@sh scripts/system-packages.sh $@

.venv/installed: pyproject.toml | drivers
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[opencl]"
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
