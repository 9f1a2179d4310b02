"""Gitea, and Forgejo, which has the same API."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice
from urllib.parse import quote, urlsplit

import httpx
from pydantic import RootModel

from treeyard.forges.adapter import Adapter, is_after, segment, without_times
from treeyard.forges.api import Dialect, Said
from treeyard.forges.pace import WriteLimits
from treeyard.forges.protocol import (
    Account,
    Check,
    CheckState,
    Issue,
    Labelling,
    MergeAnswer,
    Protection,
    PullRequest,
    Remark,
    Subject,
    Verdict,
)

_STATES: dict[str, CheckState] = {
    "success": "passed",
    "failure": "failed",
    "error": "failed",
    "warning": "failed",
    "skipped": "skipped",
}
# Actions reports these as a failure and, before 1.25, as a success. Only its words tell.
_ACTIONS_STATES: dict[str, CheckState] = {"Has been cancelled": "cancelled", "Has been skipped": "skipped"}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes_requested"}
_ENDED_PULLS_SEARCHED = 1000


class _User(Said):
    login: str


class _Authored(Said):
    user: _User | None = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""


class _Repo(Said):
    default_branch: str
    permissions: dict[str, bool]
    has_pull_requests: bool = True
    default_merge_style: str = "merge"
    allow_fast_forward_only_merge: bool = False
    allow_squash_merge: bool = False
    allow_merge_commits: bool = False
    allow_rebase: bool = False


class _Side(Said):
    label: str
    sha: str
    repo_id: int


class _Pull(_Authored):
    number: int
    html_url: str
    state: str
    merged: bool
    mergeable: bool
    draft: bool = False
    merge_commit_sha: str | None = None
    merge_base: str = ""
    updated_at: datetime
    head: _Side
    base: _Side

    @property
    def own(self) -> bool:
        return self.head.repo_id == self.base.repo_id

    def value(self) -> PullRequest:
        return PullRequest(
            number=self.number,
            url=self.html_url,
            state="merged" if self.merged else "open" if self.state == "open" else "closed",
            # `ref` becomes refs/pull/N/head once the branch is deleted.
            branch=self.head.label,
            base=self.base.label,
            head=self.head.sha,
            updated=self.updated_at,
            draft=self.draft,
            mergeability="unknown" if self.mergeable or self.draft else "conflict",
            merge_commit=self.merge_commit_sha if self.merged else None,
            opened_by=self.author,
        )


class _Status(Said):
    id: int
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Run(Said):
    id: int
    html_url: str = ""


class _Count(Said):
    total_count: int


class _Comment(_Authored):
    id: int
    body: str
    created_at: datetime


class _Review(_Authored):
    id: int
    state: str
    body: str
    commit_id: str
    comments_count: int
    dismissed: bool = False
    submitted_at: datetime


class _LineComment(_Comment):
    path: str
    position: int
    original_position: int
    diff_hunk: str = ""
    resolver: _User | None = None


class _Label(Said):
    name: str


class _Issue(_Authored):
    number: int
    html_url: str
    title: str
    body: str
    labels: list[_Label] | None
    created_at: datetime
    updated_at: datetime


class _Event(_Comment):
    type: str
    updated_at: datetime
    label: _Label | None = None
    review_id: int = 0


class _Timeline(RootModel[list[_Event] | None]):
    pass


class _Branch(Said):
    protected: bool
    enable_status_check: bool
    status_check_contexts: list[str] | None
    required_approvals: int
    user_can_push: bool
    effective_branch_protection_name: str = ""


class _Rule(Said):
    require_signed_commits: bool


class _Permission(Said):
    permission: str


class _Team(Said):
    id: int
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return _writes((self.units_map or {}).get("repo.code"))


class _History(Said):
    results: list[_Label] | None


def _writes(permission: str | None) -> bool:
    return permission in ("write", "admin", "owner")


class Gitea(Adapter):
    @staticmethod
    def dialect(project: str, write_gap: float) -> Dialect:
        return Dialect(f"/repos/{project}", {"accept": "application/json"}, ("limit", 50), WriteLimits())

    def _who_am_i(self) -> str:
        return self.api.get("/user", _User).login

    def account(self) -> Account:
        repo, lacks, doubts = self.api.get("", _Repo), [], []
        if not repo.has_pull_requests:
            lacks.append("The repo has pull requests switched off.")
        elif self.api.look_up("issues/comments", list[Said], limit=1) is None:
            lacks.append("It lacks the scope write:issue, which comments need.")
        teams = self.api.look_up("teams", list[_Team]) or []
        if not all(team.writes for team in teams) and not (
            repo.permissions.get("admin")
            and all(self.api.look_up(f"/teams/{team.id}", Said) for team in teams if team.writes)
        ):
            doubts.append(
                "A team may only read the repo, and the token cannot tell all writers from its members, so some "
                "writers may be ignored. Make its user an owner of the organization, with the scope read:organization."
            )
        tasks = self.api.look_up("actions/tasks", _Count, limit=1)
        if tasks and tasks.total_count and not self._lists_jobs():
            doubts.append(
                "The token cannot look up the jobs of Actions, so an agent is told that a check failed but not its "
                "log. Gitea lists them only for an owner of the repo or its organization, and Forgejo not at all."
            )
        return Account(
            self.user,
            repo.permissions.get("push", False),
            repo.default_branch,
            tuple(lacks),
            doubts=tuple(doubts),
        )

    def protection(self, branch: str) -> Protection:
        found = self.api.get(f"branches/{quote(branch)}", _Branch)
        name = found.effective_branch_protection_name
        rule = self.api.look_up(f"branch_protections/{segment(name)}", _Rule) if name else None
        return Protection(
            protected=found.protected,
            required_checks=tuple(found.status_check_contexts or ()) if found.enable_status_check else (),
            approvals=found.required_approvals,
            can_push=found.user_can_push,
            signed_commits=bool(rule and rule.require_signed_commits),
        )

    def _can_write(self, user: str) -> bool:
        # Only an administrator may ask this, and the answer leaves out what a team grants for code alone.
        told = self.api.look_up(f"collaborators/{segment(user)}/permission", _Permission)
        if told and _writes(told.permission):
            return True
        # Assignees are the writers, and the members of teams that only read.
        if user not in (each.login for each in self.api.get("assignees", list[_User])):
            return False
        teams = self.api.send("GET", "teams", expect=(405,))
        listed = [] if teams.status == 405 else self.api.read(teams, list[_Team])
        return all(team.writes for team in listed) or any(
            self.api.look_up(f"/teams/{team.id}/members/{segment(user)}", _User)
            for team in listed
            if team.writes
        )

    def open_pulls(self) -> list[PullRequest]:
        return [
            each.value() for each in self.api.pages("pulls", _Pull, state="open", sort="oldest") if each.own
        ]

    def pull(self, number: int) -> PullRequest:
        return self.api.get(f"pulls/{number}", _Pull).value()

    def find_pull(self, branch: str, base: str) -> PullRequest | None:
        # This gives any one of the branch's pull requests, and cannot read a base with a slash.
        if "/" not in base:
            reply = self.api.send("GET", f"pulls/{segment(base)}/{quote(branch)}", expect=(404,))
            if reply.status == 404:
                self.api.get("", Said)
                return None
            if (some := self.api.read(reply, _Pull)).state == "open" and some.own:
                return some.value()
        for state, most in (("open", None), ("closed", _ENDED_PULLS_SEARCHED)):
            for each in islice(self.api.pages("pulls", _Pull, state=state), most):
                if each.own and (each.head.label, each.base.label) == (branch, base):
                    return each.value()
        return None

    def _create_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        reply = self.api.send("POST", "pulls", {"head": branch, "base": base, "title": title, "body": body})
        return self.api.read(reply, _Pull).value()

    def _edit_pull(self, number: int, title: str, body: str) -> None:
        self.api.send("PATCH", f"pulls/{number}", {"title": title, "body": body})

    def _close_pull(self, number: int) -> None:
        self.api.send("PATCH", f"pulls/{number}", {"state": "closed"})

    def _merge(self, pull: PullRequest, squash: bool, message: str) -> MergeAnswer:
        repo, now = self.api.get("", _Repo), self.api.get(f"pulls/{pull.number}", _Pull)
        commits = self.api.get(
            f"pulls/{pull.number}/commits", list[Said], limit=2, files="false", verification="false"
        )
        styles = {
            # It lands the very commit that was gated, so it comes first wherever it gives the history asked for.
            "fast-forward-only": repo.allow_fast_forward_only_merge
            and now.merge_base == now.base.sha
            and (len(commits) == 1 or not squash),
            "squash": repo.allow_squash_merge and squash,
            "merge": repo.allow_merge_commits,
            "rebase": repo.allow_rebase,
        }
        style = next((name for name, fits in styles.items() if fits), repo.default_merge_style)
        title, _, rest = message.partition("\n")
        words = {"MergeTitleField": title, "MergeMessageField": rest.strip()} if style == "squash" else {}
        asked = {"Do": style, "head_commit_id": pull.head, **words}
        reply = self.api.send("POST", f"pulls/{pull.number}/merge", asked, expect=(403, 405, 409))
        after = self.pull(pull.number)
        if after.head != pull.head:
            return MergeAnswer("head_moved")
        if after.state == "merged":
            return MergeAnswer("merged", after.merge_commit)
        return MergeAnswer("refused", why=reply.complaint)

    def checks(self, commit: str) -> list[Check]:
        latest: dict[str, _Status] = {}
        for status in self.api.pages(f"commits/{commit}/statuses", _Status, sort="highestindex"):
            if status.context not in latest or status.id > latest[status.context].id:
                latest[status.context] = status
        return [
            Check(
                name=name,
                state=_ACTIONS_STATES.get(status.description) or _STATES.get(status.status, "pending"),
                id=str(status.id),
                url=self._absolute(status.target_url),
                summary=status.description,
                commit=commit,
            )
            for name, status in sorted(latest.items())
        ]

    def _absolute(self, url: str) -> str:
        return str(self.api.address.copy_with(raw_path=b"/")) + url[1:] if url.startswith("/") else url

    def log(self, check: Check) -> str:
        page = re.search(r"/actions/runs/\d+/jobs/\d+$", check.url)
        job = self._job(check, page[0]) if page else None
        text = self.api.tail(f"actions/jobs/{job}/logs") if job else None
        return without_times(text) if text else self._in_place_of_log(check)

    def _lists_jobs(self) -> bool:
        return self.api.look_up("actions/jobs", Said, limit=1) is not None

    def _job(self, check: Check, page: str) -> int | None:
        """The numbers in a job's address are not the ids that the API knows it by."""
        if not self._lists_jobs():
            return None
        for run in self.api.pages("actions/runs", _Run, "workflow_runs", head_sha=check.commit):
            for job in self.api.pages(f"actions/runs/{run.id}/jobs", _Run, "jobs"):
                if job.html_url.endswith(page):
                    return job.id
        return None

    def remarks(self, number: int) -> list[Remark]:
        can_write = self._rights()

        def remark(name: str, said: _Comment | _Review, at: datetime) -> Remark:
            mark, text = self._split(said.author, said.body)
            return Remark(f"{name}-{said.id}", "comment", said.author, can_write(said.author), text, at, mark)

        found = [remark("comment", each, each.created_at) for each in self._listed_comments(number)]
        reviews = list(self.api.pages(f"pulls/{number}/reviews", _Review))
        superseded = self._superseded(number, reviews)
        for review in reviews:
            if review.state not in ("APPROVED", "REQUEST_CHANGES", "COMMENT"):
                continue
            whole = replace(
                remark("review", review, review.submitted_at),
                kind="review",
                verdict=_VERDICTS.get(review.state),
                commit=review.commit_id or None,
                resolved=review.dismissed and review.id not in superseded,
            )
            found += [whole] if whole.text or whole.verdict or whole.mark else []
            path = f"pulls/{number}/reviews/{review.id}/comments"
            for line in self.api.get(path, list[_LineComment]) if review.comments_count else ():
                found.append(
                    replace(
                        remark("line", line, line.created_at),
                        kind="line",
                        review=whole.id,
                        # A thread is all that is said of one line. Lines of the old file count downward.
                        thread=f"{line.position or -line.original_position}:{line.path}",
                        path=line.path,
                        line=line.position or line.original_position,
                        hunk=line.diff_hunk,
                        commit=whole.commit,
                        resolved=bool(line.resolver),
                    )
                )
        return sorted(found, key=lambda each: each.at)

    def _superseded(self, number: int, reviews: list[_Review]) -> set[int]:
        """Gitea calls a review dismissed once its author gives another verdict, though its comments still stand."""
        judged = sorted((each for each in reviews if each.state in _VERDICTS), key=lambda each: each.id)
        latest = {each.author: each for each in judged}
        found = {each.id for each in judged if each.dismissed and not latest[each.author].dismissed}
        events = self._timeline(number) if found else []
        return found - {event.review_id for event in events if event.type == "dismiss_review"}

    def _timeline(self, number: int) -> list[_Event]:
        return self.api.get(f"issues/{number}/timeline", _Timeline).root or []

    def _reply_in_thread(self, number: int, to: Remark, body: str) -> None:
        line = int((to.thread or "").partition(":")[0])
        comment = {"path": to.path, "body": body, "new_position" if line > 0 else "old_position": abs(line)}
        review = {"event": "COMMENT", "commit_id": to.commit or "", "comments": [comment]}
        self.api.send("POST", f"pulls/{number}/reviews", review)

    def _listed_comments(self, number: int) -> list[_Comment]:
        return self.api.get(f"issues/{number}/comments", list[_Comment])

    def _comments(self, on: Subject, number: int) -> Iterator[tuple[str, str, str]]:
        return (
            (f"issues/comments/{each.id}", each.author, each.body) for each in self._listed_comments(number)
        )

    def _write_comment(self, on: Subject, number: int, path: str | None, body: str) -> None:
        self.api.send("PATCH" if path else "POST", path or f"issues/{number}/comments", {"body": body})

    def labelled_issues(self, label: str) -> list[Issue]:
        # Asked for a label that does not exist, Gitea lists every issue.
        pages = self.api.pages("issues", _Issue, state="open", type="issues", labels=label)
        return [
            Issue(
                each.number,
                each.html_url,
                each.title,
                each.body,
                each.author,
                each.created_at,
                each.updated_at,
            )
            for each in sorted(pages, key=lambda each: each.number)
            if any(own.name.casefold() == label.casefold() for own in each.labels or ())
        ]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        known = self._timeline(issue.number)
        changes = [
            e for e in known if e.type == "label" and e.label and e.label.name.casefold() == label.casefold()
        ]
        # The body of the event is "1" if the label was given, and empty if it was taken away.
        if not changes or not (given := changes[-1]).body:
            return None
        can_write = self._rights()
        later = [event for event in known if event.id > given.id]
        changed = can_write(given.author) and (
            any(event.type == "change_title" for event in later)
            or self._body_changed(issue, given, later, trusted=can_write(issue.author))
        )
        return Labelling(str(given.id), given.author, can_write(given.author), given.created_at, changed)

    def _body_changed(self, issue: Issue, given: _Event, later: list[_Event], *, trusted: bool) -> bool:
        """The API shows no edits of a body. Only its author and the repo's writers can make one."""
        page = httpx.URL(f"{self.api.address.copy_with(raw_path=b'/')}{urlsplit(issue.url).path[1:]}")
        if history := self.api.public(httpx.URL(f"{page}/content-history/list?comment_id=0"), _History):
            # The oldest entry is the text as it was first written.
            edits = [re.findall(r'datetime="([^"]+)"', entry.name) for entry in (history.results or [])[:-1]]
            if all(edits):
                return any(
                    is_after(datetime.fromisoformat(at[-1]), given.created_at, trusted) for at in edits
                )
        # Any activity moves `updated`. An outsider could hide an edit behind a comment, so nothing excuses theirs.
        explained = [given.created_at, *(event.updated_at for event in later if trusted)]
        return issue.updated > max(explained)
