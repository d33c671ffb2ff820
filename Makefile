# Each target makes the virtual environment that it needs.
PYTHON ?= python3
DEV = $(CURDIR)/.venv-dev/bin

.PHONY: demo test lint doc notebook bench race
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv-test/ready
	.venv-test/bin/pytest -q -n 2 --dist loadgroup

lint: .venv-dev/ready
	$(DEV)/ruff check . && $(DEV)/ruff format --check . && $(DEV)/mypy && $(DEV)/lint-imports

doc: .venv-dev/ready
	$(DEV)/sphinx-build -q -W --keep-going doc doc/_build

notebook: .venv-dev/ready
	PATH="$(DEV):$$PATH" jupyter execute examples/tour.ipynb

bench: .venv-dev/ready
	cd asv_benchmarks && $(DEV)/asv machine --yes && $(DEV)/asv run --python=same --show-stderr $(ASV)

race: .venv-race/peers
	cd asv_benchmarks && $(CURDIR)/.venv-race/bin/python -m race $(if $(DATA),--data "$(abspath $(DATA))") $(if $(SAVE),--save results.json) $(ROW)

# SuperKMeans has no wheel for this Python. Where its C++ cannot be built, the race goes on without it.
.venv-race/peers: .venv-race/ready
	-.venv-race/bin/pip install -q superkmeans
	touch $@

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q -e ".$(if $(filter-out demo,$*),[$*])"
	touch $@
