PYTHON ?= python3
PIP ?= .venv/bin/python -m pip
NATIVE := pyproject.toml setup.py $(shell find devheap/_native -name '*.[ch]')

.PHONY: demo test lint bench wheels clean

demo: .venv-demo/ready
	.venv-demo/bin/devheap run -o demo.heapprofile examples/leaky_shop.py

test: .venv/ready
	.venv/bin/python -m pytest -n auto --dist worksteal $(ARGS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	@.venv/bin/clang-format --dry-run --Werror $(filter %.c %.h,$(NATIVE))

bench: .venv/ready
	$(PIP) install --quiet --editable '.[bench]'
	.venv/bin/python -m benchmarks $(ARGS)

wheels:
	scripts/build-wheels $(ARGS)

.venv-demo/ready: $(NATIVE)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv/ready: $(NATIVE)
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --editable '.[dev]'
	.venv/bin/python -m compileall -q devheap
	touch $@

clean:
	rm -rf .venv .venv-* build dist devheap.egg-info devheap/_native/*.so demo.heapprofile
