"""Where the history of a shallow repo is cut off."""

from pathlib import Path

from treeyard.git.objects import boundary_of, parents_of, read_objects
from treeyard.git.repository import Repository


def shallow_files(git_dir: Path) -> dict[str, str]:
    """What a git directory that borrows this one's objects needs, so as not to look for the parents it lacks."""
    boundary = boundary_of(git_dir)
    return {"shallow": "".join(f"{commit}\n" for commit in sorted(boundary))} if boundary else {}


def rejoin(git: Repository, git_dir: Path) -> None:
    """Undo each cut behind which the repo has the history after all. The caller holds the repo's lock.

    After `git fetch --depth=1` in a source, git cuts its copy at the new tip too, though the parent is there.
    """
    for commit, parents in parents_of(git, sorted(boundary_of(git_dir))).items():
        if None in read_objects(git, parents):
            continue
        if parents and not git.attempt("rev-list", "--objects", "--quiet", *parents).ok:
            continue
        if rest := boundary_of(git_dir) - {commit}:
            (git_dir / "shallow.new").write_text("".join(f"{other}\n" for other in sorted(rest)))
            (git_dir / "shallow.new").replace(git_dir / "shallow")
        else:
            (git_dir / "shallow").unlink()
