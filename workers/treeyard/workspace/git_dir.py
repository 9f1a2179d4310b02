"""What a fresh private git directory holds, so that git answers there as in the operator's own clone."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from treeyard.git.conventions import without_login
from treeyard.git.mirror import Mirror
from treeyard.git.repository import format_config
from treeyard.git.shallow import shallow_files
from treeyard.hooks.env_file import ENV_FILE

EXCLUDES = "excludes"
"""A file in the inbox that names, for git, what `setup` left and the repo does not ignore."""
TAGS = "tags"
"""A file in the inbox with the tags that the workspace was last given, if the repo has ever had any."""
_PLAIN = re.compile(r"[\w@%+=:,./*~-]+")

# A remote helper (see gitremote-helpers) that offers only what the workspace has. So a gate's
# `git fetch origin main` works with no network, and cannot make `origin/main` mean another commit.
_REMOTE_HELPER = """!serve() { while read -r command rest; do case "$command $rest" in
'capabilities ') printf 'fetch\\npush\\n\\n' ;;
'list ') git for-each-ref --format='%(objectname) refs/heads/%(refname:lstrip=3)' "refs/remotes/$1/$2"
  git for-each-ref --format='%(objectname) %(refname)' refs/tags; printf '@refs/heads/%s HEAD\\n\\n' "$2" ;;
list*) echo 'Nothing is pushed from a workspace. Treeyard lands the change.' >&2; exit 1 ;;
fetch*) fetching=yes ;;
*) [ -n "$fetching" ] || exit 0; fetching=; echo ;;
esac; done; }; serve "$1" "$(git config treeyard.target)"; :"""


def remotes_of(mirror: Mirror) -> dict[str, str]:
    """The URL of `origin`, and of the remote that the operator's own target follows, which comes last."""
    conventions = mirror.conventions
    return {
        name: conventions.config.get(f"remote.{name}.url") or without_login(mirror.repo.url)
        for name in ("origin", conventions.upstream_of(mirror.branch))
    }


def target_refs(mirror: Mirror) -> list[str]:
    """Every ref that means the target."""
    return [
        f"refs/{place}/{mirror.branch}" for place in ("heads", *(f"remotes/{r}" for r in remotes_of(mirror)))
    ]


def write_git_dir(folder: Path, mirror: Mirror, branch: str, commit: str, target: str) -> None:
    """On `branch` at `commit`, with the target's names at `target`. It has no objects and no tags yet."""
    conventions, remotes = mirror.conventions, remotes_of(mirror)
    texts = {
        "HEAD": f"ref: refs/heads/{branch}\n",
        f"refs/heads/{branch}": f"{commit}\n",
        **dict.fromkeys(target_refs(mirror), f"{target}\n"),
        **{f"refs/remotes/{r}/HEAD": f"ref: refs/remotes/{r}/{mirror.branch}\n" for r in remotes},
        "config": config_text(conventions.settings | _config(mirror.branch, branch, remotes, commit)),
    }
    files = {name: os.fsencode(text) for name, text in (texts | shallow_files(mirror.path)).items()} | {
        "info/exclude": conventions.ignore_rules + f"/{ENV_FILE}\n".encode(),
        "info/attributes": conventions.local_attributes,
        "info/global-attributes": conventions.global_attributes,
    }
    for name in ("refs/tags", "objects/info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def given_tags(root: Path) -> bytes:
    file = root / "inbox" / TAGS
    return file.read_bytes() if file.exists() else b""


def exclude_rule(path: str) -> str:
    """An ignore rule for this path alone."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


def filter_config(path: str = "") -> dict[str, str]:
    """Git LFS, for the worktree or its submodule at `path`. Without git-lfs there is none, as in a clone.

    git-lfs looks for content in an `lfs` folder beside each alternate object folder, and so finds the host's store.
    """
    if not shutil.which("git-lfs"):
        return {}
    program = f"GIT_ALTERNATE_OBJECT_DIRECTORIES={'../' * (len(Path(path).parts) + 1)}objects/info git-lfs"
    return {
        "filter.lfs.clean": f"{program} clean -- %f",
        "filter.lfs.smudge": f"{program} smudge -- %f",
        "filter.lfs.process": f"{program} filter-process",
        "filter.lfs.required": "true",
    }


def _config(target: str, branch: str, remotes: Mapping[str, str], commit: str) -> dict[str, str]:
    """Relative paths hold inside the sandbox and out."""
    config = {
        **format_config(commit),
        "core.bare": "false",
        "core.excludesFile": f"../inbox/{EXCLUDES}",
        "core.attributesFile": "../git/info/global-attributes",
        "gc.auto": "0",
        "user.name": "Treeyard",
        "user.email": "treeyard@localhost",
        "treeyard.target": target,
        "alias.remote-workspace": _REMOTE_HELPER,
        **filter_config(),
    }
    for remote, url in remotes.items():
        config[f"remote.{remote}.url"] = url or "."
        config[f"remote.{remote}.fetch"] = f"+refs/heads/*:refs/remotes/{remote}/*"
        config[f"remote.{remote}.vcs"] = "workspace"
        for name in (target, branch):
            config |= {f"branch.{name}.remote": remote, f"branch.{name}.merge": f"refs/heads/{target}"}
    return config


def config_text(config: Mapping[str, str]) -> str:
    """Laid out as git does it, since some tools read the file themselves."""
    sections: dict[str, str] = {}
    for key, value in config.items():
        scope, _, name = key.rpartition(".")
        section, _, subsection = scope.partition(".")
        heading = f"[{section} {_quoted(subsection)}]\n" if subsection else f"[{section}]\n"
        plain = _PLAIN.fullmatch(value)
        sections[heading] = sections.get(heading, "") + f"\t{name} = {value if plain else _quoted(value)}\n"
    return "".join(heading + body for heading, body in sections.items())


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
