"""Well-known hooks of pre-commit whose repo is also a package on PyPI, with the same version numbers."""

from typing import Any

_PYTHON = {"types": ["python"]}
_WITH_STUBS = {"types_or": ["python", "pyi"]}
_TEXT = {"types": ["text"]}
_RUFF = {"types_or": ["python", "pyi", "jupyter"], "require_serial": True}
_MYPY = {"args": ["--ignore-missing-imports", "--scripts-are-modules"], "require_serial": True}

# For each package, its hooks by id. A hook's program has the name of its id, unless `entry` says otherwise.
_HOOKS: dict[str, dict[str, dict[str, Any]]] = {
    "ruff": {
        "ruff": _RUFF | {"entry": "ruff check --force-exclude"},
        "ruff-check": _RUFF | {"entry": "ruff check --force-exclude"},
        "ruff-format": _RUFF | {"entry": "ruff format --force-exclude"},
    },
    "mypy": {"mypy": _WITH_STUBS | _MYPY},
    "black": {"black": _WITH_STUBS},
    "isort": {"isort": _WITH_STUBS | {"args": ["--filter-files"]}},
    "flake8": {"flake8": _PYTHON},
    "autoflake": {"autoflake": _PYTHON},
    "autopep8": {"autopep8": _PYTHON | {"args": ["-i"]}},
    "pyupgrade": {"pyupgrade": _PYTHON},
    "add-trailing-comma": {"add-trailing-comma": _PYTHON},
    "reorder-python-imports": {"reorder-python-imports": _PYTHON},
    "blacken-docs": {"blacken-docs": {"files": r"\.(rst|md|markdown|py|tex)$"}},
    "codespell": {"codespell": _TEXT},
    "yamllint": {"yamllint": {"types": ["yaml"]}},
    "clang-format": {"clang-format": {"entry": "clang-format -i", "types_or": ["c", "c++"]}},
    "pre-commit-hooks": {
        "trailing-whitespace": _TEXT | {"entry": "trailing-whitespace-fixer"},
        "debug-statements": _PYTHON | {"entry": "debug-statement-hook"},
        "name-tests-test": {"files": r"(^|/)tests/.+\.py$"},
        "requirements-txt-fixer": {"files": r"requirements.*\.txt$"},
        "check-symlinks": {"types": ["symlink"]},
        **{f"check-{kind}": {"types": [kind]} for kind in ("json", "toml", "xml", "yaml")},
        **{name: {} for name in ("check-added-large-files", "check-case-conflict")},
        **dict.fromkeys(
            ("check-ast", "check-builtin-literals", "check-docstring-first", "double-quote-string-fixer"),
            _PYTHON,
        ),
        **dict.fromkeys(
            ("end-of-file-fixer", "mixed-line-ending", "check-merge-conflict", "detect-private-key"), _TEXT
        ),
        "fix-byte-order-marker": _TEXT,
    },
}


def published_as(url: str, hook: str) -> tuple[str, dict[str, Any]] | None:
    """The package that has this hook, and how the hook is run."""
    repo = url.rstrip("/").removesuffix(".git").rpartition("/")[2].lower().replace("_", "-")
    package = repo.removeprefix("mirrors-").removesuffix("-mirror").removesuffix("-pre-commit")
    how = _HOOKS.get(package, {}).get(hook)
    return None if how is None else (package, {"entry": hook} | how)
