"""What `list` and `status` show."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from treeyard.base.tree import size_of
from treeyard.disk.clone import supports_reflinks
from treeyard.disk.processes import occupants
from treeyard.disk.space import nearest_existing, space_on
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.personal.background import running
from treeyard.personal.config import UserSettings, user_config_file
from treeyard.personal.project import Project
from treeyard.personal.registry import Worktree, all_worktrees, worktrees_of
from treeyard.personal.unsaved import unsaved_work
from treeyard.personal.upkeep import idle_seconds, totals
from treeyard_queue.errors import TreeyardError


def listing(user: UserSettings, project: Project | None = None) -> list[dict[str, Any]]:
    worktrees = worktrees_of(project) if project else all_worktrees(user)
    rooted = occupants(worktree.path for worktree in worktrees)
    return [_row(worktree, user, [each.pid for each in rooted[worktree.path]]) for worktree in worktrees]


def status(folder: Path, user: UserSettings) -> dict[str, Any]:
    """The top-level figures are those of `folder`'s volume. `volumes` adds those of the workspaces."""
    rows = listing(user)
    places: dict[int, Path] = {}
    for place in map(nearest_existing, (folder, *(Path(row["path"]) for row in rows))):
        places.setdefault(place.stat().st_dev, place)
    volumes = [_volume(place, user) for place in places.values()]
    pid = running(user)
    return {
        **volumes[0],
        "volumes": volumes,
        "workspaces": rows,
        "maintenance": {"enabled": user.background_maintenance, "running": pid is not None, "pid": pid},
        **totals(user).model_dump(exclude={"format"}),
        "config": str(user_config_file()),
    }


def _volume(place: Path, user: UserSettings) -> dict[str, Any]:
    now = space_on(place, user.disk.floor)
    return {
        "path": str(place),
        "free_bytes": now.free,
        "floor_bytes": now.floor,
        "below_floor": now.low,
        "clone_support": "reflink" if supports_reflinks(place) else "reflink_unsupported",
    }


def _row(worktree: Worktree, user: UserSettings, pids: list[int]) -> dict[str, Any]:
    path, checkout, record = worktree.path, worktree.checkout, worktree.record
    state = "damaged" if path.exists() else "missing"
    row: dict[str, Any] = {
        "name": record.name,
        "path": str(path),
        "repo": str(worktree.project.main),
        "branch": None,
        "adopted": record.adopted,
        "state": ("ready" if record.ready else "unfinished") if checkout.intact else state,
        "size_bytes": size_of(path),
        "reconstructible_bytes": 0,
        "idle_seconds": 0 if pids else round(idle_seconds(worktree)),
        "processes": pids,
        "unsaved": None,
        "problem": None,
    }
    try:
        row["branch"], listed = checkout.branch, worktree.config(user).listed
        if checkout.intact:
            paths = find_ignored(checkout.git, listed).reconstructible
            row["reconstructible_bytes"] = sum(size_of(path, each) for each in paths)
        if row["state"] != "damaged":
            row["unsaved"] = [asdict(each) for each in unsaved_work(worktree, listed)]
    except (TreeyardError, OSError) as error:
        row["problem"] = str(error)
    return row
