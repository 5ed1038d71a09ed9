PYTHON ?= python3
BIN := .venv/bin

WATTLINE_PEERS ?= $(CURDIR)/.peers
PYTHONS ?= $(PYTHON)
BENCHMARKS ?= overhead runtimes attribution regions report export day live compare tune logs \
	growth cluster mpi_shares nodes counting source_counts source_speed firmware_speed oracle_simulated

.PHONY: test lint installs fuzz benchmarks lock

# Many tests time real processes, so on a shared machine a failure gets another try.
test: .venv/ready
	$(BIN)/python -m pytest --numprocesses 3 --reruns 2 -m "not alone" $(TESTS)
	$(if $(TESTS),,$(BIN)/python -m pytest --reruns 1 -m alone)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: .venv/ready
	PATH=$$PATH:$(abspath $(BIN)) scripts/check_installs.sh $(PYTHONS)

fuzz: .venv/ready
	$(BIN)/uv pip install --quiet --python .venv --group fuzz
	$(BIN)/python benchmarks/fuzz.py

benchmarks: .venv/ready $(addprefix $(WATTLINE_PEERS)/,codegreen codecarbon perun)
	status=0; for name in $(BENCHMARKS); do echo "== $$name"; \
		WATTLINE_PEERS=$(WATTLINE_PEERS) $(abspath $(BIN))/python benchmarks/$$name.py || status=1; \
	done; exit $$status

$(WATTLINE_PEERS)/%: | .venv/ready
	$(BIN)/uv venv --quiet $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ $* $(if $(filter perun,$*),mpi4py mpich)

lock: .venv/ready
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements-dev.lock

# Debian's python3 may lack ensurepip; the system's pip can then fill the environment.
.venv/ready: pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && \
		$(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	$(BIN)/python -m pip install --quiet -r requirements-dev.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@
