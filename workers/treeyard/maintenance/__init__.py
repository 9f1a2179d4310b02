"""The duties that keep a host's disk in order. Each runs on the host whose disk it concerns."""

import time

from treeyard.maintenance.duties import (
    dedup,
    evict,
    expire,
    logs,
    mirrors,
    recover,
    refresh,
    templates,
    trash,
)
from treeyard.maintenance.duty import Action, Duty, DutyContext, DutyReport, Note
from treeyard.sandbox import Sandbox
from treeyard.settings import Settings
from treeyard_queue.store import Store

__all__ = ["DUTIES", "Action", "Duty", "DutyReport", "Note", "run_duty"]

DUTIES = (
    Duty("recover", 60, recover.run),
    Duty("expire", 300, expire.run),
    Duty("logs", 3600, logs.run),
    Duty("templates", 60, templates.run),
    Duty("mirrors", 3600, mirrors.run),
    Duty("trash", 5, trash.run),
    Duty("evict", 60, evict.run),
    Duty("dedup", 1800, dedup.run),
    Duty("refresh", 600, refresh.run),
)
"""In the order in which `gc` runs them."""


def run_duty(
    name: str, settings: Settings, store: Store, sandbox: Sandbox, *, dry_run: bool = False
) -> DutyReport:
    """Run one duty now. Trouble with a single workspace or file is a note in the report, not an error."""
    run = {each.name: each.run for each in DUTIES}[name]
    duty = DutyContext(settings, store, sandbox, DutyReport(name, dry_run))
    started = time.monotonic()
    run(duty)
    duty.count("maintenance_seconds", time.monotonic() - started, duty=name)
    duty.count("maintenance_actions", len(duty.report.actions), duty=name)
    duty.count("maintenance_faults", sum(note.fault for note in duty.report.notes), duty=name)
    return duty.report
