"""A task, and what is recorded about it, as callers see them."""

import json
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from treeyard_queue.contract import Contract, one_line

State = Literal[
    "queued", "running", "review", "merging", "proposed", "landed", "published", "done", "failed", "cancelled"
]
Stage = Literal["provision", "agent", "gates", "sweep"]
STATES: tuple[State, ...] = get_args(State)
ENDED: tuple[State, ...] = ("landed", "published", "done", "failed", "cancelled")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Reason(Record):
    code: str
    message: str
    resumes_at: datetime | None = Field(None, exclude_if=lambda value: value is None)
    """When the wait ends by itself, where that is known."""


class PullRequest(Record):
    number: int
    url: str


class Task(Record):
    id: str
    title: str
    repo: str | None = None
    agent: str | None = None
    state: State
    stage: Stage | None = None
    round: int = 0
    """The agent's current or last turn."""
    attempt: int = 0
    """How often a worker has claimed it."""
    reason: Reason | None = None
    """Why it failed, waits or came back."""
    branch: str
    commit: str | None = None
    """Its commit on the target, or on its published branch."""
    gated_commit: str | None = None
    """The commit that the sweep gated and moved the target to. It contains `commit`."""
    pull_request: PullRequest | None = None
    """Its latest, once it has had one."""
    workspace: str | None = None
    """The worktree's path on `host`, for as long as it is kept."""
    host: str | None = None
    seeding: str | None = None
    """How the workspace got its dependencies, and why."""
    refused_hosts: list[str] = []
    """Those that the sandbox kept its commands from, spelled as in `sandbox.allow_hosts`."""
    timings: dict[str, float] = {}
    usage: dict[str, float] = {}
    labels: dict[str, JsonValue] = {}
    last_message: str | None = None
    """What the agent last said."""
    answer: str | None = None
    """What the agent replied to a question. For a command, the end of what it printed."""
    also_allowed: list[str] = []
    """The globs that `tell` has added to the contract's `allow`."""
    no_agent: bool = False
    """Its work is gated with no agent, so a failure ends it. `agent` is None if it has never had one."""
    submitted: str | None = None
    """The person's own commit that was last submitted as its work."""
    author: str | None = None
    """Of the submitted commits, as `Name <email>`. It lands under that name, and with `commit_message`."""
    commit_message: str | None = None
    explanation: str | None = None
    """The body of its commit: the agent's own commit message, or else a short form of its last message."""
    model: str | None = None
    """The agent's, where its config or its CLI names one."""
    candidate: str | None = None
    """The commit with its change, once that has passed the gates."""
    base: str | None = None
    """The target commit that `candidate` was made on."""
    change: str | None = None
    """A fingerprint of the candidate's diff. An approval is for one fingerprint."""
    gates: list[str] = []
    """The gates that `candidate` passed."""
    leaks: int = 0
    """Paths in `candidate` that are outside `allow`."""
    races: int = 0
    """How often it went back because other changes landed first."""
    published_base: str | None = None
    """The target commit that its published branch was made on."""
    enqueued_by: str | None = None
    """The name of the token or the client."""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    ended_at: datetime | None = None
    diff_at: datetime | None = None
    """When its diff was last collected."""
    contract: Contract | None = None
    """None once the task has expired, when only its id and outcome are kept."""
    digest: str = Field("", exclude=True)
    """Of the contract's terms."""
    submission: str | None = Field(None, exclude=True)
    """Tells one `submit` from the next, even of the same commit."""
    submitted_round: int = Field(0, exclude=True)
    """The round in which the submitted commits were gated as they were."""
    masked_values: dict[str, str] = Field({}, exclude=True)
    """For its commit's message, by placeholder: a title or label that holds a secret, without that."""
    stays: bool = Field(False, exclude=True)
    """Its workspace has work that is nowhere else, so it runs only on `host`."""
    approved: str | None = Field(None, exclude=True)
    """The `change` that a person has approved."""
    dated: int | None = Field(None, exclude=True)
    """The date that its commit on the target is to have, where that commit has been gated already."""
    head: str | None = Field(None, exclude=True)
    """The commit that the sweep last gated and left the branch of its pull request at."""
    built_on: str | None = Field(None, exclude=True)
    """The commit of that branch which `candidate` takes account of."""
    pushed_candidate: str | None = Field(None, exclude=True)
    """The candidate that `head` was made from."""
    catch_up: bool = Field(False, exclude=True)
    """The target is to be merged into that branch, even if there is nothing else to push."""
    unmerged_work: bool = Field(False, exclude=True)
    """Its pull request was merged without its latest work, so its workspace is kept."""

    @property
    def acceptance(self) -> str:
        """Tells this task from an earlier one with the same id, in a Redis that has since been replaced."""
        return f"{self.digest}@{self.created_at.timestamp():.3f}" if self.created_at else self.digest

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def had_agent(self) -> bool:
        """Whether its work may be an agent's, in whole or in part."""
        return bool(self.agent) and (not self.commit_message or self.round > self.submitted_round)

    @property
    def allow(self) -> list[str]:
        """Its scope as it now stands. Empty means everything that is not protected."""
        return [*self.contract.allow, *self.also_allowed] if self.contract and self.contract.allow else []

    @classmethod
    def from_record(cls, record: dict[str, Any], contract: Contract | None = None) -> "Task":
        if terms := record.get("contract"):
            names = {name: record.get(name) for name in ("id", "repo", "agent")}
            contract = Contract.from_terms(terms, **names)
        return cls.model_validate(
            record
            | {
                "contract": contract,
                "title": one_line(record.get("commit_message", ""), 200)
                or (contract.subject if contract else record["id"]),
                **{name: record.get(name) or None for name in ("author", "explanation", "model")},
                "masked_values": json.loads(record.get("masked_values", "{}")),
                "labels": contract.labels if contract else {},
                "branch": f"treeyard/{record['id']}",
                "pull_request": record.get("pull_url")
                and {"number": record["pull_number"], "url": record["pull_url"]},
                "gates": record.get("gates", "").split(),
                "also_allowed": json.loads(record["also_allowed"]) if "also_allowed" in record else [],
                "refused_hosts": record.get("refused_hosts", "").split(),
                "timings": _amounts(record, "time:", 3),
                "usage": _amounts(record, "usage:", 6),
                "created_at": record.get("created"),
                "updated_at": record.get("since"),
                "ended_at": record.get("ended"),
            }
        )


