"""Signing commits on the host, with the operator's own key.

A GPG signature holds the time, and some SSH keys give a new one each time too. So each signed commit is
remembered, and the same stack is still the same commits. What gates said of them then holds.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace

from treeyard.base import process
from treeyard.base.current_job import current_job
from treeyard.base.faults import Lasting, Stopped, says_disk_full
from treeyard.base.home import write_atomically
from treeyard.base.locks import hold
from treeyard.git.commit_objects import Commit
from treeyard.git.mirror import Mirror
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository, environment
from treeyard.git.user_config import operator_settings

TIMEOUT = 60
"""Seconds for one signature. A prompt for a passphrase would otherwise wait all night."""
_MOST_REMEMBERED = 5000
_SETTINGS = r"^(user\.signingkey|gpg\..*)$"


class Signer:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._file = mirror, mirror.path / "signed"
        self._settings = operator_settings(mirror, _SETTINGS)

    def signed(self, git: Repository, commit: Commit) -> str:
        """Raises `Lasting`, and never returns an unsigned commit."""
        facts = ascii((replace(commit, more_headers=()), self._settings))
        name = hashlib.sha256(facts.encode()).hexdigest()[:32]
        earlier = dict(row.partition(" ")[::2] for row in self._remembered()).get(name)
        if earlier and _is_signed(git, earlier):
            return earlier
        made = self.sign_anew(git, commit)
        # To forget one costs only a gate run.
        with suppress(OSError), hold(self._mirror.path / "signed-lock"):
            write_atomically(
                self._file, "\n".join([*self._remembered()[-_MOST_REMEMBERED:], f"{name} {made}"])
            )
        return made

    def sign_anew(self, git: Repository, commit: Commit) -> str:
        local, stop = self._mirror.repo.local_path, current_job().stop
        settings = [*self._settings, ("i18n.commitEncoding", "UTF-8")]
        options = [word for key, value in settings for word in ("-c", f"{key}={value}")]
        ended = process.run(
            ["git", *options, "commit-tree", "--gpg-sign", *commit.arguments],
            # A key's path in the config of a checkout may start there.
            cwd=local if local and local.is_dir() else git.path,
            env=environment(operator_config=True) | {"GIT_DIR": str(git.path), **git.env} | commit.env,
            stdin=os.fsencode(commit.message),
            timeout=TIMEOUT,
            watch=lambda _: not stop.is_set(),
            brief=True,
        )
        if ended.ok and _is_signed(git, ended.text):
            return ended.text
        if stop.is_set():
            raise Stopped
        if says_disk_full(ended.complaint):
            raise Lasting("disk_budget", f"A commit cannot be signed: {ended.complaint}")
        said = f"No signature came in {TIMEOUT} s." if ended.timed_out else ended.complaint
        raise Lasting(
            "signing_failed",
            f"Git cannot sign as {commit.committer.person}, so nothing lands.\n{said}\n"
            "`git commit -S` must work with no prompt where the workers start: check user.signingKey and "
            "gpg.format, and unlock the key in its agent. `treeyard doctor` tries it.",
        )

    def _remembered(self) -> list[str]:
        with suppress(OSError):
            return self._file.read_text(errors="replace").splitlines()
        return []


def _is_signed(git: Repository, commit: str) -> bool:
    (raw,) = read_objects(git, [commit])
    return bool(raw and Commit.parse(raw).is_signed)
