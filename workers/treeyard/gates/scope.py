"""Which paths a task may change: those within `allow`, and neither protected nor ignored."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from treeyard.base.faults import Transient
from treeyard.ecosystems.known import DEPENDENCY_FOLDERS
from treeyard.gates.imports import import_folders
from treeyard.git.globs import Globs
from treeyard.git.mirror import Mirror
from treeyard.git.objects import SYMLINK, PathChange
from treeyard.git.repository import Repository, join_nul, split_nul
from treeyard.git.rule_files import IGNORE, RuleFiles, going_by
from treeyard.git.user_checkout import UserCheckout
from treeyard.git.user_config import configured_in
from treeyard.settings import RepoSettings, Settings, shown

# These hold secrets, or are run outside the sandbox by CI, a shell, git or an agent that a person drives.
DEFAULT_PROTECTED = (
    "**/.env",
    "**/.env.*",
    "!**/.env.example",
    ".github/",
    ".gitea/",
    ".forgejo/",
    ".gitlab-ci.yml",
    ".gitmodules",
    ".lfsconfig",
    "**/.husky/",
    "**/.envrc",
    "**/.claude/settings*.json",
    "**/.mcp.json",
    "**/.codex/config.toml",
    "**/.codex/hooks.json",
    "**/.gemini/settings.json",
    "**/opencode.json",
    "**/opencode.jsonc",
    "**/.opencode/plugin*/",
    "**/.opencode/tool*/",
    "**/treeyard.toml",
)
_AFTER_A_FOLDER = re.compile(r"""(?:[)}`]|\$\w+)"?/([\w./-]+)""")
"""As in `$(git rev-parse --show-toplevel)/tools/run`."""
_PYTHON_MODULE = re.compile(r"""python[\d.]*['"]?\s+(?:-\w+\s+)*-m\s*(\w+(?:\.\w+)*)""")


def protected_patterns(settings: Settings, repo: RepoSettings) -> tuple[str, ...]:
    run_on_host = [*_named_by(_hooks(settings, repo), settings.folder), *filter(None, [settings.file])]
    checkouts = _landed_in(settings, repo)
    for checkout in checkouts:
        git = configured_in(checkout)
        run_on_host += [*_named_by(git.commands, checkout), *git.paths]
    within = _in_repo(run_on_host, _checkouts(settings.folder, repo.local_path) | checkouts)
    named = sorted(
        path for path in within if path.split("/")[0] not in (".", ".git") and path != "treeyard.toml"
    )
    return tuple(dict.fromkeys((*DEFAULT_PROTECTED, *named, *repo.protected)))


def import_folders_on_host(settings: Settings, repo: RepoSettings) -> set[str]:
    """The repo's folders from which a hook, or a command in the git config of a checkout, imports first."""
    checkouts = _landed_in(settings, repo)
    commands = [(settings.folder, command) for command in _hooks(settings, repo)]
    commands += [
        (checkout, command) for checkout in checkouts for command in configured_in(checkout).commands
    ]
    folders = [start / folder for start, command in commands for folder in import_folders(command)]
    return _in_repo(folders, _checkouts(settings.folder, repo.local_path) | checkouts)


def _hooks(settings: Settings, repo: RepoSettings) -> list[str]:
    notifiers = (to.command for to in settings.notify.values())
    hooks = (repo.hooks.acquire, repo.hooks.release, repo.hooks.published, *notifiers)
    return [shown(hook) for hook in hooks if hook]


def _in_repo(paths: Iterable[Path], roots: set[Path]) -> set[str]:
    places = {place for path in paths for place in (Path(os.path.normpath(path)), path.resolve())}
    return {str(place.relative_to(root)) for place in places for root in roots if place.is_relative_to(root)}


def _landed_in(settings: Settings, repo: RepoSettings) -> set[Path]:
    """The source, and the worktree of it that has the target. That may have config of its own, or a bare source."""
    if repo.local_path is None:
        return set()
    mirror = Mirror.of(settings.state, repo)
    found = UserCheckout.of_target(mirror) if mirror.path.exists() else None
    return {repo.local_path, *([found.path] if found else [])}


def _checkouts(config_folder: Path, source: Path | None) -> set[Path]:
    """Where this host may have the repo's files: the source itself, and a clone that holds the config."""
    around = (folder for folder in (config_folder, *config_folder.parents) if (folder / ".git").exists())
    return {source or config_folder, next(around, source or config_folder)}


def _named_by(commands: Iterable[str], folder: Path) -> Iterator[Path]:
    for text in commands:
        words = re.findall(r"""[^\s;&|<>()'"`=]+""", text)
        quoted = [inside for _, inside in re.findall(r"""(['"])(.+?)\1""", text)]
        for word in (*words, *quoted, *_AFTER_A_FOLDER.findall(text)):
            if os.path.isfile(folder / word) or (word.startswith("./") and not os.path.isdir(folder / word)):
                yield folder / word
        # Python looks in the current folder first, so a new file there would stand in for an installed module.
        for module in _PYTHON_MODULE.findall(text):
            path = Path(*module.split("."))
            yield from (folder / f"{path}.py", folder / path / "__main__.py")
            yield from (folder / package / "__init__.py" for package in (path, *path.parents[:-1]))


def protected_paths(changes: Sequence[PathChange], patterns: Sequence[str]) -> list[str]:
    # Any case, since a checkout on macOS or Windows makes no difference between them.
    protected = Globs(patterns, ignore_case=True)
    literal = [pattern.lower().removeprefix("**/").lstrip("/") for pattern in patterns]

    def redirects(change: PathChange) -> bool:
        """A link in place of a folder decides what the protected files beneath it are."""
        starts = (f"{change.path.lower()}/", f"{change.path.lower().rpartition('/')[2]}/")
        return change.mode == SYMLINK and any(pattern.startswith(starts) for pattern in literal)

    return [change.path for change in changes if change.path in protected or redirects(change)]


def paths_outside(changes: Sequence[PathChange], allow: Sequence[str]) -> list[str]:
    if not allow:
        return []
    allowed = Globs(["**", *allow] if allow[0].startswith("!") else allow)
    return [change.path for change in changes if change.path not in allowed]


def ignored_paths(git: Repository, rules: RuleFiles, added: Sequence[PathChange]) -> set[str]:
    """The target's `rules` judge, so editing `.gitignore` permits nothing.

    A rule such as `node_modules/` covers only folders, but a link or a file there would take the folder's place.
    """
    named = {c.path for c in added if c.path.rpartition("/")[2] in DEPENDENCY_FOLDERS}
    links = {change.path for change in added if change.mode == SYMLINK}
    # `target` is also an ordinary word, so there it takes a rule to tell.
    found = {path for path in named & links if path.rpartition("/")[2] != "target"}
    if not added or not any(file.endswith(IGNORE) for file in rules):
        return found
    with going_by(git, rules) as view:
        found |= _ignored(view, [change.path for change in added])
        if stand_ins := sorted((named | links) - found):
            for path in stand_ins:
                with suppress(OSError):
                    (view.path / path).mkdir(parents=True)
            found |= _ignored(view, stand_ins)
    return found


def _ignored(view: Repository, paths: Sequence[str]) -> set[str]:
    # "./" keeps a name that starts with ":" from being read as pathspec magic.
    asked = join_nul([f"./{path}" for path in paths])
    checked = view.attempt("check-ignore", "--no-index", "--stdin", "-z", stdin=asked)
    if checked.status not in (0, 1):
        raise Transient("git_failed", f"git check-ignore failed: {checked.complaint}")
    return {path.removeprefix("./") for path in split_nul(checked.stdout)}
