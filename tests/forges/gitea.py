"""A real Gitea, and a `Site` on it."""

import os
import re
import secrets
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx

from tests.forges.front import Response
from tests.forges.site import BOT, MAINTAINER, OUTSIDER, Comment, Pull, Site
from tests.support.needs import need
from tests.support.waiting import until

PASSWORD = "only-on-loopback"
_CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[repository]
DEFAULT_BRANCH = main
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""
_STATUSES = {
    "pending": ("pending", None),
    "passed": ("success", None),
    "failed": ("failure", None),
    "skipped": ("skipped", None),
    "cancelled": ("failure", "Has been cancelled"),
}
_HOP_BY_HOP = (
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "date",
    "expect",
)


class GiteaServer:
    def __init__(self, folder):
        program = os.environ.get("GITEA_PROGRAM") or shutil.which("gitea")
        need(program, "gitea, which `make test-forges` installs")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.folder, self.url = folder, f"http://127.0.0.1:{port}"
        (folder / "custom/conf").mkdir(parents=True)
        (folder / "custom/conf/app.ini").write_text(_CONFIG.format(port=port))
        how = {
            "cwd": folder,
            "env": {"PATH": os.environ["PATH"], "HOME": str(folder), "GITEA_WORK_DIR": str(folder)},
        }
        admin = (
            f"admin user create --admin --username root --password {PASSWORD} --email root@example.invalid"
        )
        for command in ("migrate", admin):
            subprocess.run([program, *command.split()], check=True, capture_output=True, **how)
        with (folder / "output").open("wb") as output:
            self.process = subprocess.Popen([program, "web"], stdout=output, stderr=output, **how)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        until(self._answers, what="Gitea to start")
        for user in (BOT, MAINTAINER, OUTSIDER):
            account = {"username": user, "password": PASSWORD, "email": f"{user}@example.invalid"}
            self.call("POST", "/admin/users", must_change_password=False, **account)
        self.call("POST", "/orgs", username="team")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/api/healthz").is_success

    def call(self, method, path, /, by="root", **body):
        reply = self.http.request(method, f"/api/v1{path}", json=body or None, auth=(by, PASSWORD))
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def token(self, scopes=("write:repository", "write:issue", "read:user"), user=BOT):
        return self.call("POST", f"/users/{user}/tokens", by=user, name=secrets.token_hex(8), scopes=scopes)[
            "sha1"
        ]

    def close(self):
        self.http.close()
        self.process.kill()
        self.process.wait()


