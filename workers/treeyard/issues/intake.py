"""Making a task of each issue that someone with write access has labelled.

The task's id follows from the issue, so that no kill, and no second host, can make two.
"""

import time
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from treeyard.forges.faults import Gone, Refused
from treeyard.forges.poll import Poll
from treeyard.forges.protocol import Issue
from treeyard.issues import comment
from treeyard.issues.contract import contract_of, task_id
from treeyard.issues.updates import is_final
from treeyard.submit import admit, confirm_repos
from treeyard_queue import Contract, InvalidInput, Task
from treeyard_queue.issues import FollowedIssue, FollowedIssues
from treeyard_queue.model import first_problem

_ALWAYS_LOOKED_AT = 10
"""In each poll. More are, while the rate limit has room."""
_PAUSES = (2, 10, 60, 600)
"""Seconds between looks at an issue that has not changed. Its history may lag, and rights may be granted."""


@dataclass(frozen=True)
class _Look:
    updated: datetime
    count: int
    next_at: float


class Intake:
    def __init__(self) -> None:
        self._looks: dict[int, _Look] = {}

    def look(self, poll: Poll) -> None:
        forge = poll.repo.forge
        # A repo that has been renamed is polled under both names.
        if not (forge and (label := forge.issue_label)) or poll.name not in poll.settings.repos:
            return
        project, records = forge.locate(poll.repo.url).project, FollowedIssues(poll.client.store, poll.name)
        issues, followed = poll.forge.labelled_issues(label), records.read()
        ids = {issue.number: task_id(project, issue) for issue in issues}
        tasks = poll.client.store.tasks([*ids.values(), *(each.task for each in followed.values())])
        self._looks = {number: look for number, look in self._looks.items() if number in ids}
        unknown = []
        for issue in issues:
            record, task = followed.get(issue.number), tasks.get(ids[issue.number])
            is_known = task and (is_final(task) or (record and record.task == task.id))
            if not is_known and self._due_at(issue) <= time.monotonic():
                unknown.append(issue)
        self._take(poll, label, sorted(unknown, key=self._due_at), ids, records)

    def _due_at(self, issue: Issue) -> float:
        look = self._looks.get(issue.number)
        return look.next_at if look and look.updated == issue.updated else 0

    def _take(
        self, poll: Poll, label: str, issues: list[Issue], ids: dict[int, str], records: FollowedIssues
    ) -> None:
        vouched, refusal = [], None
        for count, issue in enumerate(issues):
            if count >= _ALWAYS_LOOKED_AT and not poll.forge.has_room():
                break
            poll.turn.keep()
            self._put_off(issue)
            try:
                if contract := _judge(poll, issue, label, ids[issue.number], records):
                    vouched.append((issue, contract))
                    del self._looks[issue.number]
            except Gone:
                pass
            except Refused as error:
                refusal = error
        # The text was read before its history. It is what was labelled only if it still stands afterwards.
        now = (
            {each.number: (each.title, each.body) for each in poll.forge.labelled_issues(label)}
            if vouched
            else {}
        )
        for issue, contract in vouched:
            if now.get(issue.number) == (issue.title, issue.body):
                _enqueue(poll, issue, contract, records)
        if refusal:
            raise refusal

    def _put_off(self, issue: Issue) -> None:
        before = self._looks.get(issue.number)
        count = before.count + 1 if before and before.updated == issue.updated else 0
        self._looks[issue.number] = _Look(
            issue.updated, count, time.monotonic() + _PAUSES[min(count, len(_PAUSES) - 1)]
        )


def _judge(poll: Poll, issue: Issue, label: str, task: str, records: FollowedIssues) -> Contract | None:
    """The contract, if the issue is to become a task now."""
    labelling = poll.forge.labelling(issue, label)
    if not (labelling and labelling.can_write):
        return None
    said = poll.forge.comment("issue", issue.number, comment.KEY)
    if said == comment.edited(labelling):
        return None
    if note := comment.note_in(said):
        # It has had a task, under a Redis that is gone or under the project's former name.
        known: Task | None = poll.client.store.tasks([note.task]).get(note.task)
        if known and not is_final(known):
            records.put(issue.number, FollowedIssue(task=known.id))
        if known or note.ended:
            return None
        task = note.task
    try:
        if issue.confidential or labelling.changed_since:
            why_not = comment.CONFIDENTIAL if issue.confidential else comment.edited(labelling)
        else:
            contract, holder = contract_of(issue, task, poll.name), poll.client.store.tasks([task]).get(task)
            if not holder:
                return contract
            # Anyone who enqueues can choose an id, so that alone does not make a task the issue's.
            if holder.contract and holder.contract.prompt == contract.prompt:
                records.put(issue.number, FollowedIssue(task=task))
                return None
            why_not = comment.id_taken(task)
    except ValidationError as error:
        why_not = comment.unfit(": ".join(first_problem(error)))
    poll.forge.put_comment("issue", issue.number, comment.KEY, why_not)
    return None


def _enqueue(poll: Poll, issue: Issue, contract: Contract, records: FollowedIssues) -> None:
    try:
        admission = admit([contract], poll.settings)
    except InvalidInput as error:
        problem = f"Issue {issue.number} cannot become a task: {error.message.removeprefix('entry 1: ')}"
        raise InvalidInput(error.code, problem) from error
    confirm_repos(admission["contracts"], poll.settings, poll.client.store)
    # First, so that the task is followed even if the label is gone by the time that a killed poller is back.
    records.put(issue.number, FollowedIssue(task=contract.id))
    poll.client.enqueue_many(**admission)
