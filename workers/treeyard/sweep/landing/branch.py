"""Landing as a branch of the task's own, and noticing when the target has that branch's change."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from treeyard.base.faults import Transient
from treeyard.base.masking import mask
from treeyard.git.landed import TASK_TRAILER, Landed
from treeyard.git.merge import try_merge
from treeyard.git.objects import (
    HistoryUnknown,
    PathChange,
    boundary_of,
    changes_between,
    is_ancestor,
    read_objects,
)
from treeyard.git.push import Swap, delete_mirror_refs, swap_ref
from treeyard.git.task_branches import fetch_branches, fetched_ref
from treeyard.hooks.run import run_hook
from treeyard.settings.forge_tokens import forge_tokens
from treeyard.sweep.sweeper import Blocked, Sweeper, SweepResult, TrainCar
from treeyard_queue import Task
from treeyard_queue.sweeps import Push
from treeyard_queue.task import State

_MOST_COMMITS = 20
_MOST_PATHS = 100


class BranchLanding:
    stacks = False
    ends_as: State = "published"

    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper = sweeper

    def admit(self, tasks: Sequence[Task]) -> list[Task]:
        return list(tasks)

    def fit(self, car: TrainCar) -> TrainCar:
        return car

    def obstacle(self, changes: Sequence[PathChange]) -> None:
        return None

    def destination(self, cars: Sequence[TrainCar]) -> tuple[str, str]:
        return f"refs/heads/{cars[0].task.branch}", ""

    def positions(self, pushes: Sequence[Push]) -> list[str]:
        ids = [push.entries[0].id for push in pushes]
        tips = self._heads(ids)
        return [tips.get(task_id, "") for task_id in ids]

    def swap(self, push: Push) -> Swap:
        self._sweeper.guard.wait_until_held()
        return swap_ref(self._sweeper.mirror, push.ref, push.expected, push.tip)

    def refusal(self, push: Push, complaint: str) -> Blocked:
        return Blocked(
            "push_refused", f"The remote did not take the push to {push.ref}. It is tried again.\n{complaint}"
        )

    def lost_race(self, push: Push, swap: Swap, cars: Sequence[TrainCar]) -> bool:
        if swap.result != "stale":
            return False
        task, recorded = cars[0].task, self._sweeper.claim.view(0).pushes
        tip = self._heads([task.id]).get(task.id)
        if tip and (commit := Landed(self._sweeper.mirror, tip).commit_of(task)):
            # Redis has forgotten that this very task was published.
            base = self._sweeper.mirror.git("rev-parse", f"{commit}^").text
            self._sweeper.claim.found_landed(task, commit, published_base=base)
            return True
        # Unless an earlier push of ours may have made the branch, it is somebody else's.
        if not any(entry.id == task.id for each in recorded if each.open for entry in each.entries):
            self._fail_for_taken_name(task)
        return True

    def completed(self, push: Push, tasks: Sequence[Task]) -> tuple[str, str] | None:
        return _run_published_hook(self._sweeper, tasks[0], push) if tasks else None

    def _heads(self, task_ids: Sequence[str]) -> dict[str, str]:
        return self._sweeper.retried(lambda: fetch_branches(self._sweeper.mirror, task_ids))

    def _fail_for_taken_name(self, task: Task) -> None:
        message = (
            f"The remote already has a branch {task.branch}, which this task did not push. "
            f"Delete or rename it, then run `treeyard retry {task.id}`."
        )
        self._sweeper.send_back(task, "branch_exists", message, fatal=True)


def _run_published_hook(sweeper: Sweeper, task: Task, push: Push) -> tuple[str, str] | None:
    hooks = sweeper.context.repo.hooks
    if hooks.published is None:
        return None
    sweeper.guard.wait_until_held()
    with TemporaryDirectory(prefix="treeyard-") as folder:
        prompt = Path(folder, "prompt.md")
        prompt.write_bytes((task.contract.prompt if task.contract else "").encode(errors="replace"))
        env = {
            "TREEYARD_TASK_ID": task.id,
            "TREEYARD_REPO": sweeper.context.name,
            "TREEYARD_BRANCH": task.branch,
            "TREEYARD_TARGET": sweeper.mirror.branch,
            "TREEYARD_COMMIT": push.tip,
            "TREEYARD_TITLE": task.title,
            "TREEYARD_PROMPT_FILE": str(prompt),
        }
        ended = run_hook(hooks.published, sweeper.context.settings.folder, env, timeout=hooks.timeout)
    tokens = forge_tokens(sweeper.context.settings)
    with sweeper.log(task.id) as log:
        printed = (ended.stdout + ended.stderr).decode(errors="replace")
        log.writer("sweep:published")(mask(printed, tokens).encode())
    if ended.ok:
        return None
    return (
        "hook_failed",
        f"{task.branch} is pushed, but the published hook failed: {mask(ended.complaint, tokens)}",
    )


def report_arrivals(sweeper: Sweeper, awaited: Sequence[Task]) -> SweepResult:
    """Release the tasks that are `after` a published one whose change the target now has."""
    sweeper.retried(lambda: fetch_branches(sweeper.mirror, [task.id for task in awaited]))
    reached, block = [], None
    for task in awaited:
        try:
            reached += [task.id] if _target_has(sweeper, task) else []
        except Transient as fault:
            # Such as a target whose history was replaced. That must not stop other tasks from being published.
            block = Blocked(fault.code, f"Cannot tell whether the target has {task.id}: {fault.message}")
    if reached:
        sweeper.claim.report(reached=reached)
        delete_mirror_refs(sweeper.mirror, [fetched_ref(task_id) for task_id in reached])
    return SweepResult(block=block)


def _target_has(sweeper: Sweeper, task: Task) -> bool:
    """By a merge, a rebase or a squash, and whatever has changed since."""
    base = task.published_base or ""
    if sweeper.tip == base:
        return False
    try:
        merged = is_ancestor(sweeper.mirror.git, task.commit or "", sweeper.tip, since=base)
    except HistoryUnknown:
        if _target_has_copy(sweeper, task):
            return True
        raise
    return merged or _target_has_copy(sweeper, task)


def _target_has_copy(sweeper: Sweeper, task: Task) -> bool:
    git, base, commit = sweeper.mirror.git, task.published_base or "", task.commit or ""
    known = None not in read_objects(git, [base, commit])
    paths = [change.path for change in changes_between(git, base, commit)][:_MOST_PATHS] if known else []

    def commits(*filters: str) -> list[str]:
        return git(
            *("--literal-pathspecs", "rev-list", "--first-parent", "--ignore-missing", *filters),
            *(sweeper.tip, f"^{base}", "--", *paths),
        ).text.split()

    if known:
        touching = commits()
        likely = dict.fromkeys(touching[:1] + touching[-_MOST_COMMITS:])
        # Across a cut in a shallow history there is no common commit to merge from.
        cut = boundary_of(git.path)
        related = (
            other for other in likely if not cut or git.attempt("merge-base", other, commit).status != 1
        )
        if any(try_merge(git, other, commit).changes_nothing for other in related):
            return True
    # Squashed after a reviewer's own edits, it has nothing left to be known by but its trailer.
    return bool(commits(f"--grep=^{TASK_TRAILER}: {task.id.replace('.', '[.]')}[[:space:]]*$"))
