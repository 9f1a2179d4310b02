"""The package registries of a repo, as this host has learned them. A filtered network allows these.

Everything here comes from the operator or from the target. Nothing that a task wrote has a say until it lands,
and a change that would add a host waits for a person before that.
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.locks import hold
from treeyard.base.stored import Stored
from treeyard.ecosystems.git_sources import forges_in, names_forges
from treeyard.ecosystems.known import is_input
from treeyard.ecosystems.registries import DEFAULTS, download_urls, is_the_projects
from treeyard.git.mirror import TARGET_REF
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository, split_nul
from treeyard.sandbox.uploads import may_take_uploads
from treeyard.settings.hosts import entry_of_url
from treeyard.workspace.context import RepoContext
from treeyard.workspace.forge_hosts import own_forges

_MOST_FILES = 2000
_MOST_BYTES = 256 * 2**20
_REMEMBERED_FOR = 60 * 86400
"""Twice the life of the download caches, which spare `setup` from going to a host that it still needs."""
_GIT_PORTS = (":22", ":9418")


@dataclass(frozen=True)
class Registry:
    host: str
    """Spelled as in `sandbox.allow_hosts`."""
    source: str
    """What it was learned from."""
    allowed: bool = True
    """False for a forge or a storage service, which is only offered for `allow_hosts`."""


class InLockfiles(Stored):
    expendable = True

    commit: str = ""
    blobs: str = ""
    """A digest of the files that were read."""
    tools: tuple[str, ...] = ()
    hosts: dict[str, str] = {}
    """Each with a file that names it."""
    forges: tuple[str, ...] = ()
    """The names of the forges that these files show."""


class UsedBySetup(Stored):
    expendable = True

    commands: str = ""
    """A digest of `setup` and `warm`. What other commands used is forgotten."""
    hosts: dict[str, float] = {}
    """Each with the time at which it was last used."""
    forges: tuple[str, ...] = ()
    """Never forgotten, since a host stays a forge when the target no longer shows it to be one."""


def registries_of(context: RepoContext) -> list[Registry]:
    """Empty unless the network is filtered."""
    return _once_each(_all(context, lambda: _in_lockfiles(context)))


def registries_with(
    context: RepoContext, git: Repository, tree: str, paths: Collection[str]
) -> list[Registry]:
    """What they would be, if the target had these paths as `tree` has them."""
    files = {
        path: facts for path, facts in _inputs(context.mirror.git, TARGET_REF).items() if path not in paths
    }
    files |= {path: facts for path, facts in _inputs(git, tree).items() if path in paths}
    return _once_each(_all(context, lambda: _read(git, dict(sorted(files.items())))))


def has_a_say(path: str) -> bool:
    """Whether a file of the target can change the registries."""
    return (is_input(path) or names_forges(path)) and is_the_projects(path)


def _once_each(registries: Iterable[Registry]) -> list[Registry]:
    found: dict[str, Registry] = {}
    for registry in registries:
        found.setdefault(registry.host, registry)
    return list(found.values())


def allowed_registries(context: RepoContext) -> list[str]:
    return [registry.host for registry in registries_of(context) if registry.allowed]


def has_seen_setup(context: RepoContext) -> bool:
    return _used_by_setup(context) is not None


def note_setup(context: RepoContext, reached: Collection[str], cloned_from: Iterable[str] = ()) -> None:
    """Only for a run of `setup` or `warm` on a commit of the target, in a workspace that no agent has touched."""
    if not context.settings.sandbox.is_filtered:
        return
    file = _setup_file(context)
    forges = {*cloned_from, *_in_lockfiles(context).forges, *own_forges(context.repo)} if reached else set()
    with hold(file.with_suffix(".held")):
        now, before = time.time(), _used_by_setup(context) or UsedBySetup()
        hosts = {host: used for host, used in before.hosts.items() if now - used < _REMEMBERED_FOR}
        UsedBySetup(
            commands=_commands(context),
            hosts=hosts | dict.fromkeys(reached, now),
            forges=tuple(sorted({*forges, *_forges_of_setup(context)})),
        ).save(file)


def _all(context: RepoContext, in_lockfiles: Callable[[], InLockfiles]) -> Iterator[Registry]:
    if not (mirrors := context.sandbox.mirrors):
        return
    own = own_forges(context.repo)
    for host, setting in mirrors.hosts.items():
        # Another port of the forge's machine may be a plain mirror.
        place = host.partition(":")[0] if host in mirrors.like_forges else host
        yield Registry(host, setting, allowed=place not in own)
    for host, setting in mirrors.offered.items():
        yield Registry(host, setting, allowed=False)
    locked, used = in_lockfiles(), _used_by_setup(context) or UsedBySetup()
    learned = dict.fromkeys(used.hosts, "setup on the target") | locked.hosts
    for default in DEFAULTS:
        # One host of a registry may send the tool on to the other.
        named = any(host in mirrors.hosts or host in learned for host in default.hosts)
        if default.tool in locked.tools and (named or not default.is_replaced(mirrors.settings)):
            yield from (Registry(host, f"{default.tool}'s default") for host in default.hosts)
    forges = {*own, *locked.forges, *_forges_of_setup(context)}
    forges |= {host.partition(":")[0] for host in learned if host.endswith(_GIT_PORTS)}
    for host, source in learned.items():
        yield Registry(host, source, allowed=not may_take_uploads(host.partition(":")[0], forges))


def _in_lockfiles(context: RepoContext) -> InLockfiles:
    git, file = context.mirror.git, context.mirror.path / "lockfile-hosts.json"
    known = InLockfiles.load(file) or InLockfiles()
    commit = git.attempt("rev-parse", "--verify", "--quiet", TARGET_REF).text
    if commit in ("", known.commit):
        return known
    files = _inputs(git, commit)
    blobs = hashlib.sha256(ascii(files).encode()).hexdigest()
    if blobs != known.blobs:
        known = _read(git, files).but(blobs=blobs)
    with suppress(OSError):
        known.but(commit=commit).save(file)
    return known


def _inputs(git: Repository, tree: str) -> dict[str, list[str]]:
    """With the mode, kind, object and size of each."""
    rows = (row.partition("\t") for row in split_nul(git("ls-tree", "-r", "-l", "-z", tree).stdout))
    return {path: facts.split() for facts, _, path in rows if has_a_say(path)}


def _read(git: Repository, files: dict[str, list[str]]) -> InLockfiles:
    """Those nearest the root are read first."""
    chosen: dict[str, str] = {}
    room = _MOST_BYTES
    for path in sorted(filter(names_forges, files), key=lambda path: path.count("/"))[:_MOST_FILES]:
        mode, _, blob, size = files[path]
        if mode.startswith("100") and int(size) <= room:
            chosen[path], room = blob, room - int(size)
    hosts: dict[str, str] = {}
    forges: set[str] = set()
    for path, content in zip(chosen, read_objects(git, [*chosen.values()]), strict=True):
        urls = [*download_urls(path, content or b"")]
        for site in sorted({"/".join(url.split("/", 3)[:3]) for url in urls}):
            if host := entry_of_url(site):
                hosts.setdefault(host, path)
        forges |= forges_in(path, content or b"", urls)
    tools = tuple(default.tool for default in DEFAULTS if any(map(default.is_used_by, files)))
    return InLockfiles(tools=tools, hosts=hosts, forges=tuple(sorted(forges)))


def _forges_of_setup(context: RepoContext) -> tuple[str, ...]:
    """Whatever its commands were then."""
    return (UsedBySetup.load(_setup_file(context)) or UsedBySetup()).forges


def _used_by_setup(context: RepoContext) -> UsedBySetup | None:
    found = UsedBySetup.load(_setup_file(context))
    return found if found and found.commands == _commands(context) else None


def _setup_file(context: RepoContext) -> Path:
    """Two repos of a config may share a mirror."""
    return context.mirror.path / f"setup-hosts-{context.name}.json"


def _commands(context: RepoContext) -> str:
    return hashlib.sha256(ascii((context.repo.setup, context.repo.warm)).encode()).hexdigest()[:16]
