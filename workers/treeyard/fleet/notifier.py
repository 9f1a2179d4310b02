"""The process that sends a host's notifications, with a thread for each destination so that none holds up another."""

import threading
from functools import partial

import structlog

from treeyard.fleet.http_socket import dashboard_url
from treeyard.fleet.named_threads import keep_threads
from treeyard.notify.delivery import Undelivered, check
from treeyard.notify.sender import Sender
from treeyard.settings.live import LiveConfig
from treeyard_queue import Client, RedisUnreachable
from treeyard_queue.destinations import Destination

_TICK = 0.5
log = structlog.get_logger()


def send_notifications(live: LiveConfig, url: str, parent: int) -> None:
    """In a fork of `parent`. Runs until SIGTERM, or until the parent is gone."""
    serve = partial(_serve, live, Client(url))
    keep_threads("notifier", live, parent, lambda settings: settings.notify, serve)


def _serve(live: LiveConfig, client: Client, name: str, leaving: threading.Event) -> None:
    destination = Destination(client.store, name, live.settings.state.host)
    while to := (settings := live.settings).notify.get(name):
        last, more = leaving.is_set(), False
        try:
            # Another host may have the variables that this one lacks. `announce` says what is missing.
            check(to)
            dashboard = partial(dashboard_url, settings)
            more = Sender(client, destination, to, settings.folder, dashboard, last).step()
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
