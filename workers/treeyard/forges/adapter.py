"""What the adapters share: making each write happen once, however often it is asked for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, cached_property
from urllib.parse import quote

from treeyard.forges.api import Api, Dialect
from treeyard.forges.faults import Refused
from treeyard.forges.protocol import Check, MergeAnswer, PullRequest, Remark, Subject
from treeyard.forges.text import marked, split_mark

MOST_CHARACTERS = 65_000
"""In a body or a comment. GitHub takes 65,536, the least of the three."""
_TITLE_CHARACTERS = 250
NOT_READY = {
    "conflict": "It conflicts with its base.",
    "behind": "It is behind its base, and the forge wants it up to date.",
    "blocked": "A check, a review or another of the forge's rules is not met.",
    "unknown": "The forge is still checking whether it can be merged.",
}
"""`pulls/merging.py` goes by the words "behind" and "checking", as it does in a forge's own refusals."""


def segment(text: str) -> str:
    """A name as one part of a URL's path."""
    return quote(text, safe="").replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def without_times(log: str) -> str:
    return re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ", "", log)


def is_after(edit: datetime, labelling: datetime, trusted: bool) -> bool:
    """Within one tick of the forge's clock the order is unknown, and only a writer has the benefit of the doubt."""
    return edit > labelling if trusted else edit >= labelling


class Adapter(ABC):
    def __init__(self, api: Api) -> None:
        self.api = api

    @staticmethod
    @abstractmethod
    def dialect(project: str, write_gap: float) -> Dialect: ...

    @abstractmethod
    def pull(self, number: int) -> PullRequest: ...

    @abstractmethod
    def find_pull(self, branch: str, base: str) -> PullRequest | None: ...

    @abstractmethod
    def remarks(self, number: int) -> list[Remark]: ...

    @abstractmethod
    def _who_am_i(self) -> str: ...

    @abstractmethod
    def _create_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def _edit_pull(self, number: int, title: str, body: str) -> None: ...

    @abstractmethod
    def _close_pull(self, number: int) -> None: ...

    @abstractmethod
    def _merge(self, pull: PullRequest, squash: bool, message: str) -> MergeAnswer: ...

    @abstractmethod
    def _comments(self, on: Subject, number: int) -> Iterable[tuple[str, str, str]]:
        """The path, author and body of each."""

    @abstractmethod
    def _write_comment(self, on: Subject, number: int, path: str | None, body: str) -> None:
        """Change the comment at `path`, or else add one."""

    @abstractmethod
    def _reply_in_thread(self, number: int, to: Remark, body: str) -> None: ...

    @abstractmethod
    def _can_write(self, user: str) -> bool: ...

    @cached_property
    def user(self) -> str:
        return self._who_am_i()

    def has_room(self) -> bool:
        return self.api.pace.has_room()

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        if (found := self.find_pull(branch, base)) and found.state == "open":
            if not self.is_outsiders(found):
                return found
            self._close_pull(found.number)
        try:
            return self._create_pull(branch, base, title[:_TITLE_CHARACTERS], _fitted(body))
        except Refused:
            # Each forge allows a branch one open pull request, so of two that race, one is refused.
            found = self.find_pull(branch, base)
            if found and found.state == "open" and not self.is_outsiders(found):
                return found
            raise

    def is_outsiders(self, pull: PullRequest) -> bool:
        author = pull.opened_by
        return author is not None and author != self.user and not self._rights()(author)

    def edit_pull(self, number: int, title: str, body: str) -> None:
        self._edit_pull(number, title[:_TITLE_CHARACTERS], _fitted(body))

    def close_pull(self, number: int) -> None:
        if self.pull(number).state == "open":
            self._close_pull(number)

    def merge(self, number: int, head: str, *, squash: bool, message: str) -> MergeAnswer:
        pull = self.pull(number)
        if pull.head != head:
            return MergeAnswer("head_moved")
        if pull.state == "merged":
            return MergeAnswer("merged", pull.merge_commit)
        if pull.state == "closed" or pull.draft:
            return MergeAnswer("refused", why="It is a draft." if pull.state == "open" else "It is closed.")
        return self._merge(pull, squash, message)

    def comment(self, on: Subject, number: int, key: str) -> str | None:
        return next((text for _, text in self._marked(on, number, key)), None)

    def put_comment(self, on: Subject, number: int, key: str, text: str) -> None:
        body = _fitted(marked(key, self.api.masked(text)))
        (path, said), *doubles = self._marked(on, number, key) or [(None, None)]
        if said != split_mark(body)[1]:
            self._write_comment(on, number, path, body)
        # A write that timed out may have been carried out after the one that repeated it.
        for double, _ in doubles:
            self.api.send("DELETE", double or "", expect=(404,))

    def reply(self, number: int, to: Remark, key: str, text: str) -> None:
        if any(remark.mark == key for remark in self.remarks(number)):
            return None
        body = _fitted(marked(key, text))
        if to.thread:
            try:
                return self._reply_in_thread(number, to, body)
            except Refused as refusal:
                if refusal.status not in (400, 404, 422):  # Otherwise the thread has been deleted.
                    raise
        return self._write_comment("pull", number, None, body)

    def _marked(self, on: Subject, number: int, key: str) -> list[tuple[str | None, str | None]]:
        read = ((path, *self._split(author, body)) for path, author, body in self._comments(on, number))
        return [(path, text) for path, mark, text in read if mark == key]

    def _split(self, author: str, body: str | None) -> tuple[str | None, str]:
        mark, text = split_mark(body or "")
        return (mark, text) if mark and author == self.user else (None, body or "")

    def _rights(self) -> Callable[[str], bool]:
        """Remembers for one reading only, so that a right which is taken away stops counting at once."""
        return cache(lambda user: bool(user) and self._can_write(user))

    @staticmethod
    def _in_place_of_log(check: Check) -> str:
        return "\n".join(filter(None, [check.summary, check.url and f"More is at {check.url}"]))


def _fitted(body: str) -> str:
    return body if len(body) <= MOST_CHARACTERS else f"{body[: MOST_CHARACTERS - 1]}…"
