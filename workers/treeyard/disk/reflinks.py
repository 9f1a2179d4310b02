"""Cloning or copying single files.

Large trees run this file as several programs, since threads would queue for the GIL. So it imports only a little of
the standard library, and starts in a few milliseconds.
"""

import errno
import fcntl
import marshal
import os
import stat
import sys

FICLONE = 0x40049409
_CHUNK = 4 << 20
Batch = tuple[str, list[str]]
"""A folder that both roots have, and the names of files in it."""


def clone_files(source: str, target: str, batches: list[Batch], since_ns: int, floor: int | None) -> int:
    """Clone the files, and return the latest mtime among them.

    Given a `floor` it copies them instead, and fails with ENOSPC rather than leave fewer bytes free.
    """
    newest = 0
    for folder, names in batches:
        old = os.open(f"{source}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            new = os.open(f"{target}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
            try:
                newest = max(newest, _clone_batch(old, new, names, since_ns, floor))
            finally:
                os.close(new)
        finally:
            os.close(old)
    return newest


def _clone_batch(old: int, new: int, names: list[str], since_ns: int, floor: int | None) -> int:
    newest = born_with = 0
    if floor:
        _refuse_below(floor, new)
    for name in names:
        source = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=old)
        try:
            made = clone_file(source, new, name) if floor is None else _copy_file(source, new, name, floor)
            try:
                # Read after the clone, so that a write before or during it shows.
                status = os.fstat(source)
                if sys.platform != "darwin" or floor is not None:
                    born_with = born_with or os.fstat(made).st_mode
                dress(made, status, since_ns, born_with)
            finally:
                os.close(made)
        finally:
            os.close(source)
        newest = max(newest, status.st_mtime_ns)
    return newest


def _copy_file(source: int, folder: int, name: str, floor: int) -> int:
    made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
    try:
        while sent := _send(made, source):
            if sent == _CHUNK:
                _refuse_below(floor, made)
    except BaseException:
        os.close(made)
        raise
    return made


def _refuse_below(floor: int, on_volume: int) -> None:
    volume = os.fstatvfs(on_volume)
    if volume.f_bavail * volume.f_frsize < floor:
        raise OSError(errno.ENOSPC, "a copy would take the volume below its floor")


def written_ns(status: os.stat_result) -> int:
    """When a file was last written. An mtime can lie in the future, and a ctime moves on a mere link."""
    return min(status.st_mtime_ns, status.st_ctime_ns)


def refuse_if_written(status: os.stat_result, since_ns: int) -> None:
    if status.st_mtime_ns > since_ns and written_ns(status) > since_ns:
        raise BlockingIOError(errno.EAGAIN, "the source is being written")


def dress(clone: int, status: os.stat_result, since_ns: int, mode_now: int = 0) -> None:
    """Give a clone its source's mode and times."""
    refuse_if_written(status, since_ns)
    # Each change is a transaction, and most files are born with the right mode.
    if status.st_mode != mode_now:
        # The clone belongs to us, so a set-id bit would lend our rights to someone else's program.
        os.fchmod(clone, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
    os.utime(clone, ns=(status.st_atime_ns, status.st_mtime_ns))


if sys.platform == "darwin":  # Untested: it has never run on macOS.
    import ctypes

    _libc = ctypes.CDLL(None, use_errno=True)

    def clone_file(source: int, folder: int, name: str) -> int:
        if _libc.fclonefileat(source, folder, os.fsencode(name), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)

    def _send(made: int, source: int) -> int:
        return os.write(made, os.read(source, _CHUNK))

else:

    def _send(made: int, source: int) -> int:
        return os.sendfile(made, source, None, _CHUNK)

    def clone_file(source: int, folder: int, name: str) -> int:
        made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        try:
            fcntl.ioctl(made, FICLONE, source)
        except OSError:
            os.close(made)
            raise
        return made


if __name__ == "__main__":
    try:
        marshal.dump(clone_files(*marshal.loads(sys.stdin.buffer.read())), sys.stdout.buffer)
    except OSError as error:
        marshal.dump((error.errno, error.strerror, error.filename), sys.stdout.buffer)
