"""What an agent is told when the sweep returns its candidate."""

import textwrap
from collections.abc import Sequence

from treeyard.gates.run import Verdict
from treeyard.git.landed import TASK_TRAILER
from treeyard.git.merge import CONFLICT_NOTICE
from treeyard.git.repository import split_nul
from treeyard.sweep.sweeper import Sweeper
from treeyard_queue import Task

_MOST_COMMITS = 40
_MOST_PROMPTS = 10
_PROMPT_CHARS = 1500
_MOST_PATHS = 100


def for_conflict(sweeper: Sweeper, task: Task, paths: Sequence[str]) -> str:
    listed = "".join(f"  {path}\n" for path in paths[:_MOST_PATHS])
    others = _landed_since(sweeper, task, sweeper.tip, paths) or _landed_since(sweeper, task, sweeper.tip)
    return (
        f"Other changes reached {sweeper.mirror.branch} {CONFLICT_NOTICE}\n{listed}\n"
        "Resolve the conflicts so that both sides' intent is kept, and leave no conflict markers.\n\n"
        f"Your side: {task.title}\n\nThe other side, newest first:\n{others}"
    )


def for_nothing_left(sweeper: Sweeper, task: Task, paths: Sequence[str]) -> str:
    return (
        f"Other changes reached {sweeper.mirror.branch} first and made the same edits as yours, so "
        "nothing of yours is left to land. If the task needs more on top of them, do that.\n\n"
        f"What landed, newest first:\n{_landed_since(sweeper, task, sweeper.tip, paths)}"
    )


def for_failure(sweeper: Sweeper, task: Task, parent: str, verdict: Verdict) -> str:
    text = (
        f"Your change was merged onto {sweeper.mirror.branch} and checked in a clean checkout, which has "
        f"none of your workspace's ignored files. It failed there.\n\n{verdict.report.rstrip()}\n"
    )
    if others := _landed_since(sweeper, task, parent):
        text += f"\nThese landed before it, newest first. Make your change work with them:\n{others}"
    return text


def _landed_since(sweeper: Sweeper, task: Task, tip: str, paths: Sequence[str] = ()) -> str:
    """The target's commits since the task's base, each with its prompt where a task made it."""
    logged = sweeper.mirror.git(
        *("--literal-pathspecs", "log", "-z", "--first-parent", f"--max-count={_MOST_COMMITS + 1}"),
        f"--format=%h%x00%s%x00%(trailers:key={TASK_TRAILER},valueonly,unfold,separator=%x20)",
        *(f"{task.base}..{tip}", "--", *paths[:_MOST_PATHS]),
    )
    fields = split_nul(logged.stdout)
    commits = list(zip(fields[::3], fields[1::3], fields[2::3], strict=False))
    known = sweeper.store.tasks([task_id for _, _, task_id in commits[:_MOST_PROMPTS] if task_id])
    lines = []
    for commit, subject, task_id in commits[:_MOST_COMMITS]:
        lines.append(f"- {commit} {subject[:200]}" + (f" (task {task_id[:200]})" if task_id else ""))
        contract = known[task_id].contract if task_id in known else None
        if contract and contract.prompt.strip() != subject:
            lines.append(textwrap.indent(contract.prompt[:_PROMPT_CHARS].strip(), "  > "))
    if len(commits) > _MOST_COMMITS:
        lines.append("- and earlier ones")
    return "".join(f"{line}\n" for line in lines)
