"""What the stand-ins for GitHub and GitLab share: a real git repo served over HTTP, and what has happened around it."""

import base64
import gzip
import hashlib
import itertools
import json
import os
import re
import secrets
import subprocess
import threading
import traceback
from abc import abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote, urlencode

from tests.forges.front import Front, Response
from tests.forges.site import BOT, MAINTAINER, OUTSIDER, Comment, Pull, Site
from tests.support.repos import GIT_ENV, git, write

USERS = {BOT: 1, MAINTAINER: 2, OUTSIDER: 3}
_PRE_RECEIVE = """#!/bin/sh
test -z "$REFUSAL" || { echo "$REFUSAL" >&2; exit 1; }
while read -r old new ref; do
    case " $PROTECTED " in *" $ref "*)
        git merge-base --is-ancestor "$old" "$new" || { echo "$NO_FORCE" >&2; exit 1; } ;;
    esac
done
"""


def now():
    return datetime.now(UTC)


@dataclass
class Note:
    id: int
    author: str
    text: str
    kind: str = "comment"
    """Or line, review, labeled, unlabeled, title or body."""
    at: datetime = field(default_factory=now)
    verdict: str | None = None
    review: int | None = None
    thread: int | None = None
    path: str | None = None
    line: int | None = None
    commit: str | None = None


@dataclass
class Item:
    """An issue or, if it has a branch, a pull request."""

    number: int
    author: str
    title: str
    body: str
    branch: str | None = None
    base: str | None = None
    head: str | None = None
    state: str = "open"
    merge_commit: str | None = None
    fork: bool = False
    created: datetime = field(default_factory=now)
    updated: datetime = field(default_factory=now)
    labels: list = field(default_factory=list)
    notes: list = field(default_factory=list)

    def of_kind(self, *kinds):
        return [note for note in self.notes if note.kind in kinds]


@dataclass
class Job:
    id: int
    commit: str
    name: str
    state: str
    log: str


@dataclass
class Rules:
    checks: tuple
    approvals: int
    pushes: bool
    up_to_date: bool


class Refusal(Exception):
    def __init__(self, status, message):
        self.response = Response(status, {"message": message})


def route(method, pattern):
    """Marks a method as the answer to a path, in which `{name}` is one part and `{name*}` is the rest."""

    def mark(function):
        function.route = (method, pattern)
        return function

    return mark


