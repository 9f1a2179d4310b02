"""Proving which files and folders of a checkout nobody has touched, and moving just those to a new folder.

A command can give a file any mtime. But whatever it does to a file's content, mode, owner, flags, extended
attributes or links, or to the names in a folder, the kernel sets the ctime, and no call sets that back. So an
inode that has the number and the ctime that were noted is as it was then. Nothing else is kept, so it does not
matter what was done to the rest.
"""

import marshal
import os
import re
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Self

from treeyard.base.tree import FOLDER, open_folder, opened
from treeyard.disk.mtimes import Mtimes, align, with_parents

FORMAT = f"1 {marshal.version}"
"""An inventory of another format is never opened: its checkout is discarded."""

Stamp = tuple[int, int, int]
_stamp = attrgetter("st_ino", "st_ctime_ns", "st_mtime_ns")
_LONGEST_TICK = 0.05
_FAITHFUL = ("ext4", "xfs", "btrfs")
"""Others are not known to keep ctimes exact. tmpfs, for one, can miss a write through `mmap`."""


def keeps_exact_ctimes(folder: Path) -> bool:
    if sys.platform != "linux":
        return False
    with open_folder(folder) as descriptor:
        mount = re.search(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
    mounts = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    kind = mount and re.search(rf"(?m)^{mount[1]} .*? - (\S+) ", mounts)
    return kind is not None and kind[1] in _FAITHFUL


@dataclass
class Inventory:
    """The inodes of one checkout, as Treeyard last left them. Paths are from its top folder, which is ""."""

    access: tuple[int, int, int]
    """The mode, user and group that a new folder got."""
    date: int = 0
    """The mtime of every path but the `redated` ones. Else mtimes would tell what earlier tasks touched."""
    redated: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    """Tracked paths that it does not hold. Submodules always are."""
    restamped: set[str] = field(default_factory=set)
    """Files whose inode or times have changed since git's index was told of them."""
    large_files: bool = False
    """Whether its attributes mention Git LFS."""
    _folders: dict[str, Stamp] = field(default_factory=dict)
    _packed: dict[str, bytes] = field(default_factory=dict)
    """The files of each folder. Most folders are never unpacked, which spares a large repo much time."""
    _unpacked: dict[str, dict[str, Stamp]] = field(default_factory=dict)

    @classmethod
    def of_empty(cls, root: Path, date: int) -> Self:
        return cls(_access(root), date)

    @classmethod
    def load(cls, file: Path) -> Self:
        """Raises `OSError` for one that was cut short."""
        try:
            return cls(**marshal.loads(file.read_bytes()))
        except (EOFError, ValueError, TypeError) as error:
            raise OSError(f"{file} is damaged") from error

    def save(self, file: Path) -> None:
        """`file` is on the checkout's filesystem. It is left out if later changes could go unseen."""
        self._packed |= {folder: marshal.dumps(files) for folder, files in self._unpacked.items()}
        self._unpacked = {}
        file.unlink(missing_ok=True)
        file.write_bytes(marshal.dumps(vars(self)))
        # The kernel's clock moves in ticks. A change in the tick of a noted ctime would leave that as it is.
        noted, deadline = file.stat().st_ctime_ns, time.monotonic() + _LONGEST_TICK
        while True:
            late = time.monotonic() > deadline
            os.utime(file)
            if file.stat().st_ctime_ns > noted:
                return
            if late:
                file.unlink()
                return
            time.sleep(0.001)

    def holds(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._files_in(folder)

    def add(self, root: Path, written: Collection[str]) -> None:
        """Date and note the paths that git has just written, and their folders. No other path is missing."""
        self.absent = set()
        with open_folder(root) as top:
            for path in written:
                status = self._date(top, path, self.date)
                if stat.S_ISDIR(status.st_mode):
                    self.absent.add(path)
                else:
                    self._note(path, status)
            for folder in with_parents(map(_parent, written)):
                self._note(folder, self._date(top, folder, self.date))

    def redate(self, root: Path, date: int, exceptions: Mtimes) -> None:
        """Give every path `date` as its mtime, but for the `exceptions`. Only those that differ are touched."""
        paths = exceptions.keys() | (self.redated if date == self.date else self._paths())
        self.date, self.redated = date, set()
        others: Mtimes = {}
        with open_folder(root) as top:
            for path in paths:
                folder, _, name = path.rpartition("/")
                mtime, noted = exceptions.get(path, date), self._folders.get(path)
                if noted is None and (noted := self._files_in(folder).get(name)) is None:
                    others |= {path: mtime} if path in exceptions else {}
                    continue
                if path in self._folders or noted[2] != mtime:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        self._redate(top, path, noted, mtime)
                if mtime != date:
                    self.redated.add(path)
        align(root, others, ())

    def touched(self, root: Path, *, folders_only: bool = False) -> set[str]:
        """The noted paths that may not be as they were. Nothing may be running in `root`."""
        found: set[str] = set()
        lost: set[str] = set()
        with open_folder(root) as top:
            for folder in sorted({"", *self._folders}):
                status = None if _parent(folder) in lost else _usable_folder(top, folder)
                if status is None:
                    lost.add(folder)
                    found |= {folder, *(os.path.join(folder, name) for name in self._files_in(folder))}
                    continue
                if _stamp(status) != self._folders.get(folder):
                    found.add(folder)
                if not folders_only:
                    found.update(self._touched_files(top, folder))
        return found

    def move_rest(self, old: Path, new: Path, unwanted: set[str]) -> None:
        """Move all but the `unwanted` paths from `old` into the new folder `new`.

        A folder moves whole only if neither it nor anything beneath it is unwanted. Others are made anew.
        """
        if _access(new) != self.access:
            raise OSError(f"{new} has another mode or owner than {old} had")
        unwanted = unwanted | self.absent
        remade = with_parents(unwanted) & self._folders.keys() | {""}
        moving = defaultdict(list)
        for folder in self._folders.keys() - remade:
            if _parent(folder) in remade:
                moving[_parent(folder)].append(folder)
        for folder in remade:
            for name in self._files_in(folder):
                path = os.path.join(folder, name)
                if path in unwanted:
                    self.absent.add(path)
                else:
                    moving[folder].append(path)
            self._folders.pop(folder, None)
            self._packed.pop(folder, None)
            del self._unpacked[folder]
        with open_folder(new) as top:
            for folder, paths in moving.items():
                with open_folder(old, folder) as source, open_folder(new, folder, create=True):
                    for path in paths:
                        os.rename(path.rpartition("/")[2], path, src_dir_fd=source, dst_dir_fd=top)
                        self._note(path, self._date(top, path, self.date))
            for folder in with_parents(moving):
                self._note(folder, self._date(top, folder, self.date))
            self._note("", os.fstat(top))

    def _touched_files(self, top: int, folder: str) -> Iterable[str]:
        files = self._unpacked.get(folder) or self._unpack(folder)
        with opened(folder or ".", FOLDER, top) as descriptor:
            for name, noted in files.items():
                try:
                    if _stamp(os.lstat(name, dir_fd=descriptor)) == noted:
                        continue
                except FileNotFoundError:
                    pass
                yield os.path.join(folder, name)

    def _redate(self, top: int, path: str, noted: Stamp, mtime: int) -> None:
        before = os.lstat(path, dir_fd=top)
        if before.st_mtime_ns != mtime:
            after = self._date(top, path, mtime)
            # A hook or a seeding may have changed it, and then it must go on counting as touched.
            if _stamp(before) == noted:
                self._note(path, after)

    def _date(self, top: int, path: str, mtime: int) -> os.stat_result:
        os.utime(path, ns=(mtime, mtime), dir_fd=top, follow_symlinks=False)
        return os.lstat(path, dir_fd=top)

    def _note(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            self._folders[path] = _stamp(status)
        else:
            folder, _, name = path.rpartition("/")
            self._files_in(folder)[name] = _stamp(status)
            self.restamped.add(path)

    def _paths(self) -> set[str]:
        folders = self._folders.keys() | {""}
        files = {os.path.join(folder, name) for folder in folders for name in self._files_in(folder)}
        return files | (folders - {""})

    def _files_in(self, folder: str) -> dict[str, Stamp]:
        if folder not in self._unpacked:
            self._unpacked[folder] = self._unpack(folder)
        return self._unpacked[folder]

    def _unpack(self, folder: str) -> dict[str, Stamp]:
        files: dict[str, Stamp] = marshal.loads(self._packed[folder]) if folder in self._packed else {}
        return files


def _usable_folder(top: int, path: str) -> os.stat_result | None:
    """Its parent is known to be a real folder, so no link is followed."""
    try:
        status = os.lstat(path or ".", dir_fd=top)
    except OSError:
        return None
    return status if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 == 0o700 else None


def _access(folder: Path) -> tuple[int, int, int]:
    status = folder.stat()
    return status.st_mode, status.st_uid, status.st_gid


def _parent(path: str) -> str:
    return path.rpartition("/")[0]
