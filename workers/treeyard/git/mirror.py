"""A host's one copy of a repo: the target, tags and gated candidates. Workspaces borrow its objects."""

import hashlib
import logging
import re
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from treeyard.base.faults import Lasting, Transient, transient
from treeyard.base.home import Home, write_atomically
from treeyard.base.locks import Lock
from treeyard.base.process import Finished
from treeyard.git.conventions import Conventions
from treeyard.git.fetch import fetch
from treeyard.git.forge_login import login_settings
from treeyard.git.local_clone import config_env
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository, init_bare
from treeyard.git.tags import ALL_TAGS, pack_tags
from treeyard.git.turns import turn_to_fetch, wait_for_turn
from treeyard.settings import RepoSettings

TARGET_REF = "refs/target"
_NOT_A_TAGS_FAULT = re.compile(rb"Could not read from remote|unable to access|Authentication|find remote ref")

# Only maintenance collects garbage, since only it knows what kept workspaces borrow.
_CONFIG = """\
[gc]
\tauto = 0
\tpruneExpire = never
[maintenance]
\tauto = false
[core]
\thooksPath = /dev/null
\tfsmonitor = false
[fetch]
\tprune = false
\trecurseSubmodules = no
[http]
\tlowSpeedLimit = 1
\tlowSpeedTime = 120
[push]
\tfollowTags = false
\tgpgSign = false
\trecurseSubmodules = no
"""


def candidate_ref(task_id: str) -> str:
    return f"refs/treeyard/{task_id}"


