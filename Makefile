PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard clipaug/backends/native/csrc/*)

# Passed on as it was typed, so that neither make nor the shell reads anything into a file name.
unexport SOURCE
export CLIPAUG_DEMO_SOURCE := $(value SOURCE)

# Tests run two at a time on two cores, where torch's idle threads would spin in each other's way.
test stress sanitize gpu-rehearsal: export OMP_WAIT_POLICY := PASSIVE

.PHONY: demo test docs stress sanitize avx512 lint bench gpu-check gpu-rehearsal

demo: .venv/plain.installed
	$(BIN)/python examples/demo.py -- "$$CLIPAUG_DEMO_SOURCE"

test: .venv/dev.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

# Any warning, such as a broken link or a malformed docstring, fails the build.
docs: .venv/dev.installed
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees \
		docs build/docs

# Too slow or too large for `make test`. It needs Linux, GCC and 6 GB.
stress: sanitize
	CLIPAUG_TEST_EFFORT=3 $(BIN)/pytest -q -n 2 --dist loadfile tests/stress/check_*.py \
		tests/stress/test_threads.py tests/stress/test_fuzzing.py
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -q -n 2 -m slow

sanitize: .venv/dev.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m tests.native.sanitizers

# For machines without AVX-512, whose kernels would otherwise go untested. It needs SIMDe.
avx512: .venv/dev.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" CLIPAUG_EMULATE_AVX512=1 $(BIN)/pytest -q -k simde \
		tests/native tests/test_parity.py tests/test_fusion.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.installed
	$(BIN)/python -m benchmarks $(ARGS)

# Runs from the checkout with the Python at hand. Nothing is built or downloaded.
# STEPS="timings parity" picks steps, and OUTPUT names the folder for their output.
gpu-check:
	$(PYTHON) -m tests.gpu.run_steps --output "$(or $(OUTPUT),gpu-output)" $(STEPS)

# The same steps with no GPU, so that no time on one is lost to a fault in them.
gpu-rehearsal: .venv/dev.installed
	$(BIN)/python -m tests.gpu.run_steps --rehearse \
		--output "$(or $(OUTPUT),gpu-output/rehearsal)" $(STEPS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".$(if $(filter dev,$*),[dev])"
	@touch $@
