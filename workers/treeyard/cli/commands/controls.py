"""`pause`, `resume`, `limit` and `scale`. All act on the running fleet."""

from typing import Annotated

from typer import Argument, Option

from treeyard.cli import invocation
from treeyard.cli.render.output import plural, report


def pause(sweep: Annotated[bool, Option("--sweep", help="Stop landings instead.")] = False) -> None:
    """Start no more tasks. Running tasks go on."""
    from treeyard.cli.invocation import connected

    with connected() as client:
        client.pause(sweep=sweep)
        status = client.status()
    report(
        status.model_dump(include={"paused", "sweep_paused"}),
        f"{'Landings' if sweep else 'Claims'} are paused, until `treeyard resume{' --sweep' * sweep}`.",
    )


def resume(
    sweep: Annotated[bool, Option("--sweep", help="Resume landings instead.")] = False,
) -> None:
    """Start tasks again. Also ends waits on a rate limit, a bad key or a red target."""
    from treeyard.cli.invocation import connected

    with connected() as client:
        client.resume(sweep=sweep)
        status = client.status()
    lines = [f"{'Landings' if sweep else 'Claims'} go on."]
    if status.paused:
        lines.append("Claims are still paused: `treeyard resume`.")
    if status.sweep_paused:
        lines.append("Landings are still paused: `treeyard resume --sweep`.")
    report(status.model_dump(include={"paused", "sweep_paused"}), lines)


def limit(
    slots: Annotated[int, Argument(metavar="N", min=0, max=10_000, help="Most running tasks.")],
) -> None:
    """Set the fleet's cap on running tasks.

    It wins over `max_concurrent` in the config, and survives restarts. Lowering it stops no running task.
    """
    from treeyard.cli.invocation import connected

    with connected() as client:
        client.limit(slots)
        status = client.status()
    workers = sum("tasks" in worker.queues for worker in status.workers)
    lines = [f"The cap is {slots}."]
    if status.slots.in_use > slots:
        lines.append(f"The {plural(status.slots.in_use, 'task')} now running will go on.")
    if 0 < workers < slots:
        lines.append(f"The fleet has only {plural(workers, 'task worker')}; `treeyard scale` adds more.")
    report({"limit": slots, "in_use": status.slots.in_use, "workers": workers}, lines)


def scale(workers: Annotated[int, Argument(metavar="N", min=0, max=1000, help="Task workers.")]) -> None:
    """Set this host's task workers. Those that go finish their tasks first."""
    from treeyard.cli.invocation import connected
    from treeyard.fleet import control

    settings = invocation.last_good_settings()
    with connected(settings) as client:
        control.scale(settings, workers)
        status = client.status()
    fleet = workers + sum("tasks" in w.queues and w.host != settings.state.host for w in status.workers)
    cap = status.slots.limit
    lines = [f"This host will have {plural(workers, 'task worker')}."]
    warning = None
    if fleet > cap:
        warning = (
            f"The cap is {cap}, so {fleet - cap} of {fleet} will be idle. `treeyard limit {fleet}` raises it."
        )
        lines.append(warning)
    report({"workers": workers, "limit": cap, "warning": warning}, lines)
