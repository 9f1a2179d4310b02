"""Retiring templates that tasks no longer ask for, and making new ones safe from a power cut."""

import os
import time

from treeyard.base.locks import try_lock
from treeyard.disk.eviction import MIN_IDLE
from treeyard.maintenance.duty import DutyContext
from treeyard.templates.template import SYNCED, Manifest, shared_templates

KEEP_NEWEST = 14 * 86400
"""A repo's newest template outlasts `idle_ttl`, so that a weekend does not mean a cold start."""


def run(duty: DutyContext) -> None:
    templates = shared_templates(duty.home)
    for at, template in enumerate(templates):
        with duty.noting_errors(template.folder):
            newer = [each.manifest for each in templates[:at] if each.intact]
            life = lifetime(template.manifest, newer, duty.settings.disk.idle_ttl)
            due = not template.intact or time.time() - template.last_used >= life
            if due and (lock := try_lock(duty.home, template.folder)):
                with lock:
                    duty.discard(template.folder, "unused" if template.intact else "unsynced")
    unsynced = [each.folder for each in templates if each.intact and not (each.folder / SYNCED).exists()]
    if unsynced and not duty.dry_run:
        os.sync()
        for folder in unsynced:
            with duty.noting_errors(folder):
                (folder / SYNCED).touch()


def lifetime(template: Manifest, newer: list[Manifest], idle_ttl: float) -> float:
    """How long a template may go unused."""
    if any(
        (each.key, each.read) == (template.key, template.read) and each.warm >= template.warm
        for each in newer
    ):
        return min(MIN_IDLE, idle_ttl)
    return idle_ttl if any(each.repo == template.repo for each in newer) else max(KEEP_NEWEST, idle_ttl)
