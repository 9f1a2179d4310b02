"""Which paths a task may change: those within `allow`, and neither protected nor ignored."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from treeyard.base.faults import Transient
from treeyard.git.globs import Globs
from treeyard.git.objects import PathChange, read_objects
from treeyard.git.repository import Repository, join_nul, split_nul
from treeyard.git.user_config import configured_in
from treeyard.settings import RepoSettings, Settings, shown

# These hold secrets, or are run outside the sandbox by CI, a shell, git or an agent that a person drives.
DEFAULT_PROTECTED = (
    "**/.env",
    "**/.env.*",
    "!**/.env.example",
    ".github/",
    ".gitlab-ci.yml",
    ".gitmodules",
    "**/.husky/",
    "**/.envrc",
    "**/.claude/settings*.json",
    "**/treeyard.toml",
)
_SYMLINK = "120000"


def protected_patterns(settings: Settings, repo: RepoSettings) -> tuple[str, ...]:
    hooks = filter(None, (repo.hooks.acquire, repo.hooks.release, repo.hooks.published))
    git = configured_in(repo.local_path)
    run_on_host = [
        *_named_by(map(shown, hooks), settings.folder),
        *_named_by(git.commands, repo.local_path or settings.folder),
        *git.paths,
        *([settings.file] if settings.file else []),
    ]
    places = {place for path in run_on_host for place in (Path(os.path.normpath(path)), path.resolve())}
    roots = _checkouts(settings.folder, repo.local_path)
    within = {place.relative_to(root) for place in places for root in roots if root in place.parents}
    named = sorted(str(path) for path in within if path.parts[0] != ".git" and str(path) != "treeyard.toml")
    return tuple(dict.fromkeys((*DEFAULT_PROTECTED, *named, *repo.protected)))


def _checkouts(config_folder: Path, source: Path | None) -> set[Path]:
    """Where this host may have the repo's files: the source itself, and a clone that holds the config."""
    around = (folder for folder in (config_folder, *config_folder.parents) if (folder / ".git").exists())
    return {source or config_folder, next(around, source or config_folder)}


def _named_by(commands: Iterable[str], folder: Path) -> Iterator[Path]:
    for text in commands:
        words = re.findall(r"""[^\s;&|<>()'"`=]+""", text)
        quoted = [inside for _, inside in re.findall(r"""(['"])(.+?)\1""", text)]
        for word in (*words, *quoted):
            if os.path.isfile(folder / word) or (word.startswith("./") and not os.path.isdir(folder / word)):
                yield folder / word


def protected_paths(changes: Sequence[PathChange], patterns: Sequence[str]) -> list[str]:
    # Any case, since a checkout on macOS or Windows makes no difference between them.
    protected = Globs(patterns, ignore_case=True)
    literal = [pattern.lower().removeprefix("**/").lstrip("/") for pattern in patterns]

    def redirects(change: PathChange) -> bool:
        """A link in place of a folder decides what the protected files beneath it are."""
        starts = (f"{change.path.lower()}/", f"{change.path.lower().rpartition('/')[2]}/")
        return change.mode == _SYMLINK and any(pattern.startswith(starts) for pattern in literal)

    return [change.path for change in changes if change.path in protected or redirects(change)]


def paths_outside(changes: Sequence[PathChange], allow: Sequence[str]) -> list[str]:
    if not allow:
        return []
    allowed = Globs(["**", *allow] if allow[0].startswith("!") else allow)
    return [change.path for change in changes if change.path not in allowed]


def ignored_paths(git: Repository, base: str, paths: Sequence[str]) -> list[str]:
    """The rules of the target's commit `base` judge, so editing `.gitignore` permits nothing."""
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    files = [str(folder / ".gitignore") for folder in folders if "\n" not in str(folder)]
    found = read_objects(git, [f"{base}:{file}" for file in files])
    rules = {file: content for file, content in zip(files, found, strict=True) if content}
    if not rules:
        return []
    with tempfile.TemporaryDirectory() as tree:
        for file, content in rules.items():
            Path(tree, file).parent.mkdir(parents=True, exist_ok=True)
            Path(tree, file).write_bytes(content)
        # "./" keeps a name that starts with ":" from being read as pathspec magic.
        checked = Repository(Path(tree), env={**git.env, "GIT_WORK_TREE": tree}).attempt(
            "check-ignore", "--no-index", "--stdin", "-z", stdin=join_nul([f"./{path}" for path in paths])
        )
    if checked.status not in (0, 1):
        raise Transient("git_failed", f"git check-ignore failed: {checked.complaint}")
    return [path.removeprefix("./") for path in split_nul(checked.stdout)]
