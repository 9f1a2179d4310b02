"""Bringing what others have pushed to the branch of a task's pull request into its workspace."""

from collections.abc import Callable

from treeyard.agents import Outcome
from treeyard.base.faults import Fatal, WorkFailed
from treeyard.git.objects import read_objects
from treeyard.git.task_branches import fetch_branches, first_push, merged_tree, way_of
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.candidate import IDENTITY
from treeyard.pipeline.journal import AgentRun

Move = Callable[[Attempt], None]
"""Carries out the journal's `moving`, or else any request to go to the newest target."""
_MOST_LISTED = 20


def take_in_branch(attempt: Attempt, move: Move) -> None:
    task, journal, mirror = attempt.claim.task, attempt.journal, attempt.context.mirror
    if task.built_on != journal.built_on_record:
        journal.built_on = journal.built_on_record = task.built_on
    proposes = way_of(attempt.context.repo, task) == "pr" and not attempt.claim.contract.ask
    head = fetch_branches(mirror, [task.id]).get(task.id) if proposes else None
    if head is None:
        journal.built_on = None
    elif head != journal.built_on or journal.blank:
        tip = mirror.fetch_target()
        # With none on record, Redis has been restored to before the first push.
        if known := journal.built_on or first_push(mirror, task, head, tip):
            _take_in(attempt, move, known, head, tip)
    journal.blank = False


def _take_in(attempt: Attempt, move: Move, known: str, head: str, tip: str) -> None:
    """The work here has all that the branch had at `known`."""
    claim, journal, mirror = attempt.claim, attempt.journal, attempt.context.mirror
    branch, earlier = claim.task.branch, []
    if not (fork := mirror.git.look_up("merge-base", tip, head).text):
        raise Fatal("branch_exists", f"{branch} now shares no history with {mirror.branch}. Delete it.")
    try:
        if journal.blank or _is_all_pushed(attempt):
            journal.moving = fork, _commit(attempt, head, fork)
            journal.onto, journal.rebases = tip, claim.rebases
        else:
            earlier = _go_to_newest_target(attempt, move)
            # What they did, apart from any merge of the target. A force-push may have taken `known` away.
            lost = read_objects(mirror.git, [known]) == [None]
            before = fork if lost else _commit(attempt, merged_tree(mirror.git, known, fork)[0], fork)
            journal.moving = before, _commit(attempt, head, before), attempt.collector.collect(journal.onto)
    except WorkFailed as error:
        attempt.log.note(f"What was pushed to {branch} cannot be taken in yet. {error.message}")
        return
    if journal.blank and claim.task.candidate and claim.task.candidate == claim.task.pushed_candidate:
        journal.heard = claim.candidate_heard
    if journal.blank and (claim.candidate_round == claim.task.round or not claim.task.candidate):
        journal.run = AgentRun(id="", round=claim.task.round, outcome=Outcome("done"))
    journal.built_on, journal.blank = head, False
    journal.pushed_by_others = _listing(attempt, head, known, tip)
    attempt.save()
    attempt.log.note(f"Taking in {branch}, which is now at {head[:10]}.")
    move(attempt)
    journal.conflicts = list(dict.fromkeys([*earlier, *journal.conflicts]))
    attempt.save()


def _is_all_pushed(attempt: Attempt) -> bool:
    """Then the branch can take the work's place. So a conflict that a person has resolved there stays resolved."""
    task, journal = attempt.claim.task, attempt.journal
    if not task.candidate or task.candidate != task.pushed_candidate:
        return False
    if journal.moving:
        return journal.moving == (task.base, task.candidate)
    if journal.onto != task.base or journal.candidates[-1:] != [task.candidate]:
        return False
    tree = attempt.quarantine.admit(attempt.collector.pack, attempt.collector.collect(journal.onto)).tree
    return tree == journal.offered_tree


def _go_to_newest_target(attempt: Attempt, move: Move) -> list[str]:
    """Returns the paths left in conflict."""
    journal = attempt.journal
    move(attempt)
    conflicts, journal.rebases = journal.conflicts, -1
    move(attempt)
    return [*conflicts, *journal.conflicts]


def _commit(attempt: Attempt, files: str, parent: str) -> str:
    """One commit in place of many, whose messages would otherwise pass for the agent's own."""
    how = ("commit-tree", f"{files}^{{tree}}", "-p", parent)
    title = f"{attempt.claim.task.title}\n".encode(errors="replace")
    return attempt.context.mirror.git(*how, stdin=title, env=IDENTITY).text


def _listing(attempt: Attempt, head: str, known: str, tip: str) -> str:
    listed = attempt.context.mirror.git(
        *("log", "--no-merges", "--ignore-missing", f"--max-count={_MOST_LISTED}"),
        *("--format=- %h %<(100,trunc)%s", head, f"^{known}", f"^{tip}"),
    )
    return "\n".join(line.rstrip() for line in listed.text.splitlines())
