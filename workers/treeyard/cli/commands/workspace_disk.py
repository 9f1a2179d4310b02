"""`treeyard workspace list`, `status`, `gc` and `stop`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from treeyard.cli.render.output import note, plural, report, table


def list_workspaces(
    everywhere: Annotated[
        bool, typer.Option("--all", help="Those of every repo, as outside a repo.")
    ] = False,
) -> None:
    """Show this repo's workspaces, with their size, idle time and unsaved work."""
    from treeyard.personal.config import load_user_settings
    from treeyard.personal.project import Project
    from treeyard.personal.reports import listing

    rows = listing(load_user_settings(), None if everywhere else Project.around_if_any(Path.cwd()))
    report(rows, _table(rows))


def status() -> None:
    """Show free space, the floor, clone support, maintenance, and the workspaces."""
    from treeyard.personal import reports
    from treeyard.personal.config import load_user_settings
    from treeyard_queue.units import format_size

    facts = reports.status(Path.cwd(), load_user_settings())
    upkeep = facts["maintenance"]
    resting = "not running" if upkeep["enabled"] else "turned off"
    lines = [
        f"{v['path']}: {format_size(v['free_bytes'])} free, {'BELOW the ' * v['below_floor']}floor "
        f"{format_size(v['floor_bytes'])}, clones: {v['clone_support']}"
        for v in facts["volumes"]
    ]
    lines += [
        f"Maintenance: running as process {upkeep['pid']}"
        if upkeep["running"]
        else f"Maintenance: {resting}",
        f"Deduplicated {format_size(facts['dedup_bytes'])}, evicted {format_size(facts['evicted_bytes'])}",
        f"Config: {facts['config']}",
        "",
    ]
    report(facts, lines + _table(facts["workspaces"]))


def gc(dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False) -> None:
    """Run eviction and dedup on the workspaces now, and any release hook that is overdue."""
    from treeyard.personal.config import load_user_settings
    from treeyard.personal.upkeep import run_upkeep
    from treeyard_queue.units import format_size

    done = run_upkeep(load_user_settings(), dry_run=dry_run)
    shared = done.deduplicated
    for problem in done.problems:
        note(problem)
    document = {
        "dry_run": dry_run,
        "evicted": [{"path": str(e.path), "bytes": e.size, "reason": e.reason} for e in done.evicted],
        "dedup_bytes": shared.bytes_shared,
        "reflink_unsupported": [str(root) for root in shared.unsupported],
        "problems": done.problems,
    }
    evict, share = ("Would evict", "Would deduplicate") if dry_run else ("Evicted", "Deduplicated")
    lines = [f"{evict} {e.path} ({format_size(e.size)}, {e.reason})" for e in done.evicted]
    lines.append(f"{share} {format_size(shared.bytes_shared)} in {plural(shared.files, 'file')}")
    if shared.unsupported:
        lines.append(f"No dedup in {plural(len(shared.unsupported), 'workspace')}: reflink_unsupported")
    report(document, lines)


def stop() -> None:
    """Stop the background upkeep of all your workspaces, until the next `create` or `adopt`."""
    from treeyard.personal.background import stop_background_maintenance

    stopped = stop_background_maintenance()
    report(
        {"stopped": stopped}, "Stopped the upkeep of workspaces." if stopped else "Upkeep was not running."
    )


def _table(rows: list[dict[str, Any]]) -> list[str]:
    from treeyard_queue.units import format_duration, format_size

    if not rows:
        return ["No workspaces. Make one with `treeyard workspace create --name NAME`."]
    cells = [
        (
            row["name"],
            row["path"] + ("" if row["state"] == "ready" else f" ({row['state']})"),
            row["branch"] or "(detached)",
            format_size(row["size_bytes"]),
            "in use" if row["processes"] else format_duration(row["idle_seconds"]),
            _unsaved(row),
        )
        for row in rows
    ]
    return table(cells, ("NAME", "PATH", "BRANCH", "SIZE", "IDLE", "UNSAVED"))


def _unsaved(row: dict[str, Any]) -> str:
    if row["unsaved"] is None:
        return f"unknown: {row['problem'] or row['state']}"
    counts = Counter(each["kind"] for each in row["unsaved"])
    said = (plural(n, kind) if kind == "commit" else f"{n} {kind}" for kind, n in counts.items())
    return ", ".join(said) or "none"
