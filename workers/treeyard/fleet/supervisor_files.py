"""The files through which commands and this host's supervisor know of each other."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from treeyard.base.home import Home, write_atomically
from treeyard.base.locks import Lock, hold, is_held, try_hold


@dataclass(frozen=True)
class Desired:
    workers: int
    transient: bool = False
    """Started by `run`: it has no HTTP server, and leaves with the last `run`."""


@dataclass(frozen=True)
class SupervisorState:
    pid: int
    workers: int
    http: str | None
    """The address that the server listens on."""
    transient: bool = False
    leaving: bool = False
    already: bool = False
    """It was running before the command that reports it."""
    version: str | None = None
    """What was installed when it started."""


@dataclass(frozen=True)
class SupervisorFiles:
    home: Home

    @property
    def log(self) -> Path:
        return self.home.run / "supervisor.log"

    @property
    def runs(self) -> Path:
        """Every `run` that relies on the supervisor holds this lock, shared."""
        return self.home.run / "runs.lock"

    @property
    def downed(self) -> Path:
        """Touched by `down`, so that a `run` in progress does not undo it."""
        return self.home.run / "down"

    def changing(self) -> Lock:
        """Held by a command while it starts, stops or instructs the supervisor."""
        return hold(self.home.run / "change.lock")

    def take(self) -> Lock | None:
        """Become the supervisor, unless there is one."""
        with self._looking():
            if lock := try_hold(self.home.run / "supervisor.lock"):
                (self.home.run / "supervisor.json").unlink(missing_ok=True)
            return lock

    def list_this_process(self) -> Lock | None:
        """A child of the supervisor keeps this until it exits, so `down` finds it if the supervisor is killed."""
        with suppress(OSError):
            (self.home.run / "processes").mkdir(exist_ok=True)
            with self._looking():
                return hold(self.home.run / "processes" / str(os.getpid()))
        return None

    def listed_processes(self) -> list[int]:
        """Those that are still there, or whose job is."""
        found = []
        with self._looking():
            for file in self.home.path.glob("run/processes/*"):
                if is_held(file):
                    found.append(int(file.name))
                else:
                    file.unlink()
        return found

    def is_taken(self) -> bool:
        with self._looking():
            return is_held(self.home.run / "supervisor.lock")

    def has_runs(self) -> bool:
        with self._looking():
            return is_held(self.runs)

    def _looking(self) -> Lock:
        """To test a lock is to take it for a moment, which must not mislead another who tests it."""
        return hold(self.home.run / "look.lock")

    def running(self) -> SupervisorState | None:
        """The supervisor, once it is past its start-up checks."""
        while self.is_taken():
            try:
                return SupervisorState(**json.loads((self.home.run / "supervisor.json").read_text()))
            except FileNotFoundError:
                time.sleep(0.01)
        return None

    def publish(self, running: SupervisorState) -> None:
        write_atomically(self.home.run / "supervisor.json", json.dumps(asdict(running)))

    def desired(self) -> Desired:
        return Desired(**json.loads((self.home.run / "orders.json").read_text()))

    def request(self, desired: Desired) -> None:
        write_atomically(self.home.run / "orders.json", json.dumps(asdict(desired)))
