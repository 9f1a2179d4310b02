"""What a host tells the fleet about its config and itself."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import treeyard
import treeyard_queue
from treeyard.identity import confirm_repo
from treeyard.notify.delivery import Undelivered, check
from treeyard.settings import Settings
from treeyard.settings.live import LiveConfig, Notice
from treeyard.settings.rules import LandingRules
from treeyard_queue.errors import InvalidInput
from treeyard_queue.roster import AgentLimits, Announcement, Roster, Standing

NEW_VERSION = Notice(
    "restart_needed",
    "Another version of Treeyard has been installed since this host started. "
    "To use it, run `treeyard down` and then `treeyard up`.",
)


def announce(
    live: LiveConfig, roster: Roster, notices: Sequence[Notice] = (), *, starting: bool = False
) -> bool:
    """Returns whether each of its repos is the one that the queue knows by that name."""
    settings = live.settings
    agents = {
        name: AgentLimits(agent.reports_cost, agent.max_concurrent, agent.daily_budget_usd)
        for name, agent in settings.agents.items()
    }
    standings = {name: _standing(live, name, roster) for name in served_repos(settings)}
    roster.announce(
        Announcement(
            list(settings.repos),
            agents,
            settings.max_concurrent,
            settings.max_queued,
            settings.keep_tasks,
            settings.keep_logs,
            standings,
            [(each.code, each.message) for each in (*live.notices, *notices, *_notify_notices(settings))],
            starting,
            settings.default_repo,
            settings.default_agent,
            list(settings.notify),
        )
    )
    return not any(each.mismatch for each in standings.values())


def _notify_notices(settings: Settings) -> Iterator[Notice]:
    for name, to in settings.notify.items():
        try:
            check(to)
        except Undelivered as error:
            yield Notice(error.code, f"This host cannot send to notify.{name}: {error.message}")


def served_repos(settings: Settings) -> list[str]:
    return [*settings.repos, *settings.former_names]


def installed_version() -> str:
    """A mark of the code on disk. The version number would not do: many installs are of a checkout."""
    folders = [Path(package.__path__[0]) for package in (treeyard, treeyard_queue)]
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".lua"))
    return hashlib.sha256(b"".join(_content(file) for file in files)).hexdigest()[:16]


def _content(file: Path) -> bytes:
    with suppress(OSError):  # An upgrade is under way.
        return file.read_bytes()
    return b""


def _standing(live: LiveConfig, name: str, roster: Roster) -> Standing:
    try:
        binding = confirm_repo(live.settings, name, roster.store)
    except InvalidInput as error:
        return Standing(mismatch=(error.code, error.message))
    rules, held = LandingRules.of(live.settings.repo_named(name)), live.hold_on(name)
    return Standing(
        binding,
        sorted(rules.demands),
        sorted(rules.exceptions),
        held=(held.code, held.message) if held else None,
    )
