"""The home folder: all that a host keeps on disk, and where."""

import os
import re
import secrets
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from treeyard_queue.errors import InvalidInput

FORMAT = 1
FOLDERS: list[str] = []
"""The names of those that `Home` declares."""


def write_atomically(path: Path, text: str) -> None:
    """Replace a file so that a crash, even of the machine, leaves the old text or the new."""
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            os.fsync(descriptor)
        os.replace(name, path)
    except OSError:
        Path(name).unlink(missing_ok=True)
        raise


def write_once(path: Path, text: str) -> str:
    """Store `text` unless the file exists, and return what it holds. Of two racers, one wins."""
    if not path.exists():
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        write_atomically(draft, text + "\n")
        with suppress(FileExistsError):
            path.hardlink_to(draft)
        draft.unlink()
    return path.read_text().strip()


class _Folder:
    """A folder of the home, named as the attribute is. It is made whenever it is asked for."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        FOLDERS.append(name)

    def __get__(self, home: "Home", owner: type) -> Path:
        (home.path / self._name).mkdir(mode=0o700, exist_ok=True)
        return home.path / self._name


def _refuse_if_taken(path: Path) -> None:
    """Maintenance deletes from these folders whatever no task owns."""
    if (path / "format").exists():
        return
    # A backup of Redis may be put in a new home.
    for name in sorted(set(FOLDERS) - {"redis"}):
        # Another process may have made this home meanwhile. It wrote `format` first.
        if any((path / name).glob("*")) and not (path / "format").exists():
            raise InvalidInput(
                "bad_home",
                f"{path} already holds {name}/, which Treeyard would tidy as its own. "
                "Set `home` to a new or empty folder.",
            )


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def open(cls, path: Path) -> "Home":
        """Make the folder if it is new. Refuse one that a later release wrote, or that is somebody else's."""
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            _refuse_if_taken(path)
            found = write_once(path / "format", str(FORMAT))
        except OSError as error:
            raise InvalidInput(
                "bad_home", f"Cannot use {path} as the home folder: {error.strerror}. Set `home` to another."
            ) from error
        if found != str(FORMAT):
            raise InvalidInput(
                "unknown_format", f"{path} has format {found}; this release reads {FORMAT}. Upgrade Treeyard."
            )
        return cls(path)

    @cached_property
    def host(self) -> str:
        """The fleet's name for this home. It outlives a change of the machine's name."""
        machine = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().split(".")[0])[:40]
        return write_once(self.path / "host", f"{machine}-{secrets.token_hex(2)}")

    mirrors = _Folder()
    workspaces = _Folder()
    """One folder for each task, named by its id."""
    scratch = _Folder()
    """Workspaces that hold nobody's work: the sweep's, and those that build templates."""
    spares = _Folder()
    """Checkouts that the next workspaces start from."""
    templates = _Folder()
    trash = _Folder()
    """What is renamed into here is deleted by maintenance."""
    leases = _Folder()
    logs = _Folder()
    """A folder of full logs for each task, named by its id."""
    run = _Folder()
    """Locks, process ids and the logs of detached processes."""
    passed = _Folder()
    """A mark for each gate that has ever passed here."""
    owed = _Folder()
    """The `release` hooks that are still to run."""
    redis = _Folder()
