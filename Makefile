# Needs only Python 3.11 or later. Everything else is installed into .venv on first use.
PYTHON ?= python3
BIN := .venv/bin
GENERATED := actors/schedlab_actors/generated
PROTOC = $(BIN)/python -m grpc_tools.protoc -Ischedlab_actors/generated=proto proto/wire.proto

.PHONY: run test lessons lint format proto docs bench bench-growth constraints

run: .venv/.installed
	$(BIN)/schedlab run $(ARGS)

# Many tests wait on real time, so three workers keep two cores busy. Files start in their own order,
# because ordering them by their number of tests would leave the few long ones to the end.
# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q actors apiserver_fake controllers_fake kube_model kubelet_fake schedlab scheduler_shard
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests check the largest lessons on one seed only. This checks every lesson on five.
lessons: .venv/.installed
	@for lesson in schedlab/learning/lessons/*/; do basename $$lesson; $(BIN)/schedlab learn $$lesson --check || exit 1; done

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
	$(PROTOC) --python_out="$$fresh" --pyi_out="$$fresh" --grpc_python_out="$$fresh" && \
	{ diff -r -x __init__.py -x __pycache__ "$$fresh/schedlab_actors/generated" $(GENERATED) || \
	  { echo "$(GENERATED) is out of date: run make proto"; exit 1; }; }

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

proto: .venv/.installed-dev
	$(PROTOC) --python_out=actors --pyi_out=actors --grpc_python_out=actors

docs: .venv/.installed
	$(BIN)/python -m schedlab.experiment.reference docs

# Without ARGS, the growth table follows the speed table, even if that has missed a target.
bench: .venv/.installed
	$(BIN)/python benchmarks/run.py $(ARGS)$(if $(ARGS),,; speed=$$?; echo; $(BIN)/python benchmarks/growth.py && exit $$speed)

bench-growth: .venv/.installed
	$(BIN)/python benchmarks/growth.py $(ARGS)

constraints: $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager -e '.[dev]'
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable; } > constraints.new && mv constraints.new constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	{ echo "schedlab needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed
