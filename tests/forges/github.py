"""A stand-in for GitHub. Each request and reply is checked against GitHub's OpenAPI description."""

import re
import time

from tests.forges import openapi
from tests.forges.front import Front, Response
from tests.forges.site import BOT, OUTSIDER
from tests.forges.stand_in import USERS, Refusal, StandIn, now, route

REPO = "/repos/team/app"
QUOTA = 5000
_CONCLUSIONS = {"passed": "success", "failed": "failure", "skipped": "skipped", "cancelled": "cancelled"}
_STATES = {None: "clean", "unknown": "unknown", "conflict": "dirty", "behind": "behind"}
_REVIEWS = {
    None: "COMMENTED",
    "approved": "APPROVED",
    "changes_requested": "CHANGES_REQUESTED",
    "draft": "PENDING",
    "dismissed": "DISMISSED",
}


def _time(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _user(name):
    return {"login": name, "id": USERS[name]}


class GitHubSite(StandIn):
    """The bot's token is a classic one, or as a test's `token_kind` says: "fine-grained" or "app"."""

    kind, api_path = "github", "/api/v3"
    unauthorized = {"message": "Bad credentials", "documentation_url": "https://docs.github.com/rest"}
    refusals = {
        "direct": "error: GH013: Repository rule violations found. Changes must be made through a pull request.",
        "checks": "error: GH013: Repository rule violations found. A required status check is expected.",
        "force": "error: GH013: Repository rule violations found. Cannot force-push to this branch.",
    }

    def __init__(self, folder):
        openapi.description()
        super().__init__(folder)
        self.spent, self.resets_at = 0, int(time.time()) + 3600
        self.token_kind, self.merge_queue, self.statuses = "classic", None, []
        self.log_store = Front(self._serve_log)
        self.stack.callback(self.log_store.close)

    def _limit_reply(self, seconds):
        quota = {"limit": QUOTA, "remaining": 0, "reset": int(time.time()) + seconds}
        headers = {f"x-ratelimit-{name}": value for name, value in quota.items()}
        return Response(403, {"message": "API rate limit exceeded for user ID 1."}, headers)

    def _sent(self, pattern, request, response):
        if pattern == "/api/graphql":
            return response
        operation = openapi.operation(
            request.method, pattern.replace(REPO, "/repos/{owner}/{repo}").replace("*", "")
        )
        operation.check_request(request.query, request.json)
        response.body = operation.reply(response.status, response.body)
        self.spent += response.status != 304
        if self.spent > QUOTA:
            return self._limit_reply(self.resets_at - int(time.time()))
        quota = {"limit": QUOTA, "remaining": QUOTA - self.spent, "reset": self.resets_at, "resource": "core"}
        response.headers |= {f"x-ratelimit-{name}": value for name, value in quota.items()}
        response.headers |= {"x-oauth-scopes": "repo, workflow"} if self.token_kind == "classic" else {}
        return response

    @route("GET", "/user")
    def get_user(self, request):
        if self.token_kind == "app":
            raise Refusal(403, "Resource not accessible by integration")
        return _user(BOT)

    @route("POST", "/api/graphql")
    def graphql(self, request):
        query, variables = re.sub(r"\s+", " ", request.json["query"]), request.json["variables"]
        if query == "query { viewer { login } }":
            return Response(200, {"data": {"viewer": {"login": BOT}}})
        assert (
            "{ repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }" in query
        )
        assert (variables["owner"], variables["name"]) == ("team", "app")
        edits = self._item(variables["number"], pull=False).of_kind("body")
        issue = {"lastEditedAt": _time(edits[-1].at) if edits else None}
        return Response(200, {"data": {"repository": {"issue": issue}}})

    @route("GET", REPO)
    def get_repo(self, request):
        rights = {"admin": False, "push": True, "pull": True}
        return {
            "name": "app",
            "owner": {"login": "team"},
            "private": True,
            "default_branch": "main",
            "permissions": rights,
        }

    @route("GET", REPO + "/collaborators/{username}/permission")
    def get_permission(self, request, user):
        return {"permission": "read" if user == OUTSIDER else "write"}

    @route("GET", REPO + "/branches/{branch*}")
    def get_branch(self, request, branch):
        if branch not in self.tips:
            raise Refusal(404, "Branch not found")
        return {"name": branch, "protected": branch in self.rules, "protection": {"enabled": False}}

    @route("GET", REPO + "/rules/branches/{branch}")
    def get_rules(self, request, branch):
        found = [] if self.merge_queue is None else [{"type": "merge_queue"}]
        if rules := self.rules.get(branch):
            found.append({"type": "non_fast_forward"})
            if rules.checks:
                checks = {"required_status_checks": [{"context": name} for name in rules.checks]}
                found.append({"type": "required_status_checks", "parameters": checks})
            if not rules.pushes:
                found.append(
                    {
                        "type": "pull_request",
                        "parameters": {"required_approving_review_count": rules.approvals},
                    }
                )
        return self._page(request, [rule | {"ruleset_id": 7} for rule in found])

    @route("GET", REPO + "/rulesets/{ruleset_id}")
    def get_ruleset(self, request, number):
        return {"current_user_can_bypass": "never"}

    # Pull requests

    def _pull(self, pull, whole=True):
        said = {
            "number": pull.number,
            "html_url": f"{self.front.url}/team/app/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "title": pull.title,
            "body": pull.body or None,
            "user": _user(pull.author),
            "draft": False,
            "updated_at": _time(pull.updated),
            "merged_at": _time(pull.updated) if pull.state == "merged" else None,
            "merge_commit_sha": pull.merge_commit or "f" * 40,
            "head": {"ref": pull.branch, "sha": pull.head, "repo": {"id": 2 if pull.fork else 1}},
            "base": {"ref": pull.base, "sha": self.tips[pull.base], "repo": {"id": 1}},
        }
        if whole:
            said["mergeable_state"] = (
                _STATES.get(self._obstacle(pull), "blocked") if pull.state == "open" else "unknown"
            )
        return said

    @route("GET", REPO + "/pulls")
    def list_pulls(self, request):
        query = request.query
        found = [
            self._pull(pull, whole=False)
            for pull in self._pulls({"open": "open", "all": None}[query.get("state", "open")])
            if query.get("head") in (None, f"team:{pull.branch}") and query.get("base") in (None, pull.base)
        ]
        return self._page(request, found if query.get("direction") == "asc" else found[::-1])

    @route("POST", REPO + "/pulls")
    def create_pull(self, request):
        branch, base = request.json["head"], request.json["base"]
        if any((pull.branch, pull.base, pull.fork) == (branch, base, False) for pull in self._pulls("open")):
            raise Refusal(422, f"A pull request already exists for team:{branch}.")
        if branch not in self.tips or self._contains(base, self.tips[branch]):
            raise Refusal(422, f"No commits between {base} and {branch}")
        return self._pull(self.add_item(BOT, request.json["title"], request.json["body"], branch, base))

    @route("GET", REPO + "/pulls/{pull_number}")
    def get_pull(self, request, number):
        return self._pull(self._item(number, pull=True))

    @route("PATCH", REPO + "/pulls/{pull_number}")
    def edit_pull(self, request, number):
        vars(pull := self._item(number, pull=True)).update(request.json, updated=now())
        return self._pull(pull)

    @route("PUT", REPO + "/pulls/{pull_number}/merge")
    def merge_pull(self, request, number):
        pull, asked = self._item(number, pull=True), request.json
        if asked["sha"] != pull.head:
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        # As for an administrator, whom GitHub does not hold to the rules.
        if pull.state != "open" or not self._trial(pull):
            raise Refusal(405, "Pull Request is not mergeable")
        message = "\n\n".join(filter(None, [asked.get("commit_title"), asked.get("commit_message")]))
        self._merge(pull, asked["merge_method"], message)
        return {"sha": pull.merge_commit, "merged": True}

    @route("PUT", REPO + "/pulls/{pull_number}/merge-async")
    def enqueue_pull(self, request, number):
        self.merge_queue.append((int(number), request.json["sha"]))
        return Response(202, b"{}")

    @route("GET", REPO + "/pulls/{pull_number}/reviews")
    def list_reviews(self, request, number):
        reviews = [
            {
                "id": note.id,
                "user": _user(note.author),
                "body": note.text,
                "state": _REVIEWS[note.verdict],
                "commit_id": note.commit,
            }
            | ({} if note.verdict == "draft" else {"submitted_at": _time(note.at)})
            for note in self._item(number, pull=True).of_kind("review")
        ]
        return self._page(request, reviews)

    def dismiss_last_review(self, number):
        """GitHub changes the review's own state, and keeps no trace of its verdict there."""
        self.items[number].of_kind("review")[-1].verdict = "dismissed"

    def _comment(self, note):
        said = {"id": note.id, "user": _user(note.author), "body": note.text, "created_at": _time(note.at)}
        if note.kind == "line":
            said |= {"pull_request_review_id": note.review, "path": note.path, "original_line": note.line}
            said |= {"original_commit_id": note.commit, "diff_hunk": f"@@ -0,0 +1,{note.line} @@"}
            said |= {"in_reply_to_id": note.thread} if note.thread else {}
        return said

    @route("GET", REPO + "/pulls/{pull_number}/comments")
    def list_line_comments(self, request, number):
        return self._page(
            request, [self._comment(note) for note in self._item(number, pull=True).of_kind("line")]
        )

    @route("POST", REPO + "/pulls/{pull_number}/comments/{comment_id}/replies")
    def reply(self, request, number, comment):
        pull, first = self._find_note(comment)
        assert (first.kind, first.thread) == ("line", None), (
            "only the first comment of a thread takes replies"
        )
        review = self._note(pull, BOT, "", "review", commit=pull.head)
        place = {"path": first.path, "line": first.line, "commit": first.commit}
        return self._comment(
            self._note(pull, BOT, request.json["body"], "line", review=review.id, thread=first.id, **place)
        )

    # Issues

    @route("GET", REPO + "/issues")
    def list_issues(self, request):
        wanted = request.query.get("labels", "").lower()
        found = [
            {
                "number": item.number,
                "html_url": f"{self.front.url}/team/app/issues/{item.number}",
                "title": item.title,
                "body": item.body or None,
                "user": _user(item.author),
                "created_at": _time(item.created),
                "updated_at": _time(item.updated),
                **({"pull_request": {}} if item.branch else {}),
            }
            for item in self.items.values()
            if item.state == "open" and (not wanted or wanted in map(str.lower, item.labels))
        ]
        return self._page(request, found)

    @route("GET", REPO + "/issues/{issue_number}/events")
    def list_events(self, request, number):
        events = [
            {"id": note.id, "actor": _user(note.author), "created_at": _time(note.at)}
            | (
                {"event": "renamed", "rename": {"to": note.text}}
                if note.kind == "title"
                else {"event": note.kind, "label": {"name": note.text}}
            )
            for note in self._item(number).of_kind("labeled", "unlabeled", "title")
        ]
        return self._page(request, events)

    @route("GET", REPO + "/issues/{issue_number}/comments")
    def list_comments(self, request, number):
        return self._page(request, [self._comment(note) for note in self._item(number).of_kind("comment")])

    @route("POST", REPO + "/issues/{issue_number}/comments")
    def add_comment(self, request, number):
        return self._comment(self._note(self._item(number), BOT, request.json["body"]))

    @route("PATCH", REPO + "/issues/comments/{comment_id}")
    def edit_comment(self, request, comment):
        item, note = self._find_note(comment)
        note.text, item.updated = request.json["body"], now()
        return self._comment(note)

    @route("DELETE", REPO + "/issues/comments/{comment_id}")
    def delete_comment(self, request, comment):
        item, note = self._find_note(comment)
        item.notes.remove(note)
        return Response(204)

    # Checks: every one is a job of Actions, in one run for each commit. `statuses` are an outside CI's.

    def _job(self, job):
        return {
            "id": job.id,
            "name": job.name,
            "head_sha": job.commit,
            "status": "in_progress" if job.state == "pending" else "completed",
            "conclusion": _CONCLUSIONS.get(job.state),
            "html_url": f"{self.front.url}/team/app/actions/runs/1/job/{job.id}",
        }

    @route("GET", REPO + "/commits/{ref}/check-runs")
    def list_check_runs(self, request, commit):
        if self.token_kind == "fine-grained":
            raise Refusal(403, "Resource not accessible by personal access token")
        runs = [self._job(job) for job in self._latest_jobs(commit)]
        return self._page(request, runs, lambda page: {"total_count": len(runs), "check_runs": page})

    @route("GET", REPO + "/check-runs/{check_run_id}/annotations")
    def list_annotations(self, request, number):
        return [{"path": "a.txt", "start_line": 2, "message": "Annotated."}]

    @route("GET", REPO + "/commits/{ref}/status")
    def get_status(self, request, commit):
        return self._page(request, self.statuses, lambda page: {"state": "pending", "statuses": page})

    @route("GET", REPO + "/actions/runs")
    def list_runs(self, request):
        runs = [{"id": job.id} for job in self._latest_jobs(request.query.get("head_sha"))[:1]]
        return self._page(request, runs, lambda page: {"workflow_runs": page})

    @route("GET", REPO + "/actions/runs/{run_id}/jobs")
    def list_jobs(self, request, run):
        [commit] = [job.commit for job in self.jobs if job.id == int(run)]
        return self._page(
            request, [self._job(job) for job in self._latest_jobs(commit)], lambda page: {"jobs": page}
        )

    @route("GET", REPO + "/actions/jobs/{job_id}/logs")
    def get_log(self, request, job):
        return Response(302, headers={"location": f"{self.log_store.url}/{job}?signature=x"})

    def _serve_log(self, request):
        if "authorization" in request.headers:
            self._bugs.append("The token was sent to the host that keeps the logs.")
        [job] = [job for job in self.jobs if job.id == int(request.path[1:])]
        lines = [*job.log.splitlines(), "##[error]Process completed with exit code 1.", "Post job cleanup."]
        return Response(
            200, "".join(f"2026-01-31T12:00:00.1234567Z {line}\n" for line in lines).encode("utf-8-sig")
        )
