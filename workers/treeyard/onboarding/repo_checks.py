"""`doctor`: whether a repo can be fetched, worked on and pushed to. All of it goes through the mirror."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from treeyard.base.faults import WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.gates.run import gates_of
from treeyard.git.mirror import TARGET_REF, candidate_ref
from treeyard.git.repository import Repository
from treeyard.onboarding.check import Check
from treeyard.settings import Command
from treeyard.templates.seed import seed
from treeyard.workspace import RepoContext, scratch_workspace
from treeyard_queue.errors import TreeyardError
from treeyard_queue.units import format_duration

_SHELL_WORDS = {
    "case",
    "cd",
    "command",
    "eval",
    "exec",
    "exit",
    "export",
    "for",
    "if",
    "set",
    "until",
    "while",
}
_EXCERPT_LINES = 25


def check_repo(context: RepoContext, *, gates: bool) -> Iterator[Check]:
    name = f"repo {context.name}"
    try:
        commit = context.mirror.fetch_target()
    except TreeyardError as error:
        fix = "Check `url`, and that this user can run `git ls-remote` on it with no prompt."
        yield Check.failed(name, error, fix if error.code == "remote_unreachable" else None)
        return
    yield Check(name, "ok", f"{context.mirror.branch} is at {commit[:10]}")
    yield _push(context)
    yield from _commands(context)
    try:
        yield from _trial(context, commit) if gates else _checkout(context, commit)
    except TreeyardError as error:
        yield Check.failed(name, error)


def _push(context: RepoContext) -> Check:
    name = f"push to {context.name}"
    # A ref that is new, since git asks nothing of the remote for one that is up to date.
    refspec = f"{TARGET_REF}:{candidate_ref('doctor-dry-run')}"
    tried = context.mirror.online.attempt(
        "push", "--dry-run", "--no-verify", "--quiet", context.repo.url, refspec
    )
    if not tried.ok:
        fix = "Give this user write access, with a key or a credential helper that needs no prompt."
        return Check(name, "fail", tried.complaint, fix, "push_refused")
    if context.repo.local_path is None:
        return Check(name, "ok", "a dry run was accepted (it cannot show branch protection)")
    # A dry run writes nothing, so it does not find out whether it could.
    source = Repository(context.repo.local_path, operator_config=True)
    git_dir = Path(source.attempt("rev-parse", "--path-format=absolute", "--git-common-dir").text)
    if closed := [
        p for p in (git_dir / "objects", git_dir / "refs") if p.exists() and not os.access(p, os.W_OK)
    ]:
        return Check(
            name, "fail", f"{closed[0]} is not writable.", "Give this user write access.", "push_refused"
        )
    return Check(name, "ok", "a dry run was accepted")


def _commands(context: RepoContext) -> Iterator[Check]:
    repo, name = context.repo, f"repo {context.name}"
    if not repo.gates and not repo.sweep_gates:
        fix = f"Add one to [repos.{context.name}.gates]."
        yield Check(name, "warn", "It has no gates, so changes land unchecked.", fix, "no_gates")
    if unset := [variable for variable in repo.setup_env if variable not in os.environ]:
        message = f"setup_env names {', '.join(unset)}, which this shell does not set."
        yield Check(name, "warn", message, "Set it where the workers start.", "missing_variable")
    # What the gates run, `setup` may install.
    first = {"setup": repo.setup} if repo.setup else {f"gate {n}": g.command for n, g in repo.gates.items()}
    hooks = {f"hook {hook}": getattr(repo.hooks, hook) for hook in ("acquire", "release", "published")}
    for what, command in (first | hooks).items():
        program = _program(command) if command else None
        if program and "/" in program and what in hooks:
            program = str(context.settings.folder / program)
        elif program and "/" in program and not os.path.isabs(program):
            continue
        if program and not shutil.which(program):
            message = f"{what} runs {program}, which is not found or not executable."
            yield Check(name, "fail", message, "Install it, or correct the command.", "missing_program")


def _program(command: Command) -> str | None:
    """What it runs first, where that is plain to see."""
    if not isinstance(command, str):
        return command[0]
    first = re.match(r"[\w/.-]*\w(?=\s|$)", command)
    return first[0] if first and first[0] not in _SHELL_WORDS else None


def _checkout(context: RepoContext, commit: str) -> Iterator[Check]:
    """Finds submodules and LFS pointers just as a task would. No hook runs."""
    with scratch_workspace(context, commit, LeaseGuard(), resources=False):
        yield Check(f"checkout of {context.name}", "ok", "works")


def _trial(context: RepoContext, commit: str) -> Iterator[Check]:
    with scratch_workspace(context, commit, LeaseGuard()) as workspace:
        began = time.monotonic()
        try:
            seed(workspace, commit, lambda _: None, trusted=True)
        except WorkFailed as error:
            fix = (
                "Correct `setup`. A variable that it needs goes in `setup_env`, a folder in sandbox.readable."
            )
            yield Check(f"setup of {context.name}", "fail", _end_of(error.feedback), fix, error.code)
            return
        yield Check(f"setup of {context.name}", "ok", f"ready in {format_duration(time.monotonic() - began)}")
        for gate in gates_of(context.repo, sweep=True):
            began, label = time.monotonic(), f"gate {gate.name} of {context.name}"
            if failure := gate.run(workspace, commit, lambda _: None):
                message = f"{failure.headline}\n$ {failure.description}\n{_end_of(failure.output)}".strip()
                yield Check(
                    label, "fail", message, "Mend the target, or correct or remove the gate.", "target_red"
                )
            else:
                yield Check(label, "ok", f"passes in {format_duration(time.monotonic() - began)}")


def _end_of(output: str) -> str:
    return "\n".join(line[:300] for line in output.strip().splitlines()[-_EXCERPT_LINES:])
