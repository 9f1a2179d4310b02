"""Whose fault it is that the remote refuses a candidate: the change's, the title's, or nobody's.

Its words cannot tell: a rule that every commit breaks names the commit too. So we offer it empty commits, at a
ref that nothing reads, and see which of those it takes.
"""

from collections.abc import Callable

from treeyard.base.faults import Fatal, Lasting, WorkFailed, says_disk_full
from treeyard.git.mirror import candidate_ref
from treeyard.git.refusal import feedback_for, speaks_of_the_remote
from treeyard.pipeline.attempt import Attempt
from treeyard_queue.errors import TreeyardError

MakeCommit = Callable[[str, str], str]
"""From a tree and a message, a commit like the task's candidate."""


def fault_for(attempt: Attempt, commit: str, words: str, make_commit: MakeCommit) -> TreeyardError:
    task = attempt.claim.task
    if not speaks_of_the_remote(words):
        # No task id holds an @.
        ref, unchanged = candidate_ref(f"{task.id}@probe"), f"{attempt.journal.onto}^{{tree}}"

        def takes(offered: str) -> bool:
            if taken := attempt.quarantine.offer(offered, ref):
                attempt.quarantine.offer("", ref)
            return taken

        subjects = dict.fromkeys([task.title, *_subjects_on_target(attempt)])
        taken = next((subject for subject in subjects if takes(make_commit(unchanged, subject))), None)
        # Once more, in case the remote has only just come to take pushes, or objects to the ref alone.
        if taken is not None and not takes(commit):
            if taken == task.title:
                return WorkFailed(
                    "push_refused", f"The remote refuses its change {words}", feedback_for(words)
                )
            return Fatal(
                "push_refused",
                "The remote refuses its commit's message, which is the task's title. "
                f"Enqueue it again with another title.\n{words}",
            )
    code = "disk_budget" if says_disk_full(words) else "push_refused"
    return Lasting(code, f"The remote refuses a push to {candidate_ref(task.id)} {words}")


def _subjects_on_target(attempt: Attempt) -> list[str]:
    """The remote took these once. A merge's may have been exempt from its rule."""
    mirror = attempt.context.mirror
    tip = mirror.fetch_target()
    found = (mirror.git("log", "-1", "--format=%s", *more, tip).text for more in ((), ("--no-merges",)))
    return [subject for subject in found if subject]
