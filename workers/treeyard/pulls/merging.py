"""Under `merge = true`: asking the forge to merge a pull request whose checks have passed."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from treeyard.forges.protocol import Check, PullRequest
from treeyard.git.push import delete_refs_at
from treeyard.git.task_branches import first_push
from treeyard.pulls import reviews
from treeyard.pulls.checks import LONGEST_CHECK, names_of, unreported
from treeyard.pulls.look import Look
from treeyard.pulls.memory import Memory, activity_of
from treeyard.settings.homes import is_in_use
from treeyard.settings.live import LiveConfig
from treeyard.settings.rules import LandingRules
from treeyard_queue.contract import one_line
from treeyard_queue.pulls import Followed

GRACE = 2
"""Polls that a CI has to report a new head. Until it does, a head with no checks looks like one that passed."""
_LONGEST_BACKOFF = 20
_UNDECIDED = re.compile(r"try again later|checking|unchecked|preparing", re.IGNORECASE)
Wait = tuple[str, str]


@dataclass
class Merger:
    catching_up: str | None = None
    """Where branches must be up to date, each merge puts all the others behind. So they catch up one at a time."""

    def try_to_merge(
        self, look: Look, task: Followed, pull: PullRequest, memory: Memory, checks: Sequence[Check]
    ) -> None:
        """None of `checks` has failed or is pending."""
        if wait := _obstacle(look, task, pull, memory, checks):
            look.pulls.note(task, *wait)
            return
        if (memory.head, LandingRules.of(look.poll.repo).digest) != (task.head, task.pushed_rules):
            look.pulls.to_sweep(task, catch_up=False)
            return
        standing = (activity_of(pull), [check.id for check in checks])
        if standing != memory.refused_as or not task.code:
            memory.refused_as, memory.refusals, memory.ask_again_at = standing, 0, 0
        if time.monotonic() >= memory.ask_again_at and (wait := self._ask(look, task, pull.number, memory)):
            polls = min(2**memory.refusals, _LONGEST_BACKOFF) if wait[0] == "awaiting_merge" else 0
            memory.refusals, memory.ask_again_at = (
                memory.refusals + 1,
                time.monotonic() + polls * look.config.poll,
            )
            look.pulls.note(task, *wait)

    def _ask(self, look: Look, task: Followed, number: int, memory: Memory) -> Wait | None:
        pull, remarks = look.forge.pull(number), look.forge.remarks(number)
        if pull.state != "open" or pull.base != look.mirror.branch:
            return None
        if task.agent and reviews.unheard(remarks, task.remarks):
            memory.read_again_at = 0
            return None
        verdicts = reviews.verdicts(remarks)
        if against := [one_line(name, 100) for name, said in verdicts.items() if said != "approved"]:
            return (
                "awaiting_merge",
                f"It waits for the approval of {', '.join(against)}, who asked for changes.",
            )
        if pull.mergeability == "behind":
            return self._catch_up(look, task)
        if pull.mergeability == "blocked":
            return "awaiting_merge", "The forge's rules for merging it are not met yet."
        if pull.mergeability != "ready" and not verdicts and look.protection.approvals:
            return "awaiting_merge", "It waits for an approval."
        if not _rules_still_hold(look) or not look.pulls.asking_to_merge(task):
            return None
        squash = look.poll.repo.merge == "squash"
        answer = look.forge.merge(number, task.head, squash=squash, message=_message(look, task))
        if answer.outcome == "merged":
            look.pulls.merged(task, answer.commit or task.head)
            delete_refs_at(look.mirror, {f"refs/heads/{task.branch}": task.head})
            return None
        look.pulls.not_merged(task)
        if answer.outcome == "head_moved":
            return "awaiting_checks", "The forge has another head for it than the one that was gated."
        if "behind" in answer.why:
            return self._catch_up(look, task)
        undecided = _UNDECIDED.search(answer.why) and memory.refusals < _LONGEST_BACKOFF
        why = f"The forge will not merge it yet. {one_line(answer.why, 300)}".strip()
        return "awaiting_checks" if undecided else "awaiting_merge", why

    def _catch_up(self, look: Look, task: Followed) -> Wait | None:
        for other in look.tasks:
            checked = other.state == "proposed" and other.code in (None, "awaiting_checks")
            if other.id == self.catching_up != task.id and (checked or other.state == "merging"):
                return "awaiting_checks", f"It must catch up with {look.mirror.branch}, after {other.id}."
        if look.mirror.git("merge-base", look.tip, task.head).text == look.tip:
            return (
                "awaiting_checks",
                f"The forge has not yet seen that it has caught up with {look.mirror.branch}.",
            )
        self.catching_up = task.id
        look.pulls.to_sweep(task, catch_up=True)
        # So that the others of this poll see it on its way.
        look.tasks, look.barred = look.pulls.view()
        return None


def _obstacle(
    look: Look, task: Followed, pull: PullRequest, memory: Memory, checks: Sequence[Check]
) -> Wait | None:
    if pull.draft:
        return "awaiting_merge", "Its pull request is a draft."
    if cancelled := [check for check in checks if check.state == "cancelled"]:
        return "awaiting_merge", f"These checks were cancelled, and must be run again: {names_of(cancelled)}."
    if look.barred:
        return look.barred.code, look.barred.message
    if memory.age < GRACE * look.config.poll:
        return "awaiting_checks", "It waits a moment for checks to report."
    if silent := unreported(task, checks):
        message = f"These checks failed before, and have not reported on its head: {one_line(', '.join(silent), 300)}."
        return "awaiting_checks" if memory.age < LONGEST_CHECK else "awaiting_merge", message
    return None


def _rules_still_hold(look: Look) -> bool:
    """A poll takes a while, so the config is read once more."""
    poll = look.poll
    if not is_in_use(poll.settings.state):
        return True
    live = LiveConfig(poll.settings)
    live.refresh()
    known = poll.name in live.settings.repos | live.settings.former_names
    return known and not live.hold_on(poll.name) and live.settings.repo_named(poll.name) == poll.repo


def _message(look: Look, task: Followed) -> str:
    """That of the branch's first commit, which describes the whole change, with credit to those who added to it."""
    git = look.mirror.git
    first = first_push(look.mirror, look.whole(task), task.head, look.tip) or task.head
    author, _, message = git("log", "-1", "--format=%an <%ae>%n%B", first).text.partition("\n")
    others = git("log", "--no-merges", "--format=%an <%ae>", task.head, f"^{first}", f"^{look.tip}").text
    credits = [f"Co-authored-by: {name}" for name in dict.fromkeys(others.splitlines()) if name != author]
    return look.masked("\n".join([message.rstrip(), *credits]))
