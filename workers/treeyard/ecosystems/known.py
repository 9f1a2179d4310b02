"""The package managers that Treeyard knows, one entry each.

An entry is all that templates, eviction and dedup need. For `init` to propose `setup` and gates too,
add a recipe in `onboarding/recipes/`.
"""

import re
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Ecosystem:
    """Each field is a list of words. File names are patterns, in which `*` stays within one folder."""

    lockfiles: str = ""
    manifests: str = ""
    """With the files that configure its package manager or pin its toolchain."""
    folders: str = ""
    """Ignored folders in the worktree that it can fill again."""
    downloads: str = ""
    """Its caches under HOME, which pass from one template to the next."""
    credentials: str = ""
    """Files under HOME where it may leave a login. No template keeps them."""
    runtime: str = ""
    """The program that what it installs is bound to, as native modules are."""


NODE = Ecosystem(
    lockfiles="package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb deno.lock",
    manifests="package.json pnpm-workspace.yaml .pnpmfile.cjs .npmrc .yarnrc .yarnrc.yml bunfig.toml deno.json "
    ".nvmrc .node-version",
    folders="node_modules",
    downloads=".npm/_cacache .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry/cache "
    ".bun/install/cache .cache/node .cache/node-gyp .cache/ms-playwright .cache/Cypress",
    credentials=".npmrc .npm/_logs .yarnrc.yml",
    runtime="node",
)
PYTHON = Ecosystem(
    lockfiles="uv.lock poetry.lock pdm.lock Pipfile.lock pylock.toml *requirements*.txt *requirements*.in "
    "*constraints*.txt *constraints*.in requirements/*.txt requirements/*.in",
    manifests="pyproject.toml setup.py setup.cfg Pipfile uv.toml .python-version",
    folders=".venv",
    downloads=".cache/uv .cache/pip .cache/pypoetry/artifacts .cache/pypoetry/cache",
    credentials=".pypirc .config/pypoetry/auth.toml .local/share/uv/credentials",
    runtime="python3",
)
CARGO = Ecosystem(
    lockfiles="Cargo.lock",
    manifests="Cargo.toml rust-toolchain rust-toolchain.toml .cargo/config .cargo/config.toml",
    folders="target",
    downloads=".cargo/registry .cargo/git",
    credentials=".cargo/credentials .cargo/credentials.toml",
)
GO = Ecosystem(lockfiles="go.sum go.work.sum", manifests="go.mod go.work", downloads="go/pkg/mod")
RUBY = Ecosystem(
    lockfiles="Gemfile.lock", manifests="Gemfile", credentials=".gem/credentials", runtime="ruby"
)
PHP = Ecosystem(
    lockfiles="composer.lock",
    manifests="composer.json",
    downloads=".cache/composer",
    credentials=".config/composer/auth.json",
    runtime="php",
)
JVM = Ecosystem(
    lockfiles="gradle.lockfile",
    manifests="pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts",
    downloads=".m2/repository .gradle/caches",
    credentials=".m2/settings.xml",
)
ELIXIR = Ecosystem(lockfiles="mix.lock", manifests="mix.exs")
DART = Ecosystem(lockfiles="pubspec.lock", manifests="pubspec.yaml")
DOTNET = Ecosystem(lockfiles="packages.lock.json")
ANY = Ecosystem(
    manifests=".tool-versions",
    credentials=".netrc .git-credentials .config/git/credentials .ssh .gnupg .aws .azure .kube "
    ".docker/config.json .config/gh .config/gcloud",
)

ECOSYSTEMS = (NODE, PYTHON, CARGO, GO, RUBY, PHP, JVM, ELIXIR, DART, DOTNET, ANY)


def _all(field: str) -> tuple[str, ...]:
    return tuple(word for each in ECOSYSTEMS for word in getattr(each, field).split())


DEPENDENCY_FOLDERS = frozenset(_all("folders"))
DOWNLOADS, CREDENTIALS, RUNTIMES = _all("downloads"), _all("credentials"), _all("runtime")
_LOCKFILES, _INPUTS = " ".join(_all("lockfiles")), " ".join(_all("lockfiles") + _all("manifests"))


def is_lockfile(path: str) -> bool:
    return _is_named(path, _LOCKFILES)


def is_input(path: str) -> bool:
    """Whether the file has a say in what a package manager installs."""
    return _is_named(path, _INPUTS)


def lockfile_governs(path: str, folder: str) -> bool:
    """Whether a lockfile has a say in a reconstructible folder: it is of its kind, beside or above it."""
    parent = path.rpartition("/")[0]
    if parent and not folder.startswith(f"{parent}/"):
        return False
    owners = (each.lockfiles for each in ECOSYSTEMS if set(each.folders.split()) & set(folder.split("/")))
    return _is_named(path, next(owners, _LOCKFILES))


def _is_named(path: str, patterns: str) -> bool:
    return bool(_compiled(patterns).search(f"/{path}"))


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    names = "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns.split())
    return re.compile(rf"/(?:{names})\Z")
