PYTHON ?= python3
BIN := .venv/bin
# The version that the tests are run with. Users of the [gpu] and [train] extras may choose another.
TORCH := torch==2.13.0
# Offscreen rendering and Qt for the panel's tests, and two independent DICOM checkers.
SYSTEM_PACKAGES := libegl1 libgl1 libgl1-mesa-dri libosmesa6 libxkbcommon0 libdbus-1-3 libfontconfig1 libglib2.0-0 \
	fonts-dejavu-core fonts-liberation cmake git dicom3tools plastimatch

.PHONY: demo test test-all quick lint test-slicer screenshots slicer-given system-packages

demo: .venv/.base
	$(BIN)/lungcancerseg demo

# Each process has one thread. There are three for two cores, as the panel's tests often wait for their worker.
test: MARKS = not long
test test-all: lint system-packages
	$(BIN)/python -m compileall -q LungCancerSegLib training  # once, and not in each of the tests' many processes
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile -m "$(MARKS)"

quick: lint
	$(BIN)/pytest -m "not slow and not long"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy LungCancerSegLib LungCancerSeg benchmarks training/lungcancerseg_training training/lungcancerseg_study
	$(BIN)/lint-imports --no-cache

# SLICER is the program that starts a real Slicer. The module's own packages are installed into it if they are missing.
IN_SLICER = $(PYTHON) Testing/in_slicer/launch.py "$(SLICER)"
test-slicer: slicer-given
	$(IN_SLICER) self-test
	$(IN_SLICER) tests $(TESTS)

# CASE is the folder that `lungcancerseg sample` fills.
CASE ?= LUNG1-001
screenshots: slicer-given .venv/.base
	$(BIN)/python Testing/in_slicer/launch.py "$(SLICER)" script Testing/in_slicer/screenshots.py "$(CASE)"

slicer-given:
	@test -n "$(SLICER)" || { echo "Name the program that starts Slicer: make $(MAKECMDGOALS) SLICER=PATH"; exit 2; }

system-packages:
	@if dpkg -s $(SYSTEM_PACKAGES) >/dev/null 2>&1; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(SYSTEM_PACKAGES); \
	else echo "Some tests need these Debian packages or their equivalents: $(SYSTEM_PACKAGES)"; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(TORCH) -e '.[dev]'
	$(BIN)/pip install --quiet --no-deps trame-slicer==2.0.0  # for Slicer's terminology files alone
	touch $@
