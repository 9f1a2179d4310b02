"""A stand-in for GitLab, written from its docs and source."""

import re
from datetime import timedelta

from tests.forges.front import Response
from tests.forges.site import BOT, OUTSIDER
from tests.forges.stand_in import USERS, Refusal, StandIn, now, route
from tests.support.repos import git

PROJECT = "/projects/group%2Fteam%2Fapp"
_STATES = {"open": "opened", "closed": "closed", "merged": "merged"}
_JOBS = {
    "pending": "running",
    "passed": "success",
    "failed": "failed",
    "skipped": "skipped",
    "cancelled": "canceled",
}
_OBSTACLES = {
    None: "mergeable",
    "unknown": "checking",
    "conflict": "conflict",
    "behind": "need_rebase",
    "checks": "ci_must_pass",
    "changes": "requested_changes",
    "approvals": "not_approved",
}
_SYSTEM_NOTES = {
    "approved": "approved this merge request",
    "unapproved": "unapproved this merge request",
    "changes_requested": "requested changes",
    "title": '<p>changed title from <code class="idiff">a</code> to <code class="idiff">b</code></p>',
    "body": "changed the description",
}


def _time(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _user(name):
    return {"id": USERS[name], "username": name}


class GitLabSite(StandIn):
    """`settings` are the project's. `merge_pipelines` maps a merge request's number to its trial merge."""

    kind, api_path, project = "gitlab", "/api/v4", "group/team/app"
    unauthorized = {"message": "401 Unauthorized"}
    refusals = {
        "direct": "GitLab: You are not allowed to push code to protected branches on this project.",
        "force": "GitLab: You are not allowed to force push code to a protected branch on this project.",
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.settings, self.merge_pipelines, self.may_merge, self.train = {}, {}, True, []

    def _sent(self, pattern, request, response):
        for text in (request.json.get("body"), request.json.get("description")):
            assert not re.search(r"(?m)^/[a-z_]+( |$)", text or ""), f"a quick action would run: {text}"
        return response

    def _touch(self, item, note):
        """A comment moves `updated_at` at most once a minute."""
        if note.kind not in ("comment", "line", "review") or now() - item.updated > timedelta(minutes=1):
            item.updated = now()

    @route("GET", "/user")
    def get_user(self, request):
        return _user(BOT)

    @route("GET", "/personal_access_tokens/self")
    def get_token(self, request):
        return {"scopes": ["api"], "expires_at": None}

    @route("GET", PROJECT)
    def get_project(self, request):
        return {"id": 1, "default_branch": "main", "squash_option": "default_off", **self.settings}

    @route("GET", PROJECT + "/members/all/{user}")
    def get_member(self, request, user):
        return {
            "id": int(user),
            "state": "active",
            "access_level": 20 if int(user) == USERS[OUTSIDER] else 30,
        }

    @route("GET", PROJECT + "/repository/branches/{branch}")
    def get_branch(self, request, branch):
        if branch not in self.tips:
            raise Refusal(404, "404 Branch Not Found")
        rules = self.rules.get(branch)
        return {"name": branch, "protected": bool(rules), "can_push": not rules or rules.pushes}

    @route("GET", PROJECT + "/approval_rules")
    def list_approval_rules(self, request):
        return [
            {"approvals_required": rules.approvals, "protected_branches": [{"name": branch}]}
            for branch, rules in self.rules.items()
        ]

    @route("GET", PROJECT + "/push_rule")
    def get_push_rule(self, request):
        return Response(200, None)

    # Merge requests

    def _request(self, pull):
        return {
            "iid": pull.number,
            "web_url": f"{self.front.url}/{self.project}/-/merge_requests/{pull.number}",
            "state": _STATES[pull.state],
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 2 if pull.fork else 1,
            "target_project_id": 1,
            "sha": pull.head,
            "merge_commit_sha": pull.merge_commit,
            "updated_at": _time(pull.updated),
            "user_notes_count": sum(
                not note["system"] for each in pull.notes for note in self._notes_of(each)
            ),
            "draft": bool(re.match(r"(?i)\W?draft\W", pull.title)),
            "detailed_merge_status": "unchecked" if pull.state == "open" else "not_open",
        }

    @route("GET", PROJECT + "/merge_requests")
    def list_requests(self, request):
        query = request.query
        found = [
            self._request(pull)
            for pull in self._pulls({"opened": "open", "all": None}[query.get("state", "all")])
            if query.get("source_branch") in (None, pull.branch)
            and query.get("target_branch") in (None, pull.base)
        ]
        return self._page(request, found if query.get("sort") == "asc" else found[::-1])

    @route("POST", PROJECT + "/merge_requests")
    def create_request(self, request):
        asked = request.json
        branch, base = asked["source_branch"], asked["target_branch"]
        if any((pull.branch, pull.base, pull.fork) == (branch, base, False) for pull in self._pulls("open")):
            raise Refusal(409, ["Another open merge request already exists for this source branch"])
        if branch not in self.tips:
            raise Refusal(400, {"source_branch": ["does not exist"]})
        return self._request(self.add_item(BOT, asked["title"], asked["description"], branch, base))

    @route("GET", PROJECT + "/merge_requests/{iid}")
    def get_request(self, request, number):
        pull = self._item(number, pull=True)
        status = {"detailed_merge_status": _OBSTACLES[self._obstacle(pull)]} if pull.state == "open" else {}
        return self._request(pull) | status

    @route("PUT", PROJECT + "/merge_requests/{iid}")
    def edit_request(self, request, number):
        pull, asked = self._item(number, pull=True), request.json
        pull.title, pull.body = asked.get("title", pull.title), asked.get("description", pull.body)
        pull.state, pull.updated = "closed" if asked.get("state_event") == "close" else pull.state, now()
        return self._request(pull)

    @route("PUT", PROJECT + "/merge_requests/{iid}/merge")
    def merge_request(self, request, number):
        pull, asked = self._item(number, pull=True), request.json
        if not self.may_merge:
            raise Refusal(401, "401 Unauthorized")
        if pull.state != "open" or self._obstacle(pull):
            raise Refusal(405, "405 Method Not Allowed")
        if asked["sha"] != pull.head:
            raise Refusal(409, f"SHA does not match HEAD of source branch: {pull.head}")
        if asked.get("auto_merge") and self.settings.get("merge_trains_enabled"):
            self.train.append((pull.number, pull.head))
        else:
            self._merge(pull, "squash" if asked["squash"] else "merge", asked.get("squash_commit_message"))
        return self._request(pull)

    def _notes_of(self, note):
        """A review is a comment and a note of GitLab's own. Labels are not among the notes."""
        said = {"id": note.id, "author": _user(note.author), "created_at": _time(note.at), "system": False}
        if note.kind == "line":
            place = {
                "new_path": note.path,
                "old_path": note.path,
                "new_line": note.line,
                "head_sha": note.commit,
            }
            said |= {"position": place, "resolvable": True, "resolved": False}
        found = (
            [said | {"body": note.text}] if note.text and note.kind in ("comment", "line", "review") else []
        )
        if words := _SYSTEM_NOTES.get(note.verdict or note.kind):
            found.append(said | {"id": note.id + 1_000_000, "body": words, "system": True})
        return found

    @route("GET", PROJECT + "/merge_requests/{iid}/discussions")
    def list_discussions(self, request, number):
        found = {}
        for note in self._item(number, pull=True).notes:
            for said in self._notes_of(note):
                name = f"{note.thread or said['id']:040x}"
                found.setdefault(name, {"id": name, "individual_note": note.kind != "line", "notes": []})
                found[name]["notes"].append(said)
        return self._page(request, list(found.values()))

    @route("POST", PROJECT + "/merge_requests/{iid}/discussions/{discussion}/notes")
    def reply(self, request, number, discussion):
        pull, first = self._find_note(int(discussion, 16))
        place = {"path": first.path, "line": first.line, "commit": first.commit}
        return self._notes_of(self._note(pull, BOT, request.json["body"], "line", thread=first.id, **place))[
            0
        ]

    # Notes on either

    def _subject(self, kind, number):
        return self._item(number, pull={"issues": False, "merge_requests": True}[kind])

    @route("GET", PROJECT + "/{kind}/{iid}/notes")
    def list_notes(self, request, kind, number):
        found = [said for note in self._subject(kind, number).notes for said in self._notes_of(note)]
        return self._page(request, found if request.query.get("sort") == "asc" else found[::-1])

    @route("POST", PROJECT + "/{kind}/{iid}/notes")
    def add_note(self, request, kind, number):
        return self._notes_of(self._note(self._subject(kind, number), BOT, request.json["body"]))[0]

    @route("PUT", PROJECT + "/{kind}/{iid}/notes/{note}")
    def edit_note(self, request, kind, number, note):
        item, found = self._find_note(note)
        assert item is self._subject(kind, number)
        found.text = request.json["body"]
        return self._notes_of(found)[0]

    @route("DELETE", PROJECT + "/{kind}/{iid}/notes/{note}")
    def delete_note(self, request, kind, number, note):
        self._subject(kind, number).notes.remove(self._find_note(note)[1])
        return Response(204)

    # Issues

    @route("GET", PROJECT + "/issues")
    def list_issues(self, request):
        found = [
            {
                "iid": item.number,
                "web_url": f"{self.front.url}/{self.project}/-/issues/{item.number}",
                "title": item.title,
                "description": item.body or None,
                "author": _user(item.author),
                "created_at": _time(item.created),
                "updated_at": _time(item.updated),
                "confidential": "confidential" in item.labels,
            }
            for item in self.items.values()
            if not item.branch and item.state == "open" and request.query["labels"] in item.labels
        ]
        return self._page(request, found)

    @route("GET", PROJECT + "/issues/{iid}/resource_label_events")
    def list_label_events(self, request, number):
        events = [
            {
                "id": note.id,
                "user": _user(note.author),
                "created_at": _time(note.at),
                "label": {"name": note.text},
                "action": "add" if note.kind == "labeled" else "remove",
            }
            for note in self._item(number, pull=False).of_kind("labeled", "unlabeled")
        ]
        return self._page(request, events)

    # Pipelines

    @route("GET", PROJECT + "/repository/commits/{sha}/statuses")
    def list_statuses(self, request, commit):
        jobs = [
            {
                "id": job.id,
                "sha": commit,
                "name": job.name,
                "status": _JOBS[job.state],
                "allow_failure": False,
            }
            for job in self._latest_jobs(commit)
        ]
        return self._page(request, jobs)

    @route("GET", PROJECT + "/merge_requests/{iid}/pipelines")
    def list_pipelines(self, request, number):
        trial = self.merge_pipelines.get(int(number))
        return [{"id": 1, "sha": trial, "ref": f"refs/merge-requests/{number}/merge"}] if trial else []

    @route("GET", PROJECT + "/repository/commits/{sha}")
    def get_commit(self, request, commit):
        return {"id": commit, "parent_ids": git(self.bare, "rev-parse", f"{commit}^@").split()}

    @route("GET", PROJECT + "/jobs/{job}/trace")
    def get_trace(self, request, number):
        [job] = [job for job in self.jobs if job.id == int(number)]
        trace = f"section_start:1700000000:step_script\r\x1b[0K{job.log}\nsection_end:1700000001:step_script\r\x1b[0K"
        return Response(200, trace.encode(), {"content-type": "text/plain"})
