"""The author and the message of the one commit that stands for a person's commits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from treeyard.git.commit_text import inert
from treeyard.git.repository import Repository, split_nul
from treeyard_queue.limits import MAX_FEEDBACK_CHARS

AGENTS = "Treeyard <treeyard@localhost>"
"""The name on the commits that are made in a workspace."""
_TRAILERS = re.compile(r"[A-Za-z0-9-]+: .*(?:\n(?:[A-Za-z0-9-]+: |[ \t]|\(cherry picked from ).*)*")
# A copied commit's trailers would make its task look landed. Git looks for none below a pair of scissors.
_MISLEADING = re.compile(r"^(?:\W*Treeyard-\w+\s*:.*|# -+ >8 -+)$\n?", re.IGNORECASE | re.MULTILINE)
# At a line of dashes, `git interpret-trailers` and `git am` take the message to end.
_DIVIDER = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)


@dataclass(frozen=True)
class Authorship:
    author: str
    """As `Name <email>`. Empty if no person is named, as when an agent's commits are sent back unchanged."""
    message: str


def authorship_of(git: Repository, target: str, tip: str) -> Authorship:
    """One commit keeps its own. Several get the first's subject, every message, and the others as co-authors."""
    log = ("log", "-z", "--reverse", "--topo-order", "--encoding=UTF-8", "--format=%an <%ae>%x00%B")
    logged = git(*log, "--no-merges", tip, f"^{target}").stdout or git(*log, "-1", tip).stdout
    fields = [field.encode(errors="replace").decode() for field in split_nul(logged)]
    # Git makes no commit under a name that is only punctuation.
    named = (name for name in dict.fromkeys(fields[::2]) if re.match(r"[^<]*\w", name))
    author, *others = [name for name in named if name != AGENTS] or [""]
    # After `checkout`, some of the commits are an agent's.
    said = (
        inert(text) if name == AGENTS else text for name, text in zip(fields[::2], fields[1::2], strict=True)
    )
    texts = (_DIVIDER.sub(" ", _MISLEADING.sub("", text.replace("\r\n", "\n"))) for text in said)
    parts = [split_trailers(text) for text in dict.fromkeys(filter(None, map(str.strip, texts)))]
    bodies = [body if not number else f"* {body}" for number, (body, _) in enumerate(parts)]
    trailers = [*(line for _, own in parts for line in own), *(f"Co-authored-by: {name}" for name in others)]
    body = "\n\n".join(bodies)[:MAX_FEEDBACK_CHARS] or f"Commit {tip[:10]}"
    return Authorship(author, with_trailers(body, trailers[:1000]).rstrip())


def with_trailers(message: str, trailers: Sequence[str]) -> str:
    """They join those that the message ends with, since git takes only the last paragraph for trailers."""
    body, own = split_trailers(message)
    return "\n\n".join(filter(None, [body, "\n".join(dict.fromkeys([*own, *trailers]))])) + "\n"


def author_env(author: str | None) -> dict[str, str]:
    name, _, email = (author or "").removesuffix(">").rpartition(" <")
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email} if name else {}


def split_trailers(message: str) -> tuple[str, list[str]]:
    body, _, last = message.rstrip().rpartition("\n\n")
    if body and _TRAILERS.fullmatch(last):
        return body.rstrip(), re.split(r"\n(?![ \t])", last)
    return message.rstrip(), []
