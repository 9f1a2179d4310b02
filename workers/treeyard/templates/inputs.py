"""Which commits may share the result of one run of `setup`."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from treeyard.base.secrecy import secrets_in
from treeyard.ecosystems.known import RUNTIMES, is_input
from treeyard.git.globs import Globs
from treeyard.git.objects import Listing
from treeyard.settings import RepoSettings, argv_of
from treeyard.workspace.context import RepoContext


def declared_inputs(repo: RepoSettings, files: Listing) -> Listing:
    """Lockfiles, manifests, `setup_inputs` and the files that `setup` names."""
    words = re.findall(r"[^\s;&|<>()'\"=]+", " ".join(argv_of(repo.setup))) if repo.setup else []
    named = {os.path.normpath(word) for word in words}
    listed = Globs(repo.setup_inputs) if repo.setup_inputs else ()
    return {path: facts for path, facts in files.items() if path in named or is_input(path) or path in listed}


def key_of(context: RepoContext, files: Listing) -> str:
    """A digest of all that is known, before `setup` runs, to decide what it makes."""
    repo, secret = context.repo, secrets_in(context.setup_env, "setup")
    shared = {*context.settings.sandbox.readable, *context.settings.sandbox.writable}
    recipe = [
        context.mirror.path.name,
        context.sandbox.fixed_paths,
        repo.setup,
        repo.warm,
        # A token that is rotated installs the same packages.
        {name: value.strip() in secret or value for name, value in context.setup_env.items()},
        [_build_of(runtime) for runtime in RUNTIMES],
        declared_inputs(repo, files),
        # Such a repo cannot fall back on running `setup` in a task's workspace, so it needs whole templates.
        *(["secrets"] if context.setup_secrets else []),
        # `setup` finds these in its HOME, and so may not install them.
        *sorted(str(path) for path in shared if path.is_relative_to(Path.home().resolve())),
        # The HOME of a template that was made with no filter names a proxy that cannot be reached behind one.
        *["no proxy"] * bool((mirrors := context.sandbox.mirrors) and mirrors.tools_have_proxy),
    ]
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:20]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_read_whole(files: Listing, opened: set[str]) -> tuple[str, ...]:
    """Folders that `setup` listed and read every file of, as it would a new file: `patches`, say."""
    partly = {folder_of(path) for path in files if path not in opened}
    return tuple(sorted({folder_of(path) for path in files if path in opened} & opened - partly))


def has_inputs(files: Listing, read: Mapping[str, str], read_whole: tuple[str, ...]) -> bool:
    whole = set(read_whole)
    return all(files.get(path) == facts for path, facts in read.items()) and not (
        whole and any(folder_of(path) in whole and path not in read for path in files)
    )


def _build_of(program: str) -> tuple[str, int] | None:
    found = shutil.which(program)
    return (os.path.realpath(found), os.stat(found).st_mtime_ns) if found else None
