"""One poll of a repo's pull requests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from treeyard.base.faults import Transient
from treeyard.forges.faults import ForgeFault, Refused
from treeyard.forges.poll import Poll
from treeyard.forges.protocol import PullRequest
from treeyard.git.merge import try_merge
from treeyard.pulls import reviews
from treeyard.pulls.checks import LONGEST_CHECK, deal_with_failures, names_of
from treeyard.pulls.course import keep_in_step, present
from treeyard.pulls.look import Look
from treeyard.pulls.memory import Memory, activity_of
from treeyard.pulls.merging import Merger
from treeyard_queue.contract import one_line
from treeyard_queue.pulls import Followed, Pulls

MOST_PRESENTED = 25
MOST_LOOKS = 15
LEAST_LOOKS = 2
"""Pull requests that one poll reads more of than their line in the list, even when the rate limit is near."""
_QUIET_POLLS = 5
_POLLS_BETWEEN_READINGS = 120


class PullFollower:
    def __init__(self) -> None:
        self._memories: dict[str, Memory] = {}
        self._merger = Merger()

    def look(self, poll: Poll) -> None:
        pulls = Pulls(poll.turn)
        look, pushed = Look(poll, pulls, *pulls.view()), []
        self._memories = {
            task.id: self._memories[task.id] for task in look.tasks if task.id in self._memories
        }
        if not look.tasks:
            return
        _ = look.open_pulls  # Here, so that a refusal of the list is not taken for one task's.
        for task in look.tasks:
            with _working_on(look, task):
                pushed += [task] if keep_in_step(look, task) and task.presenting else []
        try:
            for task in pushed[:MOST_PRESENTED]:
                with _working_on(look, task):
                    present(look, task)
        except ForgeFault:
            # A forge limits what is created apart from what is read.
            self._follow_open(look)
            raise
        self._follow_open(look)

    def _follow_open(self, look: Look) -> None:
        look.tasks, look.barred = look.pulls.view()
        due: list[tuple[Followed, PullRequest, Memory]] = []
        for task in look.tasks:
            pull = look.open_pulls.get(task.pull_number or 0)
            if pull and task.state in ("proposed", "failed") and not task.pull_ending:
                memory = self._memory_of(task, pull, look.heads.get(task.id, ""))
                with _working_on(look, task):
                    due += [(task, pull, memory)] if _stands(look, task, pull, memory) else []
        due.sort(key=lambda each: _place_in_line(each[0], each[1], each[2], look.config.poll))
        for number, (task, pull, memory) in enumerate(due[:MOST_LOOKS]):
            if number >= LEAST_LOOKS and not look.forge.has_room():
                return
            memory.looked_at, memory.busy = time.monotonic(), False
            with _working_on(look, task):
                if not _hear_review(look, task, pull, memory):
                    self._heed_checks(look, task, pull, memory)

    def _memory_of(self, task: Followed, pull: PullRequest, head: str) -> Memory:
        memory = self._memories.get(task.id)
        if not memory or (memory.since, memory.head) != (task.since, head):
            memory = self._memories[task.id] = Memory(task.since, head, activity_of(pull))
        return memory

    def _heed_checks(self, look: Look, task: Followed, pull: PullRequest, memory: Memory) -> None:
        if task.state == "failed" and task.code != "checks_failed":
            return
        checks = look.checks(memory.head)
        states = {check.state for check in checks}
        memory.busy = "pending" in states or memory.age < _QUIET_POLLS * look.config.poll
        if task.state == "failed":
            # Somebody has pushed a fix, or has run a flaky check again.
            if "passed" in states and states <= {"passed", "skipped"}:
                look.pulls.propose(task)
        elif "failed" in states:
            deal_with_failures(look, task, memory, checks)
        elif "pending" in states:
            memory.red_since = None
            ours = look.config.merge and memory.age < LONGEST_CHECK
            message = f"Its checks are running: {names_of([c for c in checks if c.state == 'pending'])}."
            look.pulls.note(task, "awaiting_checks" if ours else "awaiting_merge", message)
        elif look.config.merge:
            self._merger.try_to_merge(look, task, pull, memory, checks)
        else:
            look.pulls.note(task, "awaiting_merge", "Its pull request waits for a person to merge it.")


@contextmanager
def _working_on(look: Look, task: Followed) -> Iterator[None]:
    """A fault that concerns one pull request is shown on its task, and holds up no other."""
    look.poll.turn.keep()
    try:
        yield
    except (Refused, Transient) as fault:
        if fault.code not in ("forge_refused", "git_failed"):
            raise
        look.pulls.note(task, fault.code, fault.message)


def _stands(look: Look, task: Followed, pull: PullRequest, memory: Memory) -> bool:
    """What git alone shows, at no cost in requests. False if there is nothing more to look at."""
    target = look.mirror.branch
    if not memory.head:
        look.pulls.note(
            task,
            "awaiting_merge",
            f"The branch {task.branch} is gone. Restore it, or close its pull request.",
        )
        return False
    if pull.base != target:
        message = f"Its pull request now leads to {one_line(pull.base, 100)}. It is left alone meanwhile."
        look.pulls.note(task, "awaiting_merge", message)
        return False
    if task.state == "proposed" and memory.merges_with != look.tip:
        if try_merge(look.mirror.git, look.tip, memory.head).conflicts is not None:
            # It may have been merged since the list was read, and a squash can conflict with what it was made from.
            if look.forge.pull(pull.number).state == "open":
                look.pulls.to_sweep(task, catch_up=True)
            return False
        memory.merges_with = look.tip
    return True


def _place_in_line(task: Followed, pull: PullRequest, memory: Memory, poll: float) -> tuple[float, ...]:
    """First those with news, then those with no reason yet, then those that have gone longest without a look."""
    quiet = activity_of(pull) == (memory.read or memory.listed)
    due = memory.looked_at + (0 if memory.busy else _QUIET_POLLS * poll)
    return quiet, bool(task.code), due, -pull.updated.timestamp()


def _hear_review(look: Look, task: Followed, pull: PullRequest, memory: Memory) -> bool:
    """Returns whether there was one."""
    moved, now = activity_of(pull) != memory.read, time.monotonic()
    if not task.agent or not (moved or now >= memory.read_again_at or not task.code):
        memory.read = activity_of(pull)
        return False
    new = reviews.unheard(look.forge.remarks(pull.number), task.remarks)
    # `updated` may count whole seconds, so a remark in the same second would not move it again.
    memory.read = activity_of(pull)
    memory.read_again_at = now + (1 if moved else max(60, _POLLS_BETWEEN_READINGS * look.config.poll))
    if not new:
        return False
    # A review is read in several requests, and may have been submitted between two of them.
    memory.read_again_at = 0
    time.sleep(min(1, look.config.poll))
    feedback, held = reviews.feedback_for(reviews.unheard(look.forge.remarks(pull.number), task.remarks))
    if not held:
        return False
    authors = ", ".join(dict.fromkeys(one_line(remark.author, 100) for remark in held))
    message = f"Its pull request has comments from {authors}."
    look.pulls.reviewed(task, [remark.id for remark in held], message, look.masked(feedback))
    return True
