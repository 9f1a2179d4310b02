"""What other services import to give Treeyard work and follow it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treeyard_queue.async_client import AsyncClient
    from treeyard_queue.client import Client
    from treeyard_queue.contract import Contract
    from treeyard_queue.errors import InvalidInput, NotFound, RedisUnreachable, TreeyardError, WaitTimeout
    from treeyard_queue.formats import read_contracts
    from treeyard_queue.report import Report
    from treeyard_queue.status import Status
    from treeyard_queue.task import Event, LogChunk, Page, PullRequest, Reason, Said, Step, Task

__all__ = [
    "AsyncClient",
    "Client",
    "Contract",
    "Event",
    "InvalidInput",
    "LogChunk",
    "NotFound",
    "Page",
    "PullRequest",
    "Reason",
    "RedisUnreachable",
    "Report",
    "Said",
    "Status",
    "Step",
    "Task",
    "TreeyardError",
    "WaitTimeout",
    "read_contracts",
]


def __getattr__(name: str) -> Any:
    """Load each name on first use, so that a command that needs only the errors does not import redis."""
    if name in __all__:
        for module in ("errors", "contract", "task", "status", "report", "client", "async_client", "formats"):
            if hasattr(loaded := import_module(f"{__name__}.{module}"), name):
                return getattr(loaded, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
