"""GitLab, hosted or your own. Tested against a stand-in that follows its docs and source, not against GitLab."""

import re
from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatchcase

from pydantic import RootModel

from treeyard.forges.adapter import NOT_READY, Adapter, is_after, segment
from treeyard.forges.api import Api, Dialect, Said
from treeyard.forges.faults import Gone
from treeyard.forges.pace import WriteLimits
from treeyard.forges.protocol import (
    Account,
    Check,
    CheckState,
    Issue,
    Labelling,
    Mergeability,
    MergeAnswer,
    Protection,
    PullRequest,
    Remark,
    Subject,
    Verdict,
)

_DEVELOPER = 30
_STATES: dict[str, CheckState] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "cancelled",
    "skipped": "skipped",
}
_MERGEABILITY: dict[str, Mergeability] = {
    "mergeable": "ready",
    "conflict": "conflict",
    "need_rebase": "behind",
    **dict.fromkeys(("checking", "unchecked", "preparing", "approvals_syncing", ""), "unknown"),
}
_VERDICTS: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
}
"""GitLab has no reviews as such, but notes of its own that say these words."""
_WITHDRAWN = "unapproved this merge request"
_EDITED = re.compile(r"(<p>)?changed (the description|title from)")
_LOG_MARKUP = re.compile(
    r"section_(start|end):\d+:[^\r\n]*\r|\x1b\[[0-9;]*[Km]|^\d{4}-\S+Z \w\w[OE][ +]", re.MULTILINE
)
_PATHS: dict[Subject, str] = {"issue": "issues", "pull": "merge_requests"}


class _User(Said):
    id: int
    username: str

    @property
    def key(self) -> str:
        return str(self.id)


class _Project(Said):
    default_branch: str | None = None
    squash_option: str = "default_off"
    merge_pipelines_enabled: bool | None = False
    merge_trains_enabled: bool | None = False


class _Member(Said):
    access_level: int
    state: str = "active"


class _Token(Said):
    scopes: list[str]
    expires_at: str | None = None


class _Request(Said):
    iid: int
    web_url: str
    state: str
    source_branch: str
    target_branch: str
    source_project_id: int | None
    target_project_id: int
    sha: str | None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    updated_at: datetime
    user_notes_count: int = 0
    draft: bool = False
    detailed_merge_status: str = ""

    @property
    def own(self) -> bool:
        return self.source_project_id == self.target_project_id

    def value(self) -> PullRequest:
        merged = self.state == "merged"
        return PullRequest(
            number=self.iid,
            url=self.web_url,
            # It is `locked` while a merge is under way.
            state="merged" if merged else "closed" if self.state == "closed" else "open",
            branch=self.source_branch,
            base=self.target_branch,
            head=self.sha or "",
            updated=self.updated_at,
            comments=self.user_notes_count,
            draft=self.draft,
            mergeability=_MERGEABILITY.get(self.detailed_merge_status, "blocked"),
            merge_commit=(self.merge_commit_sha or self.squash_commit_sha or self.sha) if merged else None,
        )


class _Status(Said):
    id: int
    name: str
    status: str
    ref: str | None = None
    allow_failure: bool = False
    description: str | None = None
    target_url: str | None = None


class _Pipeline(Said):
    sha: str
    ref: str


class _Commit(Said):
    parent_ids: list[str]


class _Position(Said):
    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None
    head_sha: str | None = None


class _Note(Said):
    id: int
    body: str
    author: _User
    created_at: datetime
    system: bool
    internal: bool = False
    resolved: bool | None = False
    position: _Position | None = None


class _Discussion(Said):
    id: str
    individual_note: bool
    notes: list[_Note]


class _Issue(Said):
    iid: int
    web_url: str
    title: str
    description: str | None
    author: _User
    created_at: datetime
    updated_at: datetime
    confidential: bool = False


class _Label(Said):
    name: str


class _LabelEvent(Said):
    id: int
    action: str
    user: _User | None
    label: _Label | None
    created_at: datetime


class _Branch(Said):
    protected: bool
    can_push: bool


class _ApprovalRule(Said):
    approvals_required: int
    protected_branches: list[_Label] = []


class _PushRule(Said):
    reject_unsigned_commits: bool | None = False


class _AnyPushRule(RootModel[_PushRule | None]):
    pass


