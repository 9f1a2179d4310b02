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
    markers: str = ""
    """Each is a folder, and a name that the tool puts in it. Only that proves the folder to be the tool's."""
    cache_markers: str = ""
    """The same for folders that running its tests or linters leaves. They are neither cloned nor evicted."""
    cache_files: str = ""
    """Single files of that kind."""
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
    markers="node_modules/.package-lock.json node_modules/.modules.yaml node_modules/.yarn-integrity "
    "node_modules/.yarn-state.yml node_modules/.bun node_modules/.deno",
    cache_markers=".next/build-manifest.json .next/dev .nuxt/nuxt.d.ts .svelte-kit/ambient.d.ts .turbo/cache "
    ".parcel-cache/data.mdb .nyc_output/processinfo coverage/lcov-report",
    cache_files="*.tsbuildinfo .eslintcache .stylelintcache .turbo/turbo-*.log .yarn/install-state.gz",
    downloads=".npm/_cacache .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry/cache "
    ".bun/install/cache .cache/node .cache/node-gyp .cache/ms-playwright .cache/Cypress",
    credentials=".npmrc .npm/_logs .yarnrc.yml",
    runtime="node",
)
NODE_EXTRAS = ".bin .cache .tmp .vite* .prisma .astro"
"""What tools keep in a `node_modules` beside the packages."""
PYTHON = Ecosystem(
    lockfiles="uv.lock poetry.lock pdm.lock Pipfile.lock pylock.toml *requirements*.txt *requirements*.in "
    "*constraints*.txt *constraints*.in requirements/*.txt requirements/*.in",
    manifests="pyproject.toml setup.py setup.cfg Pipfile uv.toml .python-version",
    folders=".venv",
    markers=".venv/pyvenv.cfg venv/pyvenv.cfg",
    cache_markers=".pytest_cache/CACHEDIR.TAG .mypy_cache/CACHEDIR.TAG .ruff_cache/CACHEDIR.TAG "
    ".tox/CACHEDIR.TAG .tox/*/pyvenv.cfg .nox/*/pyvenv.cfg .hypothesis/examples .hypothesis/unicode_data "
    ".hypothesis/constants *.egg-info/PKG-INFO htmlcov/status.json",
    cache_files="__pycache__/*.*.pyc .coverage",
    downloads=".cache/uv .cache/pip .cache/pypoetry/artifacts .cache/pypoetry/cache",
    credentials=".pypirc .config/pypoetry/auth.toml .local/share/uv/credentials",
    runtime="python3",
)
CARGO = Ecosystem(
    lockfiles="Cargo.lock",
    manifests="Cargo.toml rust-toolchain rust-toolchain.toml .cargo/config .cargo/config.toml",
    folders="target",
    # Cargo tags `target` only if it made that folder itself. Otherwise just the profiles are its own.
    markers="target/CACHEDIR.TAG target/*/.cargo-lock target/*/*/.cargo-lock",
    cache_files="target/.rustc_info.json",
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
    markers="target/maven-status target/maven-archiver",
    cache_markers=".gradle/buildOutputCleanup",
    downloads=".m2/repository .gradle/caches",
    credentials=".m2/settings.xml",
)
ELIXIR = Ecosystem(lockfiles="mix.lock", manifests="mix.exs")
DART = Ecosystem(lockfiles="pubspec.lock", manifests="pubspec.yaml")
DOTNET = Ecosystem(lockfiles="packages.lock.json")
ANY = Ecosystem(
    manifests=".tool-versions",
    cache_files=".DS_Store",
    credentials=".netrc .git-credentials .config/git/credentials .ssh .gnupg .aws .azure .kube "
    ".docker/config.json .config/gh .config/gcloud",
)

ECOSYSTEMS = (NODE, PYTHON, CARGO, GO, RUBY, PHP, JVM, ELIXIR, DART, DOTNET, ANY)


def _all(field: str) -> tuple[str, ...]:
    return tuple(word for each in ECOSYSTEMS for word in getattr(each, field).split())


def _by_folder(field: str) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for folder, _, name in (marker.rpartition("/") for marker in _all(field)):
        names.setdefault(folder, set()).add(name)
    return names


DEPENDENCY_FOLDERS = frozenset(_all("folders"))
MARKERS, CACHE_MARKERS = _by_folder("markers"), _by_folder("cache_markers")
CACHE_FILES = " ".join(_all("cache_files"))
DOWNLOADS, CREDENTIALS, RUNTIMES = _all("downloads"), _all("credentials"), _all("runtime")
_LOCKFILES, _INPUTS = " ".join(_all("lockfiles")), " ".join(_all("lockfiles") + _all("manifests"))


def is_lockfile(path: str) -> bool:
    return is_named(path, _LOCKFILES)


def is_input(path: str) -> bool:
    """Whether the file has a say in what a package manager installs."""
    return is_named(path, _INPUTS)


def lockfile_governs(path: str, folder: str) -> bool:
    """Whether a lockfile has a say in a reconstructible folder: it is of its kind, beside or above it."""
    parent = path.rpartition("/")[0]
    if parent and not folder.startswith(f"{parent}/"):
        return False
    owners = (each.lockfiles for each in ECOSYSTEMS if set(each.folders.split()) & set(folder.split("/")))
    return is_named(path, next(owners, _LOCKFILES))


def is_named(path: str, patterns: str) -> bool:
    return bool(_compiled(patterns).search(f"/{path}"))


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    names = "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns.split())
    return re.compile(rf"/(?:{names})\Z")
