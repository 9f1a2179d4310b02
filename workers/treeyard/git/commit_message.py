"""The message of a task's commit, from the repo's template."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from treeyard.git.authorship import split_trailers, with_trailers
from treeyard.git.commit_text import ENDS_MESSAGE, disarmed, inert, running_ci, sparing_keywords, visible
from treeyard.git.landed import CONTRACT_TRAILER, TASK_TRAILER
from treeyard.settings import RepoSettings
from treeyard.settings.commit import PLACEHOLDER, placeholder_name
from treeyard_queue import Task

TYPED = re.compile(r"(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\([^()\n]+\))?!?: ")
"""The start of a subject under Conventional Commits."""
_TYPE_OF_VERB = {
    **dict.fromkeys(("add", "allow", "implement", "introduce", "support"), "feat"),
    **dict.fromkeys(("correct", "fix", "handle", "prevent", "repair"), "fix"),
    **dict.fromkeys(("extract", "move", "refactor", "rename", "simplify", "split"), "refactor"),
    "document": "docs",
    "test": "test",
    "revert": "revert",
    "optimise": "perf",
    "optimize": "perf",
}
_LONGEST_VALUE = 300
_NOTHING = "\x01"
"""Stands where a placeholder had no value."""


def message_of(task: Task, repo: RepoSettings, more_trailers: Sequence[str] = ()) -> str:
    """The prompt stays out: it may hold what should not be published."""
    trailers = [
        f"{TASK_TRAILER}: {task.id}",
        f"{CONTRACT_TRAILER}: {task.digest}",
        f"Treeyard-Gates: {', '.join(task.gates) or 'none'}",
        f"Treeyard-Leaks: {task.leaks}",
    ]
    if task.had_agent:
        model = f" ({_one_line(task.model)})" if task.model else ""
        trailers.append(f"Treeyard-Agent: {disarmed(f'{task.agent}{model}')}")
    if task.commit_message:
        # At the top of a train, it would keep CI from judging any of the tasks.
        own = running_ci(task.commit_message) if repo.checks_gates else task.commit_message
        return with_trailers(own, [*trailers, *more_trailers])
    text, asked_for = _filled(task, repo)
    return f"{text}\n\n" + "".join(
        f"{line}\n" for line in dict.fromkeys([*asked_for, *trailers, *more_trailers])
    )


def subject_of(task: Task, repo: RepoSettings) -> str:
    return _filled(task, repo)[0].partition("\n")[0]


def given_values(task: Task, repo: RepoSettings) -> dict[str, str]:
    """What the template takes from the task's contract, by placeholder."""
    labels = (name for name in sorted(repo.commit.placeholders) if name.startswith("labels."))
    return {"title": task.title, **{name: _label(task, name.removeprefix("labels.")) for name in labels}}


def _filled(task: Task, repo: RepoSettings) -> tuple[str, list[str]]:
    """The text, and the trailers that the template itself ends with. A value cannot add to those."""
    values = given_values(task, repo) | task.masked_values
    values |= {"id": task.id, "agent": task.agent or "", "model": task.model or ""}
    values = {name: _one_line(value) for name, value in values.items()}
    body = inert(task.explanation or "")
    values["typed_title"] = _typed(values["title"], body, _label(task, "type"))
    values["body"] = _one_line(body)
    text, trailers = split_trailers(repo.commit.template)
    first, _, rest = sparing_keywords(text).partition("\n")
    subject = " ".join("".join(_fill([first], values)).split()) or values["title"] or task.id
    if ENDS_MESSAGE.match(subject):
        subject = f'"{subject}"'
    lines = [subject, "", *_fill(rest.split("\n"), values | {"body": body})]
    # As a whole, since a keyword may be made of several values.
    whole = disarmed(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip())
    return whole, [disarmed(line) for line in _fill(map(sparing_keywords, trailers), values)]


def _fill(lines: Iterable[str], values: Mapping[str, str]) -> Iterator[str]:
    """A line is left out if all its placeholders are empty. So are the brackets around an empty one."""

    def value(found: re.Match[str]) -> str:
        return found[0][0] if found[1] is None else values[placeholder_name(found[1])] or _NOTHING

    for line in lines:
        filled = PLACEHOLDER.sub(value, line)
        if _NOTHING not in filled or filled.count(_NOTHING) < sum(map(bool, PLACEHOLDER.findall(line))):
            yield re.sub(rf"^{_NOTHING}:|\[#?{_NOTHING}\]|\(#?{_NOTHING}\)|{_NOTHING}", "", filled).rstrip()


def _typed(title: str, body: str, label: str) -> str:
    if TYPED.match(title):
        return title
    verb = title.partition(" ")[0]
    found = TYPED.match(f"{label.lower()}: ") or TYPED.match(body.removeprefix("* "))
    start = found[0] if found else f"{_TYPE_OF_VERB.get(verb.lower(), 'chore')}: "
    return start + (title[0].lower() + title[1:] if verb.istitle() else title)


def _label(task: Task, name: str) -> str:
    value = task.labels.get(name)
    parts = value if isinstance(value, list) else [] if value is None else [value]
    return ", ".join(
        part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts
    )


def _one_line(text: str) -> str:
    return " ".join(visible(text).split())[:_LONGEST_VALUE]
