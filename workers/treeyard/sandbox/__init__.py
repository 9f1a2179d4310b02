"""The one door to the sandbox."""

from treeyard.sandbox.exposure import redis_exposure
from treeyard.sandbox.protocol import Exit, Job, Mount, Output, Sandbox
from treeyard.sandbox.refusals import Refusal
from treeyard.settings import Settings

__all__ = [
    "Exit",
    "Job",
    "Mount",
    "Output",
    "Refusal",
    "Sandbox",
    "open_sandbox",
    "redis_exposure",
]


def open_sandbox(settings: Settings) -> Sandbox:
    """The configured kind. It surveys the host at `check` or the first command, so keep it."""
    if settings.sandbox.kind == "none":
        from treeyard.sandbox.unconfined.sandbox import Unconfined

        return Unconfined(settings)
    from treeyard.sandbox.bubblewrap.sandbox import Bubblewrap

    return Bubblewrap(settings)
