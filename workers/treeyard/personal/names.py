"""From the name that a person gives to a workspace's folder and branch, and back."""

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from treeyard.personal.config import UserSettings
from treeyard.personal.project import Project
from treeyard.personal.registry import Worktree, all_worktrees, worktree_at, worktrees_of
from treeyard_queue.errors import InvalidInput, TreeyardError

MAX_SLUG_BYTES = 200


def slug_of(name: str) -> str:
    """A name that is safe as a branch and as a folder, on filesystems that ignore case too."""
    slug = re.sub(r"(?:[^\w.]|\.{2,})+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-.")
    slug = re.sub(r"\.lock$", "-lock", slug)
    if slug in ("", "head") or len(slug.encode()) > MAX_SLUG_BYTES:
        raise InvalidInput(
            "invalid_name",
            f"{name[:60]!r} cannot name a workspace. Use letters or digits, at most {MAX_SLUG_BYTES} bytes "
            "of them, and not HEAD.",
        )
    return slug


def _tidied(name: str) -> str:
    """It equals the slug where only letter case and spaces were lost in making that."""
    return "-".join(name.lower().split())


def created_as(project: Project, asked: str) -> Worktree | None:
    """The workspace that `create` made under this very name. The first release kept only the slug."""
    own = [each for each in worktrees_of(project) if not each.record.adopted]
    exact = [each for each in own if each.record.asked == asked]
    by_slug = [each for each in own if each.record.asked is None and each.record.name == slug_of(asked)]
    return next(iter(exact + by_slug), None)


@dataclass(frozen=True)
class Branch:
    name: str
    commit: str
    used_in: Path | None = None
    upstream: str | None = None
    """Set where only a remote has it so far."""


@dataclass(frozen=True)
class Naming:
    name: str
    """Of the folder, and of the branch if that is new."""
    opens: Branch | None = None


def name_for(
    project: Project, asked: str, folder: Path, *, detach: bool, based: bool, insist: bool
) -> Naming:
    """Needs `project.alone`. `based` says that a base was given, so the branch must be new.

    With `insist`, a folder or a branch that is in use leads to another name instead of an error.
    """
    slug = slug_of(asked)
    local, remote = ({}, {}) if detach else _branches(project)
    others = [each for each in worktrees_of(project) if each.record.name == slug]
    meant = local.get(asked) or (local.get(slug) if _tidied(asked) == slug else None)
    if (
        meant
        and meant.used_in
        and (insist or any(w.path == meant.used_in and w.record.asked for w in others))
    ):
        meant, taken = None, True
    else:
        taken = bool(others) or (slug in local and not meant) or (insist and os.path.lexists(folder / slug))
    name = f"{slug}-{hashlib.sha256(os.fsencode(asked)).hexdigest()[:6]}" if taken else slug
    branch = meant or local.get(name) or (None if based or asked in local else remote.get(asked))
    if branch and (based or branch.used_in):
        where = f"is checked out in {branch.used_in}" if branch.used_in else "exists already"
        advice = f"Choose another name; --base {branch.name} builds on it."
        advice += "" if branch.used_in else " Without --base, it is opened."
        raise TreeyardError("branch_exists", f"The branch {branch.name} {where}. {advice}")
    return Naming(name, branch)


def _branches(project: Project) -> tuple[dict[str, Branch], dict[str, Branch]]:
    """The local ones, and those that exactly one remote has, which is also the rule of `git switch`."""
    local: dict[str, Branch] = {}
    remote: dict[str, Branch] = {}
    twice: set[str] = set()
    fields = "--format=%(refname) %(objectname) %(worktreepath)%00"
    for line in f"{project.git('for-each-ref', fields, 'refs/heads', 'refs/remotes').text}\n".split("\0\n")[
        :-1
    ]:
        ref, commit, user = line.split(" ", 2)
        if ref.startswith("refs/heads/"):
            name, used_in = ref.removeprefix("refs/heads/"), Path(user).resolve() if user else None
            local[name] = Branch(name, commit, None if used_in == project.git_dir else used_in)
        else:
            name = ref.removeprefix("refs/remotes/").partition("/")[2]
            twice |= {name} & remote.keys()
            remote[name] = Branch(name, commit, upstream=ref)
    return local, {name: branch for name, branch in remote.items() if name not in twice}


def find(given: str, folder: Path, user: UserSettings) -> Worktree:
    """By path, or else by name: among this repo's workspaces, or outside a repo among all."""
    try:
        return worktree_at(Path(os.path.realpath(folder / given)), user)
    except (TreeyardError, OSError) as error:
        # The path of some other checkout must not be taken for a workspace's name.
        if os.path.lexists(folder / given / ".git"):
            raise
        project = Project.around_if_any(folder)
        near = worktrees_of(project) if project else all_worktrees(user)
        found = [each for each in near if given in (each.record.asked, each.record.name)]
        found = found or [each for each in near if each.record.name == _tidied(given)]
        if not found and "/" not in given and given not in (".", ".."):
            advice = "See `treeyard workspace list --all`, or give its path."
            raise TreeyardError("not_a_worktree", f"No workspace is named {given!r}. {advice}") from error
        if not found:
            raise
        if len(found) > 1:
            raise _ambiguous(given, [each.path for each in found]) from error
        return found[0]


def find_linked(given: str, folder: Path) -> Path:
    """A path, or else the folder name or the branch of one of this repo's linked worktrees."""
    path = Path(os.path.realpath(folder / given))
    if os.path.lexists(path / ".git") or not (project := Project.around_if_any(folder)):
        return path
    linked = project.linked()
    found = [each.path for each in linked if each.path.name == given]
    found = found or [each.path for each in linked if each.branch == given]
    if len(found) > 1:
        raise _ambiguous(given, found)
    return found[0] if found else path


def _ambiguous(given: str, paths: list[Path]) -> InvalidInput:
    listing = "".join(f"\n  {path}" for path in paths)
    return InvalidInput("ambiguous_name", f"{given!r} names more than one worktree. Give its path:{listing}")
