"""What Treeyard writes on a pull request."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from treeyard.forges.protocol import Remark
from treeyard.forges.text import as_text
from treeyard.git.commit_text import disarmed, visible
from treeyard.git.landed import CONTRACT_TRAILER, TASK_TRAILER
from treeyard.pulls.reviews import receipt
from treeyard_queue import Task
from treeyard_queue.pulls import Followed

_PROMPT_CHARS = 12_000
_MESSAGE_CHARS = 4000
_ENDINGS = {
    "cancelled": "was cancelled",
    "done": "was settled by hand",
    "landed": "has landed in another way",
}


@dataclass(frozen=True)
class Posts:
    masked: Callable[[str], str]

    def title(self, task: Task) -> str:
        return self._for_commit(task.title, "title", 200)

    def description(self, task: Task, gates: Iterable[str], issue: int | None) -> str:
        # Submitted commits speak for themselves, and their contract only names them.
        summary = task.commit_message or task.last_message
        prompt = task.contract.prompt if task.contract and not task.submitted else ""
        facts = {
            "Task": self._text(task.id),
            "Agent": task.agent and self._text(task.agent),
            "Gates passed": ", ".join(map(self._text, gates)) or "none",
            "Rounds": task.round,
            "Cost": _cost(task),
        }
        return _paragraphs(
            summary and f"### Summary\n\n{self._for_commit(summary, 'quote', _MESSAGE_CHARS)}",
            prompt and f"### Prompt\n\n{self._for_commit(prompt, 'quote', _PROMPT_CHARS)}",
            "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value),
            issue and f"Closes #{issue}.",
            task.agent
            and "Failed checks, and comments from people with write access, go to the agent. "
            "You can also push to this branch: Treeyard only ever adds to it.",
            # Some forges make a squashed commit's message from this text, and Treeyard knows a landing by these.
            f"{TASK_TRAILER}: {task.id}\n{CONTRACT_TRAILER}: {task.digest}",
        )

    def reply(self, followed: Followed, task: Task, remarks: Sequence[Remark]) -> str:
        authors = ", ".join(dict.fromkeys(self._text(remark.author) for remark in remarks))
        what = f"the comments of {authors}" if authors else "the comments"
        return _paragraphs(
            receipt(followed.answering),
            f"The agent has read {what}, and changed nothing."
            if followed.head == followed.reviewed_head
            else f"The agent has worked on {what}. The branch is now at {followed.head[:10]}, which passed the gates.",
            followed.reply and self._text(followed.reply, "quote", _MESSAGE_CHARS),
            task.usage and f"Cost so far: {_cost(task)}",
        )

    def failure(self, followed: Followed, task: Task) -> str:
        by_hand = f"push to this branch yourself, or run `treeyard retry {task.id}`"
        hears = task.agent and followed.code not in ("budget", "too_many_reviews")
        return _paragraphs(
            f"Treeyard has stopped work on this pull request: the task {self._text(task.id)} has failed "
            f"with `{followed.code}`"
            + (", and is out of rounds." if followed.code in ("checks_failed", "gate_failed") else "."),
            # The rest is a command's output, which may say more of the host than this repo's readers should see.
            self._text(followed.message.partition("\n")[0], "quote", 500),
            f"To go on, {'leave a comment for the agent, ' if hears else ''}{by_hand}. "
            "Merging it lands the task, and closing it cancels the task.",
        )

    def closing(self, followed: Followed) -> str:
        name, ending = self._text(followed.id), _ENDINGS[followed.state]
        return f"Treeyard closes this pull request, since the task {name} {ending}."

    def _for_commit(self, text: str, form: Literal["quote", "title"], limit: int) -> str:
        """A forge may make a commit of the title and the description. Gitea also heeds `[skip ci]` in a title."""
        text = visible(self.masked(text))
        return self._text(disarmed(self.masked(text)), form, limit)

    def _text(self, text: str, form: Literal["quote", "line", "title"] = "line", limit: int = 200) -> str:
        """Masked first, since escaping or cutting a secret would keep it from being found."""
        return as_text(self.masked(text), form, limit)


def _cost(task: Task) -> str:
    if "cost_usd" in task.usage:
        return f"{task.usage['cost_usd']:,.2f} USD"
    tokens = task.usage.get("input_tokens", 0) + task.usage.get("output_tokens", 0)
    return f"{tokens:,.0f} tokens" if tokens else "not reported"


def _paragraphs(*parts: object) -> str:
    return "\n\n".join(str(part) for part in parts if part)
