"""`doctor`: whether a repo can be fetched, worked on and pushed to. All of it goes through the mirror."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from treeyard.base.lease_guard import LeaseGuard
from treeyard.gates.passes import has_passed
from treeyard.gates.run import gates_of
from treeyard.git.mirror import TARGET_REF, candidate_ref
from treeyard.git.repository import Repository
from treeyard.onboarding.check import Check
from treeyard.onboarding.ci_checks import check_ci
from treeyard.onboarding.commit_habits import check_commits
from treeyard.onboarding.commit_hooks.find import runners_of, uncovered
from treeyard.onboarding.committed import files_at
from treeyard.onboarding.destination import destination_of
from treeyard.onboarding.network_checks import check_network
from treeyard.onboarding.programs import check_hook_programs, check_programs, said_in
from treeyard.onboarding.recipes.project import ProjectFiles
from treeyard.onboarding.runtimes import mismatches
from treeyard.onboarding.trial import trial
from treeyard.settings import RepoSettings, shown
from treeyard.workspace import RepoContext, Workspace, scratch_workspace
from treeyard_queue.errors import InvalidInput, TreeyardError


def check_repo(context: RepoContext, *, gates: bool, sandbox_works: bool) -> Iterator[Check]:
    name = f"repo {context.name}"
    try:
        commit = context.mirror.fetch_target()
    except TreeyardError as error:
        fix = "Check `url`, and that this user can run `git ls-remote` on it with no prompt."
        yield Check.failed(name, error, fix if error.code == "remote_unreachable" else None)
        return
    yield Check(name, "ok", f"{context.mirror.branch} is at {commit[:10]}")
    yield _push(context)
    yield _destination(context)
    yield from _settings(context)
    yield from check_commits(context, commit)
    yield from check_ci(context, commit) if gates else ()
    yield from check_hook_programs(context)
    try:
        # With no `resources`, no hook runs.
        with scratch_workspace(context, commit, LeaseGuard(), resources=False) as workspace:
            yield Check(f"checkout of {context.name}", "ok", "works")
            project = files_at(context.mirror.git, commit)
            yield from _commit_hooks(context, project)
            if sandbox_works:
                yield from check_programs(workspace)
                yield from _runtimes(workspace, project)
        if gates and sandbox_works:
            with scratch_workspace(context, commit, LeaseGuard()) as workspace:
                yield from trial(workspace, commit)
        else:
            yield from _untried(context)
        if sandbox_works:
            yield from check_network(context)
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
        unseen = "" if context.repo.forge else " (it cannot show branch protection)"
        return Check(name, "ok", f"a dry run was accepted{unseen}")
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


def _destination(context: RepoContext) -> Check:
    going = destination_of(context.repo.model_copy(update={"branch": context.mirror.branch}))
    if going.advice:
        return Check(f"changes to {context.name}", "warn", going.text, going.advice, "stays_local")
    return Check(f"changes to {context.name}", "ok", going.text)


def _settings(context: RepoContext) -> Iterator[Check]:
    repo, name = context.repo, f"repo {context.name}"
    if not repo.gates and not repo.sweep_gates:
        fix = f"Add one to [repos.{context.name}.gates]."
        yield Check(name, "warn", "It has no gates, so changes land unchecked.", fix, "no_gates")
    if unset := [variable for variable in repo.setup_env if variable not in os.environ]:
        message = f"setup_env names {', '.join(unset)}, which this shell does not set."
        yield Check(name, "warn", message, "Set it where the workers start.", "missing_variable")


def _commands(repo: RepoSettings) -> list[str]:
    gates = repo.command_gates.values()
    return [shown(command) for command in (repo.setup, *(gate.command for gate in gates)) if command]


def _commit_hooks(context: RepoContext, project: ProjectFiles) -> Iterator[Check]:
    name = f"commit hooks of {context.name}"
    try:
        runners = runners_of(project, context.repo.local_path)
    except InvalidInput as error:
        yield Check(name, "warn", error.message, None, error.code)
        return
    if missed := uncovered(project, runners, _commands(context.repo)):
        lines = [f"{hook.name} ({hook.why_no_gate})" if hook.why_no_gate else hook.name for hook in missed]
        message = "Treeyard commits without hooks, and no gate runs these:\n" + "\n".join(lines)
        fix = "Copy their gate and `setup` from `treeyard init --dry-run`."
        if all(hook.why_no_gate for hook in missed):
            fix = "If they matter, add gates that make the same checks."
        yield Check(name, "warn", message, fix, "hooks_skipped")
    elif runners:
        yield Check(name, "ok", "a gate runs each")


def _runtimes(workspace: Workspace, project: ProjectFiles) -> Iterator[Check]:
    def version_of(program: str) -> str | None:
        found = re.match(r"(?:v|Python )([\d.]+)", said_in(workspace, program, "--version"))
        return found[1] if found else None

    return mismatches(project, "\n".join(_commands(workspace.context.repo)), version_of)


def _untried(context: RepoContext) -> Iterator[Check]:
    gates = gates_of(context.repo, sweep=True)
    if names := [gate.name for gate in gates if not has_passed(context, gate.fingerprint)]:
        message = f"Never passed on this host: {', '.join(names)}."
        fix = "Try `setup` and the gates with `treeyard doctor --gates`."
        yield Check(f"gates of {context.name}", "warn", message, fix, "untried")
    elif context.repo.setup and not gates:
        message, fix = "It was not run.", "Try it with `treeyard doctor --gates`."
        yield Check(f"setup of {context.name}", "warn", message, fix, "untried")
