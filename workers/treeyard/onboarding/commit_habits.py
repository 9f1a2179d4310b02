"""`init` and `doctor`: what a repo's history asks of a commit, and whether this host can give it."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from treeyard.git.authorship import AGENTS
from treeyard.git.commit_message import TYPED
from treeyard.git.commit_objects import Commit, Stamp
from treeyard.git.config import is_true
from treeyard.git.landed import TASK_TRAILER
from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository
from treeyard.git.signing import Signer
from treeyard.git.user_config import identity_env
from treeyard.onboarding.check import Check
from treeyard.workspace import RepoContext
from treeyard_queue.errors import TreeyardError

_RECENT = 50
_FORGE = re.compile(r"no-?reply@|^(GitHub|GitLab|Gitea|Forgejo|Codeberg) <", re.IGNORECASE)
SIGNS_OFF = (
    "The repo's commits are signed off, so Treeyard will sign off agents' work in your name. See `sign_off`."
)
NO_KEY = "The repo's commits are signed, but git has no signing key for you. Set user.signingKey, then `sign = true`."


@dataclass(frozen=True)
class Habits:
    sign_off: bool = False
    signed: bool = False
    typed: bool = False

    @classmethod
    def of(cls, git: Repository, tip: str) -> "Habits":
        names = git("rev-list", "--no-merges", f"--max-count={_RECENT}", tip, "--").text.split()
        commits = [Commit.parse(raw) for raw in read_objects(git, names) if raw]
        commits = [
            c for c in commits if "[bot]" not in c.author.name and f"\n{TASK_TRAILER}: " not in c.message
        ]
        return cls(
            _is_usual([bool(re.search(r"(?im)^Signed-off-by: ", c.message)) for c in commits]),
            # A forge signs what it merges, whether or not the project asks for that.
            _is_usual([c.is_signed and not _FORGE.search(c.committer.person) for c in commits]),
            _is_usual([bool(TYPED.match(c.message)) for c in commits]),
        )


def has_signing_key(git: Repository) -> bool:
    keys = ("user.signingKey", "gpg.ssh.defaultKeyCommand")
    return any(git.look_up("config", key).text for key in keys) or is_true(
        git.look_up("config", "commit.gpgSign").text
    )


def commit_keys(habits: Habits, *, can_sign: bool) -> list[str]:
    """The lines of the `commit` table in a first config."""
    wanted = {
        'template = "{typed_title}\\n\\n{body}"  # the history has subjects such as "fix: ..."': habits.typed,
        "sign_off = true  # the history is signed off, so Treeyard signs off in your name": habits.sign_off,
        f"{'# ' * (not can_sign)}sign = true  # the history is signed; this takes your git signing key": habits.signed,
    }
    return [line for line, applies in wanted.items() if applies]


def check_commits(context: RepoContext, tip: str) -> Iterator[Check]:
    name, asked, mirror = f"commits to {context.name}", context.repo.commit, context.mirror
    habits, identity = Habits.of(mirror.git, tip), identity_env(mirror)
    now = Stamp.of(identity, "COMMITTER", f"{int(time.time())} +0000")
    lacking = {"sign_off": habits.sign_off and not asked.sign_off, "sign": habits.signed and not asked.sign}
    for key in (key for key, lacks in lacking.items() if lacks):
        message = f"The history is {'signed' if key == 'sign' else 'signed off'}, and Treeyard's commits will not be."
        fix = f"If the project needs that, set {key} = true in [repos.{context.name}.commit]."
        yield Check(name, "warn", message, fix, "commit_habit")
    if (asked.sign or asked.sign_off) and now.person == AGENTS:
        message = f"Git has no identity for you, so they are signed as {AGENTS}."
        yield Check(name, "warn", message, "Set user.name and user.email.", "no_identity")
    if asked.sign:
        try:
            Signer(mirror).sign_anew(mirror.git, Commit(f"{tip}^{{tree}}", (tip,), now, now, "Try the key\n"))
        except TreeyardError as error:
            yield Check.failed(name, error)
        else:
            yield Check(name, "ok", f"git can sign as {now.person}")


def _is_usual(marks: Sequence[bool]) -> bool:
    return sum(marks) >= max(2, len(marks) * 2 / 3)
