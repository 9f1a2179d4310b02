"""A person's commits on their way into the queue.

They travel through Redis, and not by a push: nothing may reach the remote before it has been checked for secrets.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from treeyard.agents import secrets_of
from treeyard.base.secrecy import secrets_in
from treeyard.git.mirror import Mirror
from treeyard.git.repository import Repository, split_nul
from treeyard.settings import Settings
from treeyard.takeover.clone import Clone
from treeyard_queue import InvalidInput
from treeyard_queue.bundles import Bundle, check_size
from treeyard_queue.contract import one_line, slug_of
from treeyard_queue.limits import MAX_FEEDBACK_CHARS
from treeyard_queue.model import nearest

_PACK = """printf '%s\\n^%s\\n' "$1" "$2" | git pack-objects -q --revs --stdout >"$3" """
_FOR_AN_AGENT = (
    "A person has written this change, and it is in your worktree. "
    "Mend what keeps it from landing, and keep its intent. Its commits, up to {}, say:"
)


@dataclass(frozen=True)
class Commits:
    bundle: Bundle
    messages: list[str]
    """Oldest first."""

    @property
    def subject(self) -> str:
        return one_line(self.messages[0], 200) or f"Commit {self.bundle.tip[:10]}"

    @property
    def prompt(self) -> str:
        """It names the commit, so that other commits with the same id and messages never look landed."""
        parts = [self.subject, _FOR_AN_AGENT.format(self.bundle.tip), *self.messages]
        return "\n\n".join(parts)[:MAX_FEEDBACK_CHARS]


def repo_name(settings: Settings, clone: Clone, given: str | None) -> str | None:
    """None leaves it to the fleet, for a config that has no repos."""
    known = list(settings.repos)
    if given and known and given not in settings.repos | settings.former_names:
        raise InvalidInput("unknown_repo", f'--repo: "{given}" is not in the config; {nearest(given, known)}')
    if given or len(known) <= 1:
        return given or next(iter(known), settings.default_repo)
    likely = [name for name in known if clone.is_clone_of(settings.repos[name])] or known
    if len(likely) > 1 and settings.default_repo not in likely:
        raise InvalidInput("ambiguous_repo", f"--repo: is required; choose from: {', '.join(likely)}")
    return likely[0] if len(likely) == 1 else settings.default_repo


def resolve(clone: Clone, ref: str) -> str:
    # In two steps, since a suffix would become part of a name such as `:/text`.
    name = ref.strip()
    for suffix in ("", "^{commit}"):
        found = clone.git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", name + suffix)
        if not found.ok or not found.text.isalnum():
            message = f"{ref[:80]!r} is not a branch or a commit of the repo at {clone.git.path}."
            raise InvalidInput("unknown_ref", message)
        name = found.text
    return name


def default_id(clone: Clone, ref: str, tip: str) -> str:
    """The same commit of the same branch is the same task."""
    name = clone.git.attempt(
        "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref.strip()
    ).text
    branch = name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else "commit"
    return f"{slug_of(branch)}-{tip[:8]}"


def refuse_secrets(commits: Commits, settings: Settings) -> None:
    """The worker checks them too, but by then the subject is a title, which notifications carry."""
    names = [name for repo in settings.repos.values() for name in repo.setup_env if name in os.environ]
    known = secrets_in({name: os.environ[name] for name in names}, "setup")
    known.update(key for agent in settings.agents.values() for key in secrets_of(agent))
    if any(secret in message for message in commits.messages for secret in known):
        raise InvalidInput("secret", "A commit's message holds a secret. Reword it, and submit again.")


def gather(clone: Clone, mirror: Mirror, ref: str, tip: str) -> Commits:
    """The commits of `tip` that the target lacks. The clone need not be up to date, and is not changed."""
    _refuse_to_guess_target(clone, mirror, tip)
    target, git = mirror.fetch_target(), clone.borrowing(mirror.objects)
    if not git.attempt("merge-base", target, tip).ok:
        raise InvalidInput(
            "unrelated_history",
            f"{ref} shares no history with {mirror.branch}. Run this in a clone of the task's repo, "
            "or, if yours is shallow, run `git fetch --unshallow`.",
        )
    walked = git("rev-list", "--boundary", tip, f"^{target}").text.split()
    if not walked:
        advice = "Commit your work on another branch, and submit that."
        raise InvalidInput("no_changes", f"{mirror.branch} has every commit of {ref} already. {advice}")
    prerequisites = tuple(commit[1:] for commit in walked if commit.startswith("-"))
    with TemporaryDirectory(prefix="treeyard-") as folder:
        pack = Path(folder, "pack")
        git.script(_PACK, tip, target, pack)
        check_size(pack.stat().st_size)
        return Commits(Bundle(tip, prerequisites, pack.read_bytes()), _messages(git, tip, target))


def _refuse_to_guess_target(clone: Clone, mirror: Mirror, tip: str) -> None:
    """The first use of a repo fixes its default target, which must not be the very branch that is submitted."""
    if mirror.repo.branch or mirror.path.exists() or not clone.is_itself(mirror.repo):
        return
    if Repository(Path(mirror.repo.url), operator_config=True).attempt("rev-parse", "HEAD").text == tip:
        raise InvalidInput(
            "unknown_branch",
            "The config names no target, so it would be the branch that you are submitting. "
            'Name it in the repo\'s table, as in branch = "main".',
        )


def has_uncommitted_files(clone: Clone) -> bool:
    return bool(
        clone.git.attempt("--no-optional-locks", "status", "--porcelain", "--ignore-submodules").stdout
    )


def _messages(git: Repository, tip: str, target: str) -> list[str]:
    logged = git(
        *("log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--encoding=UTF-8", "--format=%B"),
        *(tip, f"^{target}", "--"),
    )
    return [text.encode(errors="replace").decode().strip() for text in split_nul(logged.stdout)]
