"""The process that sends a host's notifications, with a thread for each destination so that none holds up another."""

import os
import signal
import threading
import time
from contextlib import suppress

import structlog

from treeyard.base.locks import try_hold
from treeyard.fleet.http_socket import dashboard_url
from treeyard.fleet.startup import retitle
from treeyard.notify.delivery import Undelivered, check
from treeyard.notify.sender import Sender
from treeyard.settings.live import LiveConfig
from treeyard_queue import Client, RedisUnreachable
from treeyard_queue.destinations import Destination

_TICK = 0.5
_PARTING_SECONDS = 5
"""What cannot be sent within this, as the host stops, waits for the next start."""
log = structlog.get_logger()


def send_notifications(live: LiveConfig, url: str, parent: int) -> None:
    """In a fork of `parent`. Runs until SIGTERM, or until the parent is gone."""
    retitle("notifier")
    os.setsid()
    leaving, told = threading.Event(), []
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: told.append(True))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    client, lock = Client(url), None
    threads: dict[str, threading.Thread] = {}
    while not leaving.is_set():
        if told or os.getppid() != parent:
            leaving.set()
        with suppress(OSError):
            live.refresh()
            # A turn is the host's, so that a notifier's successor need not wait for it to run out.
            lock = lock or try_hold(live.settings.state.run / "notifier.lock")
        for name in live.settings.notify if lock else ():
            if name not in threads or not (threads[name].is_alive() or leaving.is_set()):
                threads[name] = threading.Thread(
                    target=_serve, args=[name, live, client, leaving], daemon=True
                )
                threads[name].start()
        leaving.wait(_TICK / 5)
    give_up = time.monotonic() + _PARTING_SECONDS
    for thread in threads.values():
        thread.join(max(0, give_up - time.monotonic()))


def _serve(name: str, live: LiveConfig, client: Client, leaving: threading.Event) -> None:
    destination = Destination(client.store, name, live.settings.state.host)
    while to := (settings := live.settings).notify.get(name):
        last, more = leaving.is_set(), False
        try:
            # Another host may have the variables that this one lacks. `announce` says what is missing.
            check(to)
            more = Sender(client, destination, to, settings.folder, dashboard_url(settings), last).step()
            if last and not more:
                destination.take(0)
        except (Undelivered, RedisUnreachable):
            pass
        except Exception:
            log.exception("sending notifications failed", destination=name)
            leaving.wait(10)
        if not more:
            if last:
                return
            leaving.wait(_TICK)
