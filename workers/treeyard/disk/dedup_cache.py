"""What dedup has learnt about files, so that the next pass need not read them."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

FORMAT = 1
MAX_FILES = 1_000_000


@dataclass(slots=True)
class Known:
    layout: bytes
    head: bytes | None = None
    """A digest of the first block, which tells most files of one size apart."""
    whole: bytes | None = None


def read_ledger(path: Path) -> dict[str, Known]:
    """A ledger that is missing, damaged or of another format is empty: all that it costs is one slow pass."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db,
    ):
        if db.execute("PRAGMA user_version").fetchone() == (FORMAT,):
            return {
                key: Known(*rest) for key, *rest in db.execute("SELECT key, layout, head, whole FROM files")
            }
    return {}


def write_ledger(path: Path, files: Iterable[tuple[str, Known]]) -> None:
    """Replace the ledger. It holds only the files of the last pass, so it cannot outgrow them."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with suppress(sqlite3.OperationalError, FileNotFoundError):  # A full disk, or a rival pass.
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = {FORMAT};"
                "CREATE TABLE files (key TEXT, layout BLOB, head BLOB, whole BLOB)"
            )
            rows = ((key, known.layout, known.head, known.whole) for key, known in islice(files, MAX_FILES))
            db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
        draft.replace(path)
