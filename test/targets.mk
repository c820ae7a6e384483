# "make test" installs what is missing and runs every suite. The other targets run one suite:
#
#   make regress [TESTS="name ..."]
#   make integration [PYTEST_ARGS="-k pattern"] [JOBS=0]
#
# PG_CONFIG chooses the PostgreSQL, and SEMSG_RABBITMQ_HOME the RabbitMQ.

# Debian's modules need Debian's interpreter, which may not be the first on PATH.
SYSTEM_PYTHON ?= /usr/bin/python3
HARNESS_PYTHON = PG_CONFIG='$(PG_CONFIG)' PYTHONPATH='$(CURDIR)/test' $(SYSTEM_PYTHON) -u

# Each job starts a server and a broker of its own.
JOBS ?= 2

.PHONY: test regress integration

# run_suites.py calls make again, which then finds the PGXS that was just installed.
test:
	@scripts/install-packages build demo test
	@$(HARNESS_PYTHON) test/run_suites.py

regress:
	@$(HARNESS_PYTHON) test/run_regress.py $(TESTS)

integration:
	@$(HARNESS_PYTHON) -m pytest --numprocesses=$(JOBS) $(PYTEST_ARGS)
