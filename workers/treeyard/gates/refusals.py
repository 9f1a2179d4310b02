"""Which refused hosts may be why a gate failed. Many tools call home, and work just as well if they cannot."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from treeyard.base.stored import Stored
from treeyard.sandbox import Refusal
from treeyard.workspace import RepoContext

_MOST_REMEMBERED = 500


class Needless(Stored):
    expendable = True

    hosts: tuple[str, ...] = ()
    """Each is a gate's fingerprint, and a host without which it has passed."""


def note_needless(context: RepoContext, fingerprint: str, refused: Sequence[Refusal]) -> None:
    if new := suspects(context, fingerprint, refused):
        hosts = (*_known(context), *(f"{fingerprint} {one.entry}" for one in new))
        # It only words a message, so a full disk must not turn a pass into a fault.
        with suppress(OSError):
            Needless(hosts=hosts[-_MOST_REMEMBERED:]).save(_file(context))


def suspects(context: RepoContext, fingerprint: str, refused: Sequence[Refusal]) -> tuple[Refusal, ...]:
    known = _known(context) if refused else ()
    return tuple(one for one in refused if one.can_be_allowed and f"{fingerprint} {one.entry}" not in known)


def _known(context: RepoContext) -> tuple[str, ...]:
    return (Needless.load(_file(context)) or Needless()).hosts


def _file(context: RepoContext) -> Path:
    return context.mirror.path / "needless-hosts.json"
