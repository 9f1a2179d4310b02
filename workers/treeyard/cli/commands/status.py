"""`status`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from treeyard.cli import invocation
from treeyard.cli.render.output import report, table

if TYPE_CHECKING:
    from treeyard.settings import Settings
    from treeyard_queue.status import Host, Status, Sweep

_MOST_CARS = 12


def status() -> None:
    """Show the fleet at a glance, and anything that blocks it."""
    from treeyard.cli.invocation import connected
    from treeyard_queue.connection import address

    settings = invocation.last_good_settings()
    with connected(settings) as client:
        found, redis = client.status(), address(client.store.url)
    found = _with_own_notices(found, settings)
    fleeting = "" if settings.redis_url or found.workers else " (private; `treeyard up` keeps it running)"
    report(found.model_dump() | {"redis": redis}, _lines(found, redis + fleeting))


def _with_own_notices(found: "Status", settings: "Settings") -> "Status":
    """What this host's workers would report within seconds is looked up now."""
    from treeyard.fleet.announce import NEW_VERSION, installed_version
    from treeyard.fleet.control import running
    from treeyard.settings.live import LiveConfig
    from treeyard_queue.status import Blocker

    if settings.file is None:
        return found
    live, supervisor, subject = LiveConfig(settings), running(settings), f"host {settings.state.host}"
    live.refresh()
    notices = live.notices + [NEW_VERSION] * bool(supervisor and supervisor.version != installed_version())
    replaced = {"config_invalid", "config_pending", *(["restart_needed"] if supervisor else [])}
    kept = [each for each in found.blockers if each.subject != subject or each.code not in replaced]
    own = [Blocker(subject=subject, code=each.code, message=each.message) for each in notices]
    return found.model_copy(update={"blockers": kept + [each for each in own if each not in kept]})


def _lines(found: "Status", redis: str) -> Iterator[str]:
    from treeyard.cli.render.tasks import abridged, why
    from treeyard_queue.task import STATES
    from treeyard_queue.units import format_duration

    oldest = f", the oldest for {format_duration(found.oldest_queued_age)}" if found.ready else ""
    yield f"Redis:  {redis}"
    yield f"Slots:  {found.slots.in_use} of {found.slots.limit} in use{', claims paused' * found.paused}"
    yield f"Ready:  {found.ready:,}{oldest}"
    if found.tasks:
        yield ""
        rows = (
            (repo or "-", *(counts.get(s, 0) for s in STATES)) for repo, counts in sorted(found.tasks.items())
        )
        yield from table(rows, ("REPO", *map(str.upper, STATES)))
    if found.hosts:
        yield ""
        header = ("HOST", "STATE", "TASK WORKERS", "SWEEP", "MAINTENANCE", "DISK")
        yield from table((_host_row(host, found) for _, host in sorted(found.hosts.items())), header)
    if found.sweeps:
        yield ""
    for repo, sweep in sorted(found.sweeps.items()):
        yield from _sweep_lines(repo, sweep, found.sweep_paused)
    if found.blockers:
        yield ""
    for blocker in found.blockers:
        yield f"Blocked ({blocker.subject}): " + "\n    ".join(abridged(why(blocker)))


def _host_row(host: "Host", found: "Status") -> tuple[object, ...]:
    from treeyard.cli.render.tasks import age
    from treeyard_queue.units import format_size

    workers = [worker for worker in found.workers if worker.host == host.name]
    serving = Counter(queue for worker in workers for queue in worker.queues)
    busy = sum(worker.busy and "tasks" in worker.queues for worker in workers)
    disk = "" if host.disk_free is None else f"{format_size(host.disk_free)} free"
    floor = "" if host.disk_floor is None else f", floor {format_size(host.disk_floor)}"
    state = "up" if host.alive else f"down, seen {age(host.seen, found.now)} ago"
    tasks = f"{serving['tasks']} ({busy} busy)" if serving["tasks"] else 0
    return (host.name, state, tasks, serving["sweep"], serving["maintenance"], disk + floor)


def _sweep_lines(repo: str, sweep: "Sweep", paused: bool) -> Iterator[str]:
    doing = (
        "paused" if paused else "blocked" if sweep.blocked else f"on {sweep.host}" if sweep.host else "idle"
    )
    target = f", target at {sweep.tip[:10]}" if sweep.tip else ""
    yield f"Sweep of {repo}: {doing}, {sweep.waiting:,} to land{target}"
    yield from table(
        (f"{number}.", car.state, car.id) for number, car in enumerate(sweep.train[:_MOST_CARS], 1)
    )
    if rest := Counter(car.state for car in sweep.train[_MOST_CARS:]):
        yield "... then " + ", ".join(f"{count} {state}" for state, count in rest.items())
