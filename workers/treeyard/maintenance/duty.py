"""What a duty is, what it is given, and what it reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.base.home import Home
from treeyard.disk.transfer import throw_away
from treeyard.sandbox import Sandbox
from treeyard.settings import Settings
from treeyard.workspace import RepoContext
from treeyard_queue.errors import RedisUnreachable, TreeyardError
from treeyard_queue.store import Store


@dataclass(frozen=True)
class Action:
    """Something that was done or, in a dry run, would be."""

    path: str
    reason: str
    bytes: int = 0
    """Space given back, where that is known. A folder that moves to the trash counts when it is deleted."""


@dataclass(frozen=True)
class Note:
    code: str
    message: str
    fault: bool = False


@dataclass
class DutyReport:
    duty: str
    dry_run: bool
    actions: list[Action] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(action.bytes for action in self.actions)


@dataclass(frozen=True)
class DutyContext:
    """One run of one duty."""

    settings: Settings
    store: Store
    sandbox: Sandbox
    report: DutyReport

    @property
    def home(self) -> Home:
        return self.settings.state

    @property
    def dry_run(self) -> bool:
        return self.report.dry_run

    @property
    def repos(self) -> dict[str, RepoContext]:
        return {name: RepoContext(self.settings, name, self.sandbox) for name in self.settings.repos}

    def did(self, path: Path, reason: str, size: int = 0) -> None:
        self.report.actions.append(Action(str(path), reason, size))

    def discard(self, folder: Path, reason: str) -> None:
        """Move a folder of the home to the trash."""
        self.did(folder, reason)
        if not self.dry_run:
            throw_away(self.home, folder)

    def note(self, code: str, message: str, *, fault: bool = False) -> None:
        self.report.notes.append(Note(code, message, fault))

    def count(self, metric: str, amount: float, **labels: str) -> None:
        if amount and not self.dry_run:
            self.store.count(metric, amount, **labels)

    @contextmanager
    def noting_errors(self, path: Path) -> Iterator[None]:
        """Trouble with one thing must not keep the duty from the rest."""
        try:
            yield
        except RedisUnreachable:
            raise
        except FileNotFoundError:
            return  # A worker, or `gc`, got there first.
        except OSError as error:
            self.note("io_error", f"{path}: {error.strerror or error}", fault=True)
        except TreeyardError as error:
            self.note(error.code, f"{path}: {error.message}", fault=True)


@dataclass(frozen=True)
class Duty:
    name: str
    every: float
    """Seconds between runs."""
    run: Callable[[DutyContext], None]
