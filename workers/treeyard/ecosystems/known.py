"""The package managers that Treeyard knows, one entry each.

An entry is all that templates, eviction and dedup need. For `init` to propose `setup` and gates too,
add a recipe in `onboarding/recipes/`.
"""

import re
from collections.abc import Iterable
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
    installers: str = ""
    """A regular expression for the commands that fill its folders. The group `builds` reads the sources too."""
    linkers: str = ""
    """The installers that link files from their cache instead of writing them."""
    install_records: str = ""
    """What each install writes to, within the folder. Empty where the tool itself sees that it is out of date."""
    holds_path: str = ""
    """Text files within the folder that have the checkout's path written in."""
    built_in_place: str = ""
    """Ignored files that installing the project itself puts among its sources."""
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
    installers=r"npm (?:ci|install|i)|(?:pnpm|bun) (?:install|i)|yarn(?: install|(?= -|$))",
    linkers="pnpm bun",
    install_records=".package-lock.json .modules.yaml .yarn-integrity .yarn-state.yml",
    holds_path=".bin/*",
    downloads=".npm/_cacache .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry/cache "
    ".bun/install/cache .cache/node .cache/node-gyp .cache/ms-playwright .cache/Cypress",
    credentials=".npmrc .npm/_logs .yarnrc.yml",
    runtime="node",
)
INSTALL_SCRIPTS = (
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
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
    installers=r"uv (?:sync|venv|pip (?:install|sync))|(?:poetry|pdm) (?:install|sync)|python[\d.]* -m venv"
    r"|(?:python[\d.]* -m )?pip3? install",
    linkers="uv",
    install_records="lib/*/site-packages",
    holds_path="pyvenv.cfg bin/* lib/*/site-packages/*.pth lib/*/site-packages/*.egg-link "
    "lib/*/site-packages/_*editable*.py lib/*/site-packages/*.dist-info/direct_url.json",
    built_in_place="*.so *.egg-info _version.py version.py",
    downloads=".cache/uv .cache/pip .cache/pypoetry/artifacts .cache/pypoetry/cache",
    credentials=".pypirc .config/pypoetry/auth.toml .local/share/uv/credentials",
    runtime="python3",
)
ACTIVE_INSTALL = ("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "UV_PROJECT_ENVIRONMENT", "POETRY_ACTIVE")
"""Variables that send an installer to an environment that exists already."""
CARGO = Ecosystem(
    lockfiles="Cargo.lock",
    manifests="Cargo.toml rust-toolchain rust-toolchain.toml .cargo/config .cargo/config.toml",
    folders="target",
    # Cargo tags `target` only if it made that folder itself. Otherwise just the profiles are its own.
    markers="target/CACHEDIR.TAG target/*/.cargo-lock target/*/*/.cargo-lock",
    cache_files="target/.rustc_info.json",
    installers=r"cargo (?:fetch|(?P<builds>build|check|test --no-run))",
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


def _names_of(ecosystem: Ecosystem) -> set[str]:
    return {marker.partition("/")[0] for marker in ecosystem.markers.split()}


# Where two share a name, as Cargo and Maven do, the first stands for both.
_OWNERS = {name: each for each in reversed(ECOSYSTEMS) for name in _names_of(each)}
MARKED_FOLDERS = tuple(_OWNERS)


def ecosystem_of(path: str) -> Ecosystem | None:
    """Whose folder this would be, or be in, to go by its name."""
    return next((_OWNERS[part] for part in path.split("/") if part in _OWNERS), None)


def ecosystems_in(files: Iterable[str]) -> set[Ecosystem]:
    """Those that a repo with these files may have a dependency folder of, as `ecosystem_of` names them."""
    inputs = list(filter(is_input, files))
    return {
        _OWNERS[name]
        for each in ECOSYSTEMS
        for name in _names_of(each)
        if any(is_named(path, f"{each.lockfiles} {each.manifests}") for path in inputs)
    }


def is_lockfile(path: str) -> bool:
    return is_named(path, _LOCKFILES)


def is_input(path: str) -> bool:
    """Whether the file has a say in what a package manager installs."""
    return is_named(path, _INPUTS)


def lockfile_governs(path: str, folder: str) -> bool:
    """Whether a lockfile has a say in a reconstructible folder: it is of its kind, beside or above it."""
    parent = re.sub(r"(^|/)requirements$", "", path.rpartition("/")[0])
    if parent and not folder.startswith(f"{parent}/"):
        return False
    owner = ecosystem_of(folder)
    return is_named(path, owner.lockfiles if owner else _LOCKFILES)


def is_named(path: str, patterns: str) -> bool:
    return path.endswith(_endings(patterns)) and bool(_compiled(patterns).search(f"/{path}"))


@cache
def _endings(patterns: str) -> tuple[str, ...]:
    """A quick first test, as every file of a repo is asked about."""
    return tuple(pattern.rpartition("*")[2] for pattern in patterns.split())


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    names = "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns.split())
    return re.compile(rf"/(?:{names})\Z")