def _amounts(record: dict[str, Any], prefix: str, digits: int) -> dict[str, float]:
    named = (
        (field.removeprefix(prefix), value) for field, value in record.items() if field.startswith(prefix)
    )
    return {name: round(float(value), digits) for name, value in sorted(named)}


class Page(Record):
    tasks: list[Task]
    next: str | None = None
    """The cursor of the next page. A page may be short, and a filtered one even empty, and still have one."""


class Event(Record):
    """A task changed state or stage."""

    cursor: str
    at: datetime
    task: str
    repo: str | None = None
    state: State
    stage: Stage | None = None
    round: int
    code: str | None = None


class Said(Record):
    """A person's words to the agent: those of a `tell`, or a rejection's feedback."""

    text: str
    allow: list[str] = []
    """The globs that came with them."""
    id: str | None = Field(None, exclude=True)
    """Only a `tell` has one. It is no number, since a count would go back with a restored Redis."""


class Step(Record):
    """One entry of a task's timeline."""

    at: datetime
    state: State
    stage: Stage | None = None
    round: int
    attempt: int
    host: str | None = None
    reason: Reason | None = None
    said: Said | None = None
    by: str | None = None
    """The name of the token or the client whose request took this step."""


class LogChunk(Record):
    """A piece of a task's log. `text` is untrusted, and need not end at the end of a line."""

    cursor: str
    at: datetime
    round: int
    source: str
    """`treeyard`, `setup`, `agent`, `gate:<name>`, `sweep:<name>` or `target:<name>`."""
    text: str
    run: str | None = None
    """The run of the gates that printed it."""
