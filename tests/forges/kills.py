"""Killing a poller at a chosen step, and the processes of a real fleet."""

from contextlib import suppress

import psutil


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
    for child in psutil.Process(supervisor.pid).children():
        # Another child may end between the listing and the look at it.
        with suppress(psutil.Error):
            if " ".join(child.cmdline()).strip() == "treeyard poller":
                child.kill()


def kill_with_children(started):
    parent = psutil.Process(started.pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.Error):
            process.kill()
    started.wait()
