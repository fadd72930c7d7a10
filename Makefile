# A thin front for CMake.
#
#   make         build $(BUILD)/voxmill and the libraries; installs no packages
#   make demo    generate a phantom stack and run the first job on it
#   make check   build and test one step, as in `make check STEP=gaussian`
#   make test    run the C and Python tests
#   make test-napari  test the plug-in in napari, under Xvfb
#   make lint    check formatting, and run the static analysers
#   make fuzz    fuzz each parser, or TARGETS="A B", for SECONDS=60, or for RUNS=N repeatable runs
#   make bench   run the benchmarks, or those that match FILTER=REGEX, and save $(BUILD)/bench.json;
#                SEED=N draws other sizes and parameters
#   make wheel   put a self-contained wheel in dist/; needs micromamba
#   make test-wheel  run the Python tests on that wheel
#   make docs    regenerate docs/steps.md from the step registry
#   make clean   remove what the compiler made
#
# demo, check, test, lint, fuzz and bench first install what they lack, on Debian and Ubuntu.

BUILD ?= build
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=

VENV = $(BUILD)/venv
# CMake reads these two only for a new build folder, so an existing one keeps its tools.
NINJA = $(if $(shell command -v ninja),CMAKE_GENERATOR=Ninja)
CCACHE = $(if $(shell command -v ccache),CMAKE_C_COMPILER_LAUNCHER=ccache)
CMAKE = $(NINJA) $(CCACHE) cmake
CONFIGURE = $(CMAKE) -S . -B "$(BUILD)" $(CMAKE_FLAGS)
COMPILE = MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" --parallel $(JOBS)
WITH_PYTHON = -DVOXMILL_PYTHON=ON -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python"
export VOXMILL = $(abspath $(BUILD))/voxmill
PACKAGE = $(abspath $(BUILD))/python

.PHONY: all demo check test test-napari lint fuzz bench wheel test-wheel docs clean
# The targets share one build folder; CMake does the parallel work.
.NOTPARALLEL:

all:
	@scripts/packages check build
	$(CONFIGURE)
	$(COMPILE) --target voxmill_programs voxmill_shared voxmill_documents

demo:
	@scripts/packages install build
	$(CONFIGURE)
	$(COMPILE) --target voxmill voxmill-phantom
	@scripts/demo "$(BUILD)"

# PoCL would otherwise compile every kernel again for each shape of launch.
check: export POCL_WORK_GROUP_SPECIALIZATION ?= 0
check: export VOXMILL_TEST_QUICK ?= 1
check:
	$(if $(STEP),,$(error name the step, as in: make check STEP=gaussian))
	@scripts/packages install build test
	$(CONFIGURE) -DVOXMILL_TESTS=ON --log-level=WARNING
	$(COMPILE) --target test_steps test_random_pipelines
	"$(BUILD)/tests/test_steps" $(STEP)
	"$(BUILD)/tests/test_random_pipelines" $(STEP)

test:
	@scripts/packages install build test python mpi
	@scripts/venv "$(VENV)" test
	$(CONFIGURE) -DVOXMILL_TESTS=ON $(WITH_PYTHON)
	$(COMPILE)
	cd "$(BUILD)" && ctest --output-on-failure --no-tests=error --parallel $$(($(JOBS) + 1))
	PYTHONPATH="$(PACKAGE)" "$(VENV)/bin/python" -m pytest -q -ra -n $(JOBS) tests/python \
	    --ignore tests/python/napari_plugin

# In an environment of its own, which spares `make test` napari and Qt.
test-napari:
	@scripts/packages install build python napari
	@scripts/venv "$(VENV)" test
	@scripts/venv "$(BUILD)/napari" napari
	$(CONFIGURE) $(WITH_PYTHON)
	$(COMPILE) --target voxmill voxmill_python
	PYTHONPATH="$(PACKAGE)" xvfb-run -a -s '-screen 0 1600x1200x24' \
	    "$(BUILD)/napari/bin/python" -m pytest -q -ra tests/python/napari_plugin

