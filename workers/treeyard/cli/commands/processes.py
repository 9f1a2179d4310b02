"""`up`, `down`, `worker` and `serve`."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from treeyard.cli import invocation
from treeyard.cli.options import given
from treeyard.cli.render.output import note, plural, report
from treeyard_queue.errors import InvalidInput

if TYPE_CHECKING:
    from treeyard.fleet.supervisor_files import SupervisorState
    from treeyard.settings import Settings


class QueueName(StrEnum):
    tasks = "tasks"
    sweep = "sweep"
    maintenance = "maintenance"


def up(
    workers: Annotated[
        int | None,
        Option(metavar="N", min=0, max=1000, help="Task workers. Default: `workers` in the config."),
    ] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Run in the background, until `down`.")] = False,
    transient: Annotated[bool, Option("--transient", hidden=True)] = False,
) -> None:
    """Run this host's workers and its HTTP server.

    Applies the whole config, also where Treeyard is up already. Prints a link that signs in to the dashboard.
    Ctrl-C drains; a second Ctrl-C hands running tasks back.
    """
    settings = invocation.settings(apply_all=not transient)
    if detach:
        from treeyard.fleet.control import start

        return _announce(settings, start(settings, workers), "`treeyard down` stops it.")
    from treeyard.fleet.supervisor import supervise

    return supervise(
        settings,
        lambda fd: _serve(settings, fd),
        workers=workers,
        transient=transient,
        on_ready=lambda running: _announce(settings, running, "Ctrl-C stops it.", foreground=True),
    )


def _announce(
    settings: "Settings", running: "SupervisorState", how_to_stop: str, foreground: bool = False
) -> None:
    from treeyard.fleet.http_socket import url_of
    from treeyard.web.access import sign_in_link

    # The link holds the token, and a long-running process's output is kept: in a file, the journal or `docker logs`.
    asked_by_a_program = given.json and Path("/dev/stdout").is_fifo()
    private = not foreground or sys.stdout.isatty() or asked_by_a_program
    url = running.http and url_of(running.http)
    link = running.http and (sign_in_link(settings, running.http) if private else url)
    state = "was already up" if running.already else "is up"
    lines = [f"Treeyard {state} with {plural(running.workers, 'task worker')}. {how_to_stop}"]
    lines += [f"Dashboard: {link}"] if link else []
    lines += ["`treeyard up --detach` prints a link that signs in."] if link and link == url else []
    facts = {"pid": running.pid, "workers": running.workers, "already": running.already, "http": running.http}
    report(facts | {"url": url, "sign_in": None if link == url else link}, lines)


def down(
    now: Annotated[bool, Option("--now", help="Hand running tasks back at once, without draining.")] = False,
) -> None:
    """Stop this host's workers.

    Running tasks get `drain_timeout` to finish, and are then handed back to the queue with their work.
    """
    from treeyard.fleet import control
    from treeyard.personal.background import is_needed_elsewhere, stop_background_maintenance

    try:
        settings = invocation.last_good_settings()
    except InvalidInput as error:
        # With no fleet to stop, it can only mean the upkeep of `treeyard workspace`.
        if error.code == "no_config" and is_needed_elsewhere(Path.cwd()):
            return report(
                {"stopped": False}, "Upkeep goes on for other repos. See `treeyard workspace stop`."
            )
        if error.code != "no_config" or not stop_background_maintenance():
            raise
        return report({"stopped": True}, "Stopped the upkeep of workspaces.")
    if not now and control.running(settings):
        note(f"Draining, for up to {settings.drain_timeout:g} seconds.")
    stopped = control.down(settings, drain=not now)
    return report({"stopped": stopped}, "Treeyard is down." if stopped else "Treeyard was not up.")


def worker(
    queue: Annotated[
        list[QueueName] | None,
        Option(
            metavar="NAME",
            case_sensitive=False,
            help="Only this queue: tasks, sweep or maintenance. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run one worker, for systemd or Kubernetes.

    With no option it serves all three queues, which is enough to take a task all the way.
    """
    from treeyard.fleet.worker import work

    work(
        invocation.settings(apply_all=True),
        cast(Any, [name.value for name in QueueName if name in (queue or QueueName)]),
    )


def serve() -> None:
    """Run the HTTP API, the dashboard and /metrics."""
    _serve(invocation.settings(), None)


def _serve(settings: "Settings", fd: int | None) -> None:
    from treeyard.web import server

    gc.set_threshold(2000)
    server.serve(settings, fd)
