PYTHON ?= python3
TORCH ?= 2.13.0
# CUDA=1 asks for the CUDA build of torch where no GPU is in sight, as on a login node.
CUDA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo 1)
# The demo trains on this many of Open-I's 2,051 training reports, and tests on all 1,026 test reports.
DEMO_REPORTS ?= 704
DEMO_SEED ?= 0
DEMO_OUT ?= runs/demo

EXTRAS := chexbert,dicom,trackers,dev
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
# uv installs in a third of pip's time, but does not read pip's settings. So pip takes over where uv fails.
add = $(BIN)/uv pip install --quiet --python $(BIN)/python $(1) || $(PIP) $(1)
INSTALLED := .venv/installed
FLOORS := .venv-floors
NOT_FOR_AUDITS := accelerate|huggingface-hub|openai|peft|protobuf|rouge-score|safetensors|sentencepiece|tokenizers|torch|transformers
FLOOR_TESTS := tests/cli tests/auditing/test_compare.py tests/data/test_reading.py tests/data/test_writing.py
DEMO_TRAIN := $(BIN)/genfair train openi/t5-small-consensus --cache $(DEMO_OUT)/cache \
	data.limit.train=$(DEMO_REPORTS) training.seed=$(DEMO_SEED)
DEMO_PLAIN := training.schedule=linear training.average=0 generation.consensus=0 generation.beams=2

# Compiling all that is installed takes minutes, so Python is left to compile what it imports, and to keep that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo docs gpu-check check test lint mypy pytest floors

install:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) uv || echo "uv has no build for this machine, so pip installs everything."
ifeq ($(CUDA),1)
	$(PIP) 'torch===$(TORCH)'
else
	@# The default build for Linux brings gigabytes of CUDA. If pip knows no CPU build, uv knows where one is.
	@echo "Installing torch $(TORCH) for the CPU, unless torch is there"
	@$(BIN)/python -m pip show --quiet torch 2>/dev/null \
		|| $(PIP) --no-deps 'torch==$(TORCH)+cpu' 2>/dev/null \
		|| $(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu 'torch==$(TORCH)' \
		|| $(PIP) 'torch==$(TORCH)'
endif
	$(call add,--editable '.[$(EXTRAS)]')
	$(call add,--editable '.[4bit]') || echo "bitsandbytes has no build for this machine, so 4-bit models will not load."
	$(call add,--editable '.[deepspeed]') || echo "DeepSpeed cannot be built on this machine, so ZeRO will not run."
	@# The tests and benchmarks use only the parts of these two that need no model, and so none of their packages.
	$(call add,--no-deps 'radeval~=2.2' pycocoevalcap)
	$(BIN)/python -c 'import genfair.cli, genfair.finetuning.train, transformers.modeling_utils'
	touch $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(MAKE) install

data/openi/examples.jsonl: | $(INSTALLED)
	$(BIN)/genfair prepare openi --out data/openi

demo: $(INSTALLED) data/openi/examples.jsonl
	$(DEMO_TRAIN) $(DEMO_PLAIN) --out $(DEMO_OUT)/plain
	$(DEMO_TRAIN) --out $(DEMO_OUT)/recommended
	$(BIN)/genfair compare --baseline $(DEMO_OUT)/plain --treated $(DEMO_OUT)/recommended \
		--adjust findings --adjust length --out $(DEMO_OUT)/comparison

docs: $(INSTALLED)
	$(call add,--editable '.[docs]')
	$(BIN)/mkdocs build

gpu-check: $(INSTALLED)
	$(BIN)/python -m eval.benchmarks.gpu --out gpu.json

check: lint
	$(MAKE) --no-print-directory --jobs 2 mypy pytest TESTS='not slow'

test: lint
	$(MAKE) --no-print-directory --jobs 2 mypy pytest floors TESTS=

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

mypy: $(INSTALLED)
	$(BIN)/mypy

pytest: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m '$(TESTS)' --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

# An audit's dependencies at the oldest versions that pyproject.toml allows, and no torch.
$(FLOORS)/installed: pyproject.toml Makefile | $(INSTALLED)
	rm -rf $(FLOORS)
	$(BIN)/python -m venv --without-pip $(FLOORS)
	sed -n '/^dependencies = /,/^]/s/^ *"\(.*\)",$$/\1/p' pyproject.toml \
		| grep -Ev '^($(NOT_FOR_AUDITS))[<>=]' > $(FLOORS)/direct.txt
	$(BIN)/python -m pip freeze | grep -E '^(hypothesis|pytest)==' >> $(FLOORS)/direct.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS)/bin/python --only-binary :all: \
		--resolution lowest-direct --requirement $(FLOORS)/direct.txt \
		|| $(BIN)/python -m pip --python $(FLOORS)/bin/python install --quiet --no-compile \
		$$(sed 's/>=/==/' $(FLOORS)/direct.txt)
	touch $@

floors: $(FLOORS)/installed
	OMP_NUM_THREADS=1 $(FLOORS)/bin/python -m pytest --quiet --disable-warnings -p no:cacheprovider $(FLOOR_TESTS)
