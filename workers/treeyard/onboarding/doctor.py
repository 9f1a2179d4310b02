"""`doctor`: the checks of this host. Those of a repo are in `repo_checks`."""

import re
from collections.abc import Iterator

from treeyard.agents import access_of, diagnose
from treeyard.base import process
from treeyard.disk.clone import supports_reflinks
from treeyard.fleet.http_socket import dashboard_url
from treeyard.fleet.redis.checks import findings
from treeyard.fleet.redis.server import redis_for, server_program
from treeyard.notify import delivery, messages
from treeyard.onboarding.check import Check
from treeyard.onboarding.forge_checks import check_forge
from treeyard.onboarding.repo_checks import check_repo
from treeyard.sandbox import Sandbox, open_sandbox
from treeyard.settings import AgentSettings, Settings
from treeyard.settings.tokens import unusable
from treeyard.workspace import RepoContext
from treeyard.workspace.disk_use import space_for_tasks
from treeyard_queue.client import Client
from treeyard_queue.connection import address
from treeyard_queue.errors import TreeyardError
from treeyard_queue.units import format_size

_OLDEST_GIT = (2, 38)


def examine(settings: Settings, *, gates: bool = False, notify: bool = False) -> Iterator[Check]:
    """A fault hides only the checks that cannot run because of it."""
    yield Check(
        "config", "ok", f"{settings.file or 'the environment'}; state is kept in {settings.state.path}"
    )
    yield from _redis(settings)
    yield from _tokens(settings)
    if not settings.repos and settings.redis_url:
        yield Check(
            "repos", "warn", "The config names no repo, so this host can enqueue and look, but not work."
        )
        return
    sandbox = open_sandbox(settings)
    yield (git := _git())
    yield (confinement := _sandbox(settings, sandbox))
    yield from _disk(settings, confinement.status == "ok" and sandbox.overlays)
    if not settings.repos:
        yield Check("repos", "fail", "The config names no repo.", "Run `treeyard init` in one.", "no_repo")
    for name in settings.repos if git.status == "ok" else ():
        yield from check_forge(settings, name)
        yield from check_repo(
            RepoContext(settings, name, sandbox), gates=gates, sandbox_works=confinement.status != "fail"
        )
    yield from _agents(settings)
    yield from _destinations(settings, send=notify)


def _tokens(settings: Settings) -> Iterator[Check]:
    main = settings.http.token and settings.http.token.get_secret_value().strip()
    for name, problem in unusable(settings.http.tokens, main or None).items():
        fix = "Mend that where the HTTP server runs, and start it again."
        yield Check(f"token {name}", "warn", f"A server on this host refuses it: {problem}", fix, "bad_token")


def _git() -> Check:
    try:
        said = process.run(["git", "--version"]).text
    except TreeyardError as error:
        return Check.failed("git", error, "Install git 2.38 or later.")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        fix = "Install git 2.38 or later; on Ubuntu 22.04, from ppa:git-core/ppa."
        return Check("git", "fail", f"{said} cannot merge without a checkout.", fix, "git_too_old")
    return Check("git", "ok", said)


def _redis(settings: Settings) -> Iterator[Check]:
    try:
        with redis_for(settings) as url, Client(url) as client:
            found = findings(settings, client.store)
            client.status()
    except TreeyardError as error:
        fix = "Start it or correct redis_url. With no redis_url, Treeyard runs a Redis of its own."
        yield Check.failed("redis", error, fix if settings.redis_url else None)
        return
    for finding in found:
        yield Check(
            "redis",
            "fail" if finding.fatal or finding.blocks else "warn",
            finding.message,
            finding.fix,
            finding.code,
        )
    if not found:
        yield Check(
            "redis", "ok", address(url) if settings.redis_url else f"private, run by {server_program()}"
        )


def _sandbox(settings: Settings, sandbox: Sandbox) -> Check:
    try:
        sandbox.check()
    except TreeyardError as error:
        return Check.failed("sandbox", error)
    if settings.sandbox.kind == "none":
        message = "There is none: agents have all of this user's rights, and no filter on their network."
        return Check("sandbox", "warn", message, 'Set sandbox.kind = "bubblewrap".', "no_sandbox")
    return Check("sandbox", "ok", f"bubblewrap starts, with network {settings.sandbox.network}")


def _disk(settings: Settings, overlays: bool) -> Iterator[Check]:
    space = space_for_tasks(settings)
    facts = f"{format_size(space.free)} free, floor {format_size(space.floor)}"
    if space.low:
        fix = "Free some space (`treeyard gc`), lower disk.floor, or move `home` to another volume."
        if space.free >= space.floor:
            facts, fix = (
                f"Inodes for {space.free_inodes:,} more files, floor {space.inode_floor:,}",
                "Delete some files.",
            )
        yield Check("disk", "fail", f"{facts}, so no task will start.", fix, "disk_budget")
        return
    yield Check("disk", "ok", facts)
    reflinks = supports_reflinks(settings.state.scratch)
    dedup = "dedup works" if reflinks else "no reflinks, so no dedup"
    if overlays or reflinks:
        yield Check(
            "filesystem", "ok", f"dependencies are shared by {'overlay' if overlays else 'reflink'}; {dedup}"
        )
    else:
        message = "Neither overlays nor reflinks work, so each workspace holds its own dependencies."
        fix = "Put `home` on XFS or Btrfs, or use the sandbox on Linux 5.11 or later."
        yield Check("filesystem", "warn", message, fix, "reflink_unsupported")


def _destinations(settings: Settings, *, send: bool) -> Iterator[Check]:
    if send and not settings.notify:
        yield Check(
            "notify", "fail", "The config names no destination.", "Add a [notify.NAME] table.", "no_notify"
        )
    for name, to in settings.notify.items():
        try:
            delivery.check(to)
            if send:
                delivery.deliver(messages.trial(dashboard_url(settings)), to, settings.folder)
        except delivery.Undelivered as error:
            yield Check.failed(f"notify {name}", error)
        else:
            said = "it took a test message" if send else "set up; `treeyard doctor --notify` sends it a test"
            yield Check(f"notify {name}", "ok", said)


def _agents(settings: Settings) -> Iterator[Check]:
    if not settings.agents:
        fix = (
            'Add an [agents.NAME] table with kind = "claude" (or "codex", "gemini", "opencode") or a command.'
        )
        yield Check("agents", "fail", "The config names no agent.", fix, "no_agent")
    for name, agent in settings.agents.items():
        problems = diagnose(agent)
        yield from (Check(f"agent {name}", "fail", p.message, p.fix, p.code) for p in problems)
        if not problems:
            ready = (
                "a command"
                if agent.kind == "command"
                else f"{agent.kind} is set up; its provider was not asked"
            )
            yield _access(f"agent {name}", agent, ready)


def _access(name: str, agent: AgentSettings, ready: str) -> Check:
    access = access_of(agent)
    facts = [ready, *["its key stays on the host"] * (access.relayed and not access.exposed)]
    facts += [f"it may reach {', '.join(access.hosts)}"] if access.hosts else []
    if not access.exposed:
        return Check(name, "ok", "; ".join(facts))
    facts.append(
        f"it can read {', '.join(access.exposed)}, which the relay does not keep outside the sandbox"
    )
    fix = "Give it a credential of its own, with a spending limit and no other rights."
    return Check(name, "warn", "; ".join(facts) + ".", fix, "key_exposed")
