"""An outside resource of one workspace, such as a database: `acquire` makes it, and `release` removes it.

That a release is pending is written down before `acquire` starts, so nothing leaks however `acquire` ends.
Whoever calls these holds the workspace's lock.
"""

import hashlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from treeyard.base.faults import Transient
from treeyard.base.masking import mask
from treeyard.base.secrecy import secrets_in
from treeyard.base.stored import Stored
from treeyard.hooks.env_file import parse_values
from treeyard.hooks.run import run_hook, terminate, wait_for_orphan
from treeyard.settings import Hooks

MAX_OUTPUT = 64 * 1024


class PendingRelease(Stored):
    repo: str
    release: str | tuple[str, ...]
    """For when the config no longer has the hook."""
    env: dict[str, str]
    since: float = Field(default_factory=time.time)


def hook_env(repo: str, name: str, work: Path, unique: bytes) -> dict[str, str]:
    """What tells the hooks which workspace they run for. No other workspace has the same `unique`."""
    # Fit to name a database without quoting.
    label = re.sub(r"[^a-z0-9]+", "_", name.lower())[:32]
    return {
        "TREEYARD_REPO": repo,
        "TREEYARD_TASK_ID": name,
        "TREEYARD_WORKSPACE": str(work),
        "TREEYARD_WORKSPACE_ID": f"ty_{label}_{hashlib.sha256(unique).hexdigest()[:12]}",
    }


@dataclass(frozen=True)
class Resource:
    hooks: Hooks
    folder: Path
    """Where the hooks run."""
    file: Path
    """Holds the pending release."""
    secrets: tuple[str, ...] = ()
    """Of the worker's own environment, which a hook may print."""

    def acquire(self, env: Mapping[str, str]) -> dict[str, str]:
        """Run `acquire` with the variables of `hook_env`, and return those that it printed."""
        self._expect_release(env)
        if self.hooks.acquire is None:
            return {}
        pid_file = self._pid_file if self.hooks.release else None
        done = run_hook(self.hooks.acquire, self.folder, env, timeout=self.hooks.timeout, pid_file=pid_file)
        values = parse_values(done.stdout[:MAX_OUTPUT])
        self._expect_release({**values, **env})
        if not done.ok:
            raise Transient(
                "acquire_failed", f"The acquire hook failed: {self._masked(done.complaint, values)}"
            )
        if len(done.stdout) > MAX_OUTPUT:
            raise Transient(
                "acquire_failed", "The acquire hook printed over 64 KiB. Send its log to standard error."
            )
        return values

    def _expect_release(self, env: Mapping[str, str]) -> None:
        if self.hooks.release:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            PendingRelease(repo=env["TREEYARD_REPO"], release=self.hooks.release, env=env).save(self.file)

    def release(self, pending: PendingRelease | None) -> str | None:
        """Run `release` if it is pending. If it fails it stays pending, and its complaint is returned."""
        if pending is None:
            return None
        command, timeout = self.hooks.release or pending.release, self.hooks.timeout
        wait_for_orphan(self._pid_file, timeout)
        done = run_hook(command, self.folder, pending.env, timeout=timeout, pid_file=self._pid_file)
        self._pid_file.unlink(missing_ok=True)
        if not done.ok:
            return self._masked(done.complaint, pending.env)
        self.file.unlink(missing_ok=True)
        return None

    def stop_hook(self) -> None:
        """From another thread, while `acquire` runs. What it has printed so far still reaches `release`."""
        terminate(self._pid_file)

    @property
    def _pid_file(self) -> Path:
        return self.file.with_suffix(".pid")

    def _masked(self, text: str, values: Mapping[str, str]) -> str:
        return mask(text, (*self.secrets, *secrets_in(values, "hook")))
