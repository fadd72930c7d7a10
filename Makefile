# A thin front for CMake.
#
#   make         build $(BUILD)/voxmill and the libraries; installs no packages
#   make demo    generate a phantom stack and run the first job on it
#   make test    run the C and Python tests
#   make lint    check formatting, and run the static analysers
#   make bench   run the benchmarks
#   make docs    regenerate docs/steps.md from the step registry
#   make clean   remove what the compiler made
#
# demo, test, lint and bench first install the packages that they lack, on Debian and Ubuntu.

BUILD ?= build
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=

VENV = $(BUILD)/venv
CONFIGURE = cmake -S . -B "$(BUILD)" $(CMAKE_FLAGS)
COMPILE = MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" --parallel $(JOBS)
export VOXMILL = $(abspath $(BUILD))/voxmill

.PHONY: all demo test lint bench docs clean
# The targets share one build folder; CMake does the parallel work.
.NOTPARALLEL:

all:
	@scripts/packages check build
	$(CONFIGURE)
	$(COMPILE) --target voxmill voxmill_shared

demo:
	@scripts/packages install build
	$(CONFIGURE)
	$(COMPILE) --target voxmill voxmill-phantom
	@scripts/demo "$(BUILD)"

test:
	@scripts/packages install build test python
	@scripts/venv "$(VENV)" test
	$(CONFIGURE) -DVOXMILL_TESTS=ON
	$(COMPILE)
	cd "$(BUILD)" && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	"$(VENV)/bin/python" -m pytest -q -ra tests/python

lint:
	@scripts/packages install build test python lint
	@scripts/venv "$(VENV)" test lint
	$(CONFIGURE) -DVOXMILL_TESTS=ON
	git ls-files -z --cached --others --exclude-standard '*.c' '*.h' '*.cl' \
	    | xargs -0 clang-format --dry-run --Werror
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/python" scripts/tidy.py "$(BUILD)" --jobs $(JOBS)

# For the CuPy peer, set PYTHON to an interpreter that has it.
PYTHON ?= $(VENV)/bin/python
bench:
	@scripts/packages install build python
	@scripts/venv "$(VENV)" test
	$(CONFIGURE)
	$(COMPILE) --target voxmill voxmill_shared
	"$(PYTHON)" bench/run.py --build "$(BUILD)" $(BENCH_FLAGS)

docs: all
	"$(VOXMILL)" steps --markdown > "$(BUILD)/steps.md"
	cp "$(BUILD)/steps.md" docs/steps.md

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then $(COMPILE) --target clean; fi
