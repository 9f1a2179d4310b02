"""Checking and sending a `tell`."""

import hashlib
import json
import math
import re
from collections.abc import Iterable

from treeyard_queue import requests
from treeyard_queue.contract import checked_glob
from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange
from treeyard_queue.limits import MAX_FEEDBACK_CHARS, MAX_TOLD_GLOBS
from treeyard_queue.task import Task

_MOST_ALTERNATIVES = 100


def tell(task_id: str, text: str, allow: Iterable[str]) -> Exchange[Task]:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    if not text:
        raise _invalid("text", "is empty; say what the agent should do")
    if len(text) > MAX_FEEDBACK_CHARS:
        raise _invalid("text", f"is longer than {MAX_FEEDBACK_CHARS:,} characters")
    globs = widening(allow)
    return requests.decide(
        "tell",
        task_id,
        text=text,
        allow=globs or None,
        bytes=len("".join([text, *globs]).encode(errors="replace")),
        digest=hashlib.sha256(json.dumps([text, globs]).encode()).hexdigest()[:24],
    )


def widening(allow: Iterable[str]) -> list[str]:
    """Globs that are to be added to a task's scope, checked."""
    globs = list(dict.fromkeys(glob.strip() for glob in ([allow] if isinstance(allow, str) else allow)))
    if len(globs) > MAX_TOLD_GLOBS:
        raise _invalid("allow", f"has more than {MAX_TOLD_GLOBS} globs")
    try:
        for glob in globs:
            _check_widens(checked_glob(glob))
    except ValueError as error:
        raise _invalid("allow", str(error)) from error
    return globs


def _check_widens(glob: str) -> None:
    """A glob cannot be taken back, so one that is too large to use would fail its task for good."""
    if glob.startswith("!"):
        raise ValueError(f"{glob[:80]!r} would narrow the scope, which can only be widened")
    most_names = math.prod(part.count(",") + 1 for part in glob.split("{")[1:])
    if most_names > _MOST_ALTERNATIVES or re.search(r"\{[^{}]*\.\.", glob):
        raise ValueError(f"the braces in {glob[:80]!r} hold a range or too many names; use `*`, or split it")


def _invalid(field: str, problem: str) -> InvalidInput:
    return InvalidInput("invalid_request", f"{field}: {problem}", field=field)
