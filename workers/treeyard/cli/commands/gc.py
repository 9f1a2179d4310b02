"""`treeyard gc`."""

from typing import TYPE_CHECKING, Annotated

import typer

from treeyard.cli import invocation
from treeyard.cli.render.output import note, plural, report

if TYPE_CHECKING:
    from treeyard.maintenance import DutyReport


def gc(dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False) -> None:
    """Run this host's maintenance now: expire, evict, deduplicate and refresh templates."""
    from treeyard.cli.invocation import connected
    from treeyard.maintenance import DUTIES, run_duty
    from treeyard.sandbox import open_sandbox

    settings = invocation.settings()
    sandbox = open_sandbox(settings)
    with connected(settings) as client:
        reports = [run_duty(duty.name, settings, client.store, sandbox, dry_run=dry_run) for duty in DUTIES]
    notes = [each for done in reports for each in done.notes]
    for each in notes:
        note(f"{each.code}: {each.message}")
    freed = {done.duty: done.bytes for done in reports}
    document = {
        "dry_run": dry_run,
        "evicted_bytes": freed["evict"],
        "dedup_bytes": freed["dedup"],
        "actions": [{"duty": done.duty, **vars(action)} for done in reports for action in done.actions],
        "notes": notes,
    }
    lines = [line for done in reports for line in _lines(done)] or ["Nothing to do."]
    report(document, ["Dry run: nothing was changed."] * dry_run + lines)
    if any(each.fault for each in notes):
        raise typer.Exit(1)


def _lines(done: "DutyReport") -> list[str]:
    from treeyard_queue.units import format_size

    lines = [
        f"{done.duty}: {each.path} ({each.reason}{f', {format_size(each.bytes)}' if each.bytes else ''})"
        for each in done.actions
        if each.reason != "trash"
    ]
    if trash := [each.bytes for each in done.actions if each.reason == "trash"]:
        lines.append(f"{done.duty}: {plural(len(trash), 'discarded folder')} ({format_size(sum(trash))})")
    return lines
