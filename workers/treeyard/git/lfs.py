"""A host's store of Git LFS content, and moving content between it and the repo's server.

Every sandbox can read the store, so only what the target has or the built-in checks have passed goes in.
"""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import BinaryIO

from treeyard.base.faults import Transient, transient
from treeyard.base.locks import hold
from treeyard.git.forge_login import login_settings
from treeyard.git.lfs_pointers import Pointer, Pointers, pointers_added
from treeyard.git.local_clone import LocalClone, config_env
from treeyard.git.mirror import TARGET_REF, Mirror
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository

STORE = "lfs"
"""A folder among the mirror's objects, which workspaces already borrow."""
_CHUNK = 1 << 20
_OBJECTS_PER_PUSH = 500
# The store is named in the repo's own config: from the environment, it would pass for a `file://` server's too.
_SAMPLE = """
git init -q --template= .
git config lfs.storage "$2"
git symbolic-ref HEAD "$1"
git fast-import --quiet
"""


def require_git_lfs(path: str) -> None:
    if not shutil.which("git-lfs"):
        raise Transient(
            "missing_program", f"{path} is kept in Git LFS, but git-lfs is not installed, or is not on PATH."
        )


def holds(folder: Path, pointer: Pointer) -> bool:
    with suppress(FileNotFoundError):
        return (folder / pointer.file).stat().st_size == pointer.size
    return False


def put(folder: Path, pointer: Pointer, content: BinaryIO) -> bool:
    """Copy content into an `lfs` folder, if it is what the pointer says."""
    draft, digest, left = folder / "tmp" / token_hex(8), hashlib.sha256(), pointer.size
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as copy:
            while left and (chunk := content.read(min(left, _CHUNK))):
                digest.update(chunk)
                left -= copy.write(chunk)
            copy.flush()
            os.fsync(copy.fileno())
        if left or digest.hexdigest() != pointer.oid:
            return False
        (folder / pointer.file).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(folder / pointer.file)
        return True
    finally:
        draft.unlink(missing_ok=True)


def transfer(source: Path, target: Path, pointer: Pointer) -> bool:
    """Whether `target` has the content afterwards. Never by a hard link, which would share later damage."""
    if holds(target, pointer):
        return True
    if not holds(source, pointer):
        return False
    with (source / pointer.file).open("rb") as content:
        return put(target, pointer, content)


@dataclass(frozen=True)
class LfsRemote:
    """Where the large files of the repo, or of one of its submodules, are kept."""

    store: Path
    git: Repository
    trusted: str
    """The commit whose `.lfsconfig` is obeyed: never one that an agent wrote."""
    url: str
    branch: str = "main"
    local: str = ""
    """A clone on this host to look in first."""
    login: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, mirror: Mirror) -> "LfsRemote":
        url, login = mirror.repo.url, tuple(login_settings(mirror.repo))
        return cls(mirror.objects / STORE, mirror.git, TARGET_REF, url, mirror.branch, local=url, login=login)

    def download(self, pointers: Pointers) -> None:
        """Bring the content into the store, and mark it as in use."""
        if not pointers:
            return
        require_git_lfs(min(pointers))
        if self._lacking(pointers):
            self.store.mkdir(exist_ok=True)
            with hold(self.store / "lock"):
                self._download(self._lacking(pointers))
        for pointer in pointers.values():
            os.utime(self.store / pointer.file)

    def upload(self, pointers: Collection[Pointer]) -> None:
        """From the store. A person's checkout is given the content, which their own `git push` then sends on."""
        if not pointers:
            return
        if self._clone and not self._clone.bare:
            try:
                if all(transfer(self.store, _folder_in(self._clone), pointer) for pointer in pointers):
                    return
                complaint = f"{self.store} is damaged."
            except OSError as error:
                complaint = str(error)
            raise transient(
                "lfs_unavailable", f"Cannot put Git LFS objects in {self._clone.folder}: {complaint}"
            )
        require_git_lfs("A changed file")
        oids = sorted({pointer.oid for pointer in pointers})
        with self._client(()) as client:
            for start in range(0, len(oids), _OBJECTS_PER_PUSH):
                sent = client.attempt(
                    "lfs", "push", "--object-id", "origin", *oids[start:][:_OBJECTS_PER_PUSH]
                )
                if not sent.ok:
                    raise transient(
                        "lfs_unavailable", f"Cannot upload to the Git LFS server: {sent.complaint}"
                    )

    def _lacking(self, pointers: Pointers) -> Pointers:
        return {path: pointer for path, pointer in pointers.items() if not holds(self.store, pointer)}

    def _download(self, wanted: Pointers) -> None:
        if wanted and self._clone:
            for pointer in wanted.values():
                transfer(_folder_in(self._clone), self.store, pointer)
        if not (wanted := self._lacking(wanted)):
            return
        with self._client(set(wanted.values())) as client:
            fetched = client.attempt("lfs", "fetch", "--include=", "--exclude=", "origin", "HEAD")
        if lacking := self._lacking(wanted):
            path, more = min(lacking), f" and {len(lacking) - 1:,} more" * (len(lacking) > 1)
            raise transient(
                "lfs_unavailable",
                f"Cannot get {path}{more} from Git LFS (object {lacking[path].oid}): {fetched.complaint}",
            )

    @cached_property
    def _clone(self) -> LocalClone | None:
        return LocalClone.at(self.local)

    @contextmanager
    def _client(self, pointers: Collection[Pointer]) -> Iterator[Repository]:
        """A repo for git-lfs to run in. Its one commit has these pointers and the trusted `.lfsconfig` alone."""
        files = {pointer.oid: pointer.text for pointer in pointers}
        files[".lfsconfig"] = read_objects(self.git, [f"{self.trusted}:.lfsconfig"])[0] or b""
        ref = f"refs/heads/{self.branch}"
        stream = os.fsencode(f"commit {ref}\ncommitter Treeyard <treeyard@localhost> 0 +0000\ndata 0\n")
        stream += b"".join(
            f"M 644 inline {name}\ndata {len(text)}\n".encode() + text + b"\n" for name, text in files.items()
        )
        with TemporaryDirectory(prefix="treeyard-") as folder:
            Repository(Path(folder)).script(_SAMPLE, ref, self.store, stdin=stream)
            own = [("lfs.fetchRecentAlways", "false"), ("core.hooksPath", f"{folder}/.git/hooks")]
            env = config_env([*self._server_settings(), *self.login, *own])
            yield Repository(Path(folder), operator_config=True, env=env)

    def _server_settings(self) -> list[tuple[str, str]]:
        """A person's checkout has no server of its own: it uses that of its remote."""
        if self._clone is None or self._clone.bare:
            return [("remote.origin.url", self.url)]
        remote = self._clone.remote_of(self.branch)
        named = self._clone.get(f"remote.{remote}.lfsurl")
        return [
            *(row for row in self._clone.transport if row[0] != "lfs.storage"),
            ("remote.origin.url", self._clone.url_of(remote) or self.url),
            *([("remote.origin.lfsurl", named)] if named else []),
        ]


def _folder_in(clone: LocalClone) -> Path:
    return clone.git_dir / (clone.git.look_up("config", "lfs.storage").text or "lfs")


def upload_again(mirror: Mirror, base: str, tip: str) -> None:
    """Before a landing. While only a candidate named an object, `git lfs prune` or a server may have dropped it."""
    if (store := mirror.objects / STORE).exists():
        added = pointers_added(mirror.git, base, tip).values()
        LfsRemote.of(mirror).upload([pointer for pointer in added if holds(store, pointer)])
