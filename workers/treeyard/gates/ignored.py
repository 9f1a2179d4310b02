"""Which new files the target ignores. The target's rules judge, so editing `.gitignore` permits nothing."""

import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from treeyard.base.faults import Transient
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository, join_nul, split_nul


def ignored_paths(git: Repository, base: str, paths: Sequence[str]) -> list[str]:
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    files = [str(folder / ".gitignore") for folder in folders if "\n" not in str(folder)]
    found = read_objects(git, [f"{base}:{file}" for file in files])
    rules = {file: content for file, content in zip(files, found, strict=True) if content}
    if not rules:
        return []
    with tempfile.TemporaryDirectory() as tree:
        for file, content in rules.items():
            Path(tree, file).parent.mkdir(parents=True, exist_ok=True)
            Path(tree, file).write_bytes(content)
        # "./" keeps a name that starts with ":" from being read as pathspec magic.
        checked = Repository(Path(tree), env={**git.env, "GIT_WORK_TREE": tree}).attempt(
            "check-ignore", "--no-index", "--stdin", "-z", stdin=join_nul([f"./{path}" for path in paths])
        )
    if checked.status not in (0, 1):
        raise Transient("git_failed", f"git check-ignore failed: {checked.complaint}")
    return [path.removeprefix("./") for path in split_nul(checked.stdout)]
