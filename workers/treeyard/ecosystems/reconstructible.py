"""What can be made again: an ignored folder that a tool is known to have made, or that the operator listed.

A name is no evidence, since anyone can keep data in a folder called `target`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from treeyard.base.tree import MAX_DEPTH, names_in
from treeyard.disk.mtimes import with_parents
from treeyard.disk.nested_repos import repos_in
from treeyard.ecosystems.evidence import made_by_a_tool
from treeyard.ecosystems.known import DEPENDENCY_FOLDERS
from treeyard.git.globs import Globs
from treeyard.git.repository import Repository, split_nul

LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
"""Git names a folder, with a final slash, only where it holds no tracked file and nothing unignored."""


@dataclass(frozen=True)
class Ignored:
    """A worktree's ignored paths, none of them inside another."""

    root: Path
    outputs: tuple[str, ...]
    """What tools made: whole folders, and single files where a folder holds tracked files too.

    These are fit to clone and to deduplicate. Only those in `reconstructible` are fit to delete.
    """
    durable: tuple[str, ...]
    """The rest. Folders end with a slash."""

    @cached_property
    def repos(self) -> dict[str, list[str]]:
        """The repos in each output that has any, such as the checkouts that pip keeps in `.venv/src`."""
        return {path: found for path in self.outputs if (found := repos_in(self.root, path))}

    @property
    def reconstructible(self) -> tuple[str, ...]:
        """An output that holds a repo stays whole: what was left around the repo would look installed."""
        return tuple(path for path in self.outputs if path not in self.repos)


def find_ignored(repository: Repository, listed: Sequence[str] = ()) -> Ignored:
    """Ask git about the worktree at `repository.path`. The repository's git directory must be trusted."""
    return classify(repository.path, split_nul(repository(*LIST_IGNORED).stdout), listed)


def classify(
    root: Path, ignored: Iterable[str], listed: Sequence[str] = (), from_setup: Collection[str] = ()
) -> Ignored:
    """Sort the paths that `LIST_IGNORED` printed, wherever it ran. `listed` holds the operator's globs.

    `from_setup` is a template's record of what it made. Under an overlay there is no other evidence, as the
    tool's marker stays in the lower layer.
    """
    globs = Globs(listed)
    installed = {path for path in from_setup if DEPENDENCY_FOLDERS.intersection(path.split("/")[:-1])}
    installs = {path for path in from_setup if path.rpartition("/")[2] in DEPENDENCY_FOLDERS} | installed
    outputs: list[str] = []
    durable: list[str] = []

    @cache
    def in_output(folder: str) -> bool:
        return bool(folder) and (
            folder in installs or made_by_a_tool(root, folder) or in_output(folder.rpartition("/")[0])
        )

    def sort(path: str) -> None:
        bare = path.rstrip("/")
        folder = bare if path.endswith("/") else bare.rpartition("/")[0]
        if bare in installed or in_output(folder) or bare in globs:
            outputs.append(bare)
            return
        # Git names only the outermost ignored folder, so what is in it is ours to look through.
        before, mark = len(outputs), len(durable)
        names = names_in(root, bare) if path.endswith("/") else []
        if names and ".git" not in names and path.count("/") < MAX_DEPTH:
            folders = set(names_in(root, bare, folders_only=True))
            for name in names:
                sort(f"{bare}/{name}" + "/" * (name in folders))
        if len(outputs) == before:
            durable[mark:] = [path]

    paths = {path for path in ignored if not {"", ".", ".."} & set(path.removesuffix("/").split("/"))}
    for path in sorted(paths):
        if not any(f"{parent}/" in paths for parent in with_parents([path]) - {path.rstrip("/")}):
            sort(path)
    return Ignored(root, tuple(outputs), tuple(durable))
