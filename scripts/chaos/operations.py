"""What operators do to a running fleet: edit its config, restore or fail over its Redis, and push to its target."""

import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import psutil

from scripts.chaos.faults import NoVictim
from scripts.chaos.plan import Fault
from scripts.chaos.user import User
from scripts.chaos.world import World

_SETTLED = 6
"""Seconds after which a supervisor has certainly read its config."""
_DEMOTED_LIFE = 20
_LOOSE_HOOK = """hooks.acquire = 'echo "unasked acquire" >>"$CHAOS_RECORD"; echo"""


class Operator:
    KINDS = (
        "break-config",
        "loosen-config",
        "tighten-config",
        "restore-redis",
        "fail-over",
        "push-to-target",
    )

    def __init__(self, world: World, user: User) -> None:
        self._world, self._user = world, user
        self.pushed: list[str] = []
        self.added_gates: dict[str, float] = {}
        """When each had been saved on every host."""

    def strike(self, fault: Fault) -> AbstractContextManager[str]:
        """As for `Saboteur`."""
        return getattr(self, "_" + fault.kind.replace("-", "_"))(fault)

    @contextmanager
    def _rewritten(self, old: str, new: str) -> Iterator[None]:
        """On every host, as a `git switch` might do it, and back."""
        texts = {host.config: host.config.read_text() for host in self._world.hosts}
        for file, text in texts.items():
            assert old in text
            file.write_text(text.replace(old, new))
        yield
        for file, text in texts.items():
            file.write_text(text)

    @contextmanager
    def _break_config(self, fault: Fault) -> Iterator[str]:
        with self._world.editing, self._rewritten("workers =", "workres ="):
            yield "every host"

    @contextmanager
    def _loosen_config(self, fault: Fault) -> Iterator[str]:
        """An `up` would rightly apply it, so no supervisor starts meanwhile."""
        world, stop = self._world, self._world.folder / "no-restarts"
        with world.editing, ExitStack() as stack:
            stop.touch()
            stack.callback(stop.unlink)
            time.sleep(1)
            while self._is_starting():
                time.sleep(0.5)
            with (
                self._rewritten(world.late_gate, "# "),
                self._rewritten("hooks.acquire = 'echo", _LOOSE_HOOK),
            ):
                yield "every host"

    def _is_starting(self) -> bool:
        """A supervisor has read the config by the time that it has workers."""
        with suppress(psutil.Error):
            supervisors = [one for host in self._world.hosts for one in host.supervisors()]
            return any(
                not one.children() or time.time() - one.create_time() < _SETTLED for one in supervisors
            )
        return True

    @contextmanager
    def _tighten_config(self, fault: Fault) -> Iterator[str]:
        """A further gate, rolled out one host at a time."""
        with self._world.editing:
            name = f"added{len(self.added_gates)}"
            for host in self._world.hosts:
                time.sleep(fault.seconds)
                with host.config.open("a") as config:
                    config.write(f'sweep_gates.{name} = "sh gate.sh {name}"\n')
            self.added_gates[name] = time.time()
        yield name

    @contextmanager
    def _restore_redis(self, fault: Fault) -> Iterator[str]:
        """As the manual says: stop the hosts, restore, and send again what the backup lacks."""
        world, hub, backup = self._world, self._world.hub, self._world.folder / "hub" / "backup"
        with world.editing, ExitStack() as stack:
            with hub.changing_redis:
                hub.stop_redis()
                shutil.copytree(hub.redis_folder, backup)
                hub.start_redis()
            yield "redis"
            for host in world.hosts:
                stack.enter_context(host.powering)
                host.cut_power()
                stack.callback(host.boot)
            with self._user.starting_over(), hub.changing_redis:
                hub.stop_redis()
                shutil.rmtree(hub.redis_folder)
                backup.rename(hub.redis_folder)
                hub.start_redis()

    @contextmanager
    def _fail_over(self, fault: Fault) -> Iterator[str]:
        with self._world.hub.changing_redis:
            demoted = self._world.hub.fail_over()
        yield "redis"
        time.sleep(_DEMOTED_LIFE)
        demoted.kill()
        demoted.wait()

    @contextmanager
    def _push_to_target(self, fault: Fault) -> Iterator[str]:
        if not (commit := self._world.hub.push_to_target()):
            raise NoVictim
        self.pushed.append(commit)
        yield commit
