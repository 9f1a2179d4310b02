"""`treeyard purge`."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from treeyard.cli import invocation
from treeyard.cli.render.output import cell, note, plural, report, table
from treeyard_queue.errors import InvalidInput, TreeyardError

if TYPE_CHECKING:
    from treeyard.purge import Plan, Purge

_MOST_ROWS = 20


def purge(
    yes: Annotated[
        bool, Option("--yes", "-y", help="Do not ask. Needed where there is no terminal.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would happen.")] = False,
    force: Annotated[
        bool, Option("--force", help="Go on though Redis, a remote or a `release` hook fails.")
    ] = False,
) -> None:
    """Remove this project's home folder and its refs, after saying what would be lost.

    Stops this host, runs pending `release` hooks, and leaves a shared Redis's fleet. Your config, your branches
    and whatever other hosts need stay.
    """
    from treeyard.purge import Purge

    job = Purge(invocation.last_good_settings(), force)
    plan = job.plan()

    def confirm(plan: "Plan") -> None:
        if not yes:
            note("\n".join(_lines(plan, job, done=False)))
            _ask()

    if not dry_run:
        confirm(plan)
        plan = job.run(plan, confirm)
    skipped = [error.as_json()["error"] for error in job.skipped]
    report(
        {"dry_run": dry_run, **vars(plan), "skipped": skipped},
        ["Dry run: nothing was changed."] * dry_run + [*_lines(plan, job, done=not dry_run)],
    )


def _ask() -> None:
    if not sys.stdin.isatty():
        raise InvalidInput(
            "confirmation_needed",
            "There is no terminal to ask on, so nothing was removed. To go on, pass --yes.",
        )
    print("This cannot be undone. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise TreeyardError("declined", "Nothing was removed.")


def _lines(plan: "Plan", job: "Purge", *, done: bool) -> Iterator[str]:
    from treeyard_queue.units import format_size

    unlanded = [(ref.repo, ref.ref, ref.commit[:10]) for ref in plan.refs if ref.holds_work]
    yield "Removed:" if done else "Purging removes:"
    yield f"  Treeyard's files in {plan.home} ({format_size(plan.bytes)})"
    if plan.ended_tasks:
        yield f"  The record and the log of {plural(plan.ended_tasks, 'ended task')}"
    staging = sum(ref.staging for ref in plan.refs)
    if len(plan.refs) > staging:
        yield f"  {plural(len(plan.refs) - staging, 'ref')} under refs/treeyard/"
    if staging:
        yield f"  {plural(staging, 'ref')} under refs/heads/treeyard-staging/"
    if plan.shared_host:
        yield f"  Host {plan.shared_host}, from the fleet in the shared Redis"
    if plan.running:
        yield "Treeyard was stopped." if done else "Treeyard is up, and is stopped first, with no draining."
    yield from _section(
        "Release hooks that " + ("were due" if done else "run first"), [(r,) for r in plan.releases]
    )
    for shared, fate in ((False, "lost"), (True, "cancelled, as no other host has their repo")):
        rows = [(task.id, task.state, cell(task.title, 60)) for task in plan.tasks if task.shared == shared]
        yield from _section(f"Unfinished tasks, {fate}", rows)
    yield from _section(
        "Workspaces whose work may exist nowhere else, lost",
        [(kept.path, kept.state or "no task") for kept in plan.workspaces],
    )
    yield from _section("Finished changes that have not landed, lost", unlanded)
    if not (plan.losses or job.skipped):
        yield "No unfinished task or unlanded work is lost."
    yield from _section(
        "Repos whose tasks and refs stay, for other hosts",
        [(repo, cell(", ".join(hosts))) for repo, hosts in plan.kept_repos.items()],
    )
    yield from _section("Pull requests that stay open", [(url,) for url in plan.kept_pull_requests])
    yield from _section("Refs that stay", [(ref.repo, ref.ref) for ref in plan.kept_refs])
    yield from _section(
        "Repos whose refs stay, as the config no longer has them", [(r,) for r in plan.unconfigured_repos]
    )
    yield from _section(
        "Files that stay, as they are not this project's", [(path,) for path in plan.kept_paths]
    )
    for error in job.skipped:
        yield f"Skipped ({error.code}): {error.message}"


def _section(heading: str, rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield f"{heading} ({len(rows):,}):"
        yield from (f"  {line}" for line in table(rows[:_MOST_ROWS]))
    if len(rows) > _MOST_ROWS:
        yield f"  ... and {len(rows) - _MOST_ROWS:,} more; --json lists them all"
