"""Putting a landing's files into a person's checkout by renames alone, which can be undone on a full disk.

It is also run as a program, which outlives a worker that is killed, so it imports nothing of Treeyard's.
"""

import json
import os
import sys
from contextlib import suppress

# In the folder of a landing:
PLAN = "plan"
"""The paths that change, each with whether it is deleted."""
NEW, OLD, MOVES = "new", "old", "moves"
"""The files to put in place, those that were taken away, and the record of which is which."""


def apply(checkout: str, folder: str) -> None:
    """Raises `OSError` part-way. The files that it replaces must be known to hold no work."""
    with open(f"{folder}/{PLAN}") as file:
        plan: dict[str, bool] = json.load(file)
    # A path is not staged if a sparse checkout leaves it out.
    puts = {path: mark for path in plan if not plan[path] and (mark := _mark(f"{folder}/{NEW}/{path}"))}
    # From the inside out, so that a folder is empty by the time that a file takes its place.
    takes = sorted((path for path in plan if plan[path] or path in puts), reverse=True)
    absent = {step for path in puts for step in _parents(path) if not _reachable(checkout, f"{step}/")}
    with open(f"{folder}/{MOVES}.draft", "w") as file:
        json.dump({"takes": takes, "puts": puts, "absent": sorted(absent)}, file)
        file.flush()
        os.fsync(file.fileno())
    os.mkdir(f"{folder}/{OLD}")
    os.rename(file.name, f"{folder}/{MOVES}")
    for number, path in enumerate(takes):
        there = f"{checkout}/{path}"
        if not _reachable(checkout, path) or not os.path.lexists(there):
            continue
        # A folder with files is a submodule's, or else stops the file that is to take its place.
        if not (_is_folder(there) and any(files for _, _, files in os.walk(there))):
            os.rename(there, f"{folder}/{OLD}/{number}")
    for step in sorted(absent):
        os.mkdir(f"{checkout}/{step}")
    for path in puts:
        staged, there = f"{folder}/{NEW}/{path}", f"{checkout}/{path}"
        if not os.path.lexists(there):
            os.rename(staged, there)
        elif not (_is_folder(staged) and _is_folder(there)):
            raise FileExistsError(f"{path} is in the way.")


def undo(checkout: str, folder: str) -> None:
    """From any point of `apply`, or of an earlier `undo`. A file that somebody has written since is left."""
    if not os.path.exists(f"{folder}/{MOVES}"):
        return
    with open(f"{folder}/{MOVES}") as file:
        moves = json.load(file)
    for path, mark in moves["puts"].items():
        if _mark(there := f"{checkout}/{path}") == mark:
            (os.rmdir if _is_folder(there) else os.unlink)(there)
    for step in reversed(moves["absent"]):
        with suppress(OSError):
            os.rmdir(f"{checkout}/{step}")
    for number, path in reversed(list(enumerate(moves["takes"]))):
        kept, there = f"{folder}/{OLD}/{number}", f"{checkout}/{path}"
        if os.path.lexists(kept) and not os.path.lexists(there):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.dirname(there), exist_ok=True)
                os.rename(kept, there)


def remove_emptied_folders(checkout: str, folder: str) -> None:
    with suppress(FileNotFoundError), open(f"{folder}/{PLAN}") as file:
        emptied = {step for path, deleted in json.load(file).items() if deleted for step in _parents(path)}
        for step in sorted(emptied, reverse=True):
            with suppress(OSError):
                if _reachable(checkout, step):
                    os.rmdir(f"{checkout}/{step}")


def _parents(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _reachable(checkout: str, path: str) -> bool:
    """Without following a link, which could lead out of the checkout."""
    return all(_is_folder(f"{checkout}/{step}") for step in _parents(path))


def _mark(path: str) -> list[int] | None:
    """What a rename keeps and an edit changes."""
    with suppress(FileNotFoundError, NotADirectoryError):
        seen = os.lstat(path)
        return [seen.st_ino, seen.st_size, seen.st_mtime_ns]
    return None


if __name__ == "__main__":
    try:
        apply(*sys.argv[1:])
    except OSError as error:
        undo(*sys.argv[1:])
        sys.exit(str(error))
