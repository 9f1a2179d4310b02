"""What can be made again: ignored by git, and under `node_modules`, `target`, `.venv` or a listed folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.tree import MAX_DEPTH, names_in
from treeyard.disk.mtimes import with_parents
from treeyard.ecosystems.known import DEPENDENCY_FOLDERS
from treeyard.git.globs import Globs
from treeyard.git.repository import Repository, split_nul

LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
"""Git names a folder, with a final slash, only where it holds no tracked file and nothing unignored."""


@dataclass(frozen=True)
class Ignored:
    """A worktree's ignored paths, none of them inside another."""

    reconstructible: tuple[str, ...]
    """Whole folders, and single files where a folder holds tracked files too."""
    durable: tuple[str, ...]
    """The rest. Folders end with a slash."""


def find_ignored(repository: Repository, listed: Sequence[str] = ()) -> Ignored:
    """Ask git about the worktree at `repository.path`. The repository's git directory must be trusted."""
    return classify(repository.path, split_nul(repository(*LIST_IGNORED).stdout), listed)


def classify(root: Path, ignored: Iterable[str], listed: Sequence[str] = ()) -> Ignored:
    """Sort the paths that `LIST_IGNORED` printed, wherever it ran. `listed` holds the operator's globs."""
    globs = Globs(listed)
    reconstructible: list[str] = []
    durable: list[str] = []

    def sort(path: str) -> None:
        bare = path.rstrip("/")
        folder = bare if path.endswith("/") else bare.rpartition("/")[0]
        names = names_in(root, bare) if path.endswith("/") and path.count("/") < MAX_DEPTH else []
        # A repo or a worktree holds somebody's work, even one that happens to be named `target`.
        if ".git" not in names and (DEPENDENCY_FOLDERS.intersection(folder.split("/")) or bare in globs):
            reconstructible.append(bare)
            return
        # Git names only the outermost ignored folder, so what is in it is ours to look through.
        before, mark = len(reconstructible), len(durable)
        if names and ".git" not in names:
            folders = set(names_in(root, bare, folders_only=True))
            for name in names:
                sort(f"{bare}/{name}" + "/" * (name in folders))
        if len(reconstructible) == before:
            durable[mark:] = [path]

    paths = {path for path in ignored if not {"", ".", ".."} & set(path.removesuffix("/").split("/"))}
    for path in sorted(paths):
        if not any(f"{parent}/" in paths for parent in with_parents([path]) - {path.rstrip("/")}):
            sort(path)
    return Ignored(tuple(reconstructible), tuple(durable))
