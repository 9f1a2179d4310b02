"""The config in force on a host, which follows the saved file as far as is safe.

The home folder keeps a copy of what has been applied. Every process of the fleet goes by that copy.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treeyard.base.home import Home
from treeyard.base.locks import hold
from treeyard.base.stored import Stored
from treeyard.settings.changes import RESTART, Changes, Key, differences, sort_changes, with_keys_of
from treeyard.settings.finding import CONFIG_NAME, find_config
from treeyard.settings.homes import configs_using, is_in_use, last_home
from treeyard.settings.loading import config_from, read_config
from treeyard.settings.schema import Settings
from treeyard_queue.errors import InvalidInput

_APPLIED = "config.json"


class Applied(Stored):
    expendable = True

    file: str
    written: dict[str, Any]
    renamed: dict[str, str] = {}
    held: tuple[str, ...] = ()
    """The repos that must land nothing, by the file as it could last be read."""

    def settings(self, home: Home) -> Settings:
        return config_from(Settings, Path(self.file), self.written, home=home, renamed=self.renamed)


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


def apply(saved: Settings, *, asked: bool) -> tuple[Settings, list[str]]:
    """The settings for a command to go by, and the keys that it has just changed under a running fleet.

    The whole file is applied if the operator `asked` for that, or if nothing is running.
    """
    if saved.file is None:
        return saved, []
    home = saved.state
    with hold(home.run / "config.lock"):
        before, running = Applied.load(home.path / _APPLIED), is_in_use(home)
        if before and running:
            _refuse_emptied(saved, before)
        now = Applied(file=str(saved.file), written=saved.written)
        changed: list[str] = []
        if before and (old := _readable(before, home)):
            keys = [key for key, _, _ in differences(old, saved)]
            fixed = tuple(key for key in keys if running and key in RESTART)
            now = now.but(
                written=with_keys_of(now.written, before.written, fixed), renamed=_renamed(old, saved)
            )
            changed = [_dotted(key) for key in keys if running and asked and key not in fixed]
        if now != before and (asked or not running):
            # A full disk must not keep a command from looking or stopping.
            with suppress(*(() if asked and running else (OSError,))):
                now.save(home.path / _APPLIED)
    return now.settings(home), changed


def last_good(given: Path | None) -> Settings | None:
    """What was last applied from a config file that is now broken or gone."""
    here, found = Path.cwd(), find_config(given)
    for file in [found] if found else [folder / CONFIG_NAME for folder in (here, *here.parents)]:
        if (home := last_home(file)) and (applied := Applied.load(home.path / _APPLIED)):
            return _readable(applied, home)
    return None


class LiveConfig:
    """For a process that keeps running. Call `refresh` before acting on `settings`; it is cheap."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.notices: list[Notice] = []
        self._held: frozenset[str] = frozenset()
        self._copy = settings.state.path / _APPLIED
        self._seen: object = None

    def refresh(self) -> bool:
        """Returns whether anything may have changed."""
        if self.settings.file is None or self._seen == self._texts():
            return False
        home = self.settings.state
        with hold(home.run / "config.lock"):
            self._seen = self._texts()
            self.notices, self._held = [], frozenset()
            if (applied := Applied.load(self._copy)) and (settings := _readable(applied, home)):
                self.settings, followed = settings, applied
                try:
                    followed = self._follow(applied)
                except InvalidInput as error:
                    self.notices = [
                        Notice("config_invalid", f"{error.message}\nThe last good config stays in force.")
                    ]
                self._held = frozenset(followed.held)
                if followed != applied:
                    # Kept, so that a file which is later rewritten or broken does not loosen it again.
                    with suppress(OSError):
                        followed.save(self._copy)
        return True

    def _follow(self, applied: Applied) -> Applied:
        file, home = Path(applied.file), self.settings.state
        if not os.path.exists(file.parent) and (moved := configs_using(home)):
            message = f"{file} has moved to {moved[0]}. To go on, run `treeyard up --detach` there."
            self.notices = [Notice("config_pending", message)]
            return applied.but(held=tuple(sorted(self.settings.repos)))
        saved = read_config(Settings, file)
        _refuse_emptied(saved, applied)
        changes = sort_changes(self.settings, saved)
        if changes.safe:
            applied = applied.but(written=with_keys_of(applied.written, saved.written, changes.safe))
            self.settings = applied.settings(home)
        self.notices = _notices(applied.file, changes)
        return applied.but(held=tuple(sorted(changes.held)))

    def hold_on(self, repo: str) -> Notice | None:
        """Why the repo must land nothing for now, if it must not."""
        message = (
            f"The config changes how this repo lands, and nothing lands until that is applied. {_TO_APPLY}"
        )
        return (
            Notice("config_pending", message)
            if self.settings.former_names.get(repo, repo) in self._held
            else None
        )

    def _texts(self) -> list[bytes | None]:
        return [_text(file) for file in (self._copy, self.settings.file)]


_TO_APPLY = "Check the file, then apply it with `treeyard up --detach`. No running task is disturbed."


def _notices(file: str, changes: Changes) -> list[Notice]:
    later = [_dotted(key) for key in changes.waiting if key in RESTART]
    waiting = [_dotted(key) for key in changes.waiting if key not in RESTART]
    notices = {
        Notice(
            "config_pending",
            f"{file} changes {', '.join(waiting)}, which is not applied unasked. {_TO_APPLY}",
        ): waiting,
        Notice(
            "restart_needed",
            f"{file} changes {', '.join(later)}. To apply that, run `treeyard down` and then `treeyard up`.",
        ): later,
    }
    return [notice for notice, keys in notices.items() if keys]


def _refuse_emptied(saved: Settings, applied: Applied) -> None:
    """Many editors empty a file before they write it. That must drop no repo and revoke no token."""
    if applied.written and not saved.written:
        raise InvalidInput("invalid_config", f"{saved.file} is empty.")


def _renamed(old: Settings, new: Settings) -> dict[str, str]:
    """A name that has gone, while another has come for the same URL and branch."""
    come = {(repo.url, repo.branch): name for name, repo in new.repos.items() if name not in old.repos}
    now = {
        name: name if name in new.repos else come.get((repo.url, repo.branch))
        for name, repo in old.repos.items()
    }
    every = {name: name for name in old.repos} | old.former_names
    return {name: present for name, last in every.items() if (present := now[last]) and name not in new.repos}


def _readable(applied: Applied, home: Home) -> Settings | None:
    """None where the environment, or a new release, makes the copy invalid."""
    with suppress(InvalidInput):
        return applied.settings(home)
    return None


def _text(file: Path | None) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes() if file else None
    return None


def _dotted(key: Key) -> str:
    return ".".join(key)
