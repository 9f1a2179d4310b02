"""A worker's hold on one task, and the moves that it may make with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from treeyard_queue.contract import Contract
from treeyard_queue.limits import MAX_ANSWER_CHARS, MAX_FEEDBACK_CHARS, NO_AGENT
from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.task import Said, Stage, Step, Task


def reason(code: str, message: str) -> dict[str, str]:
    return {"code": code, "message": message[:4000]}


@dataclass(frozen=True)
class Candidate:
    """The `Task` fields of the same names."""

    commit: str
    base: str
    change: str
    gates: Sequence[str]
    leaks: int
    review: str | None
    """Why a person must approve it, if one must."""
    dated: int | None = None
    built_on: str | None = None


class Claim:
    """Every method raises `LeaseLost`, having recorded nothing, once the token is stale."""

    def __init__(self, store: Store, reply: dict[str, Any]) -> None:
        self.store = store
        self.token: str = reply["token"]
        self.heard: str | None = None
        """The id of the last of `told` that the work takes account of. The worker keeps it up to date."""
        self._read(reply)
        self.no_agent = self.task.no_agent
        """As it was claimed. Should the task be given to its agent meanwhile, that takes a new claim."""

    @classmethod
    def take(
        cls, store: Store, *, holder: str, host: str, repos: Sequence[str], agents: Sequence[str]
    ) -> "Claim | None":
        """Claim the best ready task, if there is one and a slot for it."""
        asked = request("claim", once=True, holder=holder, host=host, repos=list(repos), agents=list(agents))
        return cls(store, reply) if (reply := store.send(asked)) else None

    def _read(self, reply: dict[str, Any]) -> None:
        record = reply["task"]
        self.task = Task.from_record(record)
        assert self.task.contract
        self.contract: Contract = self.task.contract
        self.feedback: str | None = reply.get("feedback")
        self.candidate_round = int(record.get("candidate_round", 0))
        said = (Step.model_validate_json(step).said for step in reply.get("said") or ())
        self.told = [each for each in said if each and each.id]
        """All that `tell` has said to the task, oldest first."""
        self.candidate_heard: str | None = record.get("candidate_heard")
        self.is_last_round = self.task.round - int(record.get("free_rounds", 0)) >= self.contract.rounds
        self.empty_rounds = int(record.get("empty_rounds", 0))
        """Those that changed nothing, since it was last retried or told something."""
        self.is_last_round |= self.task.no_agent
        self._submitted_round = int(record.get("submitted_round", 0))
        self.submitted_heard: str | None = record.get("submitted_heard")
        """The last of `told` from before the commits were submitted, which they take the place of."""
        self.has_seat = record.get("seat") != NO_AGENT
        """Whether it counts toward its agent's `max_concurrent`, as it must while the agent runs."""
        self.rebases = int(record.get("rebases", 0))
        """How often the task has been asked to move to the newest target."""
        self.spent_usd = self.task.usage.get("cost_usd", 0) - float(record.get("budget_from", 0))
        """Since it was last retried."""

    @property
    def runs_agent(self) -> bool:
        """In this round. Submitted commits are gated before any agent is given them."""
        return not self.no_agent and self.task.round != self._submitted_round

    @property
    def unheard(self) -> list[Said]:
        ids = [each.id for each in self.told]
        return self.told[ids.index(self.heard) + 1 :] if self.heard in ids else self.told

    def _send(self, script: str, **args: Any) -> Any:
        once = script not in ("progress", "first_in_line")
        return self.store.send(request(script, once=once, id=self.task.id, token=self.token, **args))

    def renew(self, store: Store) -> None:
        store.send(request("renew", id=self.task.id, token=self.token))

    def progress(self, stage: Stage | None = None, *, diff: str | None = None, **facts: str) -> None:
        """`facts` are the `Task` fields that only a worker knows: `workspace`, `seeding`, `last_message`."""
        self._read(self._send("progress", stage=stage, diff=diff, facts=facts))

    def is_first_in_line(self) -> bool:
        """Whether no task of its repo is in the sweep or was in its gates first, and its host may land."""
        return bool(self._send("first_in_line")["first"])

    def show_wait(self, why: tuple[str, str] | None) -> None:
        """Give the running task a reason, as a code and a message, or take it away."""
        self._send("show_wait", reason=why and reason(*why))

    def report_run(self, run: str, usage: Mapping[str, float], last_message: str) -> None:
        """Count what an agent run spent, once however often that run is reported."""
        facts = {"last_message": last_message[:4000]} if last_message else {}
        self._read(self._send("progress", run=run, usage=dict(usage), facts=facts))

    def next_round(self, code: str, message: str, feedback: str, *, race: bool = False) -> bool:
        """Start another round. False if the task has failed instead, or has gone back to the queue."""
        reply = self._send(
            "next_round",
            reason=reason(code, message),
            feedback=feedback[:MAX_FEEDBACK_CHARS],
            race=race,
            no_agent=self.no_agent,
        )
        if reply:
            self._read(reply)
        return bool(reply)

    def told_round(self) -> None:
        """Start another round, for the agent to hear what is `unheard`."""
        self._read(self._send("told_round"))

    def answer(self, text: str) -> None:
        """End a question. If it has been told more since `heard`, it goes back to the queue instead."""
        self._send("answer", answer=text[:MAX_ANSWER_CHARS], heard=self.heard)

    def hand_over(self, candidate: Candidate) -> None:
        """If the task has been told more since `heard`, it goes back to the queue instead."""
        self._send("hand_over", heard=self.heard, **vars(candidate) | {"gates": " ".join(candidate.gates)})

    def postpone(
        self,
        code: str,
        message: str,
        seconds: float,
        *,
        hold_agent: bool = False,
        rebase: bool = False,
        red_commit: str | None = None,
    ) -> None:
        """With `red_commit`, the wait also ends when the target moves from that commit, or is due another look."""
        how = {"hold_agent": hold_agent, "rebase": rebase, "red_commit": red_commit}
        self._send("postpone", reason=reason(code, message), seconds=seconds, **how)

    def found_landed(self, commit: str) -> None:
        """End the task, whose change the target has already."""
        self._send("found_landed", commit=commit)

    def fail(self, code: str, message: str) -> None:
        self._send("fail", reason=reason(code, message))
