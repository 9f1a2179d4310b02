"""The entry point: finds a command, loads only its module, and turns what it raises into an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from treeyard.cli.options import given
from treeyard.cli.render.output import note, report
from treeyard_queue.errors import InvalidInput, TreeyardError

COMMANDS = {
    "init": "onboarding:init",
    "doctor": "onboarding:doctor",
    "run": "run:run",
    "enqueue": "run:enqueue",
    "status": "status:status",
    "report": "report:report",
    "list": "tasks:list_tasks",
    "show": "tasks:show",
    "logs": "logs:logs",
    "diff": "logs:diff",
    "wait": "tasks:wait",
    "approve": "decisions:approve",
    "reject": "decisions:reject",
    "tell": "decisions:tell",
    "retry": "decisions:retry",
    "done": "decisions:done",
    "cancel": "decisions:cancel",
    "shell": "takeover:shell",
    "checkout": "takeover:checkout",
    "submit": "takeover:submit",
    "up": "processes:up",
    "down": "processes:down",
    "worker": "processes:worker",
    "serve": "processes:serve",
    "mcp": "mcp:mcp",
    "pause": "controls:pause",
    "resume": "controls:resume",
    "limit": "controls:limit",
    "scale": "controls:scale",
    "gc": "gc:gc",
    "purge": "purge:purge",
    "workspace": "workspace:app",
}
"""Each names a function, or a `typer.Typer` of subcommands, in a module of `commands`."""


def _remember(param: typer.CallbackParam, value: Any) -> None:
    if value and param.name:
        setattr(given, param.name, Path(value) if param.name == "config" else value)


def _everywhere(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=_remember,
            expose_value=False,
            help="The config. Default: TREEYARD_CONFIG, else the project's treeyard.toml.",
        ),
    ] = None,
    json: Annotated[
        bool,
        typer.Option(
            "--json",
            callback=_remember,
            expose_value=False,
            help="Print one JSON document; progress goes to standard error.",
        ),
    ] = False,
) -> None:
    """Holds the options that are added to every command."""


def _built(target: Any, name: str) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        app.add_typer(target, name=name)
        return typer.main.get_group(app).commands[name]
    app.command(name)(target)
    return typer.main.get_command(app)


def _with_common_options(command: Any) -> Any:
    command.params += _built(_everywhere, "").params
    for subcommand in getattr(command, "commands", {}).values():
        _with_common_options(subcommand)
    return command


def _spread_files(args: list[str]) -> list[str]:
    """`-f a b`, as a shell expands `-f *.toml`, becomes `-f a -f b`."""
    spread: list[str] = []
    for word in args:
        follows_a_file = spread[-2:-1] in (["-f"], ["--file"]) and not word.startswith("-")
        spread += ["-f", word] if follows_a_file else [word]
    return spread


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        target = getattr(import_module(f"{__package__}.commands.{module}"), attribute)
        return _with_common_options(_built(target, cmd_name))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from treeyard_queue.model import nearest

            ctx.fail(f"No such command {args[0]!r}; {nearest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, _spread_files(args) if args[0] in ("run", "enqueue") else args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(128 + signal.SIGPIPE) from None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"treeyard {version('treeyard')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run many coding agents on one repo: durable queue, sandboxed worktrees, gated merges.

    Start with `treeyard init`, then `treeyard run "what to do"`.
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


def root_command() -> Any:
    app = typer.Typer(cls=_Commands, rich_markup_mode=None, invoke_without_command=True)
    app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})(_root)
    return _with_common_options(typer.main.get_command(app))


def exit_status(args: Sequence[str]) -> int:
    """Run one command line."""
    given.config, given.json = None, False
    try:
        return int(root_command().main(args, prog_name="treeyard", standalone_mode=False) or 0)
    except TreeyardError as error:
        return _refuse(error)
    except typer.TyperException as error:
        # Parsing stopped short, so the option may not have been reached.
        given.json = "--json" in args[: args.index("--") if "--" in args else None]
        path = getattr(getattr(error, "ctx", None), "command_path", "treeyard")
        return _refuse(InvalidInput("bad_usage", f"{error.format_message()}\nSee `{path} --help`."))
    except OSError as error:
        return _refuse(TreeyardError("system_error", str(error)))
    except (typer.Abort, KeyboardInterrupt):
        return 128 + signal.SIGINT


def _refuse(error: TreeyardError) -> int:
    if given.json:
        report(error.as_json())
    else:
        note(f"treeyard: {error.message}")
    return error.exit_status


def main() -> NoReturn:
    # Each is None if it was closed.
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A short command spends a third of its time collecting garbage among imports, and again as it exits.
    # Workers and the server lower this again once they have loaded what they need.
    gc.set_threshold(100_000)
    status = exit_status(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
