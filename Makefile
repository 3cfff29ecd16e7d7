# Needs only Python and make. Pass options with ARGS, as in: make test ARGS="-k demo"

PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
RUN := $(UV) run --no-sync

.PHONY: demo test coverage explore lint docs install dist

demo: install
	$(RUN) holdover demo $(ARGS)

test: install
	$(RUN) pytest -n 2 $(ARGS)

coverage: install
	$(RUN) pytest -n 2 $(ARGS) --cov

# The random tests, with a fresh seed and SCALE times the examples.
SEED := $(shell od -An -N4 -tu4 /dev/urandom | tr -d ' ')
SCALE := 10
explore: install
	EXPLORE_SEED=$(SEED) EXPLORE_SCALE=$(SCALE) $(RUN) pytest -m "hypothesis or seeded" --timeout 0 $(ARGS)

lint: install
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

# Builds build/site/. It keeps the repository's layout, so that the same relative links work in both.
SITE_FILES := '*.md' '*.py' LICENSE docs examples compose ':!tests'
docs: install
	rm -rf build/pages && mkdir -p build/pages
	git ls-files --cached --others --exclude-standard $(SITE_FILES) | xargs cp --parents -t build/pages
	$(RUN) zensical build --clean --strict

install: $(filter .tools/%,$(UV))
	$(UV) sync --all-extras

# The wheel is built from the source archive, so nothing stale from build/ gets into it.
dist: $(filter .tools/%,$(UV))
	$(UV) build $(ARGS)

# Debian's Python may have pip but no venv.
.tools/bin/uv:
	if $(PYTHON) -c 'import ensurepip' 2>/dev/null || ! $(PYTHON) -c 'import pip' 2>/dev/null; \
	then $(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv; \
	else $(PYTHON) -m pip install --quiet --upgrade --target .tools uv; fi
