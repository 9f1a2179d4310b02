"""What the agent has to say of its change, for the body of the commit that lands."""

import json
import re
import textwrap
from collections.abc import Sequence

from treeyard.base.masking import mask
from treeyard.git.commit_message import given_values, subject_of
from treeyard.git.commit_text import inert, visible
from treeyard.git.quarantine import Admitted
from treeyard.git.repository import Repository
from treeyard.pipeline.attempt import Attempt

LONGEST_BODY = 8000
LONGEST_SUMMARY = 800
_WIDTH = 72
_MOST_READ = 64 * 1024
_MOST_OUTPUT_LINES = 10
_NOT_PROSE = re.compile(r"^ *(```|~~~).*?(?:^ *\1.*?$|\Z)|^(?:\||#+ |treeyard: )[^\n]*$", re.M | re.S)
_TO_THE_READER = re.compile(
    r"let me know|would you like|do you want|if you(?:'d| want| would)", re.IGNORECASE
)
_ITEM = re.compile(r" *(?:[-*+]|\d+[.)]) +| *")


def commit_facts(attempt: Attempt, collected: str, top: Admitted) -> dict[str, str]:
    """The `Task` fields that its commit's message is made from, with no secret in them."""
    task, repo, run = attempt.claim.task, attempt.context.repo, attempt.journal.run
    secrets = [*attempt.workspace.secrets, *([repo.forge.token] if repo.forge else [])]

    def hidden(text: str) -> str:
        return mask(visible(mask(text, secrets)), secrets)

    given = given_values(task, repo).items()
    masked = {name: safe for name, value in given if (safe := hidden(value)) != visible(value)}
    agent = attempt.context.settings.agents.get(task.agent or "")
    model = (
        (agent.model if agent else None) or (hidden(run.outcome.model or "") if run else None) or task.model
    )
    facts = {"masked_values": json.dumps(masked), "model": model or "", "explanation": ""}
    if task.commit_message:
        return facts
    ours = (
        hidden(task.title),
        subject_of(task.model_copy(update={"masked_values": masked, "model": model}), repo),
    )
    onto = attempt.journal.onto
    messages = [top.message] if top.parents == [onto] else _messages(attempt.quarantine.git, onto, collected)
    body = from_commits([hidden(message)[:_MOST_READ] for message in messages], ours)
    # After a lost race, the agent speaks of the conflict and not of its change.
    if not body and task.races and attempt.claim.heard == attempt.claim.candidate_heard:
        body = task.explanation or ""
    if not body:
        said = (run.outcome.message if run and run.outcome.code == "done" else task.last_message) or ""
        said = hidden(said).replace(f"{attempt.workspace.work}/", "")
        body = from_last_message(said, is_output=not agent or agent.kind == "command")
    return facts | {"explanation": mask(body, secrets) or task.explanation or ""}


def from_commits(messages: Sequence[str], subjects: Sequence[str]) -> str:
    """Oldest first. `subjects` are those that the commit has anyway, and that Treeyard's own commits have."""
    known, texts = {inert(subject).rstrip(".").casefold() for subject in subjects}, []
    for message in dict.fromkeys(map(inert, messages)):
        subject, _, rest = message.partition("\n")
        texts.append(rest.strip("\n") if subject.rstrip(".").casefold() in known else message)
    texts = [text for text in texts if text]
    return _cut("\n\n".join(f"* {text}" if len(texts) > 1 else text for text in texts), LONGEST_BODY)


def from_last_message(said: str, *, is_output: bool) -> str:
    """The first paragraphs of prose. Of what a command printed, the last paragraph."""
    prose = inert(re.sub(r"\*\*(\S[^*\n]*)\*\*", r"\1", _NOT_PROSE.sub("", said)))
    paragraphs = [each for each in prose.split("\n\n") if each and not _TO_THE_READER.match(each)]
    if is_output:
        paragraphs = ["\n".join(each.split("\n")[-_MOST_OUTPUT_LINES:]) for each in paragraphs[-1:]]
    while len(paragraphs) > 1 and (sum(map(len, paragraphs)) > LONGEST_SUMMARY or paragraphs[-1][-1] == ":"):
        paragraphs.pop()
    return "\n".join(map(_wrapped, _cut("\n\n".join(paragraphs), LONGEST_SUMMARY).split("\n")))


def _messages(git: Repository, onto: str, tip: str) -> list[str]:
    read = bytearray()
    log = ("log", "-z", "--reverse", "--no-merges", "--encoding=UTF-8", "--format=%B", "--max-count=100")
    for piece in git.lines(*log, tip, f"^{onto}", longest=_MOST_READ):
        # Whole lines only, since half of a secret would not be masked.
        if len(read) + len(piece) >= _MOST_READ:
            break
        read += piece
    return read.decode(errors="replace").split("\0")


def _cut(text: str, most: int) -> str:
    """At the end of a line or a sentence, or else of a word."""
    if len(text) <= most:
        return text
    whole = re.match(r"(?s).+(?:\n|[.!?](?= ))", text[:most])
    return whole[0].rstrip() if whole else f"{text[:most].rsplit(' ', 1)[0]} ..."


def _wrapped(line: str) -> str:
    item = _ITEM.match(line)
    indent = " " * min(item.end() if item else 0, _WIDTH // 2)
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