lint:
	@scripts/packages install build test python lint mpi
	@scripts/venv "$(VENV)" test lint
	$(CONFIGURE) -DVOXMILL_TESTS=ON $(WITH_PYTHON)
	git ls-files -z --cached --others --exclude-standard '*.c' '*.cpp' '*.h' '*.cl' \
	    | xargs -0 clang-format --dry-run --Werror
	"$(VENV)/bin/python" scripts/layers.py src/io
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/ruff" format --check
	$(COMPILE) --target voxmill_python
	"$(VENV)/bin/mypy" "$(PACKAGE)/voxmill" python/generate.py bench examples scripts
	"$(VENV)/bin/mypy" --no-site-packages --cache-dir=/dev/null fuzz
	"$(VENV)/bin/python" scripts/tidy.py "$(BUILD)" --jobs $(JOBS)

# HDF5 and PNG are parsed by their own libraries, so this build leaves them out.
SECONDS ?= 60
FUZZ_BUILD = $(BUILD)/fuzzing
fuzz:
	@scripts/packages install build python fuzz
	@scripts/venv "$(VENV)" test
	$(CONFIGURE)
	$(COMPILE) --target voxmill
	$(CMAKE) -S . -B "$(FUZZ_BUILD)" $(CMAKE_FLAGS) --log-level=WARNING -DCMAKE_C_COMPILER=clang \
	    -DCMAKE_CXX_COMPILER=clang++ \
	    -DCMAKE_C_FLAGS_RELEASE=-O0 -DVOXMILL_FUZZ=ON -DVOXMILL_SANITIZE=address,undefined \
	    $(foreach part,AVX CUDA OPENCL HDF5 PNG CAIRO MPI,-DVOXMILL_$(part)=OFF)
	MAKEFLAGS=--no-print-directory cmake --build "$(FUZZ_BUILD)" --parallel $(JOBS) --target voxmill-fuzz
	"$(VENV)/bin/python" fuzz/run.py "$(FUZZ_BUILD)/voxmill-fuzz" "$(VOXMILL)" $(TARGETS) \
	    --jobs $(JOBS) $(if $(RUNS),--runs $(RUNS),--seconds $(SECONDS))

# The GPU's peers are too large to install unasked: they come from a Python that has CuPy.
PYTHON ?= $(shell python3 -c 'import cupy' 2>/dev/null && echo python3 || echo $(VENV)/bin/python)
bench:
	@scripts/packages install build python
	@scripts/venv "$(VENV)" bench
	$(CONFIGURE) $(WITH_PYTHON)
	$(COMPILE) --target voxmill voxmill_python
	PYTHONPATH="$(PACKAGE)" "$(PYTHON)" bench/run.py '$(FILTER)' --json "$(BUILD)/bench.json" $(if $(SEED),--seed $(SEED)) $(BENCH_FLAGS)

wheel:
	scripts/wheel/build "$(BUILD)/wheel"

# The files that are left out test what only a source build has.
WHEEL_VENV = $(abspath $(BUILD))/wheel/venv
test-wheel:
	@scripts/packages install test
	@scripts/venv "$(WHEEL_VENV)" test
	"$(WHEEL_VENV)/bin/pip" install --quiet --force-reinstall --no-deps dist/*.whl
	VOXMILL="$(WHEEL_VENV)/bin/voxmill" "$(WHEEL_VENV)/bin/python" -m pytest -q -ra -n $(JOBS) \
	    tests/python --ignore tests/python/napari_plugin $(foreach part,cuda_build install mpi reference,--ignore tests/python/test_$(part).py)

docs: all
	"$(VOXMILL)" steps --markdown > "$(BUILD)/steps.md"
	cp "$(BUILD)/steps.md" docs/steps.md

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then $(COMPILE) --target clean; fi
