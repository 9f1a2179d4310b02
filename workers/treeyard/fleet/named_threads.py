"""The body of a supervisor's child that runs one thread for each of some names in the config."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from treeyard.base.locks import try_hold
from treeyard.fleet.startup import retitle
from treeyard.settings import Settings
from treeyard.settings.live import LiveConfig

_TICK = 0.1
_PARTING_SECONDS = 5
"""What cannot be finished within this, as the host stops, waits for the next start."""


def keep_threads(
    role: str,
    live: LiveConfig,
    parent: int,
    names: Callable[[Settings], Iterable[str]],
    serve: Callable[[str, threading.Event], None],
) -> None:
    """Until SIGTERM, or until `parent` is gone. The event that `serve` is given is then set."""
    retitle(role)
    os.setsid()
    leaving, told = threading.Event(), []
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: told.append(True))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    lock = None
    threads: dict[str, threading.Thread] = {}
    while not leaving.is_set():
        if told or os.getppid() != parent:
            leaving.set()
        with suppress(OSError):
            live.refresh()
            # A turn is the host's, so that a successor need not wait for it to run out.
            lock = lock or try_hold(live.settings.state.run / f"{role}.lock")
        for name in names(live.settings) if lock else ():
            if name not in threads or not (threads[name].is_alive() or leaving.is_set()):
                threads[name] = threading.Thread(target=serve, args=[name, leaving], daemon=True)
                threads[name].start()
        leaving.wait(_TICK)
    give_up = time.monotonic() + _PARTING_SECONDS
    for thread in threads.values():
        thread.join(max(0, give_up - time.monotonic()))
