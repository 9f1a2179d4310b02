"""The process that polls a host's forges, with a thread for each repo so that none holds up another."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from treeyard.base.faults import unexpected
from treeyard.fleet.announce import served_repos
from treeyard.fleet.named_threads import keep_threads
from treeyard.forges import open_forge
from treeyard.forges.poll import Poll, Watcher
from treeyard.issues import Issues
from treeyard.pulls.follower import PullFollower
from treeyard.settings import Settings
from treeyard.settings.live import LiveConfig
from treeyard_queue import Client, RedisUnreachable, TreeyardError
from treeyard_queue.errors import LeaseLost
from treeyard_queue.polls import PollTurn

WATCHERS: tuple[Callable[[], Watcher], ...] = (Issues, PullFollower)
_TICK = 0.5
log = structlog.get_logger()


def repos_on_forges(settings: Settings) -> list[str]:
    return [name for name in served_repos(settings) if settings.repo_named(name).forge]


def poll_forges(live: LiveConfig, url: str, parent: int) -> None:
    """In a fork of `parent`. Runs until SIGTERM, or until the parent is gone."""
    client = Client(url)

    def serve(name: str, leaving: threading.Event) -> None:
        poller = Poller(name, client)
        # It looks for news once more as it leaves, since `run` stops it as soon as a task has failed.
        last = False
        while not last and name in repos_on_forges(settings := live.settings):
            last = leaving.is_set()
            with suppress(RedisUnreachable):
                poller.poll_if_due(settings)
            leaving.wait(min(_TICK, _interval(settings, name)))
        with suppress(LeaseLost, RedisUnreachable):
            poller.turn(live.settings).give_up()

    keep_threads("poller", live, parent, repos_on_forges, serve)


class Poller:
    def __init__(self, name: str, client: Client) -> None:
        self._name, self._client = name, client
        self._watchers = [make() for make in WATCHERS]
        self._due, self._blocked = 0.0, False

    def turn(self, settings: Settings) -> PollTurn:
        return PollTurn(self._client.store, self._name, settings.state.host)

    def poll_if_due(self, settings: Settings) -> None:
        due = time.monotonic() >= self._due
        with suppress(LeaseLost):
            # While it is blocked, it leaves the turn to any other host.
            if (due or not self._blocked) and (self.turn(settings).take() or due):
                self.poll(settings)

    def poll(self, settings: Settings) -> None:
        """One watcher's fault does not keep the next from its look."""
        turn, block = self.turn(settings), None
        forge = open_forge(settings.repo_named(self._name), self._client.store)
        for watcher in self._watchers:
            try:
                turn.keep()
                watcher.look(Poll(settings, self._name, forge, self._client, turn))
            except (LeaseLost, RedisUnreachable):
                raise
            except TreeyardError as fault:
                block = block or (fault.code, fault.message)
            except OSError as error:
                block = block or ("host_fault", f"The forge cannot be polled: {error}")
            except Exception as error:
                log.exception("polling failed", repo=self._name)
                block = block or ("internal_error", unexpected(error))
        self._due, self._blocked = time.monotonic() + _interval(settings, self._name), bool(block)
        turn.report(block)


def _interval(settings: Settings, name: str) -> float:
    forge = settings.repo_named(name).forge
    assert forge
    return forge.poll
