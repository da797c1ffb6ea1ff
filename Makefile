PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-all
	rm -rf build/demo && mkdir -p build/demo
	$(BIN)/rowmill move --input-url examples/customers.jsonl --output-url build/demo/customers.jsonl --log-level WARN
	cat build/demo/customers.rejects.jsonl

test: .venv/has-test
	$(BIN)/pytest

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks.start_up
	$(BIN)/python -m benchmarks.move_file
	$(BIN)/python -m benchmarks.move_rabbitmq

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs rowmill with one of its extras.
.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	$(BIN)/python -m compileall -q src
	touch $@
