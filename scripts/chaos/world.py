"""The machines of a run: a hub with Redis and the git remote, and hosts that are wired to it and share no more."""

import itertools
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import redis

from scripts.chaos.plan import HOSTS, Size

_HERE = Path(__file__).parent
# Addresses that are reserved for documentation. Each service has a network, so either can be cut alone.
NETWORKS = {"redis": "192.0.2", "remote": "198.51.100"}
_DISK = "size=256m"
_PORT = 6379
_ENV = {
    "PATH": os.environ["PATH"],
    "LANG": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
_CONFIG = """\
redis_url = "{redis_url}"
home = "disk/home"
max_concurrent = {size.cap}
workers = {workers}
sandbox = {{ writable = ["record"], env = ["CHAOS_RECORD"] }}
agents.brisk = {{ command = "sh agent.sh brisk" }}
agents.slow = {{ command = "sh agent.sh slow", max_concurrent = {size.slow_cap} }}

[repos.app]
url = "git://{remote}.1/app.git"
gates.own = "sh gate.sh red"
{late_gate} = "sh gate.sh red-in-sweep"
hooks.acquire = 'echo "hook acquired $TREEYARD_WORKSPACE_ID" >>"$CHAOS_RECORD"'
hooks.release = 'echo "hook released $TREEYARD_WORKSPACE_ID" >>"$CHAOS_RECORD"'
"""


def call(*argv: str | Path) -> None:
    subprocess.run(argv, env=_ENV, check=True, stdin=subprocess.DEVNULL)


def start(log: Path, *argv: str | Path, **env: str) -> "subprocess.Popen[bytes]":
    with log.open("ab") as file:
        return subprocess.Popen(
            argv, env=_ENV | env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )


def title(process: psutil.Process) -> str:
    """Empty once it has ended."""
    with suppress(psutil.Error):
        return " ".join(process.cmdline()).strip()
    return ""


def family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [member for member in process.children(recursive=True) if title(member)]
    return []


def _await(condition: Callable[[], object]) -> None:
    give_up = time.monotonic() + 120
    while time.monotonic() < give_up:
        with suppress(redis.RedisError):
            if condition():
                return
        time.sleep(0.05)
    raise TimeoutError("The failover did not end.")


def _is_on_disk(server: redis.Redis) -> bool:
    facts = server.info("persistence")
    return not (facts["aof_rewrite_in_progress"] or facts["aof_rewrite_scheduled"])


class Hub:
    def __init__(self, folder: Path) -> None:
        self._folder, self._password = folder, secrets.token_hex(12)
        self.redis_url = f"redis://:{self._password}@{NETWORKS['redis']}.1"
        self.redis_folder, self._ports = folder / "hub" / "redis", itertools.count(_PORT + 1)
        self.changing_redis, self._pushing = threading.Lock(), threading.Lock()
        call("ip", "link", "set", "lo", "up")
        for name, network in NETWORKS.items():
            # A bridge would otherwise take a port's address, and change it when that port is pulled out.
            call("ip", "link", "add", "name", name, "address", "02:00:00:00:00:01", "up", "type", "bridge")
            call("ip", "address", "add", f"{network}.1/24", "dev", name)
        self._serve_remote()
        self.start_redis()

    def start_redis(self) -> None:
        self.redis = self._server(self.redis_folder, _PORT)

    def _server(self, folder: Path, port: int, **more: str) -> "subprocess.Popen[bytes]":
        folder.mkdir(exist_ok=True)
        options = {"dir": folder, "port": port, "requirepass": self._password, "masterauth": self._password}
        options |= {
            "save": "",
            "appendonly": "yes",
            "appendfsync": "always",
            "repl-diskless-sync-delay": 0,
            **more,
        }
        words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        return start(self._folder / "logs" / "redis.log", "redis-server", *words)

    def stop_redis(self) -> None:
        self.redis.kill()
        self.redis.wait()

    def fail_over(self) -> "subprocess.Popen[bytes]":
        """Promote a new replica and give it the address. Returns the old primary, whose clients stay connected."""
        folder, spare = self._folder / "hub" / f"redis-{secrets.token_hex(4)}", next(self._ports)
        replica = self._server(folder, spare, replicaof=f"127.0.0.1 {_PORT}")
        with self._client(_PORT) as old, self._client(spare) as new:
            _await(lambda: new.info().get("master_link_status") == "up" and _is_on_disk(new))
            # Named, since the primary that the last failover demoted may still be a replica too.
            _await(lambda: old.execute_command("FAILOVER", "TO", "127.0.0.1", spare))
            _await(lambda: old.info("replication").get("master_failover_state") == "no-failover")
            old.config_set("port", next(self._ports))
            new.config_set("port", _PORT)
        demoted, self.redis, self.redis_folder = self.redis, replica, folder
        return demoted

    def _client(self, port: int) -> redis.Redis:
        return redis.Redis("127.0.0.1", port, password=self._password)

    def push_to_target(self) -> str | None:
        """A person's commit, past the queue. None if the sweep got there first."""
        with self._pushing:
            call(*self._git, "pull", "-q", "--rebase", "-X", "theirs", self._remote, "main")
            (self._folder / "hub" / "first" / "notes").write_text(secrets.token_hex(8))
            call(*self._git, "add", "notes")
            call(*self._git, "commit", "-q", "-m", "Edit the notes")
            commit = subprocess.check_output([*self._git, "rev-parse", "HEAD"], env=_ENV, text=True).strip()
            pushed = subprocess.run(
                [*self._git, "push", "-q", self._remote, "main"], env=_ENV, capture_output=True
            )
            return None if pushed.returncode else commit

    def _serve_remote(self) -> None:
        hub = self._folder / "hub"
        first, remote = hub / "first", hub / "app.git"
        (first / "done").mkdir(parents=True)
        for name in ("done/.keep", "ledger"):
            (first / name).touch()
        for name in ("agent.sh", "gate.sh"):
            shutil.copy(_HERE / name, first)
        git = ("git", "-c", "user.name=Chaos", "-c", "user.email=chaos@example.invalid", "-C", first)
        self._git, self._remote = git, remote
        call(*git, "init", "-q", "-b", "main")
        call(*git, "add", "-A")
        call(*git, "commit", "-q", "-m", "Start")
        call("git", "init", "-q", "--bare", "-b", "main", remote)
        # The reflog is the remote's own record of every place that the target has been.
        call("git", "-C", remote, "config", "core.logAllRefUpdates", "true")
        call(*git, "push", "-q", remote, "main")
        serving = ("--export-all", "--enable=receive-pack", "--max-connections=0", f"--base-path={hub}")
        start(self._folder / "logs" / "remote.log", "git", "daemon", *serving)


class Host:
    def __init__(self, folder: Path, name: str, module: str, config: str) -> None:
        self.name, self._folder, self._module = name, folder, module
        self.disk, self.record = folder / "disks" / name, folder / "records" / name / "record"
        self.config = folder / f"{name}.toml"
        self.config.write_text(config)
        self.powering = threading.Lock()
        self._cuts: Counter[str] = Counter()
        self._wiring = threading.Lock()
        self.disk.mkdir()
        call("mount", "-t", "tmpfs", "-o", _DISK, name, self.disk)
        (self.disk / "tmp").mkdir()
        (self.disk / "user").mkdir()
        self.record.parent.mkdir()
        self.record.touch()
        namespace = folder / "hub" / f"{name}.net"
        namespace.touch()
        call("unshare", f"--net={namespace}", "ip", "link", "set", "lo", "up")
        self._inside = ("nsenter", f"--net={namespace}")
        for service, network in NETWORKS.items():
            port, far_end = f"{name}-{service}", ("peer", "name", service, "netns", namespace)
            call("ip", "link", "add", "name", port, "master", service, "up", "type", "veth", *far_end)
            call(
                *self._inside, "ip", "address", "add", f"{network}.{HOSTS.index(name) + 2}/24", "dev", service
            )
            call(*self._inside, "ip", "link", "set", service, "up")
        self.boot()

    def boot(self) -> None:
        folder = self._folder
        self._machine = start(
            folder / "logs" / f"{self.name}.log",
            *(*self._inside, "unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "--ipc"),
            *("sh", _HERE / "host.sh", folder, self.name, sys.executable, "-m", self._module, "up"),
            HOME=f"{folder}/disk/user",
            TMPDIR=f"{folder}/disk/tmp",
            TREEYARD_CONFIG=str(self.config),
            CHAOS_RECORD=f"{folder}/record/record",
        )

    def cut_power(self) -> None:
        self._machine.kill()
        self._machine.wait()

    def processes(self) -> list[psutil.Process]:
        """All but its process 1."""
        with suppress(psutil.Error):
            return [one for init in psutil.Process(self._machine.pid).children() for one in family(init)]
        return []

    def titled(self, *titles: str) -> list[psutil.Process]:
        return [process for process in self.processes() if title(process) in titles]

    def supervisors(self) -> list[psutil.Process]:
        return self.titled(f"{sys.executable} -m {self._module} up")[:1]

    @contextmanager
    def cut_off_from(self, *services: str) -> Iterator[None]:
        """Its links stay up and its packets vanish, so nothing tells it."""
        self._rewire(services, +1)
        try:
            yield
        finally:
            self._rewire(services, -1)

    def _rewire(self, services: tuple[str, ...], change: int) -> None:
        with self._wiring:
            for service in services:
                self._cuts[service] += change
                place = ("nomaster",) if self._cuts[service] else ("master", service)
                call("ip", "link", "set", f"{self.name}-{service}", *place)


class World:
    def __init__(self, folder: Path, size: Size, *, fenced: bool, sweep_gate: bool) -> None:
        """Without a `sweep_gate`, a task that is first in line is gated once, and not by the sweep."""
        self.folder = folder
        self.late_gate = "sweep_gates.late" if sweep_gate else "gates.late"
        for name in ("hub", "logs", "disks", "disk", "records", "record"):
            (folder / name).mkdir()
        self.hub = Hub(folder)
        self.editing = threading.Lock()
        """Held by whatever edits the configs, or restarts every host."""
        # Any two hosts can fill the cap, so it binds even while the third is away.
        workers = (size.cap + 1) // 2
        config = _CONFIG.format(
            redis_url=self.hub.redis_url, size=size, workers=workers, late_gate=self.late_gate, **NETWORKS
        )
        self.hosts = [
            Host(folder, name, "treeyard" if fenced else "scripts.chaos.unfenced", config) for name in HOSTS
        ]
