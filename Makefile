# `make run` and `make test` set up .venv first. They need only Python 3.11 or later.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := -m pip install --quiet --disable-pip-version-check -c constraints.txt
INSTALL := $(BIN)/python $(PIP)
# Torch has an environment of its own. TORCH_INDEX may name PyTorch's index of CPU-only builds.
WITH_TORCH := $(VENV)/pretrained

# The tests start many processes, which would each compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-pretrained test-lowest lint constraints

run: $(VENV)/.run
	$(BIN)/quorumcast serve $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# The tests that run the pretrained model. The first time, they download its 480 MB.
test-pretrained: $(WITH_TORCH)/.test
	$(WITH_TORCH)/bin/pytest -m pretrained tests/forecasters/test_pretrained*.py $(ARGS)

# The tests again, on the oldest release of each dependency that pyproject.toml allows.
test-lowest: $(VENV)/.test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct -e '.[test]'
	$(VENV)/lowest/bin/pytest -n 2 --dist loadfile --ignore tests/service/test_packaging.py $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin the newest versions for each supported Python. An old file would keep one pin for them all.
constraints: $(VENV)/.test
	$(BIN)/uv pip compile --universal --python-version 3.11 --all-extras \
		--no-annotate --custom-compile-command 'make constraints' pyproject.toml > constraints.new
	mv constraints.new constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(INSTALL) -e .
	@touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test]'
	@touch $@ $(VENV)/.run

$(VENV)/.lint: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test,lint]'
	@touch $@ $(VENV)/.test $(VENV)/.run

$(WITH_TORCH)/.test: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(WITH_TORCH)
	$(WITH_TORCH)/bin/python $(PIP) --no-compile --no-deps $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) \
		$$(grep '^torch==' constraints.txt)
	$(WITH_TORCH)/bin/python $(PIP) --no-compile -e '.[pretrained]' pytest psutil
	@touch $@
