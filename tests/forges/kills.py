"""Killing a poller at a chosen step, and the processes of a real fleet."""

import signal

import psutil

from tests.support.processes import descendants, matching, send


class Killed(BaseException):
    pass


class Fuse:
    """Counts the requests to the forge and to Redis, and kills whoever makes the last one allowed."""

    def __init__(self, monkeypatch, api, store):
        self._left = -1
        monkeypatch.setattr(api, "_exchange", self._mortal(api._exchange))
        monkeypatch.setattr(store, "_run", self._mortal(store._run))

    def survives(self, steps, action):
        """Whether `action` came to its end in fewer than that many requests."""
        self._left = steps
        try:
            action()
        except Killed:
            return False
        else:
            return self._left > 0
        finally:
            self._left = -1

    def _mortal(self, call):
        def counted(*args):
            reply = call(*args)
            self._left -= 1
            if self._left == 0:
                raise Killed
            return reply

        return counted


def kill_poller(supervisor):
    children = psutil.Process(supervisor.pid).children()
    send(signal.SIGKILL, matching(children, lambda one: " ".join(one.cmdline()).strip() == "treeyard poller"))


def kill_with_children(started):
    send(signal.SIGKILL, [psutil.Process(started.pid), *descendants(started.pid)])
    started.wait()
