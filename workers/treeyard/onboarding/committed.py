"""A commit's files and this host's programs, as the recipes see them."""

import re
import shutil
from functools import cache
from pathlib import Path

from treeyard.base import process
from treeyard.git.repository import Repository, split_nul
from treeyard.onboarding.recipes.project import ProjectFiles


def files_at(git: Repository, commit: str) -> ProjectFiles:
    @cache
    def read(path: str) -> str:
        blob = git.attempt("cat-file", "blob", f"{commit}:{path}").stdout
        return blob.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    files = split_nul(git("ls-tree", "-r", "-z", "--name-only", commit).stdout)
    version_of = cache(lambda program: _version_of(program, git.path))
    return ProjectFiles(frozenset(files), read, lambda program: shutil.which(program) is not None, version_of)


def _version_of(program: str, folder: Path) -> str | None:
    """Asked in the repo, where a version manager gives the version that the repo pins."""
    if not shutil.which(program):
        return None
    said = process.run([program, "--version"], cwd=folder, timeout=30)
    found = re.search(r"\d+(\.\d+)+", said.text) if said.ok else None
    return found[0] if found else None
