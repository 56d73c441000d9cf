PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/python $(PIP_INSTALL)
CLIENTS := tests/clients
TUNING := tests/tuning
PEERS ?= .peers

# Or each test worker would compile the same files again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-slow test-cluster test-clients test-browser test-tune peers lint lock vendor clean

run: $(VENV)/.run  ## Start the proxy. Pass flags as ARGS="--upstream http://127.0.0.1:11434/v1".
	$(BIN)/memoproxy serve --config config.yaml $(ARGS)

demo: $(VENV)/.run  ## Show the cache and the memory at work. Needs no key.
	$(BIN)/memoproxy demo $(ARGS)

# The tests spend half their time waiting for servers to stop.
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not slow" --ignore tests/properties $(ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m slow $(ARGS)

# The storage contract: these tests of `make test` run again, on PostgreSQL and a Milvus server.
CONTRACT := $(foreach name,storage api basis editing excerpts archives embeddings statistics tenants,$(wildcard tests/*/*/test_$(name).py))
test-cluster: $(VENV)/.dev  ## Needs PostgreSQL's programs and PgBouncer. ARGS=tests/proxy runs every test of the proxy there.
	$(BIN)/pytest --numprocesses 2 --dist worksteal --cluster -m "not slow" tests/cluster $(CONTRACT) $(ARGS)

test-clients: $(VENV)/.dev $(CLIENTS)/.venv/.installed $(CLIENTS)/node_modules/.installed  ## Needs Node and npm.
	$(BIN)/pytest --numprocesses 2 $(CLIENTS) $(ARGS)

# Portkey cannot stream with a @hono/node-server later than 1.14.2.
peers:  ## Install the gateways that bench/speed compares with. Needs Node and npm.
	$(PYTHON) -m venv $(PEERS)/litellm
	$(PEERS)/litellm/bin/python $(PIP_INSTALL) 'litellm[proxy]==1.108.22'
	npm install --loglevel=error --ignore-scripts --prefix $(PEERS)/portkey @portkey-ai/gateway@1.15.2 @hono/node-server@1.13.8

test-browser: $(VENV)/.dev  ## Needs Chromium on PATH, or its path in CHROMIUM.
	$(BIN)/pytest --numprocesses 2 tests/browser $(ARGS)

test-tune: $(TUNING)/.venv/.installed  ## Installs PyTorch, in an environment of its own.
	$(TUNING)/.venv/bin/python -m pytest $(TUNING) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change to the dependencies in pyproject.toml. ARGS=--upgrade moves the pins.
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
# The image and the tests have these extras.
EXTRAS := cluster documents fitting litellm otel
lock: $(VENV)/.dev
	$(LOCK) $(ARGS) pyproject.toml --group build -o requirements/run.txt
	$(LOCK) $(ARGS) pyproject.toml $(addprefix --extra ,$(EXTRAS)) --group build -c requirements/run.txt -o requirements/extras.txt
	$(LOCK) $(ARGS) --group dev -c requirements/extras.txt -o requirements/dev.txt
	$(LOCK) $(ARGS) --group clients -o requirements/clients.txt

# Takes a package, its version, its published file and its licence.
VENDOR := proxy/dashboard/static/vendor
fetch = cd $(VENDOR) && npm pack --silent $(1)@$(2) && tar -xzOf $(1)-$(2).tgz package/dist/$(3) > $(3) \
	&& tar -xzOf $(1)-$(2).tgz package/$(4) > $(1).LICENSE && rm $(1)-$(2).tgz
vendor:  ## Fetch the dashboard's two libraries again. Needs npm.
	$(call fetch,chart.js,4.6.3,chart.umd.min.js,LICENSE.md)
	$(call fetch,cytoscape,3.35.1,cytoscape.esm.min.mjs,LICENSE)

clean:
	rm -rf $(VENV) dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
	rm -rf $(CLIENTS)/.venv $(CLIENTS)/node_modules $(TUNING)/.venv

$(VENV)/.run: requirements/run.txt pyproject.toml
	@echo "Installing the dependencies into $(VENV). This takes a minute or two, once."
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --require-hashes -r requirements/run.txt
	$(INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.run requirements/extras.txt requirements/dev.txt
	$(INSTALL) --require-hashes --no-compile -r requirements/extras.txt -r requirements/dev.txt
	@touch $@

$(CLIENTS)/.venv/.installed: requirements/clients.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --require-hashes --no-compile -r $<
	@touch $@

# It sees the packages of $(VENV), and adds only the extra tune.
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(TUNING)/.venv/.installed: requirements/tune.txt | $(VENV)/.dev
	$(BIN)/python -m venv --clear $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" > "$$($(@D)/bin/python $(SITE_PACKAGES))/project.pth"
	$(@D)/bin/python $(PIP_INSTALL) --no-compile -r $<
	@touch $@

$(CLIENTS)/node_modules/.installed: $(CLIENTS)/package.json $(CLIENTS)/package-lock.json
	cd $(CLIENTS) && npm ci --loglevel=error
	@touch $@
