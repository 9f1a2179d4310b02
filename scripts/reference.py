"""Writes docs/cli.md and docs/config.md from the code: `python -m scripts.reference`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo

from treeyard.cli.app import COMMANDS, root_command
from treeyard.settings import schema
from treeyard.settings.checks import Checks
from treeyard.settings.commit import CommitSettings
from treeyard.settings.forge import ForgeSettings
from treeyard.settings.notify import NotifySettings
from treeyard.settings.tokens import TokenSettings
from treeyard_queue.units import format_duration, format_size, parse_duration

DOCS = Path(__file__).parent.parent / "docs"
_NOTICE = "<!-- Written by scripts/reference.py from the code. Change that, then run `make docs`. -->"

_CLI = """\
# Commands

Every command takes these, before or after its name:

| Option | Meaning |
|---|---|
| `--config FILE` | The [config](config.md). Default: `TREEYARD_CONFIG`, else the project's `treeyard.toml`. |
| `--json` | Standard output is one JSON document, and progress goes to standard error. |
| `-h`, `--help` | Help. |

Under `--json`, `run`, `enqueue`, `list` and `wait` print an array of tasks. `show`, `approve`, `reject`,
`retry` and `cancel` print one. A refusal or a usage error prints `{"error": {"code": "...", "message": "..."}}`.
Control characters in prompts, logs and diffs are printed spelled out, as in `\\x1b`.

| Exit status | Meaning |
|---|---|
| 0 | Done. |
| 1 | A task failed, or the action was refused. |
| 2 | Bad usage, config or contract. |
| 3 | Redis is unreachable. |
| 130, 141 | Interrupted; standard output was closed. |

`treeyard --install-completion` sets up completion of commands, options and task ids for bash, zsh or fish.
`treeyard --version` prints the version.
"""

_CONFIG = """\
# Config

`treeyard init` writes a first `treeyard.toml`, and `treeyard doctor --gates` tries it out. The file is found by
`--config`, by `TREEYARD_CONFIG`, or from the current folder upward. In a linked worktree the search starts from the
main checkout, so all the worktrees of a project share one config, home and queue. It is the operator's, and is never
read from a task's branch. You can [change it](changing-config.md) while Treeyard runs.

```toml
max_concurrent = 6
workers = 6

[repos.app]
url = "."
branch = "main"
setup = "npm ci"
review = ["package.json"]

[repos.app.gates]
lint = "npm run lint"
test = { command = "npm test", timeout = "20m", retries = 1 }

[agents.claude]
kind = "claude"
```

- A `TREEYARD_*` variable overrides the file, with `__` between levels: `TREEYARD_REDIS_URL`,
  `TREEYARD_DISK__FLOOR`. `TREEYARD_REDIS_URL` with no file is enough to enqueue and to look.
- Relative paths start at the file's folder.
- A command is a string, run by `sh -c`, or an array, run as it is. Nothing from a contract is spliced into one.
- A duration is seconds, or text such as `"90s"`, `"1h30m"` or `"7d"`. A size is bytes, or text such as `"20 GiB"`.
- Globs are those of [contracts](contracts.md#globs).
- An unknown key or a bad value is an error that names the file, the key and the nearest valid key.
"""

_INIT = """\
## What `init` writes

It reads the files committed on the target: the branch that `origin/HEAD` names, else `main`, `master` or `trunk`,
else the one checked out. It looks at the root, and one folder down for a kind that the root lacks.

| Project | `setup` | Gates |
|---|---|---|
| npm, pnpm, and their workspaces | The lockfile's install | Its format, lint, build, type and test scripts |
| uv | `uv sync`, with the development extras and groups | pytest or unittest; ruff, flake8, black, mypy |
| pip | A `.venv` with the project, its development extras and groups, and its requirements files | The same |
| Cargo | `cargo fetch`, and a `warm` build | `cargo test`; `fmt` and `clippy` where the repo's CI runs them |
| Go | `go mod download`, and a `warm` build | `go test`; `gofmt` and `vet` where the repo's CI runs them |
| A Makefile alone | None | Its `lint` target, and `test` or `check` |

A script that is a placeholder, watches or fixes is no gate, nor is a Python linter that the repo does not install.
Where the host lacks pnpm or uv, `setup` installs it. Yarn, Bun and Poetry projects are recognised too, but those
configs have not been run. `review` lists the manifests and tool configs that define the gates. `workers` is two
for each core, `sweep_parallel` one, and both are lower where memory is short.
"""

_SECTIONS = {
    "Top level": schema.Settings,
    "`[repos.NAME]`": schema.RepoSettings,
    "A gate": schema.Gate,
    "A `checks` gate": Checks,
    "`[repos.NAME.commit]`": CommitSettings,
    "`[repos.NAME.hooks]`": schema.Hooks,
    "`[repos.NAME.forge]`": ForgeSettings,
    "`[agents.NAME]`": schema.AgentSettings,
    "`[sandbox]`": schema.SandboxSettings,
    "`[disk]`": schema.DiskSettings,
    "`[http]`": schema.HttpSettings,
    "`[http.tokens.NAME]`": TokenSettings,
    "`[notify.NAME]`": NotifySettings,
}


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _value_name(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _command_lines(path: str, command: Any) -> Iterator[str]:
    own = [p for p in command.params if p.name not in ("config", "json") and not p.hidden]
    arguments = [p for p in own if p.param_type_name == "argument"]
    names = [
        _value_name(p) if p.required or "[" in _value_name(p) else f"[{_value_name(p)}]" for p in arguments
    ]
    yield from (
        f"\n{'#' * (2 + path.count(' '))} `{' '.join([path, *names])}`\n",
        inspect.cleandoc(command.help or ""),
    )
    if rows := [
        p for p in own if p not in arguments or (p.help and _value_name(p) not in ("ID", "[ID]...", "N"))
    ]:
        yield "\n| Option | Meaning |\n|---|---|"
    for parameter in rows:
        flags = [] if parameter in arguments else [", ".join(sorted(parameter.opts, key=len))]
        words = flags + ([] if getattr(parameter, "is_flag", False) else [_value_name(parameter)])
        yield _row(f"`{' '.join(words)}`", parameter.help or "")
    for name, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from _command_lines(f"{path} {name}", subcommand)


def cli_page() -> str:
    root = root_command()
    lines = [line for name in COMMANDS for line in _command_lines(name, root.get_command(None, name))]
    return f"{_NOTICE}\n\n{_CLI}" + "\n".join(lines) + "\n"


def _default(field: FieldInfo) -> str:
    value = field.default
    if field.is_required():
        return "required"
    if value in (None, (), {}):
        return ""
    if any(getattr(check, "func", None) is parse_duration for check in field.metadata):
        value = format_duration(value)
    return f"`{json.dumps(format_size(value) if isinstance(value, ByteSize) else value)}`"


def _key_lines(model: type[BaseModel]) -> Iterator[str]:
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name, field in model.model_fields.items():
        if not field.description and name in (
            "repos",
            "agents",
            "sandbox",
            "disk",
            "http",
            "commit",
            "hooks",
            "forge",
            "notify",
            "tokens",
        ):
            continue
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        listed = f"{', '.join(f'`{choice}`' for choice in choices)}. " if choices else ""
        yield _row(f"`{name}`", _default(field), listed + (field.description or ""))


def config_page() -> str:
    sections = ["\n".join([f"## {title}\n", *_key_lines(model), ""]) for title, model in _SECTIONS.items()]
    return "\n".join([f"{_NOTICE}\n", _CONFIG, *sections, _INIT])


PAGES = {"cli.md": cli_page, "config.md": config_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
