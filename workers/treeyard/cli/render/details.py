"""The text of `show`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from treeyard.cli.render.output import cell, table
from treeyard.cli.render.tasks import clock, dollars, place, step_lines, why
from treeyard.settings.hosts import config_line
from treeyard_queue.next_steps import next_steps
from treeyard_queue.task import Said, Step, Task
from treeyard_queue.units import format_duration

_STAGES = ("queued", "provision", "agent", "gates", "review", "sweep", "proposed")


def details(task: Task, history: Sequence[Step], log: Path | None) -> Iterator[str]:
    contract = task.contract
    prompt = contract.prompt if contract and (task.agent or not task.no_agent) else None
    timings = sorted(task.timings.items(), key=lambda pair: (*_STAGES, pair[0]).index(pair[0]))
    facts = {
        "Task": task.id,
        "Title": task.title,
        "State": place(task),
        "Reason": task.reason and why(task.reason),
        "Next": "\n".join(step_lines(next_steps(task), label="")),
        "Repo": task.repo,
        "Agent": f"{task.agent} (not being run)" if task.agent and task.no_agent else task.agent,
        "Submitted": task.submitted and " by ".join(filter(None, [task.submitted, task.author])),
        "Enqueued": task.created_at and clock(task.created_at) + _by(task.enqueued_by),
        "Round": task.round and f"{task.round}, attempt {task.attempt}",
        "Allow": ", ".join(task.allow),
        "After": contract and ", ".join(contract.after),
        "Priority": contract and contract.priority,
        "Labels": ", ".join(f"{key}={value}" for key, value in task.labels.items()),
        "Branch": task.branch,
        "Pull": task.pull_request and task.pull_request.url,
        "Change": task.state == "review" and task.change,
        "Commit": task.commit,
        "Gated at": task.gated_commit,
        "Gates": ", ".join(task.gates),
        "Workspace": task.workspace and f"{task.workspace} on {task.host}",
        "Seeding": task.seeding,
        "Refused": task.refused_hosts and _refused(task.refused_hosts),
        "Full log": log,
        "Timings": ", ".join(f"{stage} {format_duration(seconds)}" for stage, seconds in timings),
        "Usage": ", ".join(_amount(name, amount) for name, amount in task.usage.items()),
        "Question" if contract and contract.ask else "Prompt": prompt,
        "Message": task.commit_message,
    }
    said = [("Told" if step.said.id else "Rejected", _words(step.said)) for step in history if step.said]
    reply = ("Answer", task.answer) if task.answer else ("Agent said", task.last_message)
    for label, value in (*facts.items(), *said, reply):
        # Later lines are indented, so that an agent's text cannot pass for one of these facts.
        for number, line in enumerate(str(value).splitlines() if value else ()):
            yield f"{'' if number else label + ':':12}{line}".rstrip()
    if history:
        yield ""
        yield from table((clock(s.at), place(s) + _by(s.by), cell(_note(s), 140)) for s in history)


def _by(caller: str | None) -> str:
    return f" by {caller}" if caller else ""


def _words(said: Said) -> str:
    return f"{said.text}\n--allow {', '.join(said.allow)}" if said.allow else said.text


def _note(step: Step) -> str:
    if not step.reason:
        return ""
    return f"{step.reason.code}: {step.said.text}" if step.said else why(step.reason)


def _amount(name: str, amount: float) -> str:
    return dollars(amount) if name == "cost_usd" else f"{amount:,.0f} {name.replace('_', ' ')}"


def _refused(hosts: list[str]) -> str:
    return f"{', '.join(hosts)}\nIf tasks should reach that, add it under [sandbox]: {config_line(hosts)}"