class GiteaSite(Site):
    kind = "gitea"

    def __init__(self, folder, server):
        name = f"app-{secrets.token_hex(4)}"
        self.server, self.project, self.token = server, f"team/{name}", server.token()
        super().__init__(folder)
        self.bare = server.folder / f"data/gitea-repositories/{self.project}.git"
        server.call("POST", "/orgs/team/repos", name=name, private=True)
        for user, right in ((BOT, "write"), (MAINTAINER, "admin"), (OUTSIDER, "read")):
            self.call("PUT", f"/collaborators/{user}", permission=right)
        self._labels = {}

    def call(self, method, path, /, **body):
        return self.server.call(method, f"/repos/{self.project}{path}", **body)

    def _all(self, path):
        found, page = [], 1
        while more := self.call("GET", f"{path}&limit=50&page={page}"):
            found, page = found + more, page + 1
            if len(more) < 50:
                break
        return found

    def _serve(self, request):
        headers = {name: value for name, value in request.headers.items() if name not in _HOP_BY_HOP}
        asked = httpx.Request(
            request.method, self.server.url + request.target, headers=headers, content=request.body
        )
        reply = self.server.http.send(asked)
        passed = {name: value for name, value in reply.headers.items() if name not in _HOP_BY_HOP}
        return Response(reply.status_code, reply.content, passed)

    def url_for(self, user):
        return f"{self.server.url.replace('//', f'//{user}:{PASSWORD}@')}/{self.project}.git"

    def seed(self, checkout):
        super().seed(checkout)
        until(lambda: not self.call("GET", "")["empty"], what="Gitea to notice the first push")

    def protect(self, branch="main", *, checks=(), approvals=0, pushes=False, up_to_date=False):
        self.call(
            "POST",
            "/branch_protections",
            rule_name=branch,
            enable_push=True,
            enable_push_whitelist=not pushes,
            push_whitelist_usernames=[MAINTAINER],
            enable_status_check=bool(checks),
            status_check_contexts=list(checks),
            required_approvals=approvals,
            block_on_rejected_reviews=True,
            block_on_outdated_branch=up_to_date,
        )

    def open_issue(self, title, body, by=MAINTAINER):
        return self.call("POST", "/issues", by=by, title=title, body=body)["number"]

    def edit_issue(self, number, by=MAINTAINER, **text):
        self.call("PATCH", f"/issues/{number}", by=by, **text)

    def close_issue(self, number):
        self.call("PATCH", f"/issues/{number}", by=MAINTAINER, state="closed")

    def label(self, number, name, by=MAINTAINER):
        if name not in self._labels:
            self._labels[name] = self.call("POST", "/labels", name=name, color="#00aa00")["id"]
        self._relabel("POST", f"/issues/{number}/labels", by, labels=[self._labels[name]])
        # Gitea reads its clock once for the event and once for the issue. A tick between them looks like an edit.
        updated = self.call("GET", f"/issues/{number}")["updated_at"]
        if all(event["updated_at"] != updated for event in self.call("GET", f"/issues/{number}/timeline")):
            self.unlabel(number, name, by)
            self.label(number, name, by)

    def unlabel(self, number, name, by=MAINTAINER):
        self._relabel("DELETE", f"/issues/{number}/labels/{self._labels[name]}", by)

    def _relabel(self, method, path, by, **body):
        if by != OUTSIDER:
            self.call(method, path, by=by, **body)
            return
        # A team that may write issues, and only read the code. It is gone again before Treeyard can look.
        rights = {"repo.code": "read", "repo.issues": "write"}
        team = self.server.call(
            "POST", "/orgs/team/teams", name=f"t{secrets.token_hex(4)}", permission="read", units_map=rights
        )
        self.server.call("PUT", f"/teams/{team['id']}/members/{by}")
        self.server.call("PUT", f"/teams/{team['id']}/repos/{self.project}")
        self.call(method, path, by=by, **body)
        self.server.call("DELETE", f"/teams/{team['id']}")

    def comment(self, number, text, by=MAINTAINER, on="pull"):
        self.call("POST", f"/issues/{number}/comments", by=by, body=text)

    def comments(self, number, on="pull"):
        found = self.call("GET", f"/issues/{number}/comments")
        for review in self._all(f"/pulls/{number}/reviews?") if on == "pull" else ():
            found += self.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
        found.sort(key=lambda each: each["id"])
        return [Comment(each["user"]["login"], each["body"], each.get("path")) for each in found]

    def pulls(self):
        return [
            Pull(
                each["number"],
                "merged" if each["merged"] else each["state"],
                each["head"]["label"],
                each["head"]["sha"],
                each["title"],
                each["body"],
            )
            for each in sorted(self._all("/pulls?state=all"), key=lambda each: each["number"])
        ]

    def review(self, number, text="", *, verdict=None, lines=(), by=MAINTAINER):
        event = {"approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", None: "COMMENT"}[verdict]
        comments = [{"path": path, "new_position": line, "body": body} for path, line, body in lines]
        self.call("POST", f"/pulls/{number}/reviews", by=by, event=event, body=text, comments=comments)

    def merge(self, number, how="squash"):
        def merged():
            path, body = (
                f"/api/v1/repos/{self.project}/pulls/{number}/merge",
                {"Do": how, "force_merge": True},
            )
            reply = self.server.http.post(path, json=body, auth=(MAINTAINER, PASSWORD))
            assert reply.is_success or re.search("try again later", reply.text), reply.text
            return reply.is_success

        until(merged, what="Gitea to finish looking for conflicts")

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", by=MAINTAINER, state="closed")

    def report(self, commit, name, state, log=""):
        # With no runner there are no logs, so the text goes where an outside CI would put it.
        status, words = _STATUSES[state]
        self.call("POST", f"/statuses/{commit}", context=name, state=status, description=words or log)
