"""`init`: look at a repo and this host, and propose a config."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from treeyard.agents import detect, diagnose
from treeyard.ecosystems.known import is_input
from treeyard.git.repository import Repository
from treeyard.onboarding.commit_habits import NO_KEY, SIGNS_OFF, Habits, commit_keys, has_signing_key
from treeyard.onboarding.commit_hooks.find import runners_of, with_hooks, with_what_they_call
from treeyard.onboarding.committed import files_at
from treeyard.onboarding.config_text import config_text
from treeyard.onboarding.destination import destination_of
from treeyard.onboarding.origin import origin_of
from treeyard.onboarding.recipes import ci
from treeyard.onboarding.recipes.detect import recipe_for
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe
from treeyard.onboarding.runtimes import mismatches
from treeyard.onboarding.sizing import Capacity
from treeyard.settings import CONFIG_NAME, RepoSettings
from treeyard.settings.finding import Worktree
from treeyard.settings.forge import Kind
from treeyard_queue.errors import InvalidInput, TreeyardError


@dataclass(frozen=True)
class Proposal:
    file: Path
    text: str
    repo: str
    branch: str
    recipe: Recipe
    agent: str | None
    destination: str
    notes: list[str]
    """What a person should know or do before the first run."""
    forge: Kind | None

    def write(self) -> None:
        try:
            with self.file.open("x", encoding="utf-8", errors="replace") as file:
                file.write(self.text)
        except FileExistsError as error:
            message = f"{self.file} exists, and is left as it is. `treeyard init --dry-run` prints a new one."
            raise TreeyardError("config_exists", message) from error
        except OSError as error:
            raise TreeyardError("cannot_write", f"Cannot write {self.file}: {error.strerror}.") from error


def propose(
    folder: Path,
    file: Path | None = None,
    branch: str | None = None,
    *,
    pull_requests: bool = False,
    forge: Kind | None = None,
) -> Proposal:
    git = _repository(folder)
    if not file and (worktree := Worktree.at(git.path)) and worktree.linked and worktree.main:
        # That is where every worktree looks for the config, and it outlives this one.
        git = _repository(worktree.main)
    current = git.attempt("symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/")
    branch = _target(git, branch, current)
    project = files_at(git, f"refs/heads/{branch}")
    recipe, agents = _recipe(project, git.path), detect()
    file = file.expanduser().absolute() if file else git.path / CONFIG_NAME
    url = "." if file.parent.resolve() == git.path else str(git.path)
    origin = origin_of(git, project, forge)
    if pull_requests and not origin:
        problem = "`origin` is not a project on GitHub, GitLab or Gitea, as far as can be told."
        raise InvalidInput(
            "no_forge", f"{problem} Check `git remote get-url origin`, or name the kind with --forge."
        )
    recipe = replace(recipe, found=[*recipe.found, str(origin)]) if origin else recipe
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", git.path.name.removesuffix(".git")).strip("-")[:64] or "app"

    notes = [f"{p} is not on PATH, and the config needs it." for p in recipe.programs if not shutil.which(p)]
    commands = "\n".join([*recipe.setup, *recipe.gates.values()])
    notes += [f"{c.message} {c.fix}" for c in mismatches(project, commands, project.version_of)]
    if current and current != branch:
        notes.append(f"Tasks will land on {branch}, not on {current}, which is checked out. See `branch`.")
    if unseen := [p for p in sorted(os.listdir(git.path)) if is_input(p) and p not in project.files]:
        notes.append(f"Not committed on {branch}, so tasks will not see: {', '.join(unseen)}.")
    if re.search("pip|uv|poetry|tox", recipe.kind) and not re.search(
        r"__pycache__|\*\.py[\[c]", project.text(".gitignore")
    ):
        notes.append(
            "Commit `__pycache__/` to .gitignore, or an agent that runs Python adds it to its change."
        )
    if not recipe.gates:
        notes.append(f"No check was found, so changes would land unchecked. Add one to [repos.{name}.gates].")
    elif not any(re.search(r"(^|-)(test|check)$", gate) for gate in recipe.gates):
        notes.append(f"No tests were found, so no gate runs any. Add yours to [repos.{name}.gates].")
    if agents:
        notes += [f"{problem.message} {problem.fix}" for problem in diagnose(agents[0])]
    else:
        notes.append(
            "No agent is on PATH. Install claude, codex, gemini or opencode and add [agents.NAME] with its "
            "`kind`, or give that table any `command`. The end of the file shows both."
        )
    repo = RepoSettings(url=str(git.path), branch=branch, gates={})
    if origin and pull_requests:
        url, repo = (
            origin.url,
            repo.model_copy(update={"url": origin.url, "land": "pr", "forge": origin.forge}),
        )
        if not origin.forge.token:
            notes.append(
                f"Set {origin.forge.token_variable} to a token of a user who may write to {origin.project}."
            )
    habits = Habits.of(git, f"refs/heads/{branch}")
    can_sign = habits.signed and has_signing_key(git)
    notes += [SIGNS_OFF] * habits.sign_off + [NO_KEY] * (habits.signed and not can_sign)
    commit = commit_keys(habits, can_sign=can_sign)
    text = config_text(name, url, branch, recipe, agents, Capacity.here(), origin, commit)
    going = destination_of(repo)
    destination = f"{going.text} {going.advice or ''}".strip()
    if origin and not pull_requests:
        destination += " For pull requests, see the `forge` table in the file."
    agent, kind = agents[0].kind if agents else None, origin.forge.kind if origin else None
    return Proposal(file, text, name, branch, recipe, agent, destination, notes, kind)


def _recipe(project: ProjectFiles, checkout: Path) -> Recipe:
    recipe = with_hooks(recipe_for(project), project, runners_of(project, checkout))
    said = with_what_they_call(project, [*recipe.setup, *recipe.gates.values(), *recipe.left_out])
    said += "\n".join([*recipe.gates, project.text("tox.ini") * (recipe.kind == "tox")])
    return replace(recipe, left_out=recipe.left_out + ci.checks_beyond(project, said))


def _repository(folder: Path) -> Repository:
    here = Repository(folder, operator_config=True)
    found = here.attempt("rev-parse", "--show-toplevel")
    if not found.ok and here.attempt("rev-parse", "--is-bare-repository").text == "true":
        found = here.attempt("rev-parse", "--absolute-git-dir")
    if not found.ok:
        message = f"{folder} is not in a git repo that can be used. Run `git init` and commit first."
        raise InvalidInput("not_a_repo", f"{message} Git said: {found.complaint}")
    return Repository(Path(found.text).resolve(), operator_config=True)


def _target(git: Repository, asked: str | None, current: str) -> str:
    """The remote's default branch, else a usual name, else the one that is checked out."""
    branches = git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").text.splitlines()
    if not branches:
        raise InvalidInput("no_commits", "The repo has no commit on any branch. Make a first commit.")
    if asked is not None and asked not in branches:
        raise InvalidInput("unknown_branch", f"The repo has no branch {asked}.")
    remote = git.attempt("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").text
    usual = sorted(("main", "master", "trunk"), key=lambda name: name != current)
    choices = (asked, remote.removeprefix("refs/remotes/origin/"), *usual, current, branches[0])
    return next(name for name in choices if name is not None and name in branches)
