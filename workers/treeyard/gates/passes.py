"""Which gates have ever passed on this host. Until one has, its failure may be the sandbox's doing."""

from contextlib import suppress
from pathlib import Path

from treeyard.workspace import RepoContext


def note_pass(context: RepoContext, fingerprint: str) -> None:
    # It only words a message, so a full disk must not turn a pass into a fault.
    with suppress(OSError):
        mark = _mark(context, fingerprint)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def has_passed(context: RepoContext, fingerprint: str) -> bool:
    return _mark(context, fingerprint).exists()


def _mark(context: RepoContext, fingerprint: str) -> Path:
    return context.home.passed / context.name / fingerprint
