"""What a person can do about a task that did not land, best first. Every step must be able to work."""

from treeyard_queue.reasons import REASONS, Trait
from treeyard_queue.task import Record, Task


class NextStep(Record):
    verb: str
    """The subcommand, such as `tell`."""
    command: str
    """To type. Words in capitals are the person's to fill in."""
    purpose: str


_STEPS = {
    "approve": ("approve {id}", "let it land"),
    "reject": ("reject {id}", "refuse it"),
    "diff": ("diff {id}", "read its change"),
    "logs": ("logs {id}", "see what happened"),
    "retry": ("retry {id}", "try it again, with fresh rounds and budget"),
    "tell": ("tell {id} TEXT", "send it back with instructions"),
    "allow": ("tell {id} TEXT --allow GLOB", "let it change more paths"),
    "shell": ("shell {id}", "mend it by hand in its sandbox"),
    "gate": ("retry {id} --no-agent", "gate what is there now"),
    "checkout": ("checkout {id}", "bring its work to your clone"),
    "submit": ("submit --id {id}", "replace its work with your commits"),
    "submit-allow": (
        "submit --id {id} --allow GLOB",
        "send your commits again, and let them change more paths",
    ),
    "resubmit": ("submit --id {id}", "send your commits again, once you have mended them"),
    "rebase": ("submit --id {id}", "send your commits again, once you have rebased them"),
    "give": ("submit --id {id} --agent NAME", "send them again, for an agent to mend"),
    "done": ("done {id}", "settle it, and free the tasks after it"),
    "cancel": ("cancel {id}", "close its pull request"),
    "enqueue": ("enqueue -f FILE", "send a corrected contract, under a new id"),
    "doctor": ("doctor", "find what is missing"),
    "try-gates": ("doctor --gates", "run setup and the gates on the target"),
    "fix-target": ("run --fixes-target PROMPT", "have an agent mend the target"),
    "status": ("status", "see what blocks"),
    "up": ("up --detach", "start the workers with the saved config"),
    "resume": ("resume", "let tasks start again"),
    "resume-sweep": ("resume --sweep", "let changes land again"),
    "gc": ("gc", "free disk space"),
}
_AFTER_FAILURE = {
    "gate_failed setup_failed": "logs tell shell gate",
    "out_of_scope": "allow shell gate",
    # No `allow` and no `submit` lifts a protection, so only the person's own push can change such a path.
    "protected_path filtered_path": "tell checkout done",
    "no_changes": "tell done",
    "conflict push_refused": "retry checkout submit",
    "budget timeout worker_lost disk_limit agent_failed request_refused internal_error": "logs retry tell",
    "ambiguous_agent ambiguous_repo bad_glob": "enqueue done",
    "branch_exists": "retry done",
    "unsupported_repo": "doctor retry",
    "rejected": "tell done",
    "checks_failed": "logs tell retry checkout",
    "too_many_reviews": "retry cancel",
}
_ANY_FAILURE = "tell shell gate"
_AFTER_SUBMITTING = {
    "gate_failed setup_failed": "logs resubmit gate give",
    "conflict": "rebase shell give",
    "checks_failed": "logs resubmit give",
    "out_of_scope": "resubmit submit-allow",
    "no_changes": "done resubmit",
    "worker_lost disk_limit internal_error branch_exists unsupported_repo": "logs gate resubmit",
}
_AFTER_GATING = {"conflict": "shell gate retry"}
_WHILE_WAITING = {
    "no_workers config_pending unknown_agent unknown_repo": "up",
    "bad_credentials missing_program sandbox_unavailable remote_unreachable unknown_branch": "doctor",
    "host_refused": "try-gates up resume",
    "target_red": "try-gates fix-target",
    "disk_budget": "gc",
    "forge_denied forge_refused": "doctor",
}
_NEED_A_WORKSPACE = ("shell", "gate", "checkout")
_NEED_A_CHANGE = ("gate", "submit")
PATIENCE = 60.0
"""Seconds. Workers restart, and most faults are tried again, within this time."""


def next_steps(task: Task) -> list[NextStep]:
    if task.contract is None:
        return []
    if task.state == "failed" and task.reason and task.reason.code == "dependency_failed":
        named = (need for need in task.contract.after if f" {need}," in task.reason.message)
        purpose = "it goes on once that task is retried or done"
        return [NextStep(verb="show", command=f"treeyard show {need}", purpose=purpose) for need in named]
    steps = []
    for name in _names(task):
        words, purpose = _STEPS[name]
        command = f"treeyard {words.format(id=task.id)}"
        steps.append(NextStep(verb=words.split()[0], command=command, purpose=purpose))
    return steps


def _names(task: Task) -> list[str]:
    code = task.reason.code if task.reason else ""
    if task.state == "review":
        return ["diff", "approve", "tell" if task.agent else "resubmit", "reject"]
    if task.state == "cancelled":
        return ["retry", "done"]
    if task.state == "failed":
        if code == "setup_failed" and not (task.timings.get("agent") or task.timings.get("gates")):
            return ["try-gates", "gate" if task.no_agent else "retry"]
        names = _look_up(_AFTER_FAILURE, code, _ANY_FAILURE)
        if task.no_agent and task.submitted:
            names = _look_up(_AFTER_SUBMITTING, code, "resubmit done")
        elif task.no_agent:
            names = _look_up(_AFTER_GATING, code, " ".join(names))
        if task.contract and task.contract.ask:
            names = [name for name in names if name not in _NEED_A_CHANGE]
        return [name for name in names if task.workspace or task.candidate or name not in _NEED_A_WORKSPACE]
    if task.ended or not needs_person(task):
        return []
    if code == "paused":
        return ["resume" if task.state == "queued" else "resume-sweep"]
    if code == "awaiting_merge":
        return ["diff", "tell" if task.agent else "resubmit", "checkout", "cancel"]
    return _look_up(_WHILE_WAITING, code, "status")


def needs_person(task: Task) -> bool:
    """Whether it is in review, or waits for something that may never come by itself."""
    if task.state not in ("queued", "merging", "proposed") or not task.reason:
        return task.state == "review"
    traits = REASONS.get(task.reason.code, Trait.HOLDS)
    if task.reason.code in ("handed_back", "rebasing", "backlog", "push_unsettled"):
        return False
    # A code that also sends work back to its agent is a wait only while the task is delayed or with the sweep.
    if Trait.ROUND in traits and task.state == "queued" and not task.reason.resumes_at:
        return False
    return bool(traits & (Trait.WAITS | Trait.HOLDS)) and not traits & (Trait.CLEARS | Trait.ROUTINE)


class Patience:
    """When a wait for tasks gives up on one that needs a person. Each wait has its own.

    What holds a task may pass, as when workers restart. A client that was answered at once would only ask again.
    """

    def __init__(self) -> None:
        self._held_since: dict[str, float] = {}

    def is_out(self, task: Task, now: float) -> bool:
        """Give it each sight of the task."""
        if not needs_person(task):
            self._held_since.pop(task.id, None)
            return False
        return _cannot_pass(task) or now - self._held_since.setdefault(task.id, now) >= PATIENCE


def _cannot_pass(task: Task) -> bool:
    code = task.reason.code if task.reason else ""
    if task.state == "review" or code == "awaiting_merge":
        return True
    # Whoever paused knows of it, and often resumes soon.
    return code != "paused" and Trait.NEEDS_PERSON in REASONS.get(code, Trait.HOLDS)


def _look_up(table: dict[str, str], code: str, otherwise: str) -> list[str]:
    return next((names for codes, names in table.items() if code in codes.split()), otherwise).split()
