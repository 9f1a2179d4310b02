"""The queue: enqueueing beside plain RQ, reads and claims as it grows, its longest scripts, and its memory."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import rq
from rq.serializers import JSONSerializer

from tests.support.redis_server import RedisServer
from tests.support.simulated_fleet import SimulatedFleet
from tests.support.waiting import until
from tests.support.yard import Yard
from tests.web.serving import serving
from treeyard_queue import Client, Contract, limits

PROMPT = "Add a --json flag to the export command, and a test for it. Keep the default output as it is."
DURABLE = ("--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def fill(client: Client, count: int) -> None:
    for start in range(0, count, 10_000):
        client.enqueue_many([Contract(prompt=PROMPT) for _ in range(min(10_000, count - start))])


def enqueueing(count: int) -> None:
    ours, theirs = [], []
    with RedisServer(*DURABLE) as server, Client(server.url) as client:
        plain = rq.Queue("plain", connection=client.store.redis, serializer=JSONSerializer)
        for _ in range(5):
            client.store.redis.flushall()
            SimulatedFleet(client)
            ours.append(seconds(lambda: fill(client, count)))
            client.store.redis.flushall()
            jobs = (plain.prepare_data("work.run", [PROMPT]) for _ in range(count))
            theirs.append(seconds(lambda jobs=jobs: plain.enqueue_many(list(jobs))))
    print(
        f"enqueue {count:,}: {count / median(ours):,.0f} a second, RQ's enqueue_many {count / median(theirs):,.0f}: "
        f"time ratio {median(ours) / median(theirs):.2f} (target: at most 1)"
    )


def growing(folder: Path, small: int, large: int) -> None:
    """Two servers, asked in turn, so that a slow moment of the machine falls on both."""
    with (
        RedisServer(*DURABLE) as few,
        RedisServer(*DURABLE) as many,
        serving(folder / "few", few.url) as few_http,
        serving(folder / "many", many.url) as many_http,
    ):
        sides = []
        for server, web, count in ((few, few_http, small), (many, many_http, large)):
            fleet = SimulatedFleet(Client(server.url), cap=1000)
            before = fleet.store.redis.info()["used_memory"]
            fill(fleet.client, count)
            used = fleet.store.redis.info()["used_memory"] - before
            scrape = partial(web.http.get, "/metrics")
            sides.append({"status": fleet.client.status, "/metrics": scrape, "claim": fleet.claim})
        print(f"Redis holds {used / large:,.0f} bytes for each queued task with a {len(PROMPT)}-byte prompt")
        for name in sides[0]:
            samples = [[seconds(side[name]) for side in sides] for _ in range(200)]
            low, high = (median(column) * 1000 for column in zip(*samples, strict=True))
            print(
                f"{name}: {low:.2f} ms with {small:,} queued, {high:.2f} ms with {large:,}: "
                f"ratio {high / low:.2f} (target: at most 1.5)"
            )


def longest_scripts(count: int) -> None:
    """Redis serves nobody while a script runs. Its slow log says how long each took."""
    with RedisServer(*DURABLE, "--slowlog-max-len", 10**6) as server, Client(server.url) as client:
        redis, longest = client.store.redis, []

        def measure(what: str, action: Callable[[], object]) -> None:
            redis.config_set("slowlog-log-slower-than", 1000)
            redis.slowlog_reset()
            whole = seconds(action)
            longest.append(max((entry["duration"] for entry in redis.slowlog_get(-1)), default=0) / 1e6)
            print(f"{what}: {whole:.1f} s in all, and {longest[-1]:.3f} s in its longest script")

        def fleet_with(shape: str, contracts: list[Contract]) -> SimulatedFleet:
            redis.flushall()
            fleet = SimulatedFleet(client)
            measure(f"enqueue {shape}", lambda: client.enqueue_many(contracts))
            return fleet

        def task(number: int, after: Iterable[int] = (), prompt: str = PROMPT) -> Contract:
            return Contract(id=f"t{number}", prompt=prompt, after=[f"t{each}" for each in after])

        def land_first(fleet: SimulatedFleet) -> None:
            fleet.pulse()
            fleet.hand_over(fleet.claim())
            fleet.land_ready()
            client.get("t0")

        def expire_all() -> None:
            fleet = SimulatedFleet(client, keep_tasks=0, keep_logs=0)
            while client.page(limit=1).tasks:
                fleet.roster.reconcile(force=True)

        def wait_on_red(fleet: SimulatedFleet) -> None:
            for _ in range(count // 10):
                fleet.claim().postpone("target_red", "Red.", 900, red_commit="red")

        wide = min(count - 10, 10_000)
        chain = [task(n, [n - 1] * (n > 0)) for n in range(count - 10)]
        shapes = {
            f"a chain of {count:,}, with 10 after {wide:,} each": [
                *chain,
                *(task(n, range(wide)) for n in range(count - 10, count)),
            ],
            f"a fan of {count:,}": [task(n, [0] * (n > 0)) for n in range(count)],
        }
        for shape, contracts in shapes.items():
            fleet = fleet_with(shape, contracts)
            measure("cancel its first", lambda: client.cancel("t0"))
            measure("retry its first", lambda: client.retry("t0"))
            measure("land its first", partial(land_first, fleet))
        measure("list them", client.list)
        measure("search them", lambda: client.list(search="absent"))
        wait_on_red(fleet)
        measure(
            f"wake {count // 10:,} that wait for a red target", lambda: (client.resume(), client.get("t0"))
        )

        redis.flushall()
        client.enqueue_many(shapes[f"a fan of {count:,}"])
        client.cancel("t0")
        measure(f"expire {count:,}", expire_all)

        prompt = "é\n" * (limits.MAX_PROMPT_CHARS // 2)
        fleet_with("the longest prompts", [task(n, prompt=prompt) for n in range(max(2, count // 600))])
        measure("list them", client.list)
        print(
            f"the longest script took {max(longest) / limits.LEASE:.1%} of a lease (target: under 1 s, or 6.7%)"
        )


def idling(folder: Path) -> None:
    with closing(Yard(folder / "yard", workers=4)) as yard:
        yard.up()
        assert yard.run("warm-up", "touch a").state == "landed"
        until(lambda: len(yard.client.status().workers) == 6)
        used = [psutil.Process(worker.pid).memory_full_info() for worker in yard.client.status().workers]
        print(
            f"an idle worker: {max(each.rss for each in used) / 1e6:.0f} MB resident (target: under 80), "
            f"{max(each.pss for each in used) / 1e6:.0f} MB with shared pages divided"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    enqueueing(1000 if quick else 10_000)
    longest_scripts(2000 if quick else limits.MAX_BATCH)
    with tempfile.TemporaryDirectory() as folder:
        growing(Path(folder), 1000, 10_000 if quick else 100_000)
        idling(Path(folder))


if __name__ == "__main__":
    main()
