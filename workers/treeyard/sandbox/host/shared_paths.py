"""Where else tools look for the paths in `sandbox.readable` and `sandbox.writable`.

A tool finds `~/.cache/x` through HOME, and `../shared` from the worktree. Neither is the operator's in a
task, so a link there leads to the path itself. A link grants nothing: the view decides what can be reached.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import delete, names_in, open_folder, open_parent
from treeyard.sandbox.host.toolchains import real, under
from treeyard.settings.schema import SandboxSettings

Links = dict[Path, Path]
"""The target of each link, by its relative place."""


def _paths(text: str) -> frozenset[Path]:
    return frozenset(map(Path, text.split()))


_AGENTS_OWN = _paths(
    """.claude .claude.json .codex .gemini .cache/opencode .config/opencode .local/share/opencode
    .local/state/opencode"""
)
"""Never linked: a task would rewrite the operator's settings, or refresh and so end their login."""
_WRITTEN_BY_INSTALLS = _paths(
    """.npm .yarn .bun/install .gradle .m2/repository .cargo/bin .cargo/git .cargo/registry go/bin go/pkg
    .cache/composer .cache/go-build .cache/node .cache/node-gyp .cache/pip .cache/pnpm .cache/pypoetry
    .cache/uv .cache/yarn .local/bin .local/lib .local/share/pnpm .local/share/uv"""
)
"""Read-only links here would stop downloads, so they are made only where the operator names the folder."""
_COMMON_FOLDERS = ("", ".cache", ".config", ".local", ".local/share")


def links_in_home(sandbox: SandboxSettings, home: Path) -> Links:
    links: Links = {}
    for paths, spared in ((sandbox.readable, _WRITTEN_BY_INSTALLS), (sandbox.writable, frozenset())):
        for path in _spellings(paths, [home / folder for folder in _COMMON_FOLDERS]):
            if under(path, [home]) or under(home, [path]):
                place = path.relative_to(home) if under(path, [home]) else Path()
                for part in _parts_clear_of(_AGENTS_OWN | (spared - {place}), home, place):
                    links[part] = real(home / part)
    return outermost(links)


def links_beside(sandbox: SandboxSettings, checkout: Path | None) -> Links:
    """Each place starts with `..`, and is meant from the worktree."""
    if checkout is None:
        return {Path("..", path.name): path for path in (*sandbox.readable, *sandbox.writable)}
    links: Links = {}
    for path in _spellings((*sandbox.readable, *sandbox.writable), [checkout.parent]):
        # Of a folder that holds the checkout, all but the way down to it.
        above = [folder for folder in checkout.parents if under(folder, [path])]
        for part in [folder / name for folder in above for name in names_in(folder)] if above else [path]:
            if not under(part, [checkout]) and not under(checkout, [part]):
                links[Path(os.path.relpath(part, checkout))] = real(part)
    return links


def outermost(links: Links) -> Links:
    return {place: target for place, target in links.items() if links.keys().isdisjoint(place.parents)}


def put_links(home: Path, links: Mapping[Path, Path]) -> None:
    """Whatever a command left in their way is removed. No link in `home` is followed."""
    for place, target in links.items():
        with suppress(OSError), open_parent(home, str(place)) as (folder, name):
            if os.readlink(name, dir_fd=folder) == str(target):
                continue
        # A command that is still running may get in the way again. It then goes without.
        with suppress(OSError):
            for parent in reversed(place.parents[:-1]):
                _make_folder(home, str(parent))
            delete(home, str(place))
            with open_parent(home, str(place)) as (folder, name):
                os.symlink(target, name, dir_fd=folder)


def _make_folder(home: Path, path: str) -> None:
    with suppress(OSError), open_folder(home, path) as folder:
        if os.fstat(folder).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.fchmod(folder, 0o755)
        return
    delete(home, path)
    with open_parent(home, path) as (folder, name):
        os.mkdir(name, dir_fd=folder)


def _spellings(paths: Iterable[Path], folders: list[Path]) -> Iterator[Path]:
    """Each path, and its name through any link in these folders, such as a ~/.cache on another disk."""
    for path in paths:
        yield path
        for link in (folder / name for folder in folders for name in names_in(folder)):
            if link.is_symlink() and under(path, [target := real(link)]):
                yield link / path.relative_to(target)


def _parts_clear_of(spared: frozenset[Path], home: Path, place: Path) -> Iterator[Path]:
    if any(place in path.parents for path in spared):
        for name in names_in(home / place):
            yield from _parts_clear_of(spared, home, place / name)
    elif place not in spared:
        yield place
