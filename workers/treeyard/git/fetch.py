"""Fetching into a bare repo of Treeyard's own, from a source that may itself be a shallow or partial clone.

The copy is as shallow as its source, but never partial: a sandbox could not fetch what it left out.
"""

import hashlib
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from treeyard.base.process import Finished
from treeyard.git.local_clone import LocalClone, config_env, shared_dir_of
from treeyard.git.objects import boundary_of
from treeyard.git.repository import Repository
from treeyard.git.shallow import rejoin

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--stdin")
_OBJECTS_PER_FETCH = 50_000
_DEEPEN_EVERY = 300
"""Seconds between asking a shallow source on another host whether it has more history by now."""


def fetch(git: Repository, url: str, refspecs: Sequence[str], *options: str) -> Finished:
    """`git` runs in the copy, with the operator's config. The caller holds the copy's lock."""
    before, stamp = boundary_of(git.path), git.path / "deepened"
    depth = _depth_of(url) if before else ""
    deepen = bool(before) and not (stamp.exists() and stamp.read_text() == depth)
    how = (*_FETCH, "--unshallow" if deepen else "--update-shallow", *options)

    def attempt(*more: str) -> Finished:
        return git.attempt(*how, *more, "--", url, stdin="\n".join(refspecs).encode())

    fetched = attempt()
    unknown_ref = b"couldn't find remote ref" in fetched.stderr
    if not fetched.ok and not unknown_ref and (source := LocalClone.at(url)) and source.promisors:
        if failed := _fetch_left_out(git, source, refspecs):
            return failed
        # Between them, the source and the copy now have every object.
        lent = shlex.quote(_alternate(git.path))
        fetched = attempt(f"--upload-pack=GIT_ALTERNATE_OBJECT_DIRECTORIES={lent} git upload-pack")
    if boundary_of(git.path) != before:
        rejoin(Repository(git.path, env={"GIT_DIR": str(git.path)}), git.path)
    if deepen and fetched.ok:
        stamp.write_text(depth)
    return fetched


def _depth_of(url: str) -> str:
    """Changes whenever the source may have been deepened."""
    if git_dir := shared_dir_of(url):
        return hashlib.sha256(" ".join(sorted(boundary_of(git_dir))).encode()).hexdigest()
    return str(int(time.time() / _DEEPEN_EVERY))


def _alternate(git_dir: Path) -> str:
    return '"{}"'.format(str(git_dir / "objects").replace("\\", "\\\\").replace('"', '\\"'))


def _fetch_left_out(git: Repository, source: LocalClone, refspecs: Sequence[str]) -> Finished | None:
    """From the partial clone's own remote, straight into the copy, so the clone stays small. Returns a failure."""
    both = replace(
        source.git, env={**source.git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": _alternate(git.path)}
    )
    names = [spec.lstrip("+").partition(":")[0].removesuffix("*") for spec in refspecs if spec[0] != "^"]
    tips = both("for-each-ref", "--format=%(objectname)", *names).text.split()
    tips += [name for name in names if not name.startswith("refs/")]
    # What a shallow copy has says nothing of the history behind it.
    have = [] if boundary_of(git.path) else git("for-each-ref", "--format=^%(objectname)").text.split()
    listed = both.script(
        'all=$(git rev-list --objects --no-object-names --missing=print --stdin); echo "$all" | sed -n "s/^?//p"',
        stdin="".join(f"{revision}\n" for revision in [*tips, *have]).encode(),
    )
    missing = listed.text.split()
    env = config_env([*source.transport, ("fetch.negotiationAlgorithm", "noop")])
    for start in range(0, len(missing), _OBJECTS_PER_FETCH):
        wanted = "\n".join(missing[start : start + _OBJECTS_PER_FETCH]).encode()
        for url in source.promisors:
            if (fetched := git.attempt(*_FETCH, "--", url, stdin=wanted, env=env)).ok:
                break
        else:
            cause = (
                f"{source.folder} is a partial clone, and its remote did not give the objects that it lacks: "
            )
            return replace(fetched, stderr=(cause + fetched.complaint[-1500:]).encode(errors="replace"))
    return None
