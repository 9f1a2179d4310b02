# Every target first installs what it needs; see scripts/bootstrap.
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest

.PHONY: help setup setup-all demo test test-slow test-agents test-conda test-forges test-containers lint chaos bench docs lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

setup: ## Install system packages and .venv
	@sh scripts/bootstrap

setup-all:
	@sh scripts/bootstrap --all

demo: setup ## Land changes in a small project, with codemods as the agents
	@$(BIN)/python -m scripts.demo $(ARGS)

test: setup ## The default tests
	$(PYTEST) -n auto --dist worksteal $(ARGS)

test-slow: setup-all ## Tests that take seconds each, install packages, mount filesystems or drive a browser; some need root
	$(PYTEST) -n 3 --dist worksteal -m 'slow and not agents and not forges' $(ARGS)

test-agents: setup-all ## The real agent CLIs against a stand-in model
	sh scripts/install-agents
	$(PYTEST) -n 2 --dist worksteal -m agents $(ARGS)

test-conda: setup ## Land a task on conda-forge's newest Python and Redis; needs micromamba
	sh scripts/test-conda $(ARGS)

test-forges: setup ## Pull requests, checks and issues on a real Gitea and on stand-ins; needs micromamba and npm
	sh scripts/test-forges -n 2 --dist worksteal $(ARGS)

test-containers: setup ## Build the image and land tasks in the Compose stack, under Podman; needs root
	sh scripts/test-containers $(ARGS)

lint: setup ## Style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

chaos: setup ## Kill things at random under load, then check the promises
	$(BIN)/python -m scripts.chaos $(ARGS)

bench: setup-all ## Benchmarks; run them on a quiet machine
	$(BIN)/python -m scripts.bench $(ARGS)

docs: setup ## Regenerate docs/cli.md and docs/config.md
	$(BIN)/python -m scripts.reference

lock: ## Bring requirements.lock in line with pyproject.toml; ARGS=--upgrade takes the newest
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml $(ARGS)
