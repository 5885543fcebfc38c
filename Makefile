PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test kompute lint shaders drivers tools

bench: drivers .venv/installed
	$(BIN)/python -m vkcompute.bench $(ARGS)

# The tests start Python hundreds of times, and under PYTHONDONTWRITEBYTECODE each would compile the package again.
test: tools .venv/installed-dev kompute
	$(BIN)/python -m compileall -q vkcompute
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

kompute: .venv/installed-kompute

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python build_shaders.py --check
	$(BIN)/python scripts/figures.py --check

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

# Only the Kompute example and peer need it, so outside CI the tests go on without it.
.venv/installed-kompute: scripts/build-kompute.sh scripts/kompute.cmake | tools .venv/installed
	sh scripts/build-kompute.sh $(BIN)/python .venv/wheels \
		&& $(BIN)/pip install --quiet --no-deps --force-reinstall .venv/wheels/kp-*.whl && touch $@ \
		|| { echo "Kompute could not be built, so its tests cannot run." >&2; [ -z "$$CI" ]; }
