"""Filling a new worktree, so that it works as the main checkout does."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from treeyard.base.tree import walk
from treeyard.git.repository import Repository
from treeyard.personal import local_files
from treeyard.personal.config import ProjectConfig, UserSettings
from treeyard.personal.dependencies import Dependencies, SetupOutcome
from treeyard.personal.local_files import in_brief
from treeyard.personal.project import Checkout
from treeyard.personal.provided import Provided, stamps_of
from treeyard.personal.registry import SetupResult, Worktree
from treeyard.personal.seed import Seeder, SeedReport
from treeyard.personal.submodules import Submodules

# With a process for each core, unless the user has chosen a number. A relative `core.hooksPath` would lead
# to hooks that this very commit brings.
_CHECK_OUT = """
workers=$(git config checkout.workers) || workers=0
exec git -c core.hooksPath=/dev/null -c checkout.workers="$workers" reset -q --hard --no-recurse-submodules
"""


@dataclass(frozen=True)
class Contents:
    seeded: SeedReport
    setup: SetupOutcome | None
    """None if the repo has no `setup`."""
    setup_result: SetupResult | None
    copied: list[str]
    submodules: Submodules

    def summary(self) -> Iterator[str]:
        if self.copied:
            yield f"Copied from the main checkout: {in_brief(self.copied)}."
        if self.submodules.failed:
            yield f"Submodules that are still empty: {in_brief(self.submodules.failed)}."
        if self.setup == "ran":
            yield "Ran setup."
        if self.seeded.paths or self.setup not in ("ran", "failed"):
            yield self.seeded.summary + " So setup did not need to run." * (self.setup == "not_needed")
        if self.setup is None and self.seeded.skipped in ("lockfile_mismatch", "not_relocatable"):
            yield "Install them yourself. With a `setup` in treeyard.toml, `create` would: see `treeyard init`."


def fill(
    worktree: Worktree,
    commit: str,
    config: ProjectConfig,
    user: UserSettings,
    say: Callable[[str], None],
    *,
    setup: bool,
    strict: bool,
) -> Contents:
    """Without `setup`, it gets no dependencies or submodules, and no git hook runs.

    With `strict`, a failed `setup` is an error.
    """
    project, checkout, submodules = worktree.project, worktree.checkout, Submodules(say)
    main = Checkout(project.main, project.git_dir)
    local_files.lend_keys(project, checkout)

    def check_out() -> tuple[list[str], list[str]]:
        checkout.git.script(_CHECK_OUT)
        return (
            (local_files.included(main), local_files.git_hooks(main, checkout.path, say))
            if main.intact
            else ([], [])
        )

    with ThreadPoolExecutor(1) as beside:
        checking_out = beside.submit(check_out)
        seeder = Seeder(project, checkout, commit, config.listed, user, say, beside)
        dependencies = Dependencies(seeder, config, say)
        if setup:
            dependencies.borrow()
        else:
            seeder.result.skipped, dependencies.setup = "no_setup", "skipped"
        included, hooks = checking_out.result()
        if setup:
            submodules.fill(checkout.path, main.path)
        copied = local_files.copy_files(main.path, checkout, hooks, say)
        copied += local_files.copy_ignored(main.path, checkout, included, say)
        if setup:
            _run_post_checkout(checkout, commit, say)
        dependencies.complete(must_succeed=strict)
    files = [*copied, *dependencies.files]
    if (seeded := seeder.result).source:
        built = local_files.copy_ignored(seeded.source, checkout, seeded.built_in_place, say)
        files += [path for top in built for path, _ in walk(checkout.path, top)]
    Provided(
        files=stamps_of(checkout.path, files),
        copies=tuple(copied),
        outputs=tuple(dependencies.outputs),
        commits=tuple(submodules.commits),
    ).keep(checkout)
    return Contents(seeded, dependencies.setup, dependencies.result, copied, submodules)


def _run_post_checkout(checkout: Checkout, commit: str, say: Callable[[str], None]) -> None:
    """What `git worktree add` would have done, had it made the checkout."""
    git = Repository(checkout.path, operator_config=True)
    hook = git.attempt(
        "hook", "run", "--ignore-missing", "post-checkout", "--", "0" * len(commit), commit, "1"
    )
    if not hook.ok:
        say(f"The repo's post-checkout hook failed: {hook.complaint}")
