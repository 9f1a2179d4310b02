"""Copy-on-write clones of trees. Data is shared or the clone fails, unless a copy was asked for."""

import errno
import fcntl
import marshal
import os
import stat
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base import process
from treeyard.base.tree import FOLDER, delete, open_folder, open_parent, opened
from treeyard.disk import reflinks
from treeyard_queue.errors import TreeyardError

_UNSUPPORTED = {errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOTTY, errno.EXDEV, errno.EINVAL, errno.ENOSYS}
_PROCESSES = min(6, os.cpu_count() or 1)
_WORTH_A_PROCESS = 1000
_BATCH = 256


class ReflinkUnsupported(TreeyardError):
    def __init__(self, source: Path, target: Path) -> None:
        super().__init__(
            "reflink_unsupported",
            f"Cannot clone from {source} to {target}: both must be on one XFS, Btrfs or APFS volume.",
        )


@dataclass(frozen=True)
class Cloned:
    files: int
    newest_ns: int
    """The latest mtime in the clone."""


def supports_reflinks(folder: Path) -> bool:
    """Try a clone in `folder`, which must be writable. On Linux the trial files never have a name."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as source:
        source.write(b"probe")
        if sys.platform == "darwin":
            with tempfile.TemporaryDirectory(dir=folder) as scratch, opened(scratch, FOLDER) as inside:
                os.close(reflinks.clone_file(source.fileno(), inside, "probe"))
        else:
            with tempfile.TemporaryFile(dir=folder) as made:
                fcntl.ioctl(made, reflinks.FICLONE, source.fileno())
        return True
    return False


def clone(
    source: Path,
    target: Path,
    paths: Iterable[str],
    *,
    unwritten_since_ns: int = sys.maxsize,
    copy: bool = False,
    floor: int = 0,
    leave_out: Collection[str] = (),
) -> Cloned:
    """Clone each of `paths`, a folder or a file that `target` lacks, from one root to the other.

    Modes, mtimes, symbolic links and hard links among the cloned files are kept, except that an absolute
    link into `source` is pointed into `target`. Sockets, FIFOs and devices are left out.
    No link that either tree holds is followed, but nothing untrusted may be running in them meanwhile.

    With `copy` the data is copied, which works on any filesystem, and stops with ENOSPC at `floor` bytes free.
    The folders in `leave_out` are passed over.

    Raises `ReflinkUnsupported` or `OSError`, and then leaves none of `paths` behind. The error is
    `BlockingIOError` where something in the source was written after `unwritten_since_ns`.
    """
    begun: list[str] = []
    try:
        with open_folder(source) as source_root, open_folder(target) as target_root:
            job = _Cloning(source, target, source_root, target_root, unwritten_since_ns)
            for path in (path.rstrip("/") for path in paths):
                mode = _vet(source, target, path)
                begun.append(path)
                job.lay_out(path, mode, leave_out)
            newest_file = job.fill(floor if copy else None)
            return Cloned(job.files, max(newest_file, job.finish()))
    except BaseException as error:
        for path in begun:
            delete(target, path)
        if isinstance(error, OSError) and error.errno in _UNSUPPORTED and not copy:
            raise ReflinkUnsupported(source, target) from error
        raise


def _vet(source: Path, target: Path, path: str) -> int:
    """Refuse a path that exists in the target or lies behind a link, and return its mode in the source."""
    with open_parent(source, path) as (folder, name):
        mode = os.lstat(name, dir_fd=folder).st_mode
    with open_parent(target, path, create=True) as (folder, name), suppress(FileNotFoundError):
        os.lstat(name, dir_fd=folder)
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target / path))
    return mode


class _Cloning:
    def __init__(self, source: Path, target: Path, source_root: int, target_root: int, since: int) -> None:
        self._old, self._new, self._since = f"{source}/", f"{target}/", since
        self._source, self._target = source_root, target_root
        self._folders: list[str] = []
        self._batches: list[reflinks.Batch] = []
        self._symlinks: list[str] = []
        self._first_names: dict[int, str] = {}
        self._hard_links: list[tuple[str, str]] = []

    @property
    def files(self) -> int:
        return sum(len(names) for _, names in self._batches) + len(self._hard_links)

    def lay_out(self, path: str, mode: int, leave_out: Collection[str]) -> None:
        """Make the folders of `path`, and note what each is to hold."""
        if stat.S_ISLNK(mode):
            self._symlinks.append(path)
        elif stat.S_ISREG(mode):
            self._batches.append((os.path.dirname(path), [os.path.basename(path)]))
        pending = [path] if stat.S_ISDIR(mode) else []
        while pending:
            folder, names = pending.pop(), []
            # What is in it may have the wrong mode for a moment, so it stays private until the end.
            os.mkdir(folder, 0o700, dir_fd=self._target)
            self._folders.append(folder)
            with opened(folder, FOLDER, self._source) as inside, os.scandir(inside) as entries:
                reflinks.refuse_if_written(os.fstat(inside), self._since)
                for entry in entries:
                    child = f"{folder}/{entry.name}"
                    if entry.is_file(follow_symlinks=False):
                        if (first := self._first_names.setdefault(entry.inode(), child)) == child:
                            names.append(entry.name)
                        else:
                            self._hard_links.append((first, child))
                    elif entry.is_symlink():
                        self._symlinks.append(child)
                    elif entry.is_dir() and child not in leave_out:
                        pending.append(child)
            self._batches += [(folder, names[at : at + _BATCH]) for at in range(0, len(names), _BATCH)]

    def fill(self, floor: int | None) -> int:
        """Clone the files, and return their latest mtime."""
        ways = min(_PROCESSES, self.files // _WORTH_A_PROCESS)
        if ways < 2:
            return reflinks.clone_files(self._old, self._new, self._batches, self._since, floor)
        over = threading.Event()
        with ThreadPoolExecutor(ways) as pool:
            parts = [pool.submit(self._fill_apart, self._batches[n::ways], floor, over) for n in range(ways)]
            try:
                return max(part.result() for part in as_completed(parts))
            finally:
                # After a failure or Ctrl-C, the rest of a long copy would only be deleted again.
                over.set()

    def _fill_apart(self, batches: list[reflinks.Batch], floor: int | None, over: threading.Event) -> int:
        job = marshal.dumps((self._old, self._new, batches, self._since, floor))
        done = process.run(
            [sys.executable, "-IS", reflinks.__file__], stdin=job, watch=lambda _: not over.is_set()
        )
        result = marshal.loads(done.stdout) if done.ok else (errno.EIO, done.complaint)
        if isinstance(result, int):
            return result
        raise OSError(*result)

    def finish(self) -> int:
        """Links, then the folders' own modes and mtimes, which every new entry would disturb."""
        newest = 0
        for first, path in self._hard_links:
            os.link(first, path, src_dir_fd=self._target, dst_dir_fd=self._target)
        for path in self._symlinks:
            status, text = os.lstat(path, dir_fd=self._source), os.readlink(path, dir_fd=self._source)
            if f"{text}/".startswith(self._old):
                text = self._new + text[len(self._old) :]
            os.symlink(text, path, dir_fd=self._target)
            times = (status.st_atime_ns, status.st_mtime_ns)
            os.utime(path, ns=times, dir_fd=self._target, follow_symlinks=False)
        for path in reversed(self._folders):
            status = os.lstat(path, dir_fd=self._source)
            with opened(path, FOLDER, self._target) as folder:
                reflinks.dress(folder, status, self._since)
            newest = max(newest, status.st_mtime_ns)
        return newest
