"""What Treeyard asks of a forge, in words that are the same for all of them.

Every call may raise a `ForgeFault`. A write that raised may still have happened, so each is safe to repeat.
Text that is passed in is sent as Markdown: whatever an agent or a user wrote goes through `text.as_text` first.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

CheckState = Literal["pending", "passed", "failed", "skipped", "cancelled"]
Mergeability = Literal["ready", "conflict", "behind", "blocked", "unknown"]
Verdict = Literal["approved", "changes_requested"]
Subject = Literal["issue", "pull"]


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str
    base: str
    head: str
    """The branch's commit. It may lag a push by some seconds."""
    updated: datetime
    """Moves with a push, a review or a comment, but not with a check. It may count whole seconds."""
    comments: int = 0
    """On GitLab, where `updated` moves at most once a minute for comments. Watch both."""
    draft: bool = False
    mergeability: Mergeability = "unknown"
    """A hint: a list may not tell it, and Gitea says `conflict` while it is still looking. Git has the truth."""
    merge_commit: str | None = None
    """The commit that the merge put on the base."""
    opened_by: str | None = None
    """None on GitLab, where only a writer can open one from the repo's own branch."""


@dataclass(frozen=True)
class Check:
    """The latest run of one check on one commit."""

    name: str
    state: CheckState
    """`skipped` satisfies a forge's rules, though nothing ran. `cancelled` ended with no verdict on the commit."""
    id: str
    """A check that is run again has another."""
    url: str = ""
    summary: str = ""
    optional: bool = False
    """The CI's own config lets it fail."""
    commit: str = ""


@dataclass(frozen=True)
class Remark:
    """A submitted review, a comment on a line, or a comment on the pull request as a whole."""

    id: str
    """Unique in its pull request, and never changes."""
    kind: Literal["review", "line", "comment"]
    author: str
    can_write: bool
    """Whether the author has write access to the repo now. Without it, the remark must have no effect."""
    text: str
    at: datetime
    mark: str | None = None
    """The key of one that Treeyard wrote. The author does not tell, as the token may be a reviewer's own."""
    verdict: Verdict | None = None
    review: str | None = None
    """The id of the review that a line comment was submitted with. GitLab does not tell."""
    thread: str | None = None
    path: str | None = None
    line: int | None = None
    hunk: str = ""
    """The part of the diff that ends at that line."""
    commit: str | None = None
    """The commit that the author was looking at."""
    resolved: bool = False
    """Someone has resolved its thread or dismissed its review. GitHub does not tell of threads."""


@dataclass(frozen=True)
class MergeAnswer:
    outcome: Literal["merged", "head_moved", "refused"]
    """`refused`: the forge's rules are not met yet, or the token's user may not merge."""
    commit: str | None = None
    why: str = ""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str
    created: datetime
    updated: datetime
    confidential: bool = False


@dataclass(frozen=True)
class Labelling:
    """The last time that an issue was given a label."""

    id: str
    by: str
    can_write: bool
    at: datetime
    changed_since: bool
    """The issue's title or body may no longer be what that person saw."""


@dataclass(frozen=True)
class Protection:
    protected: bool
    required_checks: tuple[str, ...] = ()
    approvals: int = 0
    can_push: bool | None = True
    """Whether the token's user may push to the branch, given green checks. None if the forge does not tell."""
    signed_commits: bool = False


@dataclass(frozen=True)
class Account:
    """The token's user, as this repo sees them."""

    user: str
    can_write: bool
    default_branch: str
    lacks: tuple[str, ...] = ()
    """Sentences, each naming a right that Treeyard needs and the token is seen not to have."""
    expires: str | None = None
    """The token's last day, as in `2027-01-31`."""
    doubts: tuple[str, ...] = ()
    """Sentences, each saying what will not work with this token, and what to do. The rest works."""


class Forge(Protocol):
    """One repo on one forge. Safe to share between threads."""

    def account(self) -> Account: ...

    def protection(self, branch: str) -> Protection: ...

    def has_room(self) -> bool:
        """Whether the rate limits leave room for reads that could wait. It sends no request."""

    def open_pulls(self) -> list[PullRequest]:
        """All that are open from the repo's own branches, for one request to each 50 or 100.

        Pages shift while they are read, so ask `pull` before taking one that is missing to have ended.
        """

    def pull(self, number: int) -> PullRequest: ...

    def find_pull(self, branch: str, base: str) -> PullRequest | None:
        """The open one from this branch, else the newest that has ended. Never one from a fork."""

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """If one is open from this branch already, it is returned as it is. An outsider's is closed instead."""

    def is_outsiders(self, pull: PullRequest) -> bool:
        """Whoever can read a repo can open one from any of its branches, and may then reword or close it."""

    def edit_pull(self, number: int, title: str, body: str) -> None: ...

    def close_pull(self, number: int) -> None:
        """Does nothing to one that has ended."""

    def merge(self, number: int, head: str, *, squash: bool, message: str) -> MergeAnswer:
        """Merge only if `head` is still the head, and never by an administrator's right to skip the rules.

        `squash` is a wish: the repo may allow only other ways. `message` is for a squashed commit, title first.
        """

    def checks(self, commit: str) -> list[Check]:
        """Empty until something reports. Two workflows may each have a check of one name."""

    def log(self, check: Check) -> str:
        """The end of the check's output. Where the forge has none, its summary and address."""

    def remarks(self, number: int) -> list[Remark]:
        """Oldest first, Treeyard's own too. A review that is still a draft is left out."""

    def reply(self, number: int, to: Remark, key: str, text: str) -> None:
        """Answer in the remark's thread, or in a comment if it has none. Each key is answered once."""

    def put_comment(self, on: Subject, number: int, key: str, text: str) -> None:
        """Make the one comment with this key say `text`. A key has letters, digits and `._:/-`."""

    def comment(self, on: Subject, number: int, key: str) -> str | None:
        """What the comment with this key says."""

    def labelled_issues(self, label: str) -> list[Issue]:
        """The open issues that have it, oldest first."""

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        """None if the issue's history does not show it yet. `changed_since` speaks of the text in `issue`."""