@dataclass(frozen=True)
class Mirror:
    path: Path
    repo: RepoSettings

    @classmethod
    def of(cls, home: Home, repo: RepoSettings) -> "Mirror":
        """Named by source and branch, so a changed `url` never meets the old one's refs."""
        source = hashlib.sha256(f"{repo.url}\0{repo.branch}".encode()).hexdigest()[:16]
        return cls(home.mirrors / f"{source}.git", repo)

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    @property
    def git(self) -> Repository:
        return Repository(self.path, env={"GIT_DIR": str(self.path)})

    @property
    def online(self) -> Repository:
        """For commands that talk to the source."""
        # `core.hooksPath` does not switch off the hooks that the operator's config defines.
        off = [(f"hook.{name}.enabled", "false") for name in self.conventions.hooks]
        own = off + login_settings(self.repo)
        env = {"GIT_DIR": str(self.path)} | (config_env(own) if own else {})
        return Repository(self.path, operator_config=True, env=env, local_remote=bool(self.repo.local_path))

    @property
    def conventions(self) -> Conventions:
        return Conventions.of(self.repo.local_path, self.path / "conventions.json")

    def lock(self) -> Lock:
        """Held while refs change or garbage is collected."""
        return wait_for_turn(self._lock_file)

    @property
    def _lock_file(self) -> Path:
        return self.path.with_suffix(".lock")

    @cached_property
    def branch(self) -> str:
        """The target. A default is fixed when the mirror is made: a checkout's HEAD moves about."""
        self._ensure()
        return (self.path / "branch").read_text()

    def fetch_target(self, *refspecs: str) -> str:
        """Bring the target and the tags up to date, with any further refs, and return its commit."""
        target = f"+refs/heads/{self.branch}:{TARGET_REF}"
        asked = time.time()
        with turn_to_fetch(self._lock_file):
            # Those who queued for the lock share the first fetch that began after they asked.
            stamp = self.path / "fetched"
            began, _, tip = (stamp.read_text() if stamp.exists() else "").partition(" ")
            if not refspecs and tip.endswith("\n") and asked < float(began) < time.time():
                return tip.strip()
            began = str(time.time())
            # Under the lock, a ref lock can only be what a killed git left.
            for stale in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
                stale.unlink(missing_ok=True)
            fetched = self._fetch_with_tags([target, *refspecs])
            if f"couldn't find remote ref refs/heads/{self.branch}\n".encode() in fetched.stderr:
                raise self._no_branch(self.branch)
            if not fetched.ok:
                raise self.unreachable(fetched.complaint)
            tip = self._target_commit()
            stamp.write_text(f"{began} {tip}\n")
            return tip

    def note_landing(self, old: str, new: str) -> None:
        """Otherwise the next fetch would take `new` for a stranger, and read all of the repo's trees to check it."""
        with self.lock():
            self.git.attempt("update-ref", TARGET_REF, new, old)

    def _fetch_with_tags(self, refspecs: list[str]) -> Finished:
        fetched = tried = fetch(self.online, self.repo.url, [*refspecs, ALL_TAGS], "--prune")
        if not (tried.ok or tried.timed_out or _NOT_A_TAGS_FAULT.search(tried.stderr)):
            # One damaged old tag must not stop all work.
            fetched = fetch(self.online, self.repo.url, refspecs)
            if fetched.ok:
                logging.getLogger(__name__).warning("Cannot fetch the repo's tags: %r", tried.complaint)
        if fetched.ok:
            pack_tags(self.git)
        return fetched

    def fetch_candidate(self, task_id: str, commit: str) -> bool:
        """Whether the mirror has this candidate, once the remote has been asked for it."""
        with turn_to_fetch(self._lock_file):
            fetched = fetch(self.online, self.repo.url, [candidate_ref(task_id)])
        if not fetched.ok and b"couldn't find remote ref" not in fetched.stderr:
            raise self.unreachable(fetched.complaint)
        return read_objects(self.git, [commit]) != [None]

    def _target_commit(self) -> str:
        """A fetch that moved the ref leaves it in a file of its own, which saves starting git again."""
        with suppress(OSError):
            return (self.path / TARGET_REF).read_text().strip()
        return self.git("rev-parse", "--verify", TARGET_REF).text

    def unreachable(self, complaint: str) -> Transient:
        return transient("remote_unreachable", f"Cannot use the repo's remote: {complaint}")

    def _no_branch(self, branch: str | None) -> Lasting:
        """A new default is named but never followed: it may be a stand-in while the target is replaced."""
        missing = f"The repo has no commit on {branch or 'a default branch'}, and tasks wait until it has."
        if default := branch and self._look_up("HEAD")[0]:
            advice = (
                f'Its HEAD is {default}. To land there from now on, set branch = "{default}" in the config.'
            )
        else:
            advice = "Make a first commit, or set `branch` in the config."
        return Lasting("unknown_branch", f"{missing} {advice}")

    def _ensure(self) -> None:
        if self.path.exists():
            return
        with turn_to_fetch(self._lock_file):
            if self.path.exists():
                return
            branch, commit = self._survey()
            draft = Path(tempfile.mkdtemp(dir=self.path.parent, prefix="draft-"))
            try:
                init_bare(draft, commit)
                with (draft / "config").open("a") as config:
                    config.write(_CONFIG)
                write_atomically(draft / "branch", branch)
                draft.rename(self.path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _survey(self) -> tuple[str, str]:
        """The target's name and its commit."""
        default, commit = self._look_up(f"refs/heads/{self.repo.branch}" if self.repo.branch else "HEAD")
        if not commit or not (branch := self.repo.branch or default):
            raise self._no_branch(self.repo.branch)
        return branch, commit

    def _look_up(self, wanted: str) -> tuple[str, str]:
        """The branch that a ref of the source points to, if it is symbolic, and its commit. Empty if it has none."""
        env = {"GIT_DIR": "/dev/null"} | config_env(login_settings(self.repo))
        outside = Repository(self.path.parent, operator_config=True, env=env)
        listed = outside.attempt("ls-remote", "--symref", self.repo.url, wanted)
        if not listed.ok:
            raise self.unreachable(listed.complaint)
        rows = [row.split("\t")[0] for row in listed.text.splitlines() if row.endswith(f"\t{wanted}")]
        return (rows[0].partition("ref: refs/heads/")[2], rows[-1]) if rows else ("", "")
