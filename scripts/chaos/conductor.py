"""One run, from inside its namespaces. It judges nothing: it leaves `run.json` for the checker."""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from scripts.chaos import checker, plan
from scripts.chaos.faults import NoVictim, Saboteur
from scripts.chaos.operations import Operator
from scripts.chaos.user import User, insist
from scripts.chaos.world import World, title
from treeyard_queue import Client
from treeyard_queue.limits import LEASE
from treeyard_queue.task import ENDED

_STANDSTILL = 120
"""Seconds without an event after which tasks are stuck: more than the longest backoff, a lease and a round."""
_SETTLING = 900
_TIDYING = 90
"""Seconds for owed `release` hooks, which a duty looks for each minute."""
_DRAINING = 60
_AIMS = 5
_LOOK_EVERY = 5


def clock() -> float:
    """The agents' clock, which they read from /proc/uptime."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    give_up = clock() + seconds
    while not (met := condition()) and clock() < give_up:
        time.sleep(0.25)
    return bool(met)


class Conductor:
    def __init__(self, world: World, size: plan.Size, seed: int) -> None:
        self._world, self._size, self._seed = world, size, seed
        self._client = Client(world.hub.redis_url)
        self._user = User(self._client, plan.orders(size, seed))
        self._operator = Operator(world, self._user)
        self._looks: list[dict[str, object]] = []
        self._looked_at = 0.0
        self._struck: list[dict[str, object]] = []
        self._began = self._told_at = clock()
        self._planned, self._ended = 0.0, 0

    def run(self) -> None:
        self._start()
        with ThreadPoolExecutor(1) as pool:
            striking = pool.submit(self._strike_all)
            while self._user.has_more or not striking.done():
                self._attend()
                self._user.retry_the_unlucky()
            striking.result()
        self._settle()
        self._write(self._wind_down())

    def _start(self) -> None:
        def hosts_up() -> int:
            return len({worker.host for worker in insist(self._client.status).workers})

        if not wait_until(lambda: hosts_up() == len(self._world.hosts), 120):
            sys.exit("The hosts did not start.")
        self._user.act(0)
        if not wait_until(
            lambda: any(" slow\n" in host.record.read_text() for host in self._world.hosts), 120
        ):
            sys.exit("No agent started.")
        self._began = clock()

    def _strike_all(self) -> None:
        size, faults, striking = self._size, plan.faults(self._size, self._seed), []
        with ThreadPoolExecutor(len(faults)) as pool:
            for fault in faults:
                ahead = self._planned - size.seconds * self._ended / size.tasks > plan.LONGEST_LEAD
                time.sleep((fault.at - self._planned) * (plan.SLOWDOWN if ahead else 1))
                self._planned = fault.at
                striking.append(pool.submit(self._strike, fault))
            self._planned = size.seconds
        for future in striking:
            future.result()

    def _strike(self, fault: plan.Fault) -> None:
        strike = (
            partial(self._operator.strike, fault)
            if fault.kind in Operator.KINDS
            else Saboteur(self._world, fault).strike
        )
        # A command may end between being chosen and being killed, and the target may move under a push.
        for _ in range(_AIMS if fault.kind in ("kill-command", "push-to-target") else 1):
            with suppress(NoVictim), strike() as victim:
                self._struck.append(
                    {"at": clock(), "kind": fault.kind, "seconds": fault.seconds, "victim": victim}
                )
                time.sleep(fault.seconds)
                return

    def _attend(self) -> None:
        time.sleep(0.25)
        self._user.act(self._planned)
        counts = insist(self._client.status).tasks["app"]
        if clock() - self._looked_at > _LOOK_EVERY:
            self._look()
        self._ended = sum(counts.get(state, 0) for state in ENDED)
        if clock() - self._told_at > 20:
            self._told_at = clock()
            print(
                f"{clock() - self._began:4.0f} s: {len(self._struck)} faults, {self._ended} tasks ended",
                flush=True,
            )

    def _look(self) -> None:
        """Note what an operator would be told of each task that waits."""
        tasks, status = self._user.tasks(), insist(self._client.status)
        self._looked_at = clock()
        self._looks.append(
            {
                "at": self._looked_at,
                "tip": status.sweeps["app"].tip,
                "blockers": [blocker.code for blocker in status.blockers],
                "waiting": {
                    task.id: [task.state, str(task.updated_at), task.reason and task.reason.code]
                    for task in tasks
                    if task.state in ("queued", "merging")
                },
            }
        )

    def _settle(self) -> None:
        calm_since = moved_at = clock()
        cursor = None
        while clock() - moved_at < _STANDSTILL and clock() - calm_since < _SETTLING:
            self._attend()
            # The last fault may take a lease to be noticed.
            if clock() - calm_since < 2 * LEASE:
                self._user.retry_the_unlucky()
            if cursor != (cursor := insist(self._client.cursor)):
                moved_at = clock()
                if all(task.ended for task in self._user.tasks()):
                    return

    def _wind_down(self) -> dict[str, object]:
        """What is still held once there is nothing left to do, and what still runs after a plain SIGTERM."""
        hosts = self._world.hosts

        def slots() -> int:
            return insist(self._client.status).slots.in_use

        wait_until(
            lambda: not slots() and not checker.unreleased(checker.read_records(self._world.folder)), _TIDYING
        )
        held = slots()
        (self._world.folder / "shutting-down").touch()
        give_up = clock() + _DRAINING
        while left := [f"{host.name}: {title(one)}" for host in hosts for one in host.processes()]:
            if clock() > give_up:
                break
            # Each time round, since a supervisor may have been starting.
            for supervisor in [one for host in hosts for one in host.supervisors()]:
                with suppress(psutil.NoSuchProcess):
                    supervisor.terminate()
            time.sleep(0.25)
        return {"slots": held, "processes": left}

    def _write(self, left: dict[str, object]) -> None:
        user, size, tasks = self._user, self._size, self._user.tasks()
        run = {
            "seed": self._seed,
            "seconds": clock() - self._began,
            "caps": {"fleet": size.cap, "slow": size.slow_cap},
            "least_faults": size.least_faults,
            "faults": self._struck,
            "accepted": {
                name: {
                    "after": order.contract.after,
                    "in_ledger": order.contract.prompt.endswith("ledger"),
                    "runs_away": order.runs_away,
                }
                for name, order in user.accepted.items()
            },
            "decided": user.decided,
            "pushed": self._operator.pushed,
            "added_gates": self._operator.added_gates,
            "looks": self._looks,
            "retried": user.retried,
            "tasks": {
                task.id: {
                    "state": task.state,
                    "commit": task.commit,
                    "code": task.reason and task.reason.code,
                    "why": task.reason and task.reason.message,
                }
                for task in tasks
            },
        }
        (self._world.folder / "run.json").write_text(json.dumps(run | left, indent=1))
        with (self._world.folder / "logs" / "history.jsonl").open("w") as file:
            for task in tasks:
                for step in self._client.history(task.id):
                    print(json.dumps({"task": task.id, **step.model_dump(mode="json")}), file=file)


def main(folder: str, size_name: str, seed: str, *how: str) -> None:
    if os.getppid() != 1 or psutil.net_if_stats()["lo"].isup:
        sys.exit("This rewires the network that it is in. Start it with `python -m scripts.chaos`.")
    size = {size.name: size for size in (plan.FULL, plan.QUICK, plan.STALE)}[size_name]
    world = World(Path(folder), size, fenced="unfenced" not in how, sweep_gate=int(seed) % 2 == 1)
    Conductor(world, size, int(seed)).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
