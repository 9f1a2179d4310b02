"""Claude Code's worktree hooks: putting them in its settings, and reading what it sends them."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from treeyard.base.home import write_atomically
from treeyard.git.repository import git_dir_of
from treeyard_queue.errors import InvalidInput, TreeyardError

EVENTS = {"WorktreeCreate": "claude-create", "WorktreeRemove": "claude-remove"}
MAX_BYTES = 4 << 20


@dataclass(frozen=True)
class Installed:
    file: Path
    changed: bool
    hooks: dict[str, str]


def install(folder: Path, *, for_project: bool, dry_run: bool) -> Installed:
    """Add the hooks to one settings file. Claude runs those of all its files, so no rival may be in any."""
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "settings.json"
    top = next((each for each in (folder, *folder.parents) if git_dir_of(each)), None)
    shared = [top / ".claude" / name for name in ("settings.json", "settings.local.json")] if top else []
    if for_project and not top:
        raise InvalidInput(
            "not_a_repo", f"{folder} is not in a git checkout. Run this in one, or pass --user."
        )
    file, program = shared[0] if for_project else own, _own_program(for_project)
    for other in (own, *shared):
        merged(_read(other), program, other)
    before = _read(file)
    after = merged(before, program, file)
    if after != before and not dry_run:
        real = file.resolve()  # Dotfile managers link it, and the link must stay one.
        real.parent.mkdir(parents=True, exist_ok=True)
        mode = real.stat().st_mode if real.exists() else 0o644
        text = json.dumps(after, indent=2, ensure_ascii=False) + "\n"
        write_atomically(real, text.encode(errors="backslashreplace").decode())
        real.chmod(mode & 0o777)
    return Installed(file, after != before, {event: _commands(after["hooks"][event])[0] for event in EVENTS})


def merged(settings: dict[str, Any], program: str, file: Path) -> dict[str, Any]:
    hooks = settings.get("hooks") or {}
    for event, name in EVENTS.items():
        try:
            groups = hooks.get(event) or []
            present = _commands(groups)
        except (AttributeError, TypeError) as error:
            problem = f"{file}: hooks.{event} is not a list of hook groups. Mend it first."
            raise InvalidInput("invalid_settings", problem) from error
        if rivals := [command for command in present if _program_of(command, name) is None]:
            raise TreeyardError(
                "hook_conflict",
                f"{file} has another {event} hook: {rivals[0]}. Two would both act, so take it out first.",
                event=event,
                file=str(file),
            )
        # One of ours stays as the user has it, unless its program has gone, as after a reinstall.
        if not any(_exists(_program_of(command, name) or "") for command in present):
            hook = {"type": "command", "command": f"{program} workspace hook {name}"}
            hooks = hooks | {event: [{"hooks": [hook]}]}
    return settings | {"hooks": hooks}


def read_payload(stream: IO[bytes], *keys: str) -> list[str]:
    """The values of `keys` in the JSON that Claude sends a hook."""
    payload = _parse(stream.read(MAX_BYTES + 1), "The hook's input", "invalid_hook_input")
    for key in keys:
        if not isinstance(value := payload.get(key), str) or not value or "\0" in value:
            raise InvalidInput("invalid_hook_input", f'The hook\'s input needs a text "{key}".')
    return [payload[key] for key in keys]


def _own_program(for_project: bool) -> str:
    """A project's settings go to other machines, so they name no path where `treeyard` is on PATH."""
    found = shutil.which("treeyard")
    if for_project and found:
        return "treeyard"
    beside = Path(sys.executable).with_name("treeyard")
    return shlex.join([str(beside)] if beside.exists() else [sys.executable, "-P", "-m", "treeyard"])


def _commands(groups: Any) -> list[str]:
    return [
        str(hook.get("command") or json.dumps(hook)) for group in groups for hook in group.get("hooks", [])
    ]


def _program_of(command: str, name: str) -> str | None:
    """What starts Treeyard in a command that is our hook."""
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    ours = words[-3:] == ["workspace", "hook", name] and any("treeyard" in word for word in words[:-3])
    return words[0] if ours else None


def _exists(program: str) -> bool:
    return not os.path.isabs(program) or "=" in program or os.path.exists(program)


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as handle:
            return _parse(handle.read(MAX_BYTES + 1), str(file), "invalid_settings")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InvalidInput("invalid_settings", f"Cannot read {file}: {error.strerror}.") from error


def _parse(content: bytes, what: str, code: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise InvalidInput(code, f"{what} is larger than 4 MiB, the limit.")
    try:
        data = json.loads(content if content.strip() else b"{}", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(code, f"{what} is not valid JSON: {error}.") from error
    if not isinstance(data, dict):
        raise InvalidInput(code, f"{what} must be a JSON object.")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Writing the file back would silently drop the first of two equal keys."""
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r} is given twice")
        data[key] = value
    return data
