"""Paths that git stores through a filter, as git-crypt's are.

A workspace has neither the filter nor its key, so what an agent writes there would be stored as it is.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from treeyard.git.conventions import Conventions
from treeyard.git.mirror import Mirror
from treeyard.git.objects import PathChange, is_plain_file, read_objects
from treeyard.git.repository import Repository, join_nul, split_nul
from treeyard.git.rule_files import RuleFiles, going_by, is_attributes_file

FILTERED = "The change would bypass a git filter, such as git-crypt's"
FILTERED_ADVICE = "A workspace has no filters. Undo your changes to these paths, and say what they need."
_RULE = re.compile(rb"(?m)^[ \t\r]*[^#\s].*")
_NAMED = re.compile(rb"\sfilter=(\S+)")
_MACRO = re.compile(rb'\[attr\]([^\s"]+)')


@dataclass(frozen=True)
class Filters:
    conventions: Conventions
    optional: Collection[str]
    """Filters that a change may go without."""

    @classmethod
    def of(cls, mirror: Mirror) -> "Filters":
        return cls(mirror.conventions, mirror.repo.optional_filters)

    def bypassed(self, git: Repository, rules: RuleFiles, changes: Sequence[PathChange]) -> list[str]:
        """The changes that would store a file without its filter, or alter which files have one.

        `rules` are the target's. They can judge alone, as no change that alters their filters is let through.
        """
        edited = [change for change in changes if is_attributes_file(change.path)]
        blobs = read_objects(git, [blob for change in edited for blob in (change.old_blob, change.blob)])
        # Git reads no attributes from a link.
        texts = {
            change.path: (
                (old or b"") * is_plain_file(change.old_mode),
                (new or b"") * is_plain_file(change.mode),
            )
            for change, old, new in zip(edited, blobs[::2], blobs[1::2], strict=True)
        }
        sources = [self.conventions.global_attributes, self.conventions.local_attributes]
        sources += [text for path, text in rules.items() if is_attributes_file(path)]
        everything = b"\n".join(_RULE.findall(b"\n".join([*sources, *map(b"\n".join, texts.values())])))
        named = {name.decode(errors="surrogateescape") for name in _NAMED.findall(everything)}
        if not (needed := named - {"lfs", *self.optional}):
            return []
        words = {b"filter", *_MACRO.findall(everything)}
        rewired = [path for path, (old, new) in texts.items() if _using(words, old) != _using(words, new)]
        return sorted({*rewired, *self._unfiltered(git, rules, changes, needed)})

    def _unfiltered(
        self, git: Repository, rules: RuleFiles, changes: Sequence[PathChange], needed: set[str]
    ) -> list[str]:
        with going_by(git, rules, self.conventions) as view:
            asked = join_nul([f"./{change.path}" for change in changes])
            answers = split_nul(view("check-attr", "--stdin", "-z", "filter", stdin=asked).stdout)[2::3]
        under = {c.path: name if name in needed else None for c, name in zip(changes, answers, strict=True)}
        # What is stored already may be moved, or made executable, for as long as it keeps its filter.
        stored = {(c.old_blob, under[c.path]) for c in changes if is_plain_file(c.old_mode)}
        filtered = {blob for blob, name in stored if name}
        return [
            change.path
            for change in changes
            if is_plain_file(change.mode)
            and (under[change.path] or change.blob in filtered)
            and (change.blob, under[change.path]) not in stored
        ]


def _using(attributes: set[bytes], text: bytes) -> list[bytes]:
    """The rules that set, unset or define any of these attributes, in order."""
    return [
        rule.strip()
        for rule in _RULE.findall(text)
        if _MACRO.search(rule)
        or any(word.lstrip(b"-!").partition(b"=")[0] in attributes for word in rule.split()[1:])
    ]
