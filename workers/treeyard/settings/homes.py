"""Which home folder belongs to a config file.

A note for each config file remembers the answer. So the home is found again when the file is broken or gone,
and when its project has been moved.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import platformdirs

from treeyard.base.home import Home
from treeyard.base.locks import Lock, hold, is_held
from treeyard.base.stored import Stored
from treeyard.base.tree import opened

_FS_IOC_GETVERSION = 0x80087601


class ConfigNote(Stored):
    expendable = True

    file: str
    home: str
    default: str
    """Its home whenever the config names none."""
    marks: tuple[str, ...]
    """What the file and its folder would still be known by under another path."""


def home_for(file: Path | None, named: Path | None) -> Home:
    """`named` is the config's `home`. A fleet that is running keeps the one that it has, until it stops."""
    if file is None or not file.is_file():
        return Home.open(named or _default(file, ""))
    marks = _marks(file)
    note = ConfigNote.load(_note_file(file)) or _note_before_move(file, marks)
    default = Path(note.default) if note else _unused_default(file)
    path = named or default
    if (
        note
        and note.home != str(path)
        and not os.environ.get("TREEYARD_HOME")
        and is_in_use(Home(Path(note.home)))
    ):
        path = Path(note.home)
    home = Home.open(path)
    now = ConfigNote(file=str(file), home=str(path), default=str(default), marks=marks)
    if now != note:
        # A service may have no state folder to write to. It names its home, and does not move.
        with suppress(OSError):
            _note_file(file).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            now.save(_note_file(file))
            if note and note.file != now.file:
                _note_file(Path(note.file)).unlink()
    return home


def use(home: Home) -> Lock:
    """Held by every process that runs jobs or serves, for as long as it does."""
    return hold(home.run / "in-use.lock", shared=True)


def is_in_use(home: Home) -> bool:
    with suppress(FileNotFoundError), hold(home.path / "run" / "look.lock"):
        return is_held(home.run / "in-use.lock")
    return False


def last_home(file: Path) -> Home | None:
    """The home of a config that cannot be read now."""
    if named := os.environ.get("TREEYARD_HOME"):
        return Home((file.parent / Path(named.strip()).expanduser()).resolve())
    note = ConfigNote.load(_note_file(file))
    return Home(Path(note.home)) if note else None


def home_with_work(file: Path) -> Home | None:
    """The home of a config, if a task has ever been started there. The first release left no note of it."""
    home = last_home(file) or Home(_default(file, ""))
    return home if any(home.path.glob("mirrors/*.git")) else None


def known_configs() -> list[Path]:
    """Every config file that has been used, whether or not it is still there."""
    return [Path(note.file) for note in _notes()]


def configs_using(home: Home) -> list[Path]:
    """The config files that had this home when they were last used."""
    notes = (note for note in _notes() if Path(note.home).resolve() == home.path.resolve())
    return [Path(note.file) for note in notes if os.path.exists(note.file)]


def forget(file: Path) -> None:
    _note_file(file).unlink(missing_ok=True)


def _state() -> Path:
    return platformdirs.user_state_path("treeyard")


def _note_file(file: Path) -> Path:
    return _state() / "configs" / f"{hashlib.sha256(bytes(file)).hexdigest()[:20]}.json"


def _notes() -> Iterator[ConfigNote]:
    return filter(None, map(ConfigNote.load, _state().glob("configs/*.json")))


def _default(file: Path | None, suffix: str) -> Path:
    digest = hashlib.sha256(bytes(file or Path())).hexdigest()[:10]
    label = re.sub(r"[^A-Za-z0-9_-]", "_", file.parent.name)[:24] if file else "default"
    return _state() / f"{label}-{digest}{suffix}"


def _unused_default(file: Path) -> Path:
    """A project that moved away from this path has taken the first choice with it."""
    taken = {note.default for note in _notes()}
    choices = (_default(file, f"-{number}" if number > 1 else "") for number in count(1))
    return next(path for path in choices if str(path) not in taken)


def _note_before_move(file: Path, marks: tuple[str, ...]) -> ConfigNote | None:
    return next(
        (note for note in _notes() if set(note.marks) & set(marks) and not os.path.exists(note.file)), None
    )


def _marks(file: Path) -> tuple[str, ...]:
    """A move keeps the file's text and time. Within a filesystem it also keeps the folder's inode."""
    marks = [f"{file.stat().st_mtime_ns} {hashlib.sha256(file.read_bytes()).hexdigest()[:20]}"]
    # The generation tells a folder from a later one that was given its inode number.
    with suppress(OSError), opened(file.parent, os.O_RDONLY) as folder:
        generation = fcntl.ioctl(folder, _FS_IOC_GETVERSION, bytes(8)).hex()
        marks.append(f"{os.fstat(folder).st_ino} {generation} {file.name}")
    return tuple(marks)