class GitLab(Adapter):
    """It asks for rights by a user's number, so that is what `_can_write` takes."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._heads: dict[int, str] = {}
        self._queued: set[tuple[int, str]] = set()

    @staticmethod
    def dialect(project: str, write_gap: float) -> Dialect:
        return Dialect(f"/projects/{segment(project)}", {}, ("per_page", 100), WriteLimits(write_gap))

    def _who_am_i(self) -> str:
        return self.api.get("/user", _User).username

    def account(self) -> Account:
        project, user = self.api.get("", _Project), self.api.get("/user", _User)
        # An OAuth token is answered with 400.
        reply = self.api.send("GET", "/personal_access_tokens/self", expect=(400, 403, 404))
        token = self.api.read(reply, _Token) if reply.status == 200 else _Token(scopes=["api"])
        lacks = () if "api" in token.scopes else ("It lacks the scope api.",)
        return Account(
            user.username, self._can_write(user.key), project.default_branch or "", lacks, token.expires_at
        )

    def protection(self, branch: str) -> Protection:
        found = self.api.get(f"repository/branches/{segment(branch)}", _Branch)
        # Only the paid editions have these two.
        rules = self.api.look_up("approval_rules", list[_ApprovalRule]) or []
        pushes = self.api.look_up("push_rule", _AnyPushRule)
        needed = [
            rule.approvals_required
            for rule in rules
            if not rule.protected_branches
            or any(fnmatchcase(branch, each.name) for each in rule.protected_branches)
        ]
        return Protection(
            protected=found.protected,
            approvals=max(needed, default=0),
            can_push=found.can_push,
            signed_commits=bool(pushes and pushes.root and pushes.root.reject_unsigned_commits),
        )

    def _can_write(self, user: str) -> bool:
        try:
            member = self.api.get(f"members/all/{user}", _Member)
        except Gone:
            return False
        return member.access_level >= _DEVELOPER and member.state == "active"

    def _noted(self, request: _Request) -> PullRequest:
        pull = request.value()
        if pull.state == "open":
            self._heads[pull.number] = pull.head
        else:
            self._heads.pop(pull.number, None)
        return pull

    def open_pulls(self) -> list[PullRequest]:
        pages = self.api.pages("merge_requests", _Request, state="opened", order_by="created_at", sort="asc")
        return [self._noted(each) for each in pages if each.own]

    def pull(self, number: int) -> PullRequest:
        return self._noted(self.api.get(f"merge_requests/{number}", _Request))

    def find_pull(self, branch: str, base: str) -> PullRequest | None:
        pages = self.api.pages(
            "merge_requests", _Request, state="all", source_branch=branch, target_branch=base
        )
        found = [self._noted(each) for each in pages if each.own]
        return max(found, key=lambda each: (each.state == "open", each.number), default=None)

    def _create_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        asked = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return self._noted(self.api.read(self.api.send("POST", "merge_requests", asked), _Request))

    def _edit_pull(self, number: int, title: str, body: str) -> None:
        self.api.send("PUT", f"merge_requests/{number}", {"title": title, "description": body})

    def _close_pull(self, number: int) -> None:
        self.api.send("PUT", f"merge_requests/{number}", {"state_event": "close"})

    def _merge(self, pull: PullRequest, squash: bool, message: str) -> MergeAnswer:
        if pull.mergeability != "ready":
            return MergeAnswer("refused", why=NOT_READY[pull.mergeability])
        project, queued = (
            self.api.get("", _Project),
            MergeAnswer("refused", why="It was put in the merge train."),
        )
        # Once for each head: one that the train throws out would otherwise go round for ever.
        if (pull.number, pull.head) in self._queued:
            return queued
        squash = {"always": True, "never": False}.get(project.squash_option, squash)
        asked: dict[str, object] = {"sha": pull.head, "squash": squash}
        asked |= {"squash_commit_message": message} if squash else {}
        # Without this it would jump the train.
        asked |= {"auto_merge": True} if project.merge_trains_enabled else {}
        # The token has just been accepted, so 401 says that its user may not merge.
        reply = self.api.send(
            "PUT", f"merge_requests/{pull.number}/merge", asked, expect=(401, 405, 406, 409, 422)
        )
        if reply.status == 409:
            return MergeAnswer("head_moved")
        if reply.status != 200:
            why = f"{self.user} may not merge into {pull.base}." if reply.status == 401 else reply.complaint
            return MergeAnswer("refused", why=why)
        if (after := self._noted(self.api.read(reply, _Request))).state == "merged":
            return MergeAnswer("merged", after.merge_commit)
        self._queued.add((pull.number, pull.head))
        return queued

    def checks(self, commit: str) -> list[Check]:
        statuses = self._statuses(commit) + self._statuses_of_merge(commit)
        latest = {(each.name, each.ref): each for each in sorted(statuses, key=lambda each: each.id)}
        return [
            Check(
                name=each.name,
                state=_STATES.get(each.status, "pending"),
                id=str(each.id),
                url=each.target_url or "",
                summary=each.description or "",
                optional=each.allow_failure,
                commit=commit,
            )
            for each in sorted(latest.values(), key=lambda each: each.name)
        ]

    def _statuses(self, commit: str) -> list[_Status]:
        """The jobs of its pipelines, and what an outside CI has reported."""
        return list(self.api.pages(f"repository/commits/{commit}/statuses", _Status))

    def _statuses_of_merge(self, commit: str) -> list[_Status]:
        """A project may run a merge request's pipeline on a trial merge, whatever else reports on its head."""
        number = next((number for number, head in list(self._heads.items()) if head == commit), None)
        if number is None or not self.api.get("", _Project).merge_pipelines_enabled:
            return []
        pipelines = self.api.get(f"merge_requests/{number}/pipelines", list[_Pipeline])
        newest = next((each for each in pipelines if each.ref == f"refs/merge-requests/{number}/merge"), None)
        if newest and commit in self.api.get(f"repository/commits/{newest.sha}", _Commit).parent_ids[1:]:
            return self._statuses(newest.sha)
        return []

    def log(self, check: Check) -> str:
        text = self.api.tail(f"jobs/{check.id}/trace")
        return _LOG_MARKUP.sub("", text) if text else self._in_place_of_log(check)

    def remarks(self, number: int) -> list[Remark]:
        can_write, withdrawn = self._rights(), {}
        found: list[Remark] = []
        for discussion in self.api.pages(f"merge_requests/{number}/discussions", _Discussion):
            for note in discussion.notes:
                if note.system and note.body == _WITHDRAWN:
                    withdrawn[note.author.username] = len(found)
                verdict = _VERDICTS.get(note.body) if note.system else None
                # What is internal must not reach an agent, whose answer anyone may read.
                if note.internal or (note.system and not verdict):
                    continue
                (mark, text), place = (
                    self._split(note.author.username, note.body),
                    note.position or _Position(),
                )
                found.append(
                    Remark(
                        id=f"note-{note.id}",
                        kind="review" if verdict else "line" if note.position else "comment",
                        author=note.author.username,
                        can_write=can_write(note.author.key),
                        text="" if verdict else text,
                        at=note.created_at,
                        mark=mark,
                        verdict=verdict,
                        thread=None if discussion.individual_note else discussion.id,
                        path=place.new_path or place.old_path,
                        line=place.new_line or place.old_line,
                        commit=place.head_sha,
                        resolved=bool(note.resolved),
                    )
                )
        # Only approvals are taken back, so a request for changes that one had lifted holds again.
        standing = [
            remark
            for index, remark in enumerate(found)
            if remark.verdict != "approved" or index >= withdrawn.get(remark.author, 0)
        ]
        return sorted(standing, key=lambda each: each.at)

    def _reply_in_thread(self, number: int, to: Remark, body: str) -> None:
        self.api.send(
            "POST", f"merge_requests/{number}/discussions/{segment(to.thread or '')}/notes", {"body": body}
        )

    def _notes(self, on: Subject, number: int) -> Iterator[_Note]:
        return self.api.pages(f"{_PATHS[on]}/{number}/notes", _Note, order_by="created_at", sort="asc")

    def _comments(self, on: Subject, number: int) -> Iterator[tuple[str, str, str]]:
        for note in self._notes(on, number):
            yield f"{_PATHS[on]}/{number}/notes/{note.id}", note.author.username, note.body

    def _write_comment(self, on: Subject, number: int, path: str | None, body: str) -> None:
        self.api.send("PUT" if path else "POST", path or f"{_PATHS[on]}/{number}/notes", {"body": body})

    def labelled_issues(self, label: str) -> list[Issue]:
        pages = self.api.pages(
            "issues", _Issue, state="opened", labels=label, order_by="created_at", sort="asc"
        )
        return [
            Issue(
                number=each.iid,
                url=each.web_url,
                title=each.title,
                body=each.description or "",
                author=each.author.username,
                created=each.created_at,
                updated=each.updated_at,
                confidential=each.confidential,
            )
            for each in pages
        ]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = self.api.pages(f"issues/{issue.number}/resource_label_events", _LabelEvent)
        changes = [
            event for event in events if event.label and event.label.name.casefold() == label.casefold()
        ]
        given = max(changes, key=lambda event: event.id, default=None)
        if not given or given.action != "add":
            return None
        by, can_write = given.user.username if given.user else "", self._rights()
        if not (given.user and can_write(given.user.key)):
            return Labelling(str(given.id), by, False, given.created_at, False)
        changed = any(
            is_after(note.created_at, given.created_at, can_write(note.author.key))
            for note in self._notes("issue", issue.number)
            if note.system and _EDITED.match(note.body)
        )
        return Labelling(str(given.id), by, True, given.created_at, changed)
