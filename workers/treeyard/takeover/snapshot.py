"""A commit of a workspace's files as they stand. It changes nothing there, so the workspace may be in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex

from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import WorkFailed
from treeyard.base.locks import try_lock
from treeyard.base.tree import delete, open_file
from treeyard.git.quarantine import Quarantine
from treeyard.git.repository import TIMEOUT
from treeyard.sandbox import Job, Mount
from treeyard.workspace import Workspace
from treeyard.workspace.git_dir import write_git_dir
from treeyard_queue import Task

_SCRIPT = Path(__file__).with_suffix(".sh").read_text()


@dataclass(frozen=True)
class Snapshot:
    base: str
    commit: str
    pack: Path
    quarantine: Quarantine
    git_dirs: tuple[Path, ...]
    """Those that may have the content of its files in Git LFS. A sandbox has written to them."""
    warnings: str
    """What git said, as of a file that it could not read."""


@contextmanager
def snapshot(workspace: Workspace, task: Task, onto: str) -> Iterator[Snapshot]:
    """`onto` is the target's commit that the work is on. Raises `WorkFailed` if git cannot take the files."""
    context, home = workspace.context, workspace.context.home
    folder = home.scratch / f"scratch-{token_hex(8)}"
    lock = try_lock(home, folder)
    assert lock, "nobody else knows this name"
    with lock:
        try:
            out = Mount("outbox", folder / "outbox")
            write_git_dir(out.source / "git", context.mirror, task.branch, onto, onto)
            warnings = _run(workspace, out, {"onto": onto, "subject": task.title})
            # Opening them this way refuses a link, or anything else but a plain file.
            with open_file(out.source, "result") as result, open_file(out.source, "pack"):
                commit = result.read(64).decode(errors="replace").strip()
            quarantine = Quarantine(context.mirror, folder / "quarantine")
            quarantine.admit(out.source / "pack", commit)
            git_dirs = (out.source / "git", workspace.root / "git")
            yield Snapshot(onto, commit, out.source / "pack", quarantine, git_dirs, warnings)
        finally:
            delete(home.scratch, folder.name)


def _run(workspace: Workspace, out: Mount, env: dict[str, str]) -> str:
    sandbox, said = workspace.context.sandbox, Excerpt()
    seen = [replace(workspace.mount(name), writable=False) for name in ("work", "git", "objects", "inbox")]
    tmp = Mount("tmp", out.source.with_name("tmp"))
    tmp.source.mkdir()
    places = {
        "own": workspace.inside("git"),
        "objects": workspace.inside("objects"),
        "out": sandbox.path_of(out),
    }
    env |= {name: str(path) for name, path in places.items()}
    job = Job(("sh", "-c", _SCRIPT, "snapshot.sh"), (*seen, out, tmp), TIMEOUT, env, network=False)
    if not sandbox.run(job, workspace.guard, said).ok:
        raise WorkFailed("bad_change", f"Git cannot take the worktree as it stands: {str(said).strip()}")
    return str(said).strip()