class StandIn(Site):
    project = "team/app"
    api_path: str
    unauthorized: dict
    refusals: dict
    """What the forge says of a push to a protected branch: `direct`, `force`, and `checks` if it enforces them."""

    def __init__(self, folder):
        self.token = f"stand-in-{secrets.token_hex(12)}"
        super().__init__(folder)
        self.bare = folder / f"{self.project}.git"
        git(folder, "init", "-q", "--bare", "-b", "main", self.bare)
        write(self.bare, {"hooks/pre-receive": _PRE_RECEIVE})
        self.items, self.jobs, self.rules, self.tips = {}, [], {}, {}
        self._ids, self._trials, self._lock, self._bugs = itertools.count(1001), {}, threading.RLock(), []
        self._side_door = Front(self._serve)
        self.stack.callback(self._finish)
        self._routes = [
            (*function.route, re.compile(_as_regex(function.route[1])), function)
            for name in dir(type(self))
            if hasattr(function := getattr(type(self), name), "route")
        ]

    def _finish(self):
        self._side_door.close()
        assert not self._bugs, self._bugs[0]

    # Serving

    def _serve(self, request):
        try:
            if request.is_git:
                return self._serve_git(request)
            with self._lock:
                return self._serve_api(request)
        except Exception:
            self._bugs.append(f"{request.method} {request.target}\n{traceback.format_exc()}")
            return Response(500)

    def _serve_api(self, request):
        if not request.path.startswith((self.api_path, "/api/graphql")):
            return Response(404, b"<html>Not Found</html>")
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return Response(401, self.unauthorized)
        for method, pattern, regex, function in self._routes:
            if method == request.method and (
                found := regex.fullmatch(request.path.removeprefix(self.api_path))
            ):
                request.json = json.loads(request.body or "{}")
                try:
                    said = function(self, request, *map(unquote, found.groups()))
                except Refusal as refusal:
                    said = refusal.response
                response = (
                    said if isinstance(said, Response) else Response(201 if method == "POST" else 200, said)
                )
                if method == "GET" and response.status == 200:
                    tag = f'W/"{hashlib.sha256(repr(response.body).encode()).hexdigest()}"'
                    response.headers["etag"] = tag
                    if request.headers.get("if-none-match") == tag:
                        response = Response(304, headers={"etag": tag})
                return self._sent(pattern, request, response)
        raise AssertionError("the stand-in has no such route")

    @abstractmethod
    def _sent(self, pattern, request, response):
        """The response as it leaves."""

    def _page(self, request, entries, wrap=lambda page: page):
        size, page = min(int(request.query.get("per_page", 20)), 100), int(request.query.get("page", 1))
        following = f"{self.front.url}{request.path}?{urlencode({**request.query, 'page': page + 1})}"
        headers = {"link": f'<{following}>; rel="next"'} if len(entries) > size * page else {}
        return Response(200, wrap(entries[size * (page - 1) : size * page]), headers)

    def _serve_git(self, request):
        login = base64.b64decode(
            request.headers.get("authorization", "").removeprefix("Basic ").encode() + b"=="
        )
        user = {self.token.encode(): BOT, b"own": MAINTAINER}.get(login.partition(b":")[2])
        if not user:
            return Response(401, headers={"www-authenticate": 'Basic realm="git"'})
        body = gzip.decompress(request.body) if "content-encoding" in request.headers else request.body
        pushes = request.path.endswith("git-receive-pack")
        env = {
            "PATH": os.environ["PATH"],
            **GIT_ENV,
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": user,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "PROTECTED": " ".join(f"refs/heads/{branch}" for branch in self.rules),
            "NO_FORCE": self.refusals["force"],
            "REFUSAL": self._refusal(body) if pushes and user == BOT else "",
        }
        done = subprocess.run(
            ["git", "-c", "gc.auto=0", "http-backend"], input=body, env=env, capture_output=True
        )
        if pushes:
            self.notice_pushes()
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.lower().split(": ", 1) for line in head.decode().splitlines())
        headers.pop("content-length", None)
        return Response(int(headers.pop("status", "200")[:3]), content, headers)

    def _refusal(self, body):
        for new, branch in re.findall(
            r" ([0-9a-f]{40}) refs/heads/([\w./-]+)", body.partition(b"0000PACK")[0].decode("latin-1")
        ):
            if (rules := self.rules.get(branch)) and not rules.pushes:
                return self.refusals["direct"]
            if rules and self._unmet_checks(rules, new):
                return self.refusals.get("checks", "")
        return ""

    def notice_pushes(self):
        with self._lock:
            before, self.tips = self.tips, self.branches()
            for pull in self._pulls("open"):
                if pull.fork:
                    continue
                if pull.branch not in self.tips:
                    self._end(pull, "closed")
                elif pull.head != self.tips[pull.branch]:
                    pull.head, pull.updated = self.tips[pull.branch], now()
                elif before.get(pull.base) != self.tips.get(pull.base) and self._contains(
                    pull.base, pull.head
                ):
                    self._end(pull, "merged", pull.head)

    def _contains(self, branch, commit):
        return not git(self.bare, "rev-list", "-1", commit, f"^{self.tips[branch]}")

    # What the API acts on

    def _pulls(self, state=None):
        return [item for item in self.items.values() if item.branch and state in (None, item.state)]

    def _item(self, number, pull=None):
        item = self.items.get(int(number))
        if not item or pull not in (None, bool(item.branch)):
            raise Refusal(404, "Not Found")
        return item

    def add_item(self, author, title, body, branch=None, base=None, **more):
        with self._lock:
            number = len(self.items) + 1
            self.items[number] = Item(
                number, author, title, body, branch, base, self.tips.get(branch), **more
            )
            return self.items[number]

    def _note(self, item, author, text, kind="comment", **more):
        with self._lock:
            item.notes.append(note := Note(next(self._ids), author, text, kind, **more))
            self._touch(item, note)
            return note

    def _touch(self, item, note):
        item.updated = now()

    def _find_note(self, number):
        for item in self.items.values():
            for note in item.notes:
                if note.id == int(number):
                    return item, note
        raise Refusal(404, "Not Found")

    def _latest_jobs(self, commit):
        return list({job.name: job for job in self.jobs if job.commit == commit}.values())

    def _unmet_checks(self, rules, commit):
        return set(rules.checks) - {
            job.name for job in self._latest_jobs(commit) if job.state in ("passed", "skipped")
        }

    def _obstacle(self, pull):
        """None, "unknown" at the first look since a push, "conflict", "behind", "checks", "changes" or "approvals"."""
        first_look = (self.tips[pull.base], pull.head) not in self._trials
        tree = self._trial(pull)
        if first_look or not tree:
            return "unknown" if first_look else "conflict"
        if not (rules := self.rules.get(pull.base)):
            return None
        if rules.up_to_date and not self._contains(pull.branch, self.tips[pull.base]):
            return "behind"
        verdicts = [
            *{
                note.author: note.verdict for note in pull.notes if note.verdict and note.author != OUTSIDER
            }.values()
        ]
        if self._unmet_checks(rules, pull.head):
            return "checks"
        if "changes_requested" in verdicts:
            return "changes"
        return "approvals" if verdicts.count("approved") < rules.approvals else None

    def _trial(self, pull):
        """The merged tree, or None if there is a conflict."""
        if (pair := (self.tips[pull.base], pull.head)) not in self._trials:
            done = subprocess.run(
                ["git", "merge-tree", "--write-tree", *pair], cwd=self.bare, capture_output=True, text=True
            )
            assert done.returncode in (0, 1), done.stderr
            self._trials[pair] = None if done.returncode else done.stdout.strip()
        return self._trials[pair]

    def _merge(self, pull, how, message=None):
        base, tree = self.tips[pull.base], self._trial(pull)
        assert tree, "it has a conflict"
        parents = ["-p", base] + (["-p", pull.head] if how == "merge" else [])
        made = git(self.bare, "commit-tree", tree, *parents, stdin=message or pull.title)
        git(self.bare, "update-ref", f"refs/heads/{pull.base}", made, base)
        self._end(pull, "merged", made)
        self.notice_pushes()

    def _end(self, item, state, commit=None):
        item.state, item.merge_commit, item.updated = state, commit, now()

    # People and CI

    def url_for(self, user):
        return f"{self._side_door.url.replace('//', f'//{user}:own@')}/{self.project}.git"

    def protect(self, branch="main", *, checks=(), approvals=0, pushes=False, up_to_date=False):
        self.rules[branch] = Rules(tuple(checks), approvals, pushes, up_to_date)

    def open_issue(self, title, body, by=MAINTAINER):
        return self.add_item(by, title, body).number

    def edit_issue(self, number, by=MAINTAINER, **text):
        with self._lock:
            for part, value in text.items():
                setattr(self.items[number], part, value)
                self._note(self.items[number], by, value, part)

    def close_issue(self, number):
        self._end(self.items[number], "closed")

    close = close_issue

    def label(self, number, name, by=MAINTAINER):
        with self._lock:
            self.items[number].labels.append(name)
            self._note(self.items[number], by, name, "labeled")

    def unlabel(self, number, name, by=MAINTAINER):
        with self._lock:
            self.items[number].labels.remove(name)
            self._note(self.items[number], by, name, "unlabeled")

    def comment(self, number, text, by=MAINTAINER, on="pull"):
        self._note(self.items[number], by, text)

    def comments(self, number, on="pull"):
        return [
            Comment(note.author, note.text, note.path)
            for note in self.items[number].of_kind("comment", "line")
        ]

    def pulls(self):
        with self._lock:
            return [
                Pull(each.number, each.state, each.branch, each.head, each.title, each.body)
                for each in self._pulls()
            ]

    def review(self, number, text="", *, verdict=None, lines=(), by=MAINTAINER):
        with self._lock:
            pull = self.items[number]
            review = self._note(pull, by, text, "review", verdict=verdict, commit=pull.head)
            for path, line, body in lines:
                self._note(pull, by, body, "line", review=review.id, path=path, line=line, commit=pull.head)

    def merge(self, number, how="squash"):
        with self._lock:
            self._merge(self.items[number], how)

    def report(self, commit, name, state, log=""):
        with self._lock:
            self.jobs.append(Job(next(self._ids), commit, name, state, log))


def _as_regex(pattern):
    return re.sub(r"\{\w+\}", "([^/]+)", re.sub(r"\{\w+\*\}", "(.+)", pattern))
