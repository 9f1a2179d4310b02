"""A host's one copy of a submodule. It lies among the mirror's objects, which workspaces already borrow."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from treeyard.base.faults import transient
from treeyard.base.home import write_atomically
from treeyard.base.locks import hold
from treeyard.base.process import Finished
from treeyard.git.fetch import fetch
from treeyard.git.lfs import STORE, LfsRemote
from treeyard.git.local_clone import LocalClone, config_env
from treeyard.git.mirror import Mirror
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository, init_bare

STORES = "modules"
LISTED = "listed"
"""A file with the branches and tags that a clone would have, in the form of `packed-refs`."""
_PINNED = "refs/pinned/"
_BRANCHES, _TAGS = "refs/remotes/origin/", "refs/tags/"
_PUBLISHED = "refs/published/"
"""The remote's own word. The other refs may come from a person's clone, whose tags may exist nowhere else."""
USED = "used"
"""A file whose mtime is when a workspace last needed the store."""
_CLONE_REFS = ("FETCH_HEAD", "packed-refs", "refs/tags", "reftable")
_SETTINGS = (
    ("core.hooksPath", "/dev/null"),
    ("maintenance.auto", "false"),
    ("fetch.prune", "false"),
    ("fetch.recurseSubmodules", "no"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
)


@dataclass(frozen=True)
class SubmoduleStore:
    """Every sandbox can read it, so it holds no URL and no config of the operator's."""

    path: Path
    label: str
    url: str
    clone: LocalClone | None
    """The submodule in the operator's own checkout."""

    @classmethod
    def of(cls, mirror: Mirror, label: str, url: str, clone: LocalClone | None) -> "SubmoduleStore":
        name = hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()[:16]
        return cls(mirror.objects / STORES / f"{name}.git", label, url, clone)

    @property
    def git(self) -> Repository:
        return Repository(self.path, env={"GIT_DIR": str(self.path)})

    def large_files(self, trusted: str) -> LfsRemote:
        local = str(self.clone.git_dir) if self.clone else ""
        return LfsRemote(self.path.parent.parent / STORE, self.git, trusted, self.url, local=local)

    def has(self, commit: str) -> bool:
        """Whether it was obtained before, because the target or a checked change named it."""
        return (self.path / _PINNED / commit).exists()

    def obtain(self, commit: str) -> None:
        """From the operator's own clone if that has it, or else from the submodule's remote."""
        if not self.has(commit):
            self._fetch_commit(commit)
        (self.path / USED).touch()
        if self.clone:
            self._follow(self.clone)

    def _follow(self, clone: LocalClone) -> None:
        """Take the clone's branches and tags if it has fetched or tagged since last time."""
        files, stamp = (clone.git_dir / name for name in _CLONE_REFS), self.path / "followed"
        state = " ".join(str(file.stat().st_mtime_ns) for file in files if file.exists())
        if not (stamp.exists() and stamp.read_text() == state):
            with self._changing(""):
                if self._fetch_from(clone, f"+{_BRANCHES}*:{_BRANCHES}*", f"+{_TAGS}*:{_TAGS}*"):
                    self._list_refs()
                    stamp.write_text(state)

    def _fetch_from(self, clone: LocalClone, *refspecs: str) -> bool:
        online = self._online(("protocol.file.allow", "always"), ("protocol.version", "2"))
        return fetch(online, str(clone.git_dir), refspecs).ok

    def _fetch_commit(self, commit: str) -> None:
        with self._changing(commit):
            if self.has(commit) or self._pin(commit):
                return
            if self.clone and self._fetch_from(self.clone, commit) and self._pin(commit):
                return
            # A commit on no branch, such as one of a pull request, has to be asked for by name.
            fetched = self._fetch_published()
            if fetched.ok and not self._pin(commit):
                fetched = fetch(self._online(), self.url, [commit])
            if not (self.has(commit) or self._pin(commit)):
                raise transient(
                    "submodule_unavailable",
                    f"Cannot fetch commit {commit[:10]} of submodule {self.label}: {fetched.complaint}",
                )

    def refresh(self) -> str | None:
        """Bring its branches and tags up to date. Returns git's complaint, if any."""
        with self._changing(""):
            fetched = self._fetch_published()
            self._list_refs()
        return None if fetched.ok else fetched.complaint

    def is_published(self, commit: str) -> bool:
        """Whether a branch or tag of the remote held it when last seen, so that anyone can fetch it."""
        if read_objects(self.git, [f"{commit}^{{commit}}"]) == [None]:
            return False
        return bool(
            self.git("for-each-ref", "--count=1", f"--contains={commit}", _BRANCHES, _PUBLISHED).stdout
        )

    def _fetch_published(self) -> Finished:
        refspecs = [f"+refs/{kind}/*:{_PUBLISHED}{kind}/*" for kind in ("heads", "tags")]
        if not self.clone:
            refspecs += [f"+refs/heads/*:{_BRANCHES}*", f"+{_TAGS}*:{_TAGS}*"]
        return fetch(self._online(), self.url, refspecs, "--prune")

    def _online(self, *settings: tuple[str, str]) -> Repository:
        # As `git submodule` does, allow no transport that is only safe with a URL that a person typed.
        env = {"GIT_DIR": str(self.path), "GIT_PROTOCOL_FROM_USER": "0"}
        own = self.clone.transport if self.clone else []
        return Repository(self.path, True, env | config_env([*own, *_SETTINGS, *settings]))

    def _pin(self, commit: str) -> bool:
        if not self.git.attempt("rev-list", "--objects", "--quiet", commit, "--not", "--all").ok:
            return False
        self._list_refs()
        self.git("update-ref", _PINNED + commit, commit)
        return True

    def _list_refs(self) -> None:
        listed = self.git("for-each-ref", "--format=%(objectname) %(refname)", _BRANCHES, _TAGS)
        write_atomically(self.path / LISTED, listed.stdout.decode(errors="replace"))

    @contextmanager
    def _changing(self, commit: str) -> Iterator[None]:
        self.path.parent.mkdir(exist_ok=True)
        with hold(self.path.with_suffix(".lock")):
            if not self.path.exists():
                draft = self.path.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                init_bare(draft, commit)
                draft.rename(self.path)
            # Under the lock, a ref lock can only be what a killed git left.
            for stale in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
                stale.unlink(missing_ok=True)
            yield


def share_stores(old: Path, mirror: Mirror) -> None:
    """Give a mirror the submodules and LFS content of the one that it replaces, for workspaces that move over."""
    for store in [*old.glob(f"objects/{STORES}/*.git"), *old.glob(f"objects/{STORE}/objects/*/*/*")]:
        if not (place := mirror.path / store.relative_to(old)).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=mirror.path) as drafts:
                draft = Path(drafts, "store")
                if store.is_dir():
                    shutil.copytree(store, draft, copy_function=os.link)
                else:
                    os.link(store, draft)
                draft.rename(place)
