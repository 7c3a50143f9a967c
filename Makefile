PYTHON ?= python3
BIN := .conda/bin

.PHONY: env demo test lint

env: .conda/.project .conda/nltk_data/corpora/wordnet

# py-rattler is conda's solver as a PyPI package, so no conda needs to be installed. Any Python
# can run it, so the first line leaves the directory in which pyenv would demand .python-version.
# The import writes the libraries' bytecode, which cuts each command's start-up to a third.
.conda/.project: .python-version setup.cfg tools/create_env.py
	cd / && $(PYTHON) -m venv '$(CURDIR)/.bootstrap'
	.bootstrap/bin/python -m pip install --quiet --upgrade py-rattler uv
	.bootstrap/bin/python tools/create_env.py .conda
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import fewbox.cli, fewbox.pipelines.train_run'
	touch $@

# Its package is 500 MB and takes minutes to unpack, so the demo and the tests do without it.
.conda/nltk_data/corpora/wordnet: | .conda/.project
	$(BIN)/python tools/install_wordnet.py .conda

demo: .conda/.project
	$(BIN)/python tools/demo.py demo

lint: .conda/.project
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy fewbox projects tools benchmarks datasets --exclude 'CSRFCN/(train_net|demo|configs)'
	$(BIN)/mypy projects/CSRFCN/*.py  # separately, since both projects have scripts of these names

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --quiet
