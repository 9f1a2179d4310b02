"""Which files say what CI runs. A change to one could reach CI's secrets, or make a check pass."""

import posixpath
import re
from collections.abc import Iterable

from treeyard.git.globs import Globs
from treeyard.git.objects import list_files, read_objects
from treeyard.git.repository import Repository

DEFINITIONS = (
    ".github/workflows",
    ".github/actions",
    ".gitea",
    ".forgejo",
    ".gitlab-ci.yml",
    ".gitlab/ci",
    ".woodpecker",
    ".woodpecker.y*ml",
    ".drone.*",
    ".circleci",
    ".buildkite",
    ".semaphore",
    ".tekton",
    ".cirrus.*",
    ".travis.yml",
    "appveyor.yml",
    ".appveyor.yml",
    "azure-pipelines.y*ml",
    "**/Jenkinsfile",
    "**/*.gitlab-ci.yml",
)
_ACTION = re.compile(r"""\buses:\s*['"]?\./([\w./-]*)""")
_PATH = re.compile(r"(?<![\w./*-])[\w./*-]+")
_RUNNABLE = re.compile(r"^\./|\.(?:sh|bash|ps1|ya?ml)$")
_MOST_READ = 300


class CiFiles:
    """The usual files of CI services, and the local actions, YAML files and scripts that those name on `target`."""

    def __init__(self, git: Repository, target: str) -> None:
        files = list_files(git, target)
        patterns, read = set(DEFINITIONS), set[str]()
        self._scripts: set[str] = set()
        while True:
            self._globs = Globs(sorted(patterns), ignore_case=True)
            unread = [p for p in files if _is_definition(p) and p not in read and p in self._globs]
            if not (unread := unread[: _MOST_READ - len(read)]):
                break
            read.update(unread)
            for content in read_objects(git, [f"{target}:{path}" for path in unread]):
                text = re.sub(r"(?m)^[ \t]*#.*", "", (content or b"").decode(errors="replace"))
                patterns.update(
                    (folder.strip("./") and folder) or "action.y*ml" for folder in _ACTION.findall(text)
                )
                named = {
                    posixpath.normpath(w).lstrip("/") for w in _PATH.findall(text) if _RUNNABLE.search(w)
                }
                patterns.update(filter(_is_included, named))
                self._scripts.update(path for path in named if not path.endswith((".yml", ".yaml")))

    def among(self, paths: Iterable[str]) -> list[str]:
        # A link in place of a folder decides what the files beneath it are.
        return [
            p for p in paths if p in self._globs or p in self._scripts or p.lower() in (".github", ".gitlab")
        ]


def _is_definition(path: str) -> bool:
    return path.endswith((".yml", ".yaml", "Jenkinsfile")) and "\n" not in path


def _is_included(path: str) -> bool:
    """Not a lockfile in the key of a cache, nor a filter such as `**/*.yml`."""
    return path.endswith((".yml", ".yaml")) and not path.startswith("*") and "lock." not in path
