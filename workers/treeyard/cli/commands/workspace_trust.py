"""`treeyard workspace trust`, and the question that `create` and `remove` ask on a terminal."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treeyard.cli.options import given
from treeyard.cli.render.output import note, report
from treeyard_queue.errors import InvalidInput

if TYPE_CHECKING:
    from treeyard.personal.config import ProjectConfig


def trust(revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False) -> None:
    """Let this repo's treeyard.toml, as it now stands, run its setup and hooks on the host."""
    from treeyard.personal.config import load_user_settings, named_config, project_config
    from treeyard.personal.project import Project
    from treeyard.personal.trust import set_trust

    project = Project.around(Path.cwd())
    config = project_config(project, load_user_settings(), named_config(given.config))
    if config.file is None:
        raise InvalidInput(
            "no_config", f"{project.main} has no treeyard.toml that is about it. `treeyard init` writes one."
        )
    set_trust(project, config.file, None if revoke else config.digest)
    lines = [f"Trusted {config.file}, until it changes.", *_commands(config)]
    report(
        {
            "file": str(config.file),
            "trusted": not revoke,
            "commands": config.commands,
            "reconstructible": config.declared.reconstructible,
        },
        [f"Took back the trust in {config.file}."] if revoke else lines,
    )


def ask_on_a_terminal(config: "ProjectConfig") -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    note("\n".join([f"{config.file} would act as you, outside any sandbox:", *_commands(config)]))
    print("Trust it, until it changes? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _commands(config: "ProjectConfig") -> list[str]:
    acts = config.commands
    if listed := config.declared.reconstructible:
        acts["may delete, as reconstructible"] = ", ".join(listed)
    return [f"  {name}: {act}".replace("\n", "\n      ") for name, act in acts.items()]
