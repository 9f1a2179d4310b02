"""Keeping mirrors bounded, without losing an object that a kept workspace borrows."""

import time
from pathlib import Path

from treeyard.base.stored import Stored
from treeyard.base.tree import size_of
from treeyard.git.mirror import Mirror, candidate_ref
from treeyard.maintenance.duties.mirror_stores import tidy_stores
from treeyard.maintenance.duty import DutyContext
from treeyard.templates.template import shared_templates
from treeyard.workspace.workspace import RECORD, WorkspaceRecord

GRACE = 86400
"""Unreferenced objects may be in use for this long: the sweep's stacks have no refs."""
MOST_LOOSE, MOST_PACKS, LONGEST = 2000, 20, 7 * 86400
_KEPT = "refs/kept/"


class Repacks(Stored):
    started: tuple[float, ...] = ()


def run(duty: DutyContext) -> None:
    home = duty.home
    borrowers: dict[Path, list[WorkspaceRecord]] = {}
    for root in (*home.workspaces.iterdir(), *home.scratch.iterdir()):
        # Errors are not caught here: while a record cannot be read, nobody knows what may go.
        if record := WorkspaceRecord.load(root / RECORD):
            with duty.noting_errors(root):
                borrowers.setdefault(home.mirrors / (root / "objects").readlink().parent.name, []).append(
                    record
                )
    configured = {context.mirror.path: context.mirror for context in duty.repos.values()}
    for path in sorted(path for path in home.mirrors.iterdir() if path.is_dir()):
        with duty.noting_errors(path):
            if path in configured:
                _tidy(duty, configured[path], borrowers.get(path, []))
                made = (record.created for record in borrowers.get(path, []))
                tidy_stores(duty, configured[path], min(made, default=time.time()))
            elif path not in borrowers and time.time() - _last_changed(path) > _orphan_life(duty):
                duty.discard(path, "unconfigured")


def prune_before(repacks: tuple[float, ...], oldest_borrower: float) -> float | None:
    """The mtime below which an unreferenced object is of no use to any workspace.

    An object that had a ref at a repack is dated by that repack, however much later it lost the ref.
    So all that a workspace could have seen is as new as the last repack before the workspace was made.
    """
    earlier = [started for started in repacks if started <= oldest_borrower]
    return max(earlier) - GRACE if earlier else None


def _tidy(duty: DutyContext, mirror: Mirror, borrowers: list[WorkspaceRecord]) -> None:
    now, ledger = time.time(), mirror.path / "repacks.json"
    repacks = (Repacks.load(ledger) or Repacks()).started
    counts = dict(line.split(": ") for line in mirror.git("count-objects", "-v").text.splitlines())
    last = max(repacks, default=(mirror.path / "branch").stat().st_mtime)
    if int(counts["count"]) < MOST_LOOSE and int(counts["packs"]) < MOST_PACKS and now - last < LONGEST:
        return
    if duty.dry_run:
        duty.did(mirror.path, "repacked")
        return
    before = size_of(mirror.path)
    commits = {template.manifest.commit for template in shared_templates(duty.home)}
    _set_refs(duty, mirror, commits | {record.commit for record in borrowers})
    cutoff = prune_before(repacks, min((record.created for record in borrowers), default=now))
    expiry = "never" if cutoff is None else f"@{int(cutoff)} +0000"
    Repacks(started=(*(at for at in repacks if cutoff is None or at >= cutoff), now)).save(ledger)
    # Without the mirror's lock, which tasks would wait for. Git allows a fetch during a repack.
    mirror.git("-c", "pack.threads=1", "repack", "-d", "-n", "-q", "--cruft", f"--cruft-expiration={expiry}")
    mirror.git("prune", f"--expire={expiry}")
    duty.did(mirror.path, "repacked", max(0, before - size_of(mirror.path)))


def _set_refs(duty: DutyContext, mirror: Mirror, commits: set[str]) -> None:
    """Give a ref to each commit that is borrowed, and take it from each candidate whose task is over."""
    prefix = candidate_ref("")
    refs = mirror.git("for-each-ref", "--format=%(refname)", prefix, _KEPT).text.splitlines()
    ids = [ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)]
    over = [
        task.id
        for task in duty.store.tasks(ids).values()
        if task.state in ("landed", "published") or (task.ended and task.contract is None)
    ]
    known = mirror.git("cat-file", "--batch-check", stdin="".join(f"{c}\n" for c in commits).encode()).text
    kept = {line.split()[0] for line in known.splitlines() if " commit " in line}
    orders = [
        *(f"delete {candidate_ref(task_id)}\n" for task_id in over),
        *(f"delete {ref}\n" for ref in refs if ref.startswith(_KEPT) and ref.removeprefix(_KEPT) not in kept),
        *(f"update {_KEPT}{commit} {commit}\n" for commit in kept),
    ]
    with mirror.lock():
        mirror.git.script("git update-ref --stdin; git pack-refs --all", stdin="".join(orders).encode())


def _last_changed(mirror: Path) -> float:
    return max(path.stat().st_mtime for path in (mirror, *mirror.iterdir()))


def _orphan_life(duty: DutyContext) -> float:
    return max(GRACE, duty.settings.disk.keep_failed)
