"""What a supervisor, or a worker with none, does once before any job."""

import gc
import logging
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog

from treeyard.base.stored import Stored
from treeyard.fleet.announce import announce, installed_version
from treeyard.fleet.lease import reap_leases
from treeyard.fleet.redis.checks import require_usable
from treeyard.gates.scope import DEFAULT_PROTECTED, protected_paths
from treeyard.sandbox import Sandbox, open_sandbox
from treeyard.settings import Settings
from treeyard.settings.live import LiveConfig
from treeyard_queue import scripts
from treeyard_queue.contract import Contract
from treeyard_queue.errors import InvalidInput, TreeyardError
from treeyard_queue.roster import Roster
from treeyard_queue.store import Store
from treeyard_queue.task import Task


@dataclass(frozen=True)
class Joined:
    """What each worker of a host starts from."""

    live: LiveConfig
    sandbox: Sandbox
    version: str
    matched: bool
    """Whether each repo is the one that the queue knows by its name."""
    sandbox_checked_at: float | None = None
    """When `sandbox` was seen to work, on the monotonic clock."""


def join_fleet(settings: Settings, url: str) -> Joined:
    """Check Redis, announce the config, and take up what the host's last run left."""
    if not settings.repos:
        raise InvalidInput(
            "invalid_config", "A worker needs a [repos.NAME] table in its config, and found none."
        )
    _set_up_logging()
    store = Store(url)
    require_usable(settings, store)
    roster = Roster(store, settings.state.host)
    live = LiveConfig(settings)
    live.refresh()
    matched = announce(live, roster, starting=True)
    reap_leases(settings.state, roster)
    roster.request_duty("recover")
    store.close()

    _prepare_for_jobs()
    sandbox, checked_at = open_sandbox(live.settings), None
    with suppress(TreeyardError):  # Each worker reports it, and tries again.
        sandbox.check()
        checked_at = time.monotonic()
    return Joined(live, sandbox, installed_version(), matched, checked_at)


def _prepare_for_jobs() -> None:
    """Whatever is worked out now, every forked job inherits."""
    scripts.load_all()
    protected_paths((), DEFAULT_PROTECTED)
    Task.model_rebuild()
    Contract.model_rebuild()
    for stored in Stored.__subclasses__():
        stored.model_rebuild()
    gc.freeze()
    gc.set_threshold(2000)


def retitle(role: str) -> None:
    """Name this process in `ps`: forks would otherwise all show their parent's command line."""
    os.environ["SPT_NOENV"] = "1"
    from setproctitle import setproctitle

    setproctitle(f"treeyard {role}")


def _set_up_logging() -> None:
    """A line of JSON for each event, or of text on a terminal. Through `logging`, which survives a full disk."""
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    terminal = structlog.dev.ConsoleRenderer(
        repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=terminal if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
            foreign_pre_chain=shared,
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    for library in ("rq.worker", "rq.job", "rq.queue", "sh"):
        logging.getLogger(library).setLevel(logging.WARNING)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
