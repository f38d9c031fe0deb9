PYTHON ?= python3
BIN := .venv/bin

LOWEST := .venv-lowest/bin
LOWEST_EXTRAS := timm,huggingface,skops,moabb,bids,xdf,export,onnx,dask
LOWEST_TESTS := runtime/test_platforms runtime/test_workers targets/test_server \
	targets/test_model_files targets/test_model_contract targets/test_model_preprocessing \
	targets/test_model_refusals data/test_recordings data/test_image_data data/test_signal_data \
	report/test_export report/test_report

.PHONY: demo test lint docs lowest mlserver benchmark

demo: .venv/.installed
	$(BIN)/foolmeter demo eeg --out demo

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Build the manual as a site in site/. Any warning is an error.
docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

# Run the demo and a fast subset of the tests on the lowest declared version of each direct
# dependency. The tests left out need braindecode, or a newer MNE for their own set-up.
lowest: .venv-lowest/.installed
	rm -rf .venv-lowest/demo
	OMP_NUM_THREADS=1 $(LOWEST)/foolmeter demo eeg --out .venv-lowest/demo
	FOOLMETER_LOWEST=1 OMP_NUM_THREADS=1 $(LOWEST)/pytest -n auto --maxprocesses 4 --dist worksteal \
		-k "not braindecode and not decoding and not joined_by_channel_name" $(LOWEST_TESTS:%=tests/%.py) \
		tests/training/test_harden.py::test_our_file_and_onnx_stand_alone_in_any_unit

# The rivals that are installed without dependencies pin old packages, which they do not need here.
benchmark: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/pip install --quiet --no-deps torchattacks torchattack pyautoattack adv-lib
	$(BIN)/python benchmarks/suite.py

# MLServer pins many packages, so it gets an environment of its own. Its tests skip without it.
mlserver: .venv-mlserver/bin/mlserver

.venv-mlserver/bin/mlserver:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet mlserver

# The environment is cleared first, because uv would keep a newer version that is installed already.
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(LOWEST)/pip install --quiet uv
	$(LOWEST)/uv pip install --quiet --python $(LOWEST)/python --resolution lowest-direct \
		--editable ".[$(LOWEST_EXTRAS)]"
	$(LOWEST)/uv pip install --quiet --python $(LOWEST)/python \
		edfio hypothesis pytest pytest-xdist skl2onnx skorch
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
