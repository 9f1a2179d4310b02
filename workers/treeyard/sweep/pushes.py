"""Pushes: recorded before they are made, and settled by what git shows."""

from collections.abc import Sequence

from treeyard.base.faults import Stopped
from treeyard.git.lfs import upload_again
from treeyard.git.mirror import candidate_ref
from treeyard.git.objects import is_ancestor, read_objects
from treeyard.git.push import delete_mirror_refs, delete_refs_at, delete_remote_refs, denial
from treeyard.git.repository import TIMEOUT
from treeyard.git.task_branches import fetched_ref, way_of
from treeyard.git.watch import CutShort, RemoteSilent
from treeyard.settings.rules import LandingRules
from treeyard.sweep.landing import LANDINGS, land_of
from treeyard.sweep.landing.protocol import Landing
from treeyard.sweep.recheck import rules_still_hold
from treeyard.sweep.refusals import PushRefused, Refusals
from treeyard.sweep.sweeper import Blocked, Sweeper, SweepResult, TrainCar
from treeyard.workspace.lifecycle import discard_landed
from treeyard_queue.sweeps import Push, PushEntry

PATIENCE = 120
"""Seconds that a push stays open while every repeat of it fails."""


def land(sweeper: Sweeper, landing: Landing, cars: Sequence[TrainCar]) -> bool:
    """Land the last of `cars`, which is green, and with it those beneath it.

    False if the stack is out of date: the ref, a task or the config has moved on, or the sweep is paused.
    """
    if not rules_still_hold(sweeper):
        return False
    ref, expected = landing.destination(cars)
    entries = [
        PushEntry(id=car.task.id, candidate=car.task.candidate or "", commit=car.commit) for car in cars
    ]
    upload_again(sweeper.mirror, cars[0].parent, cars[-1].commit)
    push = sweeper.claim.record_push(
        Push(
            ref=ref,
            expected=expected,
            tip=cars[-1].commit,
            base=cars[0].parent,
            entries=entries,
            publishes=landing.ends_as == "published",
            proposes=landing.ends_as == "proposed",
            way=way_of(sweeper.context.repo, cars[0].task),
            rules=LandingRules.of(sweeper.context.repo).digest,
        )
    )
    if push is None:
        return False
    try:
        swap = landing.swap(push)
    except Stopped as stop:
        # One that was under way stays open, for the next sweep to settle.
        if not isinstance(stop, CutShort):
            sweeper.claim.settle(push, "refused")
        raise
    if swap.result == "done":
        _finish(sweeper, landing, push)
        if landing.ends_as == "landed":
            sweeper.mirror.note_landing(push.expected, push.tip)
    elif swap.result == "unclear":
        settle_pushes(sweeper, [push])
    else:
        sweeper.claim.settle(push, "refused")
        if not landing.lost_race(push, swap, cars):
            block = landing.refusal(push, swap.complaint)
            if swap.result == "refused" and block.code == "push_refused":
                raise PushRefused(block, [car.task for car in cars], swap.complaint)
            raise block
    return swap.result == "done"


def settle_pushes(sweeper: Sweeper, pushes: Sequence[Push]) -> SweepResult:
    """Fetch the target, and find out what became of pushes whose end nobody heard."""
    sweeper.fetch()
    finished = False
    for way in dict.fromkeys(map(land_of, pushes)):
        landing, own = LANDINGS[way](sweeper), [push for push in pushes if land_of(push) == way]
        unlanded = []
        for push, position in zip(own, landing.positions(own), strict=True):
            if position and is_ancestor(sweeper.mirror.git, push.tip, position, since=push.base):
                _finish(sweeper, landing, push)
                finished = True
            elif push.open:
                unlanded.append(push)
        for push in unlanded:
            finished |= _settle_open(sweeper, landing, push)
    return SweepResult(again=finished)


