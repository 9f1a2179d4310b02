"""A commit's `.gitignore` and `.gitattributes` files, for git commands that read them only from a worktree."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from treeyard.git.conventions import Conventions
from treeyard.git.local_clone import config_env
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository

IGNORE, ATTRIBUTES = ".gitignore", ".gitattributes"
RuleFiles = Mapping[str, bytes]
"""Contents by path."""


def rule_files(git: Repository, commit: str, paths: Iterable[str], *names: str) -> dict[str, bytes]:
    """The files of these names that have a say in any of the paths."""
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    files = [str(folder / name) for folder in folders if "\n" not in str(folder) for name in names]
    found = read_objects(git, [f"{commit}:{file}" for file in files])
    return {file: content for file, content in zip(files, found, strict=True) if content}


def is_attributes_file(path: str) -> bool:
    # Any case, since a checkout on macOS or Windows makes no difference between them.
    return path.rpartition("/")[2].lower() == ATTRIBUTES


@contextmanager
def going_by(
    git: Repository, files: RuleFiles, conventions: Conventions | None = None
) -> Iterator[Repository]:
    """A bare repo, seen from a worktree that holds only these files. No program that they name is defined."""
    with TemporaryDirectory(prefix="treeyard-") as name:
        folder, tree = Path(name), Path(name, "tree")
        tree.mkdir()
        for file, content in files.items():
            (tree / file).parent.mkdir(parents=True, exist_ok=True)
            (tree / file).write_bytes(content)
        env = {**git.env, "GIT_WORK_TREE": str(tree)}
        if conventions:
            (folder / "attributes").write_bytes(conventions.global_attributes)
            env |= config_env(
                [*conventions.settings.items(), ("core.attributesFile", str(folder / "attributes"))],
                after=env,
            )
            if local := conventions.local_attributes:
                env["GIT_DIR"] = str(_with_attributes(git.path, local, folder / "git"))
        yield Repository(tree, env=env)


def _with_attributes(git_dir: Path, attributes: bytes, copy: Path) -> Path:
    """Git takes `info/attributes` from nowhere but the git directory, which others are using meanwhile."""
    (copy / "info").mkdir(parents=True)
    (copy / "info" / "attributes").write_bytes(attributes)
    (copy / "HEAD").write_bytes((git_dir / "HEAD").read_bytes())
    for name in ("config", "objects", "refs", "packed-refs", "shallow"):
        (copy / name).symlink_to(git_dir / name)
    return copy
