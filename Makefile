# For work on a clone. Each target sets up what it needs in .venv.
PYTHON ?= python3
DATA ?= ../shared/data/lidar
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint model benchmark

demo: $(VENV)/base
	$(BIN)/terrasigma demo --overwrite

test: $(VENV)/dev
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

model: $(VENV)/dev
	$(BIN)/python training/build_builtin.py $(DATA)
	$(BIN)/python training/build_judge.py $(DATA)

benchmark: $(VENV)/dev
	$(BIN)/python benchmarks/commands.py $(DATA)/..
	$(BIN)/python benchmarks/speed.py $(DATA)
	$(BIN)/python benchmarks/deliveries.py $(DATA)
	$(BIN)/python benchmarks/accuracy.py $(DATA)
	$(BIN)/python benchmarks/audit.py $(DATA) --skip-peer
	$(BIN)/python benchmarks/corridor.py $(DATA)
	$(BIN)/python benchmarks/objects.py $(DATA)
	$(BIN)/python benchmarks/positions.py $(DATA)
	$(BIN)/python benchmarks/spectral.py $(DATA)/../spectral
	$(BIN)/python benchmarks/spectral_speed.py $(DATA)/../spectral
	$(BIN)/python benchmarks/roof_scores.py $(DATA)/../roofs
	$(BIN)/python benchmarks/road.py $(DATA)/../road
	$(BIN)/python benchmarks/road_classes.py
	$(BIN)/python benchmarks/road_speed.py $(DATA)/../road
	$(BIN)/python benchmarks/scan.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@