def delete_candidates(sweeper: Sweeper, task_ids: Sequence[str]) -> dict[str, bool]:
    """Whether each task's ref is gone from the remote, for those that it answered for."""
    refs = {candidate_ref(task_id): task_id for task_id in task_ids}
    gone = delete_remote_refs(sweeper.mirror, list(refs))
    delete_mirror_refs(sweeper.mirror, [*refs, *map(fetched_ref, task_ids)])
    return {refs[ref]: gone[ref] for ref in refs if ref in gone}


def _settle_open(sweeper: Sweeper, landing: Landing, push: Push) -> bool:
    """For a push whose tip the ref lacks. Returns whether any of its tasks has landed after all."""
    (position,) = landing.positions([push])
    if position == push.expected:
        return _repeat(sweeper, landing, push)
    # It may have landed and then been rewound in part.
    git, entries = sweeper.mirror.git, push.entries if position else []
    if kept := [entry for entry in entries if is_ancestor(git, entry.commit, position, since=push.base)]:
        _finish(sweeper, landing, push.model_copy(update={"entries": kept}))
    else:
        sweeper.claim.settle(push, "void")
    return bool(kept)


def _repeat(sweeper: Sweeper, landing: Landing, push: Push) -> bool:
    """It could still succeed, and only moving the ref ends that. It was gated green, so make it ourselves."""
    outdated = push.rules not in ("", LandingRules.of(sweeper.context.repo).digest)
    if outdated or not rules_still_hold(sweeper) or read_objects(sweeper.mirror.git, [push.tip]) == [None]:
        # Other rules passed it, or another host made it. A new train will move the ref, most likely to that commit.
        if push.age > TIMEOUT:
            sweeper.claim.settle(push, "void")
        return False
    try:
        swap = landing.swap(push)
    except RemoteSilent:
        sweeper.claim.settle(push, "void")
        raise
    if swap.result == "done":
        _finish(sweeper, landing, push)
        return True
    if swap.result == "stale":
        raise Blocked("push_unsettled", f"{push.ref} moved while an earlier push was being repeated.")
    denied = swap.result == "unclear" and denial(sweeper.mirror, push.ref, push.tip)
    if denied or push.age > PATIENCE:
        sweeper.claim.settle(push, "void")
    raise landing.refusal(push, denied or swap.complaint)


def _finish(sweeper: Sweeper, landing: Landing, push: Push) -> None:
    """The ref has the push. Settling comes last, so a crash repeats the steps before it and skips none."""
    tasks = sweeper.store.tasks([entry.id for entry in push.entries])
    fresh = [e for e in push.entries if e.id in tasks and tasks[e.id].state not in ("landed", "published")]
    if push.proposes:
        # To git, `treeyard/<id>` would mean the candidate rather than the branch. The mirror keeps its copy.
        delete_refs_at(sweeper.mirror, {candidate_ref(entry.id): entry.candidate for entry in push.entries})
    gone = {} if push.proposes else delete_candidates(sweeper, [entry.id for entry in push.entries])
    warning = landing.completed(push, [tasks[entry.id] for entry in fresh])
    for entry in fresh:
        if not push.proposes:
            discard_landed(sweeper.context.home, tasks[entry.id])
        gated = f" It was gated in {push.tip[:10]}, with {push.entries[-1].id}." * (entry.commit != push.tip)
        sweeper.note(entry.id, f"{landing.ends_as.title()} as {entry.commit[:10]} on {push.ref}.{gated}")
    sweeper.claim.settle(push, "landed", warning=warning)
    Refusals(sweeper).taken([entry.id for entry in push.entries])
    sweeper.claim.report(tip=sweeper.tip, deleted_refs=[task_id for task_id in gone if gone[task_id]])
    if fresh:
        sweeper.learn(good=len(fresh))
        sweeper.count("sweep_landings")
        sweeper.store.observe("sweep_batch_size", len(fresh), repo=sweeper.context.name)
