"""GitHub and GitHub Enterprise. Tested against a stand-in that follows its OpenAPI description, not against GitHub."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

import httpx

from treeyard.forges.adapter import NOT_READY, Adapter, is_after, segment, without_times
from treeyard.forges.api import Api, Dialect, Said
from treeyard.forges.faults import Gone, Refused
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

_HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
_CREATIONS_AN_HOUR = 450
"""GitHub allows 500."""
_STATES: dict[str | None, CheckState] = {
    "success": "passed",
    "neutral": "passed",
    "skipped": "skipped",
    "failure": "failed",
    "error": "failed",
    "timed_out": "failed",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "startup_failure": "cancelled",
}
_MERGEABILITY: dict[str, Mergeability] = {
    "clean": "ready",
    "has_hooks": "ready",
    "unstable": "ready",  # Only checks that are not required have yet to pass.
    "dirty": "conflict",
    "behind": "behind",
    "blocked": "blocked",
    "draft": "blocked",
}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes_requested"}
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""
_QUEUED = MergeAnswer("refused", why="It was put in the merge queue.")


class _User(Said):
    login: str = ""


class _Authored(Said):
    user: _User | None = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""


class _Repo(Said):
    name: str
    owner: _User
    private: bool
    default_branch: str
    permissions: dict[str, bool] = {}
    allow_squash_merge: bool = True
    allow_merge_commit: bool = True
    allow_rebase_merge: bool = True


class _Id(Said):
    id: int


class _Side(Said):
    ref: str
    sha: str
    repo: _Id | None


class _Pull(_Authored):
    number: int
    html_url: str
    state: str
    merged_at: datetime | None
    merge_commit_sha: str | None = None
    updated_at: datetime
    draft: bool = False
    mergeable_state: str = "unknown"
    head: _Side
    base: _Side

    @property
    def own(self) -> bool:
        return self.head.repo == self.base.repo

    def value(self) -> PullRequest:
        return PullRequest(
            number=self.number,
            url=self.html_url,
            state="merged" if self.merged_at else "open" if self.state == "open" else "closed",
            branch=self.head.ref,
            base=self.base.ref,
            head=self.head.sha,
            updated=self.updated_at,
            draft=self.draft,
            mergeability=_MERGEABILITY.get(self.mergeable_state, "unknown"),
            # Before the merge, it names a trial.
            merge_commit=self.merge_commit_sha if self.merged_at else None,
            opened_by=self.author,
        )


class _Merged(Said):
    sha: str


class _Output(Said):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _Run(_Id):
    """A check run, or a job of Actions, which has the id of its check run."""

    name: str
    status: str
    conclusion: str | None
    html_url: str | None
    output: _Output = _Output()


class _Status(_Id):
    context: str
    state: str
    description: str | None
    target_url: str | None


class _Annotation(Said):
    path: str
    start_line: int
    message: str | None


class _Comment(_Authored):
    id: int
    body: str | None = None
    created_at: datetime


class _LineComment(_Comment):
    pull_request_review_id: int | None
    in_reply_to_id: int | None = None
    path: str
    original_line: int | None = None
    diff_hunk: str
    original_commit_id: str


class _Review(_Authored):
    id: int
    state: str
    body: str | None
    commit_id: str | None
    submitted_at: datetime | None = None


class _Label(Said):
    name: str


class _Issue(_Authored):
    number: int
    html_url: str
    title: str
    body: str | None = None
    created_at: datetime
    updated_at: datetime
    pull_request: Said | None = None


class _Event(_Id):
    event: str
    actor: _User | None
    created_at: datetime
    label: _Label | None = None


class _Permission(Said):
    permission: str


class _Required(Said):
    contexts: list[str] = []
    enforcement_level: str = ""


class _Classic(Said):
    enabled: bool = False
    required_status_checks: _Required = _Required()


class _Branch(Said):
    protected: bool
    protection: _Classic = _Classic()


class _Context(Said):
    context: str


class _Parameters(Said):
    required_status_checks: list[_Context] = []
    required_approving_review_count: int = 0
    allowed_merge_methods: list[str] | None = None


class _Rule(Said):
    type: str
    ruleset_id: int = 0
    parameters: _Parameters = _Parameters()


class _Ruleset(Said):
    current_user_can_bypass: str = "never"


class _Graph(Said):
    """As much of a GraphQL reply as any of the queries asks for, at any depth."""

    data: "_Graph | None" = None
    repository: "_Graph | None" = None
    issue: "_Graph | None" = None
    viewer: _User | None = None
    lastEditedAt: datetime | None = None
    errors: list[dict[str, object]] = []


class GitHub(Adapter):
    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._reads_checks = True
        self._queued: set[tuple[int, str]] = set()

    @staticmethod
    def dialect(project: str, write_gap: float) -> Dialect:
        return Dialect(
            f"/repos/{project}", _HEADERS, ("per_page", 100), WriteLimits(write_gap, _CREATIONS_AN_HOUR)
        )

    def _query(self, query: str, **variables: str | int) -> _Graph:
        url = httpx.URL(f"{str(self.api.address).removesuffix('/v3')}/graphql")
        said = self.api.ask(url, {"query": query, "variables": variables}, _Graph)
        if said.errors or not said.data:
            problems = " ".join(str(error.get("message")) for error in said.errors)[:500]
            raise self.api.refusal(422, f"{url} refused a query: {problems}")
        return said.data

    def _who_am_i(self) -> str:
        # The token of an app has no user.
        user = self.api.look_up("/user", _User) or self._query("query { viewer { login } }").viewer
        return user.login if user else ""

    def account(self) -> Account:
        repo, headers = self.api.get_with_headers("", _Repo)
        lacks, doubts, tip = [], [], f"commits/{segment(repo.default_branch)}"
        if "x-oauth-scopes" in headers:
            scopes = headers["x-oauth-scopes"].replace(",", " ").split()
            if "repo" not in scopes and (repo.private or "public_repo" not in scopes):
                lacks.append("It lacks the scope repo.")
            if "workflow" not in scopes:
                doubts.append(
                    "Without the scope workflow, the token cannot push a change to .github/workflows."
                )
        else:
            for right, path in {"Pull requests": "pulls", "Issues": "issues"}.items():
                if self.api.look_up(path, list[Said], per_page=1) is None:
                    lacks.append(f'It lacks the permission "{right}".')
            for right, path in {"Commit statuses": f"{tip}/status", "Actions": "actions/runs"}.items():
                if self.api.look_up(path, Said, per_page=1) is None:
                    lacks.append(f'It lacks the permission "{right}".')
            if self.api.look_up(f"{tip}/check-runs", Said, per_page=1) is None:
                doubts.append(
                    "The token sees the checks of Actions and commit statuses, but not the check runs of other apps. "
                    "If you need those, use a classic token."
                )
        # For an app, GitHub shows every right as false.
        can_write = repo.permissions.get("push", False) or self.user.endswith("[bot]")
        expires = headers.get("github-authentication-token-expiration", "")[:10] or None
        return Account(self.user, can_write, repo.default_branch, tuple(lacks), expires, tuple(doubts))

    def _rules(self, branch: str) -> list[_Rule]:
        try:
            return list(self.api.pages(f"rules/branches/{segment(branch)}", _Rule))
        except Refused:
            return []  # An older server, or a plan without rulesets.

    def protection(self, branch: str) -> Protection:
        found, rules = self.api.get(f"branches/{quote(branch)}", _Branch), self._rules(branch)
        classic = found.protection.required_status_checks
        checks = [] if classic.enforcement_level == "off" else classic.contexts
        checks = checks + [each.context for rule in rules for each in rule.parameters.required_status_checks]
        barred = any(
            (self.api.look_up(f"rulesets/{ruleset}", _Ruleset) or _Ruleset()).current_user_can_bypass
            not in ("always", "exempt")
            for ruleset in {
                rule.ruleset_id for rule in rules if rule.type in ("pull_request", "update", "merge_queue")
            }
        )
        return Protection(
            protected=found.protected or bool(rules),
            required_checks=tuple(dict.fromkeys(checks)),
            approvals=max((rule.parameters.required_approving_review_count for rule in rules), default=0),
            # Only an administrator may read the rest of a classic protection.
            can_push=False if barred else None if found.protection.enabled else True,
            signed_commits=any(rule.type == "required_signatures" for rule in rules),
        )

    def _can_write(self, user: str) -> bool:
        try:
            return self.api.get(f"collaborators/{segment(user)}/permission", _Permission).permission in (
                "admin",
                "write",
            )
        except Gone:
            return False

    def open_pulls(self) -> list[PullRequest]:
        pages = self.api.pages("pulls", _Pull, state="open", sort="created", direction="asc")
        return [each.value() for each in pages if each.own]

    def pull(self, number: int) -> PullRequest:
        return self.api.get(f"pulls/{number}", _Pull).value()

    def find_pull(self, branch: str, base: str) -> PullRequest | None:
        head = f"{self.api.get('', _Repo).owner.login}:{branch}"
        pages = self.api.pages("pulls", _Pull, state="all", head=head, base=base)
        found = [each.value() for each in pages if each.own and each.head.ref == branch]
        return max(found, key=lambda each: (each.state == "open", each.number), default=None)

    def _create_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        reply = self.api.send("POST", "pulls", {"head": branch, "base": base, "title": title, "body": body})
        return self.api.read(reply, _Pull).value()

    def _edit_pull(self, number: int, title: str, body: str) -> None:
        self.api.send("PATCH", f"pulls/{number}", {"title": title, "body": body})

    def _close_pull(self, number: int) -> None:
        self.api.send("PATCH", f"pulls/{number}", {"state": "closed"})

    def _merge(self, pull: PullRequest, squash: bool, message: str) -> MergeAnswer:
        # GitHub lets an administrator's token merge against the rules, without asking.
        if pull.mergeability != "ready":
            return MergeAnswer("refused", why=NOT_READY[pull.mergeability])
        repo, rules = self.api.get("", _Repo), self._rules(pull.base)
        if any(rule.type == "merge_queue" for rule in rules):
            return self._enqueue(pull)
        linear = any(rule.type == "required_linear_history" for rule in rules)
        allowed = {
            "squash": repo.allow_squash_merge,
            "merge": repo.allow_merge_commit and not linear,
            "rebase": repo.allow_rebase_merge,
        }
        methods = [
            method
            for method in (("squash", "rebase", "merge") if squash else ("merge", "rebase", "squash"))
            if allowed[method]
            and all(method in (rule.parameters.allowed_merge_methods or [method]) for rule in rules)
        ] or ["squash"]
        title, _, rest = message.partition("\n")
        words = {"commit_title": title, "commit_message": rest.strip()} if methods[0] == "squash" else {}
        asked = {"sha": pull.head, "merge_method": methods[0], **words}
        reply = self.api.send("PUT", f"pulls/{pull.number}/merge", asked, expect=(405, 409, 422))
        if reply.status == 200:
            return MergeAnswer("merged", self.api.read(reply, _Merged).sha)
        if "merge queue" in reply.complaint:
            return self._enqueue(pull)
        return (
            MergeAnswer("head_moved") if reply.status == 409 else MergeAnswer("refused", why=reply.complaint)
        )

    def _enqueue(self, pull: PullRequest) -> MergeAnswer:
        """Once for each head: one that the queue throws out would otherwise go round for ever."""
        if (pull.number, pull.head) not in self._queued:
            asked = {"sha": pull.head, "merge_action": "merge_queue"}
            self.api.send("PUT", f"pulls/{pull.number}/merge-async", asked, expect=(409,))
            self._queued.add((pull.number, pull.head))
        return _QUEUED

    def checks(self, commit: str) -> list[Check]:
        runs = self._runs(commit)
        found = [
            Check(
                name=run.name,
                state=_STATES.get(run.conclusion, "pending") if run.status == "completed" else "pending",
                id=f"run-{run.id}",
                url=run.html_url or "",
                summary="\n".join(filter(None, [run.output.title, run.output.summary, run.output.text])),
                commit=commit,
            )
            for run in runs
            # A run that gave way to a later one stays in the list.
            if run.conclusion != "cancelled"
            or not any(other.name == run.name and other.id > run.id for other in runs)
        ]
        for status in self.api.pages(f"commits/{commit}/status", _Status, "statuses"):
            state, about = (
                _STATES.get(status.state, "pending"),
                (status.target_url or "", status.description or ""),
            )
            found.append(Check(status.context, state, f"status-{status.id}", *about, commit=commit))
        return sorted(found, key=lambda check: check.name)

    def _runs(self, commit: str) -> list[_Run]:
        try:
            if self._reads_checks:
                return list(self.api.pages(f"commits/{commit}/check-runs", _Run, "check_runs"))
        except Refused as refusal:
            if refusal.status != 403 or "not accessible" not in refusal.message:
                raise
            # A fine-grained token may have no way to check runs. It can still see those of Actions.
            self._reads_checks = False
        workflows = self.api.pages("actions/runs", _Id, "workflow_runs", head_sha=commit)
        return [
            job for run in workflows for job in self.api.pages(f"actions/runs/{run.id}/jobs", _Run, "jobs")
        ]

    def log(self, check: Check) -> str:
        job = re.search(r"/actions/runs/\d+/job/(\d+)", check.url)
        if job and (text := self.api.tail(f"actions/jobs/{job[1]}/logs")):
            # The steps that tidy up follow the failure, and would push it out of an excerpt.
            before, error, after = without_times(text).rpartition("##[error]")
            return before + error + after.partition("\n")[0] if error else after
        kind, _, number = check.id.partition("-")
        path = f"check-runs/{number}/annotations"
        notes = self.api.look_up(path, list[_Annotation], per_page=100) if kind == "run" else None
        lines = [f"{note.path}:{note.start_line}: {note.message}" for note in notes or ()]
        return "\n".join([*lines, self._in_place_of_log(check)])

    def remarks(self, number: int) -> list[Remark]:
        can_write = self._rights()

        def remark(name: str, said: _Comment | _Review, at: datetime) -> Remark:
            mark, text = self._split(said.author, said.body)
            return Remark(f"{name}-{said.id}", "comment", said.author, can_write(said.author), text, at, mark)

        found = [remark("comment", each, each.created_at) for each in self._listed_comments(number)]
        reviews = {
            review.id: replace(
                remark("review", review, review.submitted_at),
                kind="review",
                verdict=_VERDICTS.get(review.state),
                commit=review.commit_id,
                resolved=review.state == "DISMISSED",
            )
            for review in self.api.pages(f"pulls/{number}/reviews", _Review)
            if review.submitted_at and review.state != "PENDING"
        }
        found += [review for review in reviews.values() if review.text or review.verdict or review.resolved]
        for line in self.api.pages(f"pulls/{number}/comments", _LineComment):
            review = reviews.get(line.pull_request_review_id or 0)
            # Otherwise its review is a draft, or was submitted just now and will be read whole next time.
            if review or not line.pull_request_review_id:
                found.append(
                    replace(
                        remark("line", line, max(line.created_at, review.at) if review else line.created_at),
                        kind="line",
                        review=review.id if review else None,
                        thread=str(line.in_reply_to_id or line.id),
                        path=line.path,
                        line=line.original_line,
                        hunk=line.diff_hunk,
                        commit=line.original_commit_id,
                        resolved=bool(review and review.resolved),
                    )
                )
        return sorted(found, key=lambda each: each.at)

    def _reply_in_thread(self, number: int, to: Remark, body: str) -> None:
        self.api.send("POST", f"pulls/{number}/comments/{to.thread}/replies", {"body": body})

    def _listed_comments(self, number: int) -> Iterator[_Comment]:
        return self.api.pages(f"issues/{number}/comments", _Comment)

    def _comments(self, on: Subject, number: int) -> Iterator[tuple[str, str, str]]:
        return (
            (f"issues/comments/{each.id}", each.author, each.body or "")
            for each in self._listed_comments(number)
        )

    def _write_comment(self, on: Subject, number: int, path: str | None, body: str) -> None:
        self.api.send("PATCH" if path else "POST", path or f"issues/{number}/comments", {"body": body})

    def labelled_issues(self, label: str) -> list[Issue]:
        pages = self.api.pages("issues", _Issue, state="open", labels=label, sort="created", direction="asc")
        return [
            Issue(
                each.number,
                each.html_url,
                each.title,
                each.body or "",
                each.author,
                each.created_at,
                each.updated_at,
            )
            for each in pages
            if each.pull_request is None
        ]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = sorted(self.api.pages(f"issues/{issue.number}/events", _Event), key=lambda event: event.id)
        changes = [
            event for event in events if event.label and event.label.name.casefold() == label.casefold()
        ]
        if not changes or (given := changes[-1]).event != "labeled":
            return None
        by, can_write = given.actor.login if given.actor else "", self._rights()
        if not can_write(by):
            return Labelling(str(given.id), by, False, given.created_at, False)
        renamed = any(event.event == "renamed" and event.id > given.id for event in events)
        edited = self._last_edit(issue.number)
        changed = renamed or bool(edited and is_after(edited, given.created_at, can_write(issue.author)))
        return Labelling(str(given.id), by, True, given.created_at, changed)

    def _last_edit(self, number: int) -> datetime | None:
        """REST does not show edits of a body."""
        repo = self.api.get("", _Repo)
        found = self._query(_LAST_EDIT, owner=repo.owner.login, name=repo.name, number=number).repository
        if not (found and found.issue):
            raise self.api.refusal(404, f"There is no issue {number}.")
        return found.issue.lastEditedAt
