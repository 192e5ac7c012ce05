PYTHON ?= python3
VENV ?= .venv
DATA ?= example:breast_cancer
OUT ?= demo-run

# The recipe reads these from the environment, so that the shell never interprets their text.
export DATA TARGET OUT

.PHONY: demo test benchmark

demo: $(VENV)/installed
	$(VENV)/bin/dfs select "$$DATA" $${TARGET:+--target="$$TARGET"} --out "$$OUT" $(OVERWRITE)
	@echo "The evidence is in $$OUT/report.html"

# The demo's own folder is scratch. One that the user names is not.
OVERWRITE = $(if $(filter file,$(origin OUT)),--overwrite)

test: $(VENV)/installed-test
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

benchmark: $(VENV)/installed-benchmark
	$(VENV)/bin/python -m benchmarks.speed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(VENV)/bin/pip install --quiet --editable ".[$*]"
	@touch $@
