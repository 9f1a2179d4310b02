"""Bringing a person's commits into a new workspace. Like an agent's, they stay there until they are checked."""

from dataclasses import dataclass, replace

from treeyard.base.faults import Transient, WorkFailed, says_disk_full
from treeyard.gates.contents import secret_bytes
from treeyard.git.authorship import Authorship, authorship_of
from treeyard.git.lfs import STORE, LfsRemote
from treeyard.git.lfs_pointers import pointers_added
from treeyard.git.objects import is_ancestor
from treeyard.git.repository import Repository
from treeyard.workspace import Workspace
from treeyard_queue import Task
from treeyard_queue.bundles import Bundle, read_bundle
from treeyard_queue.store import Store

MOST_COMMITS = 1000


@dataclass(frozen=True)
class Submitted:
    base: str
    tip: str
    authorship: Authorship


def bundle_of(store: Store, task: Task) -> Bundle:
    if bundle := read_bundle(store, task.submission or ""):
        return bundle
    raise _refusal(task, "The commits that were submitted are no longer kept.")


def unpack(workspace: Workspace, store: Store, task: Task, onto: str) -> Submitted:
    """Straight after `check_out`: no agent has been here yet, so git runs on the host."""
    bundle, mirror, own = bundle_of(store, task), workspace.context.mirror, workspace.root / "git"
    git, rebase = Repository(own, env={"GIT_DIR": str(own)}), f"Rebase them on {mirror.branch}."
    # Otherwise commits that were rewound away since would come back as a part of this change.
    for commit in bundle.prerequisites:
        if not is_ancestor(mirror.git, commit, onto):
            raise _refusal(task, f"Its commits build on {commit[:10]}, which {mirror.branch} lacks. {rebase}")
    indexed = git.attempt("index-pack", "--strict", "--fix-thin", "--stdin", stdin=bundle.pack)
    if says_disk_full(indexed.complaint):
        raise Transient("disk_budget", indexed.complaint)
    if not indexed.ok:
        raise _refusal(task, f"Git refuses its commits: {indexed.complaint}")
    if not (fork := git.attempt("merge-base", onto, bundle.tip)).ok:
        raise _refusal(task, f"Its commits share no history with {mirror.branch}. {rebase}")
    if int(git("rev-list", "--count", bundle.tip, f"^{onto}").text) > MOST_COMMITS:
        raise _refusal(task, f"It has more than {MOST_COMMITS:,} commits. Squash or split them.")
    _fetch_large_files(workspace, git, task, onto, bundle.tip)
    authorship = authorship_of(git, onto, bundle.tip)
    check_authorship(
        workspace, task.model_copy(update={"author": authorship.author, "commit_message": authorship.message})
    )
    return Submitted(fork.text, bundle.tip, authorship)


def check_authorship(workspace: Workspace, task: Task) -> None:
    """These land with the change, and no agent could mend them. Ask again once `acquire` has given its secrets."""
    text = f"{task.author}\n{task.commit_message}".encode(errors="replace")
    if task.submission and any(secret in text for secret in secret_bytes(workspace.secrets)):
        raise _refusal(task, "A commit's message holds a secret. Reword it.", "secret")


def _fetch_large_files(workspace: Workspace, git: Repository, task: Task, onto: str, tip: str) -> None:
    """Into the workspace's own store, as every sandbox can read the host's."""
    remote = replace(LfsRemote.of(workspace.context.mirror), store=workspace.root / "git" / STORE)
    try:
        remote.download(pointers_added(git, onto, tip))
    except Transient as fault:
        if fault.code != "lfs_unavailable":
            raise
        problem = f"{fault.message}\nUpload the content with `git lfs push origin BRANCH`."
        raise _refusal(task, problem, "unsupported_change") from fault


def _refusal(task: Task, problem: str, code: str = "bad_change") -> WorkFailed:
    return WorkFailed(code, f"{problem}\nSend the commits again with `treeyard submit --id {task.id}`.")
