"""Trying a stage again after a transient fault."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import tenacity

from treeyard.base.current_job import current_job, working_for
from treeyard.base.faults import Lasting, Stopped, Transient, says_disk_full
from treeyard_queue.store import Store

Result = TypeVar("Result")
TRIES = 4


def retried(stage: str, action: Callable[[], Result], store: Store, stop: threading.Event) -> Result:
    """Run `action`, again with backoff and jitter while it raises `Transient`. The last fault is raised."""

    def sleep(seconds: float) -> None:
        store.count("retries", stage=stage)
        if stop.wait(seconds):
            raise Stopped

    def attempt() -> Result:
        try:
            with working_for(replace(current_job(), stop=stop)):
                return action()
        except OSError as error:
            if says_disk_full(error):
                raise Lasting("disk_budget", f"{stage}: {error}") from error
            raise Transient("host_fault", f"{stage}: {error}") from error

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient) & tenacity.retry_if_not_exception_type(Lasting),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=tenacity.wait_exponential_jitter(multiplier=0.2, max=5, jitter=0.2),
        sleep=sleep,
        reraise=True,
    )(attempt)
