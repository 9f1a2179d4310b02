"""Whether the programs that a repo's commands run can be found where they will run."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator

from treeyard.gates.diagnosis import NO_VENV, missing_program
from treeyard.onboarding.check import Check
from treeyard.settings import Command
from treeyard.workspace import RepoContext, Workspace

_WRAPPERS = {"!", "env", "exec", "time", "nice"}
_TOO_CLEVER = re.compile(r"\|\||<<|`|\$\((?!nproc\))|(^|[\s;(])(if|for|while|until|case|eval)\s|\(\) *\{")
_CHANGES_PATH = re.compile(r"(\.|source) .*|(export )?PATH=(?!\$HOME/\.local/bin:\$PATH$).*")
_INSTALLS_NO_PROGRAM = re.compile(
    r"(cd|export|mkdir|printf|echo|true|cargo fetch|go mod|(npm|pnpm|yarn|bun) (ci|install)(?!.* (-g|--global))"
    r"|(poetry|pdm) (install|sync)|uv (sync|pip)|python[\d.]* -m venv|(\.venv|~/\.tools/[\w-]+)/bin/\S+)( .*)?"
)
# A version manager's stub is on PATH even where no version has the program.
_PROBE = """
for program; do
    case $(command -v "$program") in
    '') echo "$program" ;;
    ./*) [ -x "$program" ] || echo "$program" ;;
    */shims/*)
        "$program" --version 2>&1 </dev/null | grep -Eiq 'not found|not installed|no version' && echo "$program"
    esac
done
exit 0
"""
_TIMEOUT = 120
_UNKNOWN = ["$"]
"""Stands for the part of a command that cannot be followed, which might install anything."""


def check_programs(workspace: Workspace) -> Iterator[Check]:
    """Those of `setup` and the gates are looked for in the sandbox."""
    context, repo = workspace.context, workspace.context.repo
    setup = _steps(repo.setup) if repo.setup else []
    wanted: dict[str, tuple[str, list[list[str]]]] = {}
    for number, step in enumerate(setup):
        wanted.setdefault(step[0], ("setup", setup[:number]))
    for name, gate in repo.command_gates.items():
        steps = _steps(gate.command)
        for number, step in enumerate(steps):
            wanted.setdefault(step[0], (f"gate {name}", setup + steps[:number]))
    asked = [program for program, (_, earlier) in wanted.items() if not _may_be_installed(program, earlier)]
    # Nothing runs before the very first command, so a script there has to be committed.
    asked += [first for first in list(wanted)[:1] if first.startswith("./") and (setup or not repo.warm)]
    missing = said_in(workspace, "sh", "-c", _PROBE, "probe", *asked).splitlines() if asked else []
    for program in (program for program in asked if program in missing):
        lack = missing_program(context, program)
        message = f"{wanted[program][0]} runs {program}. {lack.what}"
        yield Check(f"repo {context.name}", "fail", message, lack.fix, "missing_program")
    for python in {step[0] for step in setup if step[1:3] == ["-m", "venv"]} - set(missing):
        if "No module named" in said_in(workspace, python, "-c", "import ensurepip"):
            yield Check(f"repo {context.name}", "fail", NO_VENV.what, NO_VENV.fix, "missing_program")


def check_hook_programs(context: RepoContext) -> Iterator[Check]:
    """Hooks run on the host, in the config's folder."""
    for hook in ("acquire", "release", "published"):
        command = getattr(context.repo.hooks, hook)
        for program, *_ in _steps(command)[:1] if command else ():
            path = str(context.settings.folder / os.path.expanduser(program)) if "/" in program else program
            if (
                program not in ("cd", "export", "set", "exit", ":")
                and "$" not in path
                and not shutil.which(path)
            ):
                message = f"hook {hook} runs {path}, which is not found or not executable."
                fix = "Install it, or correct the command."
                yield Check(f"repo {context.name}", "fail", message, fix, "missing_program")


def said_in(workspace: Workspace, *argv: str) -> str:
    """What a command prints when it is run as a gate is."""
    output = bytearray()
    workspace.run("gate", argv, output.extend, timeout=_TIMEOUT)
    return output.decode(errors="replace")


def _may_be_installed(program: str, earlier: list[list[str]]) -> bool:
    if "$" in program or ("/" in program and not os.path.isabs(program)):
        return True
    for step in earlier:
        if _INSTALLS_NO_PROGRAM.fullmatch(line := " ".join(step).replace("\n", " ")):
            continue
        names_what_it_installs = step[0] == "ln" or line.startswith("npm install --global")
        if not names_what_it_installs or re.search(rf"[ /@]{re.escape(program)}", line):
            return True
    return False


def _steps(command: Command) -> list[list[str]]:
    """The words of each simple command that is sure to run, as far as that is plain to see."""
    if not isinstance(command, str):
        return [list(command)]
    text, *rest = _TOO_CLEVER.split(command.replace("\\\n", " "), maxsplit=1)
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();&|\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    steps: list[list[str]] = [[]]
    try:
        for word in lexer:
            if re.fullmatch(r"[();&|\n]+", word) and not (steps[-1] and steps[-1][-1].endswith((">", "<"))):
                if steps[-1] and _CHANGES_PATH.fullmatch(" ".join(steps[-1])):
                    return [*_named(steps[:-1]), _UNKNOWN]
                steps.append([])
            elif steps[-1] or word.startswith("PATH=") or not (word in _WRAPPERS or re.match(r"\w+=", word)):
                steps[-1].append(word)
    except ValueError:
        return [_UNKNOWN]
    # What comes before `||` is allowed to fail.
    return [*_named(steps)[:-1], _UNKNOWN] if rest else _named(steps)


def _named(steps: list[list[str]]) -> list[list[str]]:
    return [step if re.fullmatch(r"[\w~./][\w~./+-]*", step[0]) else _UNKNOWN for step in steps if step]
