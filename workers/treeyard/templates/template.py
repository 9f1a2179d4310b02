"""A template: what one run of `setup` and `warm` made, and what it was made from."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from treeyard.base.home import Home
from treeyard.base.stored import Stored
from treeyard.disk.mtimes import Mtimes, with_parents
from treeyard.git.objects import Listing
from treeyard.git.repository import Repository
from treeyard.templates.inputs import folder_of, has_inputs
from treeyard.templates.tags import Tags
from treeyard.workspace import Workspace

MANIFEST = "template.json"
SOURCES = "sources.json"
SYNCED = "synced"

_DISTANCES = 'tip=$1; shift; for commit; do git rev-list --count "$commit...$tip" || echo 999999999; done'


class Manifest(Stored):
    """The file's mtime is when the template was last used."""

    repo: str
    key: str
    commit: str
    built: float
    read: Listing
    """The tracked files that `setup` opened."""
    read_whole: tuple[str, ...]
    paths: tuple[str, ...]
    """What it made in the worktree."""
    unignored: tuple[str, ...]
    home_paths: tuple[str, ...]
    downloads_since: float
    """When the download caches, which pass from one template to the next, were empty."""
    builds: bool
    """Whether `warm` ran, so that outputs may stem from any tracked file."""
    warm: bool
    """Whether it succeeded."""
    movable: bool = True
    """False where the outputs hold the path at which they were built. The download caches still serve."""
    tags: str | None = ""
    """The `Tags.mark` of those that `setup` listed, or None if it did not. The first release showed it no tags."""


class Sources(Stored):
    """The tracked files that the outputs were made from. Apart from the manifest, as they can be many."""

    files: Listing
    mtimes: Mtimes


@dataclass(frozen=True)
class Template:
    folder: Path
    manifest: Manifest

    @classmethod
    def at(cls, folder: Path) -> "Template | None":
        manifest = Manifest.load(folder / MANIFEST)
        return cls(folder, manifest) if manifest else None

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def sources(self) -> Sources:
        return Sources.load(self.folder / SOURCES) or Sources(files={}, mtimes={})

    @property
    def last_used(self) -> float:
        return (self.folder / MANIFEST).stat().st_mtime

    @property
    def intact(self) -> bool:
        """False if the machine went down before the files were known to be on disk."""
        return (self.folder / SYNCED).exists() or self.manifest.built > psutil.boot_time()

    def agrees_with(self, tags: Tags) -> bool:
        return self.manifest.tags is None or self.manifest.tags == tags.mark

    def serves(self, key: str, files: Listing, tags: Tags) -> bool:
        """Whether a commit has all the inputs that made this template, and a place for each output."""
        made = self.manifest
        if made.key != key or not has_inputs(files, made.read, made.read_whole) or not self.agrees_with(tags):
            return False
        folders = with_parents({folder_of(path) for path in files}) | {""}
        return all(folder_of(p) in folders and p not in folders and p not in files for p in made.paths)

    def pin(self, workspace: Workspace) -> bool:
        """Keep it in place for as long as the workspace is held. False if it is gone, or going."""
        if not (workspace.pin(self.folder) and (self.folder / MANIFEST).exists()):
            return False
        os.utime(self.folder / MANIFEST)
        return True


def shared_templates(home: Home, key: str = "") -> list[Template]:
    """Newest first."""
    found = filter(None, map(Template.at, home.templates.glob(f"{key}*")))
    return sorted(found, key=lambda template: -template.manifest.built)


def matching(home: Home, key: str, files: Listing, tags: Tags) -> list[Template]:
    return [found for found in shared_templates(home, key) if found.intact and found.serves(key, files, tags)]


def nearest_first(templates: list[Template], git: Repository, commit: str) -> list[Template]:
    """By commits between each and `commit`. Without build outputs, one is as good as another."""
    if len(templates) < 2 or not any(template.manifest.warm for template in templates):
        return templates
    commits = [template.manifest.commit for template in templates]
    distance = dict(
        zip(commits, map(int, git.script(_DISTANCES, commit, *commits).text.split()), strict=True)
    )
    return sorted(templates, key=lambda each: (not each.manifest.warm, distance[each.manifest.commit]))
