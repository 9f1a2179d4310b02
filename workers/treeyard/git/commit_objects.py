"""Reading commits whole, and making them again with a change."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from treeyard.git.objects import read_objects
from treeyard.git.repository import Repository

_USUAL_HEADERS = {"tree", "parent", "author", "committer"}


@dataclass(frozen=True)
class Stamp:
    """Who, and when."""

    name: str
    email: str
    date: str
    """Seconds and a zone, as in `1700000000 +0000`."""

    @classmethod
    def parse(cls, header: str) -> Self:
        found = re.fullmatch(r"(.*?) ?<([^<>]*)> (\d+ [+-]\d+)", header)
        return cls(*found.groups()) if found else cls("", "", "0 +0000")

    @classmethod
    def of(cls, identity: Mapping[str, str], role: str, date: str) -> Self:
        return cls(identity[f"GIT_{role}_NAME"], identity[f"GIT_{role}_EMAIL"], date)

    @property
    def person(self) -> str:
        return f"{self.name} <{self.email}>"

    def env(self, role: str) -> dict[str, str]:
        parts = {"NAME": self.name, "EMAIL": self.email, "DATE": f"@{self.date}"}
        return {f"GIT_{role}_{part}": value for part, value in parts.items()}


@dataclass(frozen=True)
class Commit:
    tree: str
    parents: tuple[str, ...]
    author: Stamp
    committer: Stamp
    message: str
    more_headers: tuple[str, ...] = ()
    """Their names. A commit that is made again has none."""

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        head, _, message = os.fsdecode(raw).partition("\n\n")
        rows = [row.partition(" ")[::2] for row in head.split("\n") if not row.startswith(" ")]
        first = dict(reversed(rows))
        return cls(
            first["tree"],
            tuple(value for name, value in rows if name == "parent"),
            Stamp.parse(first.get("author", "")),
            Stamp.parse(first.get("committer", "")),
            message,
            tuple(name for name, _ in rows if name not in _USUAL_HEADERS),
        )

    @property
    def is_signed(self) -> bool:
        return any(name.startswith("gpgsig") for name in self.more_headers)

    @property
    def arguments(self) -> list[str]:
        """For `git commit-tree`, with `env`, and the message as its input."""
        return [*(word for parent in self.parents for word in ("-p", parent)), self.tree]

    @property
    def env(self) -> dict[str, str]:
        return self.author.env("AUTHOR") | self.committer.env("COMMITTER")

    def write(self, git: Repository) -> str:
        return git("commit-tree", *self.arguments, stdin=os.fsencode(self.message), env=self.env).text


def commits_between(git: Repository, base: str, tip: str) -> list[str]:
    """Each after its parents."""
    return git("rev-list", "--reverse", "--topo-order", tip, f"^{base}").text.split()


def make_again(
    git: Repository, commits: Sequence[str], make: Callable[[Commit, Commit], str | None]
) -> dict[str, str]:
    """What each commit has become. `make` gets it as it was and on its new parents, and returns None to keep it."""
    became: dict[str, str] = {}
    for name, raw in zip(commits, read_objects(git, commits), strict=True):
        assert raw, "git has just listed it"
        old = Commit.parse(raw)
        moved = replace(old, parents=tuple(became.get(parent, parent) for parent in old.parents))
        became[name] = make(old, moved) or name
    return became
