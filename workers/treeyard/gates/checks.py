"""The built-in checks, on everything that would enter history."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from treeyard.base.faults import WorkFailed
from treeyard.base.masking import mask
from treeyard.disk.mtimes import with_parents
from treeyard.gates.contents import Referents, content_faults, secret_bytes
from treeyard.gates.filters import FILTERED, FILTERED_ADVICE, Filters
from treeyard.gates.scope import ignored_paths, paths_outside, protected_paths
from treeyard.git.objects import PathChange, changes_between, read_objects
from treeyard.git.repository import Repository
from treeyard.git.rule_files import ATTRIBUTES, IGNORE, rule_files

MAX_COMMITS = 100
_LISTED = 100

# In order of precedence: what is wrong, and what the agent should do about it.
_FAULTS = {
    "secret": ("The change holds a secret", "Remove the value, and read it from the environment instead."),
    "protected_path": ("The change touches protected paths", "Undo your changes to these paths."),
    "filtered_path": (FILTERED, FILTERED_ADVICE),
    "ignored_file": (
        "The change adds files that the repo ignores",
        "Take them out with `git rm --cached`. Delete a link that stands in place of an ignored folder.",
    ),
    "out_of_scope": ("The change touches paths outside `allow`", "Undo your changes to these paths."),
    "conflict_markers": (
        "The change holds conflict markers",
        "Resolve each conflict and delete the markers.",
    ),
    "file_too_large": ("The change adds files over 100 MiB, or over 2 GiB in Git LFS", "Remove them."),
    "unsupported_change": (
        "The change adds a nested repository, removes a submodule, or has an LFS pointer with no content",
        "Add plain files instead. For a nested repository, delete its `.git`. Put a submodule back with "
        "`git checkout`. Write a file in Git LFS again, with its real content.",
    ),
}


@dataclass(frozen=True)
class Rules:
    allow: Sequence[str]
    protected: Sequence[str]
    secrets: Sequence[str]
    installed: Set[str]
    """What `setup` made. It counts as ignored, since a file committed there would hide the sweep's own."""
    filters: Filters
    referents: Referents = field(default_factory=Referents)


def check_change(git: Repository, base: str, changes: Sequence[PathChange], rules: Rules) -> None:
    """Raise `WorkFailed` under the gravest fault's code. Its feedback has them all, so one round can mend them."""
    if not changes:
        raise WorkFailed(
            "no_changes", "The agent changed nothing.", "You left no change in the worktree. Make it."
        )
    faults = _faults(git, base, changes, rules)
    if not faults:
        return
    code, paths = next(iter(faults.items()))
    message = f"{_FAULTS[code][0]}: {_listing(paths, ', ', 5)}"
    feedback = "\n\n".join(
        f"{_FAULTS[kind][0]} ({kind}):\n{_listing(found, chr(10), _LISTED)}\n{_FAULTS[kind][1]}"
        for kind, found in faults.items()
    )
    feedback += f"\n\nYour work so far is committed. `git diff {base[:12]}` shows the whole change."
    raise WorkFailed(code, mask(message, rules.secrets), mask(feedback, rules.secrets))


def history_is_clean(git: Repository, base: str, tip: str, rules: Rules) -> bool:
    """Whether the agent's own commits may be kept: a short, straight line, each of which passes the checks."""
    listed = git("rev-list", "--reverse", "--parents", f"--max-count={MAX_COMMITS}", tip, f"^{base}").text
    line = [row.split() for row in listed.splitlines()]
    commits = [commit for commit, *_ in line]
    if not line or [parents for _, *parents in line] != [[parent] for parent in (base, *commits[:-1])]:
        return False
    for text in read_objects(git, commits):
        if (
            not text
            or re.search(rb"(?im)^\W*Treeyard-", text)
            or any(s in text for s in secret_bytes(rules.secrets))
        ):
            return False
    return not any(_faults(git, base, changes_between(git, parent, commit), rules) for commit, parent in line)


def _faults(git: Repository, base: str, changes: Sequence[PathChange], rules: Rules) -> dict[str, list[str]]:
    added = [change for change in changes if change.added]
    covering = {c.path for c in added if not rules.installed.isdisjoint(with_parents([c.path]))}
    files = rule_files(git, base, (change.path for change in changes), IGNORE, ATTRIBUTES)
    found = content_faults(git, changes, rules.secrets, rules.referents) | {
        "protected_path": protected_paths(changes, rules.protected),
        "filtered_path": rules.filters.bypassed(git, files, changes),
        "ignored_file": sorted(covering | ignored_paths(git, files, added)),
        "out_of_scope": paths_outside(changes, rules.allow),
    }
    return {code: found[code] for code in _FAULTS if found.get(code)}


def _listing(paths: Sequence[str], separator: str, most: int) -> str:
    names = [path if path.isprintable() else ascii(path) for path in paths[:most]]
    return separator.join(names + [f"and {len(paths) - most:,} more"] * (len(paths) > most))
