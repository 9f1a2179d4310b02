"""What follows from a pull request's failed checks."""

import time
from collections.abc import Sequence
from urllib.parse import quote, unquote

from treeyard.base.tasklog import TaskLog
from treeyard.forges.protocol import Check
from treeyard.pulls.look import Look
from treeyard.pulls.memory import Memory
from treeyard.pulls.quoting import NOTICE, quoted
from treeyard_queue.contract import one_line
from treeyard_queue.pulls import Followed

LONGEST_CHECK = 3600
"""Seconds after which a check that has not ended is taken to wait for a person."""
PATIENCE = 10
"""Polls for which a failure waits for the other checks, so that one round can mend them all."""
_MOST_LOGS = 5
_LOG_BYTES = 40_000


def names_of(checks: Sequence[Check]) -> str:
    names = list(dict.fromkeys(one_line(check.name, 100) for check in checks))
    return ", ".join(names[:10]) + " and more" * (len(names) > 10)


def unreported(task: Followed, checks: Sequence[Check]) -> list[str]:
    """The checks that it was last sent back for, and that are not among `checks`."""
    names = {unquote(run.rpartition("/")[2]) for run in task.failed_checks}
    return sorted(names - {check.name for check in checks})


def deal_with_failures(look: Look, task: Followed, memory: Memory, checks: Sequence[Check]) -> None:
    failed = [check for check in checks if check.state == "failed"]
    memory.red_since = memory.red_since or time.monotonic()
    patient = time.monotonic() - memory.red_since < PATIENCE * look.config.poll
    if patient and any(check.state == "pending" for check in checks):
        message = f"Failed: {names_of(failed)}. Its other checks have a little longer to end."
        look.pulls.note(task, "awaiting_checks", message)
        return
    fork = look.mirror.git("merge-base", look.tip, memory.head).text
    contract = look.whole(task).contract
    excused = set() if contract and contract.fixes_target else _named(look.checks(fork), "failed")
    if own := [check for check in failed if check.name not in excused]:
        _send_back(look, task, memory.head, own)
    elif {check.name for check in failed} <= _named(look.checks(look.tip), "passed"):
        look.pulls.to_sweep(task, catch_up=True)
    else:
        message = f"{look.mirror.branch} fails the same checks without this change: {names_of(failed)}."
        look.pulls.note(task, "target_red", message)


def _named(checks: Sequence[Check], state: str) -> set[str]:
    return {check.name for check in checks if check.state == state}


def _send_back(look: Look, task: Followed, head: str, failed: Sequence[Check]) -> None:
    runs = [f"{head[:12]}/{check.id}/{quote(check.name, safe='')}" for check in failed]
    # These very runs have had their round, and the branch has not moved.
    hopeless = task.failed_checks.issuperset(runs)
    message = f"Its pull request failed these checks at {head[:10]}: {names_of(failed)}."
    logs = _logs(look, failed)
    feedback = (
        f"Your change passed the gates here and is a pull request, but it fails checks on the forge: "
        f"{names_of(failed)}. Find the cause and mend it. If the failure has nothing to do with your change, "
        f"change nothing and say so.\n\n{NOTICE}\n\n{logs}"
    )
    log = TaskLog(look.poll.settings.state, look.poll.client.store, task.id)
    log.note(message if hopeless else f"{message}\n{logs}")
    log.flush()
    message += " The agent changed nothing in its round for them." * hopeless
    look.pulls.checks_failed(task, runs, look.masked(message), look.masked(feedback), fatal=hopeless)


def _logs(look: Look, failed: Sequence[Check]) -> str:
    shown, parts = failed[:_MOST_LOGS], []
    for check in shown:
        look.poll.turn.keep()
        text = quoted(look.masked(look.forge.log(check)), head=0, tail=_LOG_BYTES // len(shown))
        parts.append(f"The end of the log of {one_line(check.name, 100)}:\n{text or '| (It has none.)'}")
    return "\n\n".join(parts)
