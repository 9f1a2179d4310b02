"""Filling a new worktree's submodules: from the main checkout's clones where it has them, which needs no network."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.git.repository import Repository, git_dir_of, split_nul
from treeyard_queue.errors import TreeyardError

MAX_NESTING = 10
_LEADS_ELSEWHERE = re.compile(r"(^|[/\\])\.\.([/\\]|$)|^/|[\x00-\x1f]")
# The result is what a clone of the real remote would be, but for commits that only the main checkout's has.
_BORROW = """
from=$1 path=$2 into=$(git rev-parse --absolute-git-dir)/modules/$3
url=$(git --git-dir="$from" --work-tree=. config remote.origin.url)
mkdir -p "${into%/*}"
git clone -q --no-checkout --origin origin --separate-git-dir="$into" -- "$from" "$path"
cd "./$path"
git config remote.origin.url "$url"
git remote set-head origin --delete
git fetch -q --prune --no-tags --no-recurse-submodules -- "$from" '+refs/remotes/origin/*:refs/remotes/origin/*'
"""


@dataclass
class Submodules:
    say: Callable[[str], None]
    filled: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    commits: list[str] = field(default_factory=list)
    """Those that they start with, which therefore exist elsewhere."""

    def fill(self, root: Path, main: Path, prefix: str = "", depth: int = MAX_NESTING) -> None:
        """One that cannot be fetched is reported, and the rest go on."""
        if not (root / ".gitmodules").is_file():
            return
        git = Repository(root, operator_config=True, env={"GIT_LITERAL_PATHSPECS": "1"})
        for name, path in _declared(git).items():
            self.say(f"Filling the submodule {prefix}{path}.")
            try:
                if not depth:
                    raise TreeyardError("git_failed", f"It is nested more than {MAX_NESTING} deep.")
                if not _fill_one(git, name, path, git_dir_of(main / path)):
                    continue
                tips = Repository(root / path, operator_config=True)("rev-parse", "HEAD", "--branches")
            except TreeyardError as error:
                self.failed.append(prefix + path)
                self.say(
                    f"{error.message}\nTo try again, run `git submodule update --init --recursive` there."
                )
                continue
            self.filled.append(prefix + path)
            self.commits += tips.text.split()
            self.fill(root / path, main / path, f"{prefix}{path}/", depth - 1)


def _declared(git: Repository) -> dict[str, str]:
    """Paths by name, of those that the commit really has."""
    entries = split_nul(git("ls-files", "-zs").stdout)
    links = {entry.partition("\t")[2] for entry in entries if entry.startswith("160000")}
    said = git.attempt("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    pairs = (entry.partition("\n")[::2] for entry in split_nul(said.stdout))
    paths = {key.removeprefix("submodule.").removesuffix(".path"): path for key, path in pairs}
    return {n: p for n, p in paths.items() if p in links and not any(map(_LEADS_ELSEWHERE.search, (n, p)))}


def _fill_one(git: Repository, name: str, path: str, donor: Path | None) -> bool:
    """False for one that is set to `update = none`, and that the main checkout goes without too."""
    if donor:
        try:
            git.script(_BORROW, donor, path, name)
        except TreeyardError:
            donor = None  # Git's own way may still work.
    git("submodule", "update", "-q", "--init", "--force", *["--checkout"] * bool(donor), "--", path)
    return git_dir_of(git.path / path) is not None
