"""The memory that notifications take while their receiver is down, and how fast they catch up."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import until
from tests.support.yard import Yard
from treeyard_queue import Contract


def memory(yard: Yard, host: psutil.Process) -> tuple[int, int]:
    """Of the sender, and of the destination's record in Redis."""
    (notifier,) = (child for child in host.children() if "notifier" in " ".join(child.cmdline()))
    return notifier.memory_info().rss, yard.client.store.redis.memory_usage("treeyard:notify:team")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    sizes = (50, 500) if parser.parse_args().quick else (500, 5000)
    with tempfile.TemporaryDirectory() as folder, closing(Receiver()) as receiver:
        receiver.status = 503
        notify = {"team": {"url": receiver.url, "secret_env": "HOOK_SECRET", "on": ["cancelled"]}}
        with closing(
            Yard(Path(folder, "yard"), workers=0, notify=notify, env={"HOOK_SECRET": SECRET})
        ) as yard:
            host, made, seen = psutil.Process(yard.up().pid), 0, []
            for size in sizes:
                for task in yard.client.enqueue_many(
                    Contract(id=f"t{n}", prompt="x") for n in range(made, size)
                ):
                    yard.client.cancel(task.id)
                made, tried = size, len(receiver.tried)
                until(lambda tried=tried: len(receiver.tried) > tried, timeout=120)
                seen.append(memory(yard, host))
                print(
                    f"{size:,} waiting: sender {seen[-1][0] / 1e6:.1f} MB resident, Redis {seen[-1][1]} bytes"
                )
            print(
                f"ratios: sender {seen[1][0] / seen[0][0]:.2f}, Redis {seen[1][1] / seen[0][1]:.2f} (target: 1)"
            )
            receiver.status = 200
            until(lambda: receiver.taken, timeout=120)
            began = time.perf_counter()
            until(lambda: len(receiver.taken) >= made, timeout=300)
            print(f"catching up: {made / (time.perf_counter() - began):.0f} messages a second")


if __name__ == "__main__":
    main()
