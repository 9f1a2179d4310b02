"""Running `submodules.sh`: what it is told of each submodule, and what it finds there."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import WorkFailed
from treeyard.base.tree import delete, open_file
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.git.conventions import without_login
from treeyard.git.repository import TIMEOUT, Repository, format_config, split_nul
from treeyard.git.shallow import shallow_files
from treeyard.git.submodule_store import LISTED, STORES
from treeyard.git.submodules import Submodule
from treeyard.workspace.git_dir import EXCLUDES, config_text, exclude_rule, filter_config
from treeyard.workspace.large_files import POINTERS_ONLY
from treeyard.workspace.workspace import Workspace

_SCRIPT = Path(__file__).with_name("submodules.sh").read_text()
_FOLDER = "submodules"
_MOST_BYTES = 16 << 20
_COMMIT = "[0-9a-f]{40}(?:[0-9a-f]{24})?"


class Placed(BaseModel):
    """A submodule of a workspace. The fields are those of `Submodule`."""

    model_config = ConfigDict(frozen=True)

    path: str
    commit: str
    parent: str
    name: str
    git_dir: str
    url: str
    store: str
    """From the mirror's objects. Empty for one that stays an empty folder."""
    was: str = ""
    """The commit whose files Treeyard last knew the folder to hold, if any."""
    pending: bool = False
    """It is being checked out, so what its folder holds is nobody's work."""

    @classmethod
    def of(cls, module: Submodule) -> "Placed":
        store = module.store
        return cls(
            **{name: getattr(module, name) for name in ("path", "commit", "parent", "name", "git_dir")},
            url=without_login(store.url) if store else "",
            store=f"{STORES}/{store.path.name}" if store else "",
        )


@dataclass(frozen=True)
class Found:
    """What a submodule's folder holds."""

    gone: bool
    empty: bool
    head: str
    """Empty if git cannot tell."""
    branches: dict[str, str]
    edits: list[str]


@dataclass(frozen=True)
class Steps:
    workspace: Workspace
    modules: Sequence[Placed]
    """All that the workspace has."""

    def fill_fresh(self) -> None:
        """No command has run here yet, so git runs on the host."""
        self._plan([module for module in self.modules if module.store])
        Repository(self.workspace.work).script(_SCRIPT, "fill", env=POINTERS_ONLY)

    def run(self, chosen: Sequence[Placed], *step: str) -> None:
        workspace, said = self.workspace, Excerpt()
        self._plan(chosen)
        if not workspace.run("git", ("sh", "-c", _SCRIPT, "submodules.sh", *step), said, timeout=TIMEOUT).ok:
            if disk_is_to_blame(workspace.context.settings, str(said)):
                raise disk_full("git's work")
            raise WorkFailed("bad_change", f"Git cannot take a submodule as it stands: {str(said).strip()}")

    def inspect(self, chosen: Sequence[Placed]) -> tuple[dict[str, Found], dict[str, str] | None]:
        """What each holds, and the pointers in the index if that can be read. In a conflict, the target's."""
        self.run(chosen, "inspect")
        found = {module.path: self._found(f"{number:04}") for number, module in enumerate(chosen)}
        if (staged := self._read("staged")) is None:
            return found, None
        rows = (re.fullmatch(rf"(?s)160000 ({_COMMIT}) [02]\t(.+)", row) for row in split_nul(staged))
        return found, {row[2]: row[1] for row in rows if row}

    def _found(self, folder: str) -> Found:
        head, branches, modified, added = (
            self._read(f"{folder}/{name}") for name in ("head", "branches", "modified", "added")
        )
        return Found(
            gone=self._read(f"{folder}/gone") is not None,
            empty=head is None,
            head="".join(re.findall(rf"\A{_COMMIT}$", os.fsdecode(head or b""))),
            branches={
                n: tip for tip, n in re.findall(rf"(?m)^({_COMMIT}) (.+)", os.fsdecode(branches or b""))
            },
            edits=split_nul(modified or b"") + split_nul(added or b""),
        )

    def _read(self, name: str) -> bytes | None:
        with suppress(OSError), open_file(self.workspace.root / "outbox", f"{_FOLDER}/{name}") as file:
            return file.read(_MOST_BYTES)
        return None

    def _plan(self, chosen: Sequence[Placed]) -> None:
        root = self.workspace.root
        for box in ("inbox", "outbox"):
            delete(root / box, _FOLDER)
        for number, module in enumerate(chosen):
            plan = root / "inbox" / _FOLDER / f"{number:04}"
            facts = module.model_dump(exclude={"pending"})
            files = {
                "facts": "".join(f"{name}={shlex.quote(value)}\n" for name, value in facts.items()),
                "link": f"gitdir: {_relative(f'git/{module.git_dir}', f'work/{module.path}')}\n",
                **{f"git/{name}": text for name, text in self._git_files(module).items()},
            }
            (plan / "git" / "refs").mkdir(parents=True)
            for name, text in files.items():
                (plan / name).parent.mkdir(parents=True, exist_ok=True)
                (plan / name).write_bytes(os.fsencode(text))

    def _git_files(self, module: Placed) -> dict[str, str]:
        """As `git submodule update` would leave them. Relative paths hold inside the sandbox and out."""
        mirror, own = self.workspace.context.mirror, f"git/{module.git_dir}"
        inner = [other for other in self.modules if other.parent == module.path]
        config = mirror.conventions.settings | filter_config(module.path)
        config |= {
            **format_config(module.commit),
            "core.bare": "false",
            "core.worktree": _relative(f"work/{module.path}", own),
            "gc.auto": "0",
            "user.name": "Treeyard",
            "user.email": "treeyard@localhost",
            "remote.origin.url": module.url,
            "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
            **{f"submodule.{other.name}.url": other.url for other in inner if other.store},
        }
        files = {
            "HEAD": f"{module.commit}\n",
            "config": config_text(config),
            "objects/info/alternates": _relative(f"objects/{module.store}/objects", f"{own}/objects") + "\n",
            "info/exclude": self._excludes(module),
        }
        if module.store:
            store = mirror.objects / module.store
            files |= shallow_files(store) | {"packed-refs": (store / LISTED).read_text()}
        return files

    def _excludes(self, module: Placed) -> str:
        """The operator's global rules, and what `setup` left in there."""
        file, start = self.workspace.root / "inbox" / EXCLUDES, exclude_rule(module.path)
        rules = os.fsdecode(file.read_bytes()).split("\n") if file.exists() else []
        own = "".join(f"{rule.removeprefix(start)}\n" for rule in rules if rule.startswith(f"{start}/"))
        return f"{os.fsdecode(self.workspace.context.mirror.conventions.global_ignore_rules)}\n{own}"


def _relative(path: str, start: str) -> str:
    return os.path.relpath(f"/{path}", f"/{start}")
