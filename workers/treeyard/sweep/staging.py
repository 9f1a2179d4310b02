"""The staging branches of one turn of the sweep.

Redis hears that there may be some before the first is pushed, and asks for sweeps until they are all gone.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from treeyard.base.current_job import CurrentJob, working_for
from treeyard.base.faults import Lasting, Stopped, Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.git.lfs import upload_again
from treeyard.git.push import delete_remote_refs, remote_refs, swap_ref
from treeyard.git.staging import staging_prefix
from treeyard.sweep.sweeper import Sweeper
from treeyard_queue.errors import TreeyardError
from treeyard_queue.staging import note_staging, staging_of

_PATIENCE = 5
"""Seconds for which a sweep that has been stopped may go on deleting its branches."""
_LONGEST = 60


class StagingRefused(Lasting):
    def __init__(self, ref: str, words: str) -> None:
        message = f"The remote did not take the staging branch {ref.removeprefix('refs/heads/')}.\n{words}"
        super().__init__("push_refused", message)
        self.words = words


class Staging:
    """Safe to share between gate runs."""

    def __init__(self, sweeper: Sweeper) -> None:
        has_leftovers = staging_of(sweeper.store, sweeper.context.name).in_use
        self._sweeper, self._may_have_some = sweeper, has_leftovers
        self._lock = threading.Lock()
        self._prefix = ""
        self._leftovers: dict[str, str] | None = None if has_leftovers else {}

    def adopt(self, commit: str) -> str | None:
        """A branch that a killed sweep left at this commit. CI may have been at it for an hour."""
        with self._lock:
            if self._leftovers is None:
                self._leftovers = remote_refs(self._sweeper.mirror, self._announce())
            ref = next((ref for ref, at in self._leftovers.items() if at == commit), None)
            self._leftovers.pop(ref or "", None)
            return ref

    def push(self, commit: str, target: str, guard: LeaseGuard) -> str:
        """Always to a new branch, which makes CI run even on a commit that it has seen."""
        mirror = self._sweeper.mirror
        with self._lock:
            ref = f"{self._announce()}{commit[:10]}-{secrets.token_hex(3)}"
        upload_again(mirror, target, commit)
        guard.wait_until_held()
        swap = swap_ref(mirror, ref, "", commit)
        if swap.result == "refused":
            raise StagingRefused(ref, swap.complaint)
        if swap.result != "done":
            raise mirror.unreachable(swap.complaint)
        return ref

    def remove(self, ref: str) -> None:
        """If this fails, it is left to `clear`."""
        with suppress(TreeyardError, Stopped), self._tidying():
            delete_remote_refs(self._sweeper.mirror, [ref])

    def clear(self) -> None:
        """Once no gate run is going. If the remote cannot be reached, the next sweep tries again."""
        if not self._may_have_some:
            return
        mirror = self._sweeper.mirror
        with suppress(Transient, Stopped), self._tidying():
            refs = list(remote_refs(mirror, self._announce()))
            # A remote that refuses to delete one is asked again only when there are more.
            if len(delete_remote_refs(mirror, refs)) == len(refs):
                note_staging(self._sweeper.claim, in_use=False)

    @contextmanager
    def _tidying(self) -> Iterator[None]:
        """Git would not run for a job that has been called off, so this is a short job of its own."""
        # Raises if the lease is lost. The next sweeper may have adopted the branches by then.
        note_staging(self._sweeper.claim, in_use=True)
        job = CurrentJob()
        timer = threading.Timer(_PATIENCE if self._sweeper.guard.stop.is_set() else _LONGEST, job.stop.set)
        timer.start()
        try:
            with working_for(job):
                yield
        finally:
            timer.cancel()

    def _announce(self) -> str:
        if not self._prefix:
            self._prefix = staging_prefix(note_staging(self._sweeper.claim, in_use=True))
        self._may_have_some = True
        return self._prefix
