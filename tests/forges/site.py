"""One repo on a forge, and what people and CI do there. A scenario written against `Site` runs on every forge."""

import threading
from abc import ABC, abstractmethod
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from tests.forges.front import Front, Response
from tests.support.repos import commit, git
from treeyard.forges import open_forge
from treeyard.settings import RepoSettings

BOT, MAINTAINER, OUTSIDER = "bot", "maintainer", "outsider"
"""The token is the bot's. It and the maintainer may write; the outsider may only read."""


@dataclass(frozen=True)
class Pull:
    number: int
    state: str
    """open, merged or closed"""
    branch: str
    head: str
    title: str
    body: str


@dataclass(frozen=True)
class Comment:
    author: str
    text: str
    path: str | None = None


class Site(ABC):
    """`bare` is the forge's own copy of the repo, for reading. `url` has no login: git needs the `token`."""

    variable = "FORGE_TOKEN"
    kind: str
    project: str
    token: str

    def __init__(self, folder):
        self.folder, self.stack = folder, ExitStack()
        self.front = Front(self._answer)
        self.stack.callback(self.front.close)
        self.url = f"{self.front.url}/{self.project}.git"
        self._down, self._retry_after, self._revoked = None, 0, False
        self._pushing = threading.Lock()
        folder.mkdir(parents=True)

    def config(self, **forge):
        """The keys of a `[repos.NAME]` table that lead here."""
        return {
            "url": self.url,
            "forge": {"kind": self.kind, "token_env": self.variable, "poll": 0.2, **forge},
        }

    def forge(self, store=None, **keys):
        """Treeyard's own adapter."""
        return open_forge(RepoSettings.model_validate({**self.config(**keys), "gates": {}}), store)

    # Git

    def seed(self, checkout):
        git(checkout, "push", "-q", self.url_for(MAINTAINER), "main")

    def push(self, branch, files, message="change", start="main"):
        """The maintainer commits on a branch, which begins at `start` if it is new. Returns the commit."""
        with self._pushing:
            clone = self.folder / "maintainer"
            if not clone.exists():
                git(self.folder, "init", "-q", clone)
            git(clone, "fetch", "-q", self.bare, f"refs/heads/{branch}" if self.tip(branch) else start)
            git(clone, "checkout", "-qf", "FETCH_HEAD")
            made = commit(clone, files, message)
            git(clone, "push", "-q", self.url_for(MAINTAINER), f"HEAD:refs/heads/{branch}")
            return made

    def branches(self):
        listed = git(self.bare, "for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def tip(self, branch="main"):
        return self.branches().get(branch)

    @abstractmethod
    def url_for(self, user):
        """With a login, and untouched by faults."""

    @abstractmethod
    def protect(self, branch="main", *, checks=(), approvals=0, pushes=False, up_to_date=False):
        """Without `pushes` the bot cannot push to it. The maintainer still can, so that tests can move it."""

    # Issues

    @abstractmethod
    def open_issue(self, title, body, by=MAINTAINER):
        """Returns its number."""

    @abstractmethod
    def edit_issue(self, number, by=MAINTAINER, **text):
        """Change its `title` or `body`."""

    @abstractmethod
    def close_issue(self, number): ...

    @abstractmethod
    def label(self, number, name, by=MAINTAINER): ...

    @abstractmethod
    def unlabel(self, number, name, by=MAINTAINER): ...

    @abstractmethod
    def comment(self, number, text, by=MAINTAINER, on="pull"): ...

    @abstractmethod
    def comments(self, number, on="pull"):
        """Every `Comment` on an "issue" or a "pull", those on lines too, oldest first."""

    # Pull requests

    @abstractmethod
    def pulls(self):
        """Every `Pull`, oldest first."""

    def pull_from(self, branch):
        """The only pull request from a branch, or None."""
        found = [pull for pull in self.pulls() if pull.branch == branch]
        assert len(found) <= 1, found
        return found[0] if found else None

    @abstractmethod
    def review(self, number, text="", *, verdict=None, lines=(), by=MAINTAINER):
        """`verdict` is "approved" or "changes_requested". Each of `lines` is a path, a line and a text."""

    @abstractmethod
    def merge(self, number, how="squash"):
        """The maintainer merges, whatever the rules say. `how` may also be "merge"."""

    @abstractmethod
    def close(self, number): ...

    # CI

    @abstractmethod
    def report(self, commit, name, state, log=""):
        """`state` is "pending", "passed", "failed", "skipped" or "cancelled"."""

    def run_ci(self, judge):
        """Until the test ends, call `judge(branch, commit)` once for each commit that appears at a branch's tip.

        It returns `{name: state}` or `{name: (state, log)}`, which are reported.
        """
        over, seen, failures = threading.Event(), set(), []

        def watch():
            try:
                while not over.wait(0.1):
                    for branch, tip in self.branches().items():
                        if (branch, tip) not in seen:
                            seen.add((branch, tip))
                            for name, result in (judge(branch, tip) or {}).items():
                                self.report(tip, name, *([result] if isinstance(result, str) else result))
            except Exception as error:
                failures.append(error)

        def finish():
            over.set()
            thread.join()
            if failures:
                raise failures[0]

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        self.stack.callback(finish)

    # Faults

    @property
    def requests(self):
        """Each `Request` that Treeyard has sent to the API."""
        return [request for request in self.front.requests if not request.is_git]

    def lose_reply(self, method, pattern, action=lambda: None):
        """See `Front.lose_reply`. An `action` that kills the caller makes a kill just after a write."""
        return self.front.lose_reply(method, pattern, action)

    @contextmanager
    def outage(self, git=False):
        """The API answers 502, and with `git` so does git's server."""
        self._down = "all" if git else "api"
        try:
            yield
        finally:
            self._down = None

    @contextmanager
    def revoked_token(self, git=False):
        self._revoked = "all" if git else "api"
        try:
            yield
        finally:
            self._revoked = None

    @contextmanager
    def limited(self, seconds=1):
        """The API refuses all requests, and tells each to come back after that long."""
        self._retry_after = seconds
        try:
            yield
        finally:
            self._retry_after = 0

    def _answer(self, request):
        scopes = ("all",) if request.is_git else ("all", "api")
        if self._down in scopes:
            return Response(502, b"<html>Bad Gateway</html>")
        if self._revoked in scopes and "authorization" in request.headers:
            request = replace(request, headers={**request.headers, "authorization": f"Bearer {'0' * 40}"})
        if not request.is_git and (seconds := self._retry_after):
            return self._limit_reply(seconds)
        return self._serve(request)

    def _limit_reply(self, seconds):
        return Response(429, b"Retry later\n", {"retry-after": seconds})

    @abstractmethod
    def _serve(self, request): ...
