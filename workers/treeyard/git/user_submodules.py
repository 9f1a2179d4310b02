"""Bringing the submodules of a person's checkout along after a landing that moved their pointers.

Left behind, each would look like a change of the person's, and their next `git commit -a` would undo the landing.
"""

from pathlib import Path

from treeyard.base.faults import Fatal, Transient
from treeyard.git.mirror import Mirror
from treeyard.git.objects import list_files
from treeyard.git.repository import Repository, git_dir_of
from treeyard.git.submodules import gitlinks, submodules_of

# Without --force, so an edit that is in the way stops it, and a branch that was checked out stays where it is.
_FOLLOW = """
head=$(git rev-parse HEAD)
[ "$head" != "$2" ] || exit 0
[ "$head" = "$1" ] || { echo "It is at a commit of your own choosing." >&2; exit 1; }
git -c protocol.version=2 -c protocol.file.allow=always fetch --quiet --no-tags --no-write-fetch-head \
  --no-auto-gc --no-recurse-submodules "$3" "$2"
git checkout --quiet --detach --no-recurse-submodules --no-overwrite-ignore "$2"
"""


def follow_pointers(mirror: Mirror, checkout: Path, old: str, new: str) -> list[str]:
    """Returns what to tell the person of each submodule that is left where it was."""
    if not (checkout / ".gitmodules").exists():
        return []
    try:
        return _follow(mirror, checkout, old, new)
    except (Transient, Fatal) as fault:
        return [f"The submodules in {checkout} were left as they are. {fault.message}"]


def _follow(mirror: Mirror, checkout: Path, old: str, new: str) -> list[str]:
    was, now = (gitlinks(list_files(mirror.git, commit)) for commit in (old, new))
    moved = {path: commit for path, commit in now.items() if was.get(path, commit) != commit}
    before = {module.path: module.commit for module in submodules_of(mirror, {p: was[p] for p in moved}, old)}
    left: dict[str, str] = {}
    for module in submodules_of(mirror, moved, old):
        folder, start = checkout / module.path, before.get(module.path, module.commit)
        if start == module.commit or not (module.store and git_dir_of(folder)):
            continue
        if not any(module.path.startswith(f"{outer}/") for outer in left):
            try:
                Repository(folder, operator_config=True).script(
                    _FOLLOW, start, module.commit, module.store.path
                )
            except Transient as fault:
                left[module.path] = fault.message
    return [
        f"Submodule {path} was left as it is in {checkout}. Run `git submodule update --recursive` there. {why}"
        for path, why in left.items()
    ]
