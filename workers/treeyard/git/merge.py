"""Merging commits on top of one another, with no checkout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from treeyard.base.faults import Transient
from treeyard.git.authorship import author_env
from treeyard.git.objects import PathChange
from treeyard.git.repository import Repository, split_nul

CONFLICT_NOTICE = "first, and yours conflicts with them in:"
"""Ends the first line of the feedback on a conflict, by which the pipeline knows it."""

# A commit's date comes from its layer and its parent, not from the clock. So the same stack is the same
# commits whenever and wherever it is built, and what gates said of them still holds.
_STACK = """
top=$1 messages=$2 no_ff=$3 n=0
facts=$(git log -1 --format='%T %ct' "$top")
tree=${facts% *} time=${facts#* }
while read -r candidate ready; do
  n=$((n + 1))
  merged=$(git merge-tree --write-tree --no-messages "$top" "$candidate") && status=0 || status=$?
  [ "$status" -le 1 ] || exit "$status"
  if [ "$status" = 1 ] || [ "$merged" = "$tree" ]; then echo -; continue; fi
  [ "$ready" -le "$time" ] || time=$ready
  export GIT_AUTHOR_DATE="@$time +0000" GIT_COMMITTER_DATE="@$time +0000"
  top=$(
    [ ! -f "$messages/$n.author" ] || { read -r GIT_AUTHOR_NAME; read -r GIT_AUTHOR_EMAIL; } <"$messages/$n.author"
    git commit-tree -p "$top" ${no_ff:+-p "$candidate"} "$merged" <"$messages/$n"
  )
  tree=$merged
  echo "$top"
done
"""


@dataclass(frozen=True)
class Layer:
    candidate: str
    message: str
    time: int
    author: str | None = None
    """As `Name <email>`, in place of the identity's."""


@dataclass(frozen=True)
class Merge:
    conflicts: tuple[str, ...] | None
    """None if it is clean."""
    changes_nothing: bool


def stack_commits(
    git: Repository, onto: str, layers: Sequence[Layer], *, no_ff: bool, identity: Mapping[str, str]
) -> list[str | None]:
    """One commit for each layer. None for a layer that conflicts or adds nothing, which is left out."""
    with TemporaryDirectory(prefix="treeyard-") as folder:
        for number, layer in enumerate(layers, 1):
            Path(folder, str(number)).write_bytes(layer.message.encode(errors="replace"))
            if author := author_env(layer.author):
                Path(folder, f"{number}.author").write_bytes("\n".join([*author.values(), ""]).encode())
        lines = "".join(f"{layer.candidate} {layer.time}\n" for layer in layers)
        made = git.script(_STACK, onto, folder, "yes" if no_ff else "", stdin=lines.encode(), env=identity)
    return [None if line == "-" else line for line in made.text.splitlines()]


def try_merge(git: Repository, onto: str, candidate: str) -> Merge:
    script = """
    git rev-parse "$1^{tree}" | tr '\\n' '\\0'
    git merge-tree --write-tree -z --name-only --no-messages "$1" "$2" && status=0 || status=$?
    printf '%s\\0' "$status"
    """
    tried = git.script(script, onto, candidate)
    before, *merged, status = split_nul(tried.stdout)
    if not merged:
        raise Transient("git_failed", f"git merge-tree failed in {git.path}: {tried.complaint}")
    if status != "0":
        return Merge(tuple(dict.fromkeys(filter(None, merged[1:]))), changes_nothing=False)
    return Merge(None, changes_nothing=merged[0] == before)


def changes_of(git: Repository, pairs: Sequence[tuple[str, str]]) -> list[list[PathChange]]:
    """What changes from the first commit of each pair to its second."""
    if not pairs:
        return []
    asked = "".join(f"{new} {old}\n" for old, new in pairs).encode()
    diffed = git("diff-tree", "--stdin", "--always", "-r", "-z", "--no-renames", stdin=asked)
    fields = iter(split_nul(diffed.stdout))
    changes: list[list[PathChange]] = []
    for field in fields:
        if field.startswith(":"):
            changes[-1].append(PathChange(next(fields), *field[1:].split()[:4]))
        else:
            changes.append([])
    return changes
