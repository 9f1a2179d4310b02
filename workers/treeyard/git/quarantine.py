"""Where an agent's commits are read on the host.

They stay out of the mirror, which every sandbox can read, since they may hold secrets until they are checked.
"""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from treeyard.base.faults import Transient, WorkFailed, says_disk_full
from treeyard.git.mirror import Mirror, candidate_ref
from treeyard.git.repository import Repository

MAX_PACK_BYTES = 1024**3
_UNHIDE = (
    "On the server, exempt candidates from hideRefs: git config --add transfer.hideRefs '!refs/treeyard'"
)

# --strict refuses malformed objects, and paths such as `.git` that would harm whoever checks them out.
# A refusal ends the script with no output. Death by a signal is no refusal, and fails it.
_ADMIT = """
git index-pack --strict --stdin --max-input-size="$3" <"$1" >/dev/null || exit $(($? > 128))
git log -1 --format='%T%n%P%n%B' --end-of-options "$2^{commit}" --
"""


class CandidateRefused(Transient):
    def __init__(self, words: str) -> None:
        super().__init__("push_refused", words)


@dataclass(frozen=True)
class Admitted:
    """What the commit at the top of a pack says."""

    tree: str
    parents: list[str]
    message: str


@dataclass(frozen=True)
class Quarantine:
    mirror: Mirror
    folder: Path

    @property
    def git(self) -> Repository:
        return self._over(self.mirror.git)

    def _over(self, repository: Repository) -> Repository:
        env = {**repository.env, "GIT_OBJECT_DIRECTORY": str(self.folder)}
        return replace(repository, env=env)

    def admit(self, pack: Path, commit: str) -> Admitted:
        """Replace what it holds with a pack from the sandbox."""
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "info").mkdir(parents=True)
        (self.folder / "info" / "alternates").write_bytes(bytes(self.mirror.objects) + b"\n")
        admitted = self.git.script(_ADMIT, pack, commit, str(MAX_PACK_BYTES))
        if says_disk_full(admitted.complaint):
            raise Transient("disk_budget", admitted.complaint)
        if not admitted.stdout:
            raise WorkFailed(
                "bad_change", f"Git refuses the change (the limit is 1 GiB): {admitted.complaint}"
            )
        tree, parents, message = admitted.text.split("\n", 2)
        return Admitted(tree, parents.split(), message.strip())

    def copy_to_mirror(self, commit: str, base: str) -> None:
        """For a commit that has passed the checks. Nothing else of the agent's history goes with it."""
        script = "git pack-objects -q --revs --stdout | (unset GIT_OBJECT_DIRECTORY; git unpack-objects -q)"
        self.git.script(script, stdin=f"{commit}\n^{base}\n".encode())

    def publish(self, task_id: str, commit: str, replacing: str) -> bool:
        """Push a candidate. False if the ref is not at `replacing` (empty: absent) and nothing was pushed."""
        ref = candidate_ref(task_id)
        pushed = self._over(self.mirror.online).attempt(
            "push",
            "--porcelain",
            f"--force-with-lease={ref}:{replacing}",
            self.mirror.repo.url,
            f"{commit}:{ref}",
        )
        if pushed.ok or b"(stale info)" in pushed.stdout:
            # The push has shown that the ref was there already, as it is each time the sweep cannot find it.
            if pushed.ok == bool(replacing) and not self.published(task_id):
                raise Transient("push_refused", f"The remote takes {ref}, but does not show it. {_UNHIDE}")
            return pushed.ok
        if refusal := re.search(r"\[remote rejected\] (.*)", pushed.text):
            advice = f" {_UNHIDE}" * ("hidden ref" in refusal[1])
            raise CandidateRefused(f"{refusal[1]}.{advice}\n{pushed.complaint}")
        raise self.mirror.unreachable(pushed.complaint)

    def offer(self, commit: str, ref: str) -> bool:
        """Whether the remote takes `commit` at `ref`, whatever is there. No commit deletes the ref."""
        pushed = self._over(self.mirror.online).attempt(
            "push", "--porcelain", self.mirror.repo.url, f"+{commit}:{ref}"
        )
        if not pushed.ok and b"[remote rejected]" not in pushed.stdout:
            raise self.mirror.unreachable(pushed.complaint)
        return pushed.ok

    def published(self, task_id: str) -> str:
        """The commit at the task's candidate ref, or nothing."""
        listed = self.mirror.online.attempt("ls-remote", self.mirror.repo.url, candidate_ref(task_id))
        if not listed.ok:
            raise self.mirror.unreachable(listed.complaint)
        return listed.text.partition("\t")[0]
