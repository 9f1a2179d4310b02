"""The body of `run`: keep workers up, show progress, and know when to leave."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from treeyard.cli.follower import Follower
from treeyard.cli.render.output import note, plural, report
from treeyard.cli.render.progress import Show, showing_progress
from treeyard.cli.render.tasks import closing_lines
from treeyard.cli.wait_state import ExitTimer, WaitState, awaited_by, wait_states, waits_on_a_fault
from treeyard.settings import Settings
from treeyard_queue.client import Client
from treeyard_queue.errors import RedisUnreachable, TreeyardError
from treeyard_queue.task import Task

_TICK_SECONDS = 0.5


def see_through(tasks: list[Task], cursor: str, settings: Settings, client: Client) -> int:
    """Returns the exit status."""
    follower = Follower(client, tasks, cursor)
    try:
        with _signals_as_interrupts(), ExitStack() as stack:
            _try_again(tasks, client)
            keep_up = _auto_start(stack, settings, client) if follower.open else lambda: None
            try:
                with showing_progress(tasks) as show:
                    found = _follow(follower, client, keep_up, show)
            except KeyboardInterrupt:
                note("\nLeaving. Nothing is lost: `treeyard run` goes on with the unfinished tasks.")
                raise
    except KeyboardInterrupt:
        tasks = client.get_many(list(follower.tasks))
        report(tasks, f"{plural(sum(not task.ended for task in tasks), 'task')} unfinished.")
        return 128 + signal.SIGINT
    tasks = list(follower.tasks.values())
    report(tasks, closing_lines(tasks))
    return int(any(t.state in ("failed", "cancelled") or found[t.id] > WaitState.REVIEW for t in tasks))


def _auto_start(stack: ExitStack, settings: Settings, client: Client) -> Callable[[], None]:
    if not settings.repos:
        return lambda: None
    from treeyard.fleet.control import auto_started

    return stack.enter_context(auto_started(settings, client.store)).keep_up


def _try_again(tasks: list[Task], client: Client) -> None:
    """A wait outlives the fault behind it. Whoever runs again has likely mended that, so put it to the test."""
    for task in (task for task in tasks if waits_on_a_fault(task) or task.state == "proposed"):
        try:
            client.retry(task.id)
        except TreeyardError as error:
            if error.code != "wrong_state":
                raise
    status, repos = client.status(), {task.repo for task in tasks if task.state == "merging"}
    if not status.sweep_paused and any(s.blocked and name in repos for name, s in status.sweeps.items()):
        client.resume(sweep=True)


def _follow(
    follower: Follower, client: Client, keep_up: Callable[[], None], show: Show
) -> dict[str, WaitState]:
    next_look, timer = 0.0, ExitTimer(time.monotonic(), time.monotonic())
    while True:
        show(follower.tasks, follower.advance(_TICK_SECONDS if follower.open else 0))
        now = time.monotonic()
        if now < next_look and any(follower.tasks[name].state != "review" for name in follower.open):
            continue
        try:
            if follower.open:
                keep_up()
            found = _look(follower, client)
        except RedisUnreachable as error:
            follower.sit_out(error)
            timer = ExitTimer(now, now)
            continue
        next_look = now + max(_TICK_SECONDS / 2, 10 * (time.monotonic() - now))
        best = max(found[name] for name in follower.tasks)
        timer = timer.after(best, now)
        if timer.is_spent(best, now):
            # What was last read of a big batch may be older than this look.
            if best <= WaitState.REVIEW or not follower.refresh():
                return found
            timer = ExitTimer(now, now)


def _look(follower: Follower, client: Client) -> dict[str, WaitState]:
    tasks = dict(follower.tasks)
    newly = list(tasks.values())
    while others := {name for task in newly for name in awaited_by(task)} - tasks.keys():
        newly = client.get_many(list(others))
        tasks |= {task.id: task for task in newly}
    found = wait_states(tasks, client.status())
    red = [task for task in tasks.values() if task.reason and task.reason.code == "target_red"]
    if red and max(found.values()) < WaitState.MOVING:
        mending = {t.repo for t in client.list("running") if t.contract and t.contract.fixes_target}
        found |= {task.id: WaitState.MOVING for task in red if task.repo in mending}
    return found


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """A closed terminal or a CI job's SIGTERM must also stop what was started. `nohup` is respected."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
