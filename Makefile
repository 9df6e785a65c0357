PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run serve test lint wheel

run: .venv/.serving
	mkdir -p out
	$(BIN)/skylocator localize examples/GW170814.xml.gz --event-id GW170814 -o out/GW170814.fits \
		--plot out/GW170814.png --plot-source out/GW170814.source.png

serve: .venv/.serving
	$(BIN)/skylocator serve

test: .venv/.testing
	$(BIN)/skylocator warm-up
	$(BIN)/pytest -n 2

lint: .venv/.testing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps -w dist .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/.testing: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test]'
	touch $@ .venv/.serving
